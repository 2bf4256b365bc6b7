"""Reading, editing and making x86-64 ELF files."""
