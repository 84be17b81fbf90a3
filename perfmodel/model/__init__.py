"""The two cost models of a wafer, their bounds, and the model of the vendor's library."""

import lazy_loader

# `waferfold.symbols` is looked up here, and needs sympy, which is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["symbols"])
