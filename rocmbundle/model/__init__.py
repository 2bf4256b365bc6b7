"""Facts and records that the other layers share. Nothing here writes a file or uses the network."""
