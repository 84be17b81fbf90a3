"""What to run: from a request, through its schedule, to its code."""
