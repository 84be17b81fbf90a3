"""Fitting a machine's constants to measurements."""
