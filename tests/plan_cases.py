"""Seeded plans on small grids, by each algorithm in turn."""

import random
from contextlib import suppress

import numpy as np
from move_cases import MOVES, random_moves
from rivals import RUNNABLE

import waferfold as wf
from waferfold.api.plan.facts import parts_of
from waferfold.autogen.algorithms.split.one_spine import sectioned
from waferfold.autogen.algorithms.split.search import recipe_of_split, split_stage
from waferfold.autogen.algorithms.split_shape import SplitShape
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.planner.race import Choice
from waferfold.autogen.spec.request import ANY_ROOT_BROADCAST, ANY_ROOT_REDUCE, ARG_REDUCE

MACHINES = ("wse2", "wse3", "wse2-ideal")


def plan_by(name, seed, side=7, **given):
    """A plan that has steps. The algorithm's collectives take turns, and most grids are rectangles.

    Where the algorithm has several shapes, any of them is taken, whether or not it would win.
    """
    rng, serves = random.Random(f"{name} {seed}"), ALGORITHMS[name].serves
    for _ in range(100):
        with suppress(wf.NotApplicableError):
            plan = _any_shape(_plan(rng, name, serves[seed % len(serves)], side, given), rng)
            if plan.recipe.stages and plan.resources:
                return plan
    raise AssertionError(f"{name} declined every request")


def every_algorithm(seed, **options):
    """Those whose routes follow from their steps. test_any_root.py has the others."""
    plans = [plan_by(name, seed, **options) for name in RUNNABLE]
    return [plan for plan in plans if plan.request.job == plan.collective]


def schedule_of(plan):
    (part,) = parts_of(plan)
    return part.schedule()


def halo_or_shift_options(rng, collective, width, height):
    if collective == "halo":
        return {"radius": rng.randint(1, 3)}
    offset = rng.randint(1 - width, width - 1), rng.randint(1 - height, height - 1)
    wrap = rng.random() < 0.5
    return {"offset": offset, "wrap": wrap, "folded": wrap and rng.random() < 0.4}


def special_request(rng, job, width, height, length):
    """The collective and the options of an exchange, a root in each call or an index, or None."""
    if job == "exchange":
        numbers = np.random.default_rng(rng.getrandbits(32))
        return job, {"moves": random_moves(numbers, width, height, length, rng.randint(1, 12))}
    if job == ARG_REDUCE:
        return "reduce", {"op": rng.choice(["argmax", "argmin"])}
    if job in (ANY_ROOT_REDUCE, ANY_ROOT_BROADCAST):
        return job.split()[1], {"root": "any"}
    return None


def _plan(rng, name, collective, side, given):
    width, height = rng.randint(2, side), rng.randint(2, side)
    if rng.random() < 0.2:
        width, height = rng.choice([(width + height, 1), (1, width + height)])
    length, options = rng.choice([1, 2, 7, 60, 400]), {"machine": rng.choice(MACHINES)}
    if special := special_request(rng, collective, width, height, length):
        collective, options = special[0], options | special[1]
    elif collective not in MOVES:
        options["root"] = rng.choice([None, (0, 0), (rng.randrange(width), rng.randrange(height))])
    elif collective == "all-to-all":
        length = rng.choice([1, 3]) * width * height
    else:
        options |= halo_or_shift_options(rng, collective, width, height)
    return wf.plan(collective, (width, height), length, algorithm=name, **options | given)


def _any_shape(plan, rng):
    request, costs, variants = plan.request, plan.costs, ALGORITHMS[plan.algorithm].variants
    if plan.recipe.split:
        recipe = recipe_of_split(request, _any_split(plan, rng))
    elif variants and plan.recipe.stages:
        recipe = rng.choice(variants(request, costs))()
    else:
        return plan
    return wf.Plan.of(request, costs, Choice(plan.algorithm, plan.traits, recipe))


def _any_split(plan, rng):
    grid, words = plan.grid, plan.request.words
    spines = 2 if grid.is_corner(plan.root) and min(grid.width, grid.height) > 2 else 1
    spines = rng.randint(1, spines) if plan.machine.gap_cycles else 1
    pieces = rng.choice(range(2, min(words, 6) + 1, spines))
    shape = SplitShape(spines=spines, pieces=pieces, turned=rng.random() < 0.5)
    if spines == 1:
        shape = sectioned(shape, grid, plan.root, plan.costs, words)
    return split_stage(grid, plan.root, shape)
