"""Streaming algorithms, and collectives that are put together from them in phases."""
