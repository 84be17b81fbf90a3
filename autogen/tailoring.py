"""Tailoring an algorithm to the kernel that calls it: to its lengths, and to its late starts."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from waferfold.autogen.algorithms.entry import Algorithm, Build
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.arrays import least_by_zooming
from waferfold.support.errors import NotApplicableError

FIXES_LENGTH = "its slices of the vector, and any filter, are fixed for one length"

# The lengths that a search is run for, from the shortest to the longest, are this ratio apart.
_SPACING = 1.05
# So many of them are tried at a time. Each takes about a second on a wafer.
_TRIES_TIMES_PES, _LEAST_TRIES, _MOST_TRIES = 50_000, 5, 48


def cycles_by_length(request: Request, recipe: Recipe, costs: Costs) -> list[float]:
    """For each of the request's lengths, or for its one."""
    lengths, starts = request.lengths or (request.vector.length,), request.ready
    return [float(recipe.cycles(costs, request.at_length(n).words, starts)) for n in lengths]


def tailored_recipes(
    entry: Algorithm, request: Request, costs: Costs, score: Callable[[Recipe], float]
) -> list[Recipe]:
    """What is worth trying, beside the recipe that ignores the starts or the shorter lengths."""
    build = entry.late if request.starts else entry.build if entry.traits.searched else None
    if build is None:
        return []
    if request.lengths:
        return _for_lengths_between(build, request, costs, score)
    with suppress(NotApplicableError):
        return [build(request, costs)]
    return []


def _for_lengths_between(
    build: Build, request: Request, costs: Costs, score: Callable[[Recipe], float]
) -> list[Recipe]:
    """The best recipe for several lengths is often the search's answer for one between them."""
    best: list[tuple[float, Recipe]] = []

    def tried(length: int) -> float:
        try:
            recipe = build(replace(request, vector=replace(request.vector, length=length)), costs)
        except NotApplicableError:
            return math.inf
        found = score(recipe) if recipe.any_length else math.inf
        if found < (best[0][0] if best else math.inf):
            best[:] = [(found, replace(recipe, optimality=""))]
        return found

    shortest, longest = request.lengths[0], request.lengths[-1]
    count = math.ceil(math.log(longest / shortest, _SPACING)) + 1
    lengths = np.unique(np.geomspace(shortest, longest, count).round().astype(int)).tolist()
    # A search that knows the starts is far slower.
    tries = 0 if request.starts else min(_TRIES_TIMES_PES // request.scope.size, _MOST_TRIES)
    least_by_zooming(lengths, tried, max(tries, _LEAST_TRIES))
    return [recipe for _, recipe in best]
