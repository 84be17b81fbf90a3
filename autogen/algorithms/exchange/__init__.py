"""Algorithms for an exchange: any fixed list of moves."""
