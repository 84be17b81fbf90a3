"""The files that waferfold stores, in every version that it has written."""
