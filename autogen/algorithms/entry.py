"""An algorithm's entry in the table of algorithms: all that the rest of waferfold knows of it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.fair_roots import BestRoot, roots_to_try
from waferfold.autogen.algorithms.recipe import Recipe, fastest_recipe
from waferfold.autogen.spec.collectives import piece_sizes
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError

Build = Callable[[Request, Costs], Recipe]

# If at most this many PEs own words, any of them may be the fastest root. With more, `streaming` is
# faster, if the budget has room for it.
_FEW_OWNERS = 8


@dataclass(frozen=True)
class Traits:
    """The properties of an algorithm. Other code asks these, and never tests a name.

    has_root:     its recipe's root means something, even in a collective that has none
    chooses_root: it searches for a free root, even when it is asked for by name
    searched:     its recipe depends on the machine's costs
    exact:        it is the exact search, whose streams all come just in time
    last_resort:  it is what remains under a budget too tight for the exact search
    row_pattern:  it lays one pattern on every row and a column, as the exact search can too
    rectangular:  it needs a rectangle: on a line it does not apply, or equals another algorithm
    may_cross:    it is a user's tree, whose streams may need one link at the same time
    seldom_wins:  it is listed among a plan's rivals only if it is faster than all the others
    costed_only:  its code is someone else's: it is a rival, and is never chosen, run or emitted
    """

    has_root: bool = True
    chooses_root: bool = False
    searched: bool = False
    exact: bool = False
    last_resort: bool = False
    row_pattern: bool = False
    rectangular: bool = False
    may_cross: bool = False
    seldom_wins: bool = False
    costed_only: bool = False


@dataclass(frozen=True)
class Algorithm:
    """An algorithm: what it serves, its traits, and how to build its recipe.

    build:   its recipe for a request. It raises NotApplicableError, with a reason, to decline
    serves:  the jobs that it does: collectives, or special forms of them (see `Request.job`)
    why_not: why it does no others
    summary: a few words on how it works, for a report and the manual
    title:   what `compare` calls it, if not by its name
    answers_to: other algorithms' names, for the collectives in which it stands in for them
    notes:   by collective, what a report says beside its time
    at_least: a quick lower bound on its cycles, if its recipe is slow to build
    variants: functions that build its other recipes, for a budget that the fastest does not fit
    late:    its recipe for PEs that start late, if it can do better than to ignore their starts
    best_root: where a fixed pattern's allreduce is fastest. It takes that root as a rival
    """

    build: Build
    serves: tuple[str, ...]
    why_not: str = "it is written for other collectives"
    traits: Traits = Traits()
    _: KW_ONLY
    summary: str = ""
    title: str = ""
    answers_to: tuple[str, ...] = ()
    notes: Mapping[str, str] = field(default_factory=dict)
    at_least: Callable[[Request, Costs], float] | None = None
    variants: Callable[[Request, Costs], list[Callable[[], Recipe]]] | None = None
    late: Build | None = None
    best_root: BestRoot | None = None

    def as_rival(self, request: Request, costs: Costs) -> list["Algorithm"]:
        """Return the entries to cost as rivals: this one, or a copy for each root worth trying."""
        if self.best_root is None or request.collective != "allreduce" or request.root is not None:
            return [self]
        roots = roots_to_try(self.best_root, request, costs)
        return [replace(self, build=partial(_from_root, self.build, root)) for root in roots]

    def may_take(self, cycles: float, request: Request, costs: Costs) -> bool:
        """Return False only if the algorithm is sure to take longer than `cycles`."""
        try:
            return self.at_least is None or self.at_least(request, costs) <= cycles
        except NotApplicableError:
            return True  # building the recipe will give the reason

    def recipe(self, request: Request, costs: Costs) -> Recipe:
        """Build the recipe. For a collective on pieces with a free root, try a few roots."""
        if request.root is not None or not self.traits.has_root or not request.kind.in_pieces:
            return self.build(request, costs)
        tries = [partial(self.build, replace(request, root=at), costs) for at in _roots(request)]
        return fastest_recipe(tries, costs, request.words)


def _from_root(build: Build, root: Point, request: Request, costs: Costs) -> Recipe:
    return build(replace(request, root=request.root or root), costs)


def _roots(request: Request) -> list[Point | None]:
    """Return the roots worth trying. The first is None, which lets the algorithm choose."""
    grid, roots = request.scope, list[Point | None]([None])
    y, x = np.divmod(np.flatnonzero(piece_sizes(grid, request.words)), grid.width)
    middle_of_owners = int(x.max()) // 2, int(y.max()) // 2
    if middle_of_owners != grid.centre:  # a short vector's pieces lie to one side
        roots.append(middle_of_owners)
    roots.append((0, 0))  # a corner has the fewest sides to serve
    if x.size <= _FEW_OWNERS:
        roots += zip(x.tolist(), y.tolist(), strict=True)
    return list(dict.fromkeys(roots))
