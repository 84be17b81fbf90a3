"""Several calls on one chip: what they share of it, and how long they take in their order."""
