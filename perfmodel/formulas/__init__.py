"""The cost of each pattern as a formula, and where two formulas cross."""
