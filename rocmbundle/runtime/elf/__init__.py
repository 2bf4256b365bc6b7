"""Reading ELF files and making forwarders. It is imported only when a library must be looked into."""
