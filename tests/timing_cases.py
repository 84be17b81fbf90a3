"""Seeded requests of every kind, on which the printed time is held to the simulator's."""

import random
from contextlib import suppress

import numpy as np
from late_cases import random_starts
from move_cases import MOVES
from plan_cases import halo_or_shift_options, special_request
from rivals import RUNNABLE

import waferfold as wf
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.spec.collectives import COLLECTIVES

CHIPS = ("wse2", "wse2", "wse3", "wse3-hardware", "wse2-ideal", "wse1")
WHAT_IF = {
    "word_cycles": (0.25, 0.5, 0.8, 1, 1.125, 1.7, 3),
    "full_duplex": (True, False),
    "gap_cycles": (0, 3, 12, 39, 90),
    "hop_cycles": (1, 2, 4),
    "ramp_cycles": (0, 2, 7),
}
CASES = [(name, each) for name in RUNNABLE for each in ALGORITHMS[name].serves]
CASES += [("best", each) for each in COLLECTIVES]
CASES += [case for case in CASES if case[1] in MOVES or case[0] in ("streaming", "phases")] * 2


def timing_case(seed, side=9):
    """A plan by each algorithm for each of its collectives in turn."""
    return timing_request(seed, side)[0]


def timing_request(seed, side):
    """Return such a plan, with the arguments and the options that made it."""
    rng, (name, collective) = random.Random(seed), CASES[seed * 37 % len(CASES)]
    for _ in range(200):
        job, options = _request(rng, collective, side)
        with suppress(wf.InputError):
            plan = wf.plan(*job, algorithm=name, **options)
            if plan.recipe.stages and plan.resources:
                return plan, job, options | {"algorithm": name}
    raise AssertionError(f"{name} declined every request")


def random_machine(rng):
    chip = rng.choice(CHIPS)
    if rng.random() < 0.7:
        return wf.load_machine(chip)
    return wf.load_machine(chip, **{key: rng.choice(each) for key, each in WHAT_IF.items()})


def _request(rng, collective, side):
    width, height = rng.randint(2, side), rng.randint(2, side)
    if rng.random() < 0.35:
        width, height = rng.choice([(width + 2 * height, 1), (1, width + height)])
    length, options = int(2 ** rng.uniform(0, 11)), {"machine": random_machine(rng)}
    if special := special_request(rng, collective, width, height, length):
        collective, options = special[0], options | special[1]
    elif collective not in MOVES:
        options["root"] = rng.choice([None, (0, 0), (rng.randrange(width), rng.randrange(height))])
    elif collective == "all-to-all":
        length = -(-length // (width * height)) * width * height
    else:
        options |= halo_or_shift_options(rng, collective, width, height)
    if COLLECTIVES[collective].reduces and "op" not in options and rng.random() < 0.3:
        options |= {"op": rng.choice(["max", "min"]), "dtype": rng.choice(["f32", "f16"])}
        options["packed"] = options["dtype"] == "f16"
    if rng.random() < 0.35:
        options["starts"] = random_starts(np.random.default_rng(rng.getrandbits(32)), width, height)
    if collective != "all-to-all" and rng.random() < 0.12:
        block = {"block": (rng.randint(2, 5), rng.randint(1, 4))}
        options |= rng.choice([{"axis": "x"}, {"axis": "y"}, block])
    if rng.random() < 0.25:
        narrow = {"colors": range(rng.randint(3, 8)), "queues": range(2, rng.randint(4, 7))}
        options |= rng.choice([{"routing": "static"}, {"routing": "counted"}, narrow])
    return (collective, (width, height), length), options
