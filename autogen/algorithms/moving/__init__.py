"""Algorithms for the collectives that only move words: all-to-all, shift and halo."""
