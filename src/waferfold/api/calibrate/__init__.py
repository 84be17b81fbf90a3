"""`calibrate`: the user's table of timings, and the machine that is fitted to it."""
