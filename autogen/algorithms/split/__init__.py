"""A reduce that sends a long vector in pieces, through one spine or two."""
