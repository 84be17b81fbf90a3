"""The roots that a fixed pattern may take when it is a rival in an allreduce.

Asked for by name, a pattern is rooted in a corner, as in the paper. As a rival it would then lose
to the searches only because of its root, so it is given its best root instead.
"""

from collections.abc import Callable
from functools import partial

from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.best_root import best_root
from waferfold.autogen.algorithms.trees.paper_search import autogen_rows
from waferfold.autogen.spec.request import Request, narrowed_budget
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints

BestRoot = Callable[[Request, Costs], Point]


def roots_to_try(find: BestRoot, request: Request, costs: Costs) -> list[Point]:
    """Return the roots at which to cost a pattern.

    The root that `find` gives is the best for a plain request. With a cap, a narrow budget, starts,
    several lengths or a user's cost model it is only a good one, so a few more are tried.
    """
    if request.lengths:
        spread = request.lengths[0], request.lengths[len(request.lengths) // 2], request.lengths[-1]
        roots = [find(request.at_length(length), costs) for length in dict.fromkeys(spread)]
    else:
        roots = [find(request, costs)]
    if request.cap is not None or narrowed_budget(request, costs.machine):
        (x, y), corner = roots[0], (0, 0)
        roots += [(x, 0), (0, y), corner]  # a root on an edge has fewer sides to serve
    if request.starts or request.lengths or costs.own_model:
        roots.append((0, 0))
    return list(dict.fromkeys(roots))


def pattern_root(pattern: patterns.RowPattern, request: Request, costs: Costs) -> Point:
    def rows(pes: int) -> list[Ints]:
        return [pattern(size) for size in range(1, pes + 1)]

    return best_root(rows, request.scope, costs, request.words, request.ready)


def two_phase_root(request: Request, costs: Costs) -> Point:
    return pattern_root(partial(patterns.two_phase, group_size=request.group_size), request, costs)


def autogen_root(request: Request, costs: Costs) -> Point:
    rows = partial(autogen_rows, costs, words=request.words)
    return best_root(rows, request.scope, costs, request.words, request.ready)
