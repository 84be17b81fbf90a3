"""`kernel`: plan all the calls of a kernel together, and write them as one module."""
