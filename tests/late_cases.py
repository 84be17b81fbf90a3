"""Seeded requests whose PEs start late."""

import numpy as np

from waferfold.autogen.spec.collectives import COLLECTIVES

MACHINES = ("wse2", "wse3", "wse2-ideal")


def random_starts(rng, width, height=1):
    """Random ones, one late PE, or a skew."""
    starts = np.zeros((height, width), int)
    match rng.integers(3):
        case 0:
            return rng.integers(1, rng.choice([30, 300, 3000]), starts.shape)
        case 1:
            starts[rng.integers(height), rng.integers(width)] = rng.choice([100, 1000])
            return starts
    return np.add.outer(
        np.arange(height) * rng.integers(20), np.arange(width) * rng.integers(1, 20)
    )


def late_case(seed, longest_line=23, longest_side=7):
    rng, collective = np.random.default_rng(seed), list(COLLECTIVES)[seed % 10]
    if rng.integers(2):
        width, height = int(rng.integers(2, longest_line + 1)), 1
    else:
        width, height = rng.integers(2, longest_side + 1, 2)
    length, options = int(rng.choice([1, 8, 64, 300])), {"machine": MACHINES[seed // 10 % 2]}
    if collective == "all-to-all":
        length = int(width * height * rng.choice([1, 4]))
    if collective == "shift":
        offset = int(rng.integers(1, width)), int(rng.integers(height))
        options |= {"offset": offset, "wrap": bool(rng.integers(2))}
    if COLLECTIVES[collective].rooted:
        options["root"] = int(rng.integers(width)), int(rng.integers(height))
    return (collective, (width, height), length), options, random_starts(rng, width, height)
