"""Algorithms for a root that each call names."""
