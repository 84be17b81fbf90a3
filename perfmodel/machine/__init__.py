"""Machines of every kind, their files, and the grids and vectors that a wafer holds."""
