"""Weight-streaming clusters of wafers: the machine, and the time of a training step."""
