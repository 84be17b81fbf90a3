"""The search for a split reduce: its root, how many spines, which way they run, how many pieces.

From the corner of a large n x n grid, two spines of chains take about B + 13n cycles, and one spine
of groups about 2B + 2.5n.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.split.one_spine import OneSpine, with_groups
from waferfold.autogen.algorithms.split.shape import MAX_PIECES, SplitShape
from waferfold.autogen.algorithms.split.two_spines import TwoSpines
from waferfold.autogen.ir.schedule import MAX_STEPS
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Point
from waferfold.support.errors import NotApplicableError

Split = OneSpine | TwoSpines

# By the number of spines. With one, the time is flat near its least: 32 pieces gain under 3% on 16.
_COUNTS = {1: (2, 3, 4, 6, 8, 12, 16), 2: range(2, MAX_PIECES + 1, 2)}
_LAYOUTS: dict[int, type[Split]] = {1: OneSpine, 2: TwoSpines}
_FAN_IN, _ROUTE_POSITIONS = {1: 2, 2: 3}, {1: 1, 2: 3}


def best_split(request: Request, costs: Costs) -> Split:
    """The request's own, or the fastest. More pieces fill sooner, and pay more gaps."""
    grid, words = request.scope, request.words
    _check_applies(request)
    if (shape := request.split) is not None:
        root = request.root or shape.free_root
        shape.check(grid, root, words)
        if lack := _lack(request, costs, shape):
            raise NotApplicableError(lack)
        return _LAYOUTS[shape.spines](grid, root, shape)

    sizes = np.maximum(words // np.arange(1, MAX_PIECES + 1)[:, None] + (0, 1), 1)
    chains = words + float(costs.latency(sizes, 1).min()) * (grid.diameter - 3)
    best, least, lacks = None, math.inf, []
    for root in _roots(request):
        flood = Flood(grid, root).cycles(costs, words) if request.kind.after == "all" else 0
        for shape in _shapes(request, costs, root):
            if lack := _lack(request, costs, shape):
                lacks.append(lack)
            elif shape.spines == 1 or chains + flood < least:  # two take longer than `chains`
                split = _LAYOUTS[shape.spines](grid, root, shape)
                if (cycles := split.cycles(costs, words) + flood) < least:
                    best, least = split, cycles
    if best is None:
        raise NotApplicableError(lacks[0])
    return best


def _roots(request: Request) -> list[Point]:
    """A free root is at the end or the middle of each axis. A second arm halves the distance, and
    costs a piece's time where the arms meet."""
    if request.root is not None:
        return [request.root]
    x, y = request.scope.centre
    return sorted(set(product((0, x), (0, y))))


def _shapes(request: Request, costs: Costs, root: Point) -> Iterator[SplitShape]:
    grid, words = request.scope, request.words
    for spines, turned in product((1, 2) if grid.is_corner(root) else (1,), (False, True)):
        for pieces in _COUNTS[spines]:
            # A plan with more steps could not be checked. A piece takes under 1.5 steps a PE.
            if pieces > words or (pieces > 2 and 1.5 * pieces * grid.size > MAX_STEPS):
                break
            shape = SplitShape(spines=spines, pieces=pieces, turned=turned)
            if spines == 1:
                yield with_groups(shape, grid, root, costs, words)
            elif shape.sides(grid)[1] > 2:
                yield shape


def _lack(request: Request, costs: Costs, shape: SplitShape) -> str:
    """Why the cap or the machine has no room for a shape, if so."""
    machine, colors = costs.machine, shape.colors + (request.kind.after == "all")
    if (request.cap or math.inf) < _FAN_IN[shape.spines]:
        return f"it needs a fan-in of {_FAN_IN[shape.spines]}, above the cap"
    if machine.route_positions < (routes := _ROUTE_POSITIONS[shape.spines]):
        return f"it needs {routes} routes a colour, which {machine.name} lacks"
    if len(machine.switching_colors) < colors:
        return f"it needs {colors} colours, which {machine.name} lacks"
    return ""


def _check_applies(request: Request) -> None:
    if request.budget is not None:
        raise NotApplicableError("static routes are planned for single trees only")
    if request.scope.is_line:
        raise NotApplicableError("it needs a rectangle, and not one row or column")
    if request.words < 2:
        raise NotApplicableError("it needs at least two words to split")
