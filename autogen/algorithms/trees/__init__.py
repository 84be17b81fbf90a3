"""Reduction trees: the type, the fixed patterns, their costs and the searches."""
