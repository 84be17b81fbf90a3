"""What follows from a schedule or a request: its time, its five terms and its floor."""
