"""Choosing an algorithm for each kind of block or line in a grid."""

from contextlib import suppress

from waferfold.autogen.algorithms.table import BEST
from waferfold.autogen.planner.race import Choice, DeclinedError, choose_algorithm
from waferfold.autogen.spec.groups import partition
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints

# For each kind of group in a grid: the north-west PEs of those groups, and their choice.
Chosen = list[tuple[Ints, Choice]]


def choose_for_groups(request: Request, costs: Costs, algorithm: str) -> Chosen:
    """Choose an algorithm for each kind of group (block or line) in the grid."""
    chosen = []
    for groups in partition(request):
        choose = choose_algorithm if groups.request.grid == request.scope else _choose_or_best
        chosen.append((groups.corners, choose(groups.request, costs, algorithm)))
    return chosen


def _choose_or_best(request: Request, costs: Costs, algorithm: str) -> Choice:
    """Use the named algorithm, or the best if it does not suit a group that an edge cuts down."""
    with suppress(DeclinedError):
        return choose_algorithm(request, costs, algorithm)
    return choose_algorithm(request, costs, BEST)
