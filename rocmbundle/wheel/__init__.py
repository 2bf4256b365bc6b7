"""Wheels: reading and writing the archive, tags, and the call that activates a bundle."""
