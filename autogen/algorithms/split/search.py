"""The search for a split reduce: its root, how many spines, which way they run, how many chunks.

From the corner of a large n x n grid, two spines of chains take about B + 13n cycles, and one spine
of sections about 2B + 2.5n.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.split.one_spine import OneSpine, sectioned
from waferfold.autogen.algorithms.split.stage import check_splittable, why_no_room
from waferfold.autogen.algorithms.split.two_spines import TwoSpines
from waferfold.autogen.algorithms.split_shape import MAX_CHUNKS, SplitShape
from waferfold.autogen.ir.steps import MAX_STEPS
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError

Split = OneSpine | TwoSpines

# The numbers of chunks to try, by the number of spines. With one spine the time is flat near its
# minimum: 32 chunks gain under 3% on 16.
_CHUNK_COUNTS = {1: (2, 3, 4, 6, 8, 12, 16), 2: range(2, MAX_CHUNKS + 1, 2)}


def split_recipe(request: Request, costs: Costs) -> Recipe:
    return recipe_of_split(request, best_split(request, costs))


def recipe_of_split(request: Request, reduce: Split) -> Recipe:
    grid, root = reduce.grid, reduce.root
    floods = [Flood(grid, root)] if request.kind.after == "all" else []
    return Recipe(grid, root, (reduce, *floods), split=reduce.shape)


def split_stage(grid: Grid, root: Point, shape: SplitShape) -> Split:
    return (OneSpine if shape.spines == 1 else TwoSpines)(grid, root, shape)


def best_split(request: Request, costs: Costs) -> Split:
    """Return the fastest split. More chunks fill the spines sooner, but pay more gaps."""
    grid, words = request.scope, request.words
    check_splittable(request)
    sizes = np.maximum(words // np.arange(1, MAX_CHUNKS + 1)[:, None] + (0, 1), 1)
    # A lower bound for two spines, which are skipped where it already loses.
    span, hop = float(costs.span(words)), float(costs.latency(sizes, 1).min())
    two_spines_bound = span + hop * (grid.diameter - 3)
    best, least, reasons = None, math.inf, []
    for root in _roots(request):
        flood = Flood(grid, root).latency(costs, words) if request.kind.after == "all" else 0
        for shape in _shapes(request, costs, root):
            if reason := why_no_room(shape, request, costs):
                reasons.append(reason)
            elif shape.spines == 1 or two_spines_bound + flood < least:
                split = split_stage(grid, root, shape)
                if (cycles := split.closed_form(costs, words) + flood) < least:
                    best, least = split, cycles
    if best is None:
        raise NotApplicableError(reasons[0])
    return best


def _roots(request: Request) -> list[Point]:
    """Return the given root, or else those at the end or the middle of each axis.

    A root in the middle halves the distance, but costs a chunk's time where its two arms meet.
    """
    if request.root is not None:
        return [request.root]
    x, y = request.scope.centre
    return sorted(set(product((0, x), (0, y))))


def _shapes(request: Request, costs: Costs, root: Point) -> Iterator[SplitShape]:
    grid, words = request.scope, request.words
    for spines, turned in product((1, 2) if grid.is_corner(root) else (1,), (False, True)):
        for chunks in _CHUNK_COUNTS[spines]:
            # A plan with more steps could not be checked. A chunk takes under 1.5 steps a PE.
            if chunks > words or (chunks > 2 and 1.5 * chunks * grid.size > MAX_STEPS):
                break
            shape = SplitShape(spines=spines, pieces=chunks, turned=turned)
            if spines == 1:
                yield sectioned(shape, grid, root, costs, words)
            elif shape.sides(grid)[1] > 2:
                yield shape
