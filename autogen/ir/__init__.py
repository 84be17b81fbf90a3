"""What an algorithm is written in: schedules of steps, and the programs that a chip is given."""
