"""`crossover`: the lengths at which the faster of two algorithms changes."""
