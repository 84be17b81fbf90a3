"""The intermediate representation: schedules of steps, and the programs that a chip runs."""
