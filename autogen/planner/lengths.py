"""Tailoring an algorithm to the kernel that calls it: to its lengths, and to its late starts."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from waferfold.autogen.algorithms.entry import Algorithm, Build
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.scaling import SCALE_BITS
from waferfold.autogen.ir.threads import code_beyond_reserve
from waferfold.autogen.lowering.filters import wire_windows
from waferfold.autogen.lowering.laying import Streams
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.wafer import Wafer, room_for_plan
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import least_by_zooming
from waferfold.support.errors import NotApplicableError

FIXES_LENGTH = "its slices of the vector, and any filter, are fixed for one length"

# Between the shortest and the longest length, a search is run for lengths this ratio apart.
_LENGTH_RATIO = 1.05
# A quick search is also run under each of these caps on the fan-in, and tries more lengths at a
# time. A search counts as quick up to `_QUICK_WORK`: a line of 1,750 PEs, or 220x220.
_CAPS, _QUICK_WORK = (2, 3, 4, 5), 50_000
_QUICK_TRIES, _SLOW_TRIES = 12, 5
_BYTES_A_STEP = 230  # a bound on what `csl/loops.py` estimates for a step that scales its slice


def for_lengths(request: Request, recipe: Recipe, machine: Wafer) -> Recipe:
    """Return the recipe as it serves the request's lengths, with any slices scaled."""
    if not request.lengths or recipe.any_length:
        return recipe
    if request.finds_index or not all(each.scales or each.any_length for each in recipe.stages):
        raise NotApplicableError(FIXES_LENGTH)
    scaled, vector = replace(recipe, longest=request.words), request.vector
    steps = np.concatenate([task.steps for task in scaled.schedule(request.words).tasks])
    # Packed elements would be paired wrongly behind a last word that is half empty.
    runs_backwards = vector.packed and np.any(steps["stride"] < 0)
    if runs_backwards or request.words >> SCALE_BITS or _has_filters(request, scaled, machine):
        raise NotApplicableError(FIXES_LENGTH)
    if scaled.padding_words > request.at_length(request.lengths[0]).words:
        raise NotApplicableError(f"some of its slices are empty at length {request.lengths[0]:,}")
    most_steps = int(np.bincount(routed(request, scaled, machine).program.steps["pe"]).max())
    beside = (scaled.padding_words + int(steps["fifo"].max())) * vector.word_bytes
    beside += code_beyond_reserve(_BYTES_A_STEP * (most_steps + 2))
    if vector.bytes + beside > room_for_plan(machine, vector.bytes):
        raise NotApplicableError("a PE has no room for the code that scales its slices")
    return scaled


def _has_filters(request: Request, recipe: Recipe, machine: Wafer) -> bool:
    tasks = recipe.schedule(request.words).tasks
    return any(wire_windows(t, Streams.of(t), machine).filters.size for t in tasks if t.has_windows)


def worst_ratio(cycles: Iterable[float], best: Iterable[float]) -> float:
    """Return the largest ratio of `cycles` to `best`, which both have a time for each length."""
    return max(own / least if least else 1.0 for own, least in zip(cycles, best, strict=True))


def tailored_recipe(
    entry: Algorithm,
    request: Request,
    costs: Costs,
    plain: Recipe,
    score: Callable[[Recipe], float],
) -> Recipe | None:
    """Search for a recipe that suits the request's starts and lengths; None if there is no search.

    `plain` is the algorithm's recipe for the simpler request, which this one has to beat.
    """
    build = entry.late if request.starts else entry.build if entry.traits.searched else None
    if build is None:
        return None
    if not request.lengths:
        with suppress(NotApplicableError):
            return build(request, costs)
        return None
    if plain.longest:
        return None  # its slices follow the length, so no search in between would gain much
    grid, caps = request.scope, [request.max_fan_in]
    is_quick = grid.size + max(grid.width, grid.height) ** 2 // 64 <= _QUICK_WORK
    if entry.traits.exact and plain.tree is not None and is_quick:
        # A search that knows the starts is slower, so it tries only the cap that won without them.
        lower = (max(plain.tree.nested_fan_in, 1),) if request.starts else _CAPS
        caps += [cap for cap in lower if cap < (request.cap or math.inf)]
    tries = _QUICK_TRIES if is_quick and not request.starts else _SLOW_TRIES
    asked = [replace(request, max_fan_in=cap) for cap in caps]
    found = [_for_a_length_between(build, each, costs, score, tries) for each in asked]
    return min(filter(None, found), key=score, default=None)


def _for_a_length_between(
    build: Build, request: Request, costs: Costs, score: Callable[[Recipe], float], tries: int
) -> Recipe | None:
    """The best recipe for several lengths is often the search's answer for one between them.

    A long vector pays for each child that a PE takes. So a cap on the fan-in keeps a tree that was
    made for a short vector from being slow on a long one.
    """
    best, least = None, math.inf

    def tried(length: int) -> float:
        nonlocal best, least
        try:
            recipe = build(replace(request, vector=replace(request.vector, length=length)), costs)
        except NotApplicableError:
            return math.inf
        if (found := score(recipe) if recipe.any_length else math.inf) < least:
            best, least = replace(recipe, optimality=""), found
        return found

    shortest, longest = request.lengths[0], request.lengths[-1]
    count = math.ceil(math.log(longest / shortest, _LENGTH_RATIO)) + 1
    lengths = np.unique(np.geomspace(shortest, longest, count).round().astype(int)).tolist()
    least_by_zooming(lengths, tried, tries)
    return best
