"""Clusters of GPUs, TPUs and other chips: the machine, its network and a training step."""
