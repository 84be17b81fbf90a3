"""What is asked for: collectives, requests, their groups, starts and budgets."""
