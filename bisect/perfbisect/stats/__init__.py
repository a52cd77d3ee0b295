"""Statistics on log rates. Nothing here knows about commits, does I/O or reads a clock."""
