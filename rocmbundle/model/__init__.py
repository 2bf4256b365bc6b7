"""Facts, records and ways to write files that the other layers share. Nothing here uses the network."""
