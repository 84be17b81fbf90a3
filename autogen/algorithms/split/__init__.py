"""A reduce that sends a long vector in chunks, through one spine or two."""
