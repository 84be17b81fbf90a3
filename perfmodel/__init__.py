"""What things cost: machines, cost models, formulas and clusters."""
