"""The floor of each collective: no algorithm beats it under exact timing."""

from collections.abc import Callable

import numpy as np

from waferfold.autogen.collectives import piece_sizes
from waferfold.autogen.request import Request
from waferfold.perfmodel.bounds import least_latencies
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.arrays import Floats


def floor_cycles(request: Request, costs: Costs) -> float:
    """Some PE must move so many words, one a cycle, that each come from or go so far away."""
    grid = request.scope
    if grid.size == 1:
        return 0
    cycles = FLOORS[request.collective](
        request, least_latencies(costs, request.words, grid.diameter)
    )
    return costs.launch + float(cycles) if cycles else 0


def _whole_with_root(request: Request, latency: Floats) -> float:
    return request.words + float(latency[request.scope.reach(request.root or (0, 0))])


def _whole_everywhere(request: Request, latency: Floats) -> float:
    """A corner hears from the opposite one, and each word is received 2 (P - 1) times."""
    words, pes = request.words, request.scope.size
    busiest = -(-2 * words * (pes - 1) // pes)
    return float(max(words + latency[-1], busiest + latency[1]))


def _pieces_with_root(request: Request, latency: Floats) -> float:
    grid, root = request.scope, request.root or (0, 0)
    pieces = piece_sizes(grid, request.words)
    owners, at_distance = np.flatnonzero(pieces), np.zeros(grid.reach(root) + 1)
    np.add.at(at_distance, grid.hops(owners, grid.index(root)), pieces[owners])
    this_far = np.cumsum(at_distance[::-1])[::-1]
    return float((this_far + latency[: this_far.size])[this_far > 0][1:].max(initial=0))


def _pieces_everywhere(request: Request, latency: Floats) -> float:
    grid, pieces = request.scope, piece_sizes(request.scope, request.words)
    owners = np.flatnonzero(pieces)
    reaches = np.array([grid.reach(grid.point(owner)) for owner in owners.tolist()])
    farthest = np.max(pieces[owners] + latency[reaches])
    return float(max(farthest, request.words - pieces.min() + latency[1]))


# Each is given the least latency over 0, 1, 2 and more hops, and leaves out the launch.
FLOORS: dict[str, Callable[[Request, Floats], float]] = {
    "reduce": _whole_with_root,
    "broadcast": _whole_with_root,
    "allreduce": _whole_everywhere,
    "reduce-scatter": _pieces_everywhere,
    "all-gather": _pieces_everywhere,
    "scatter": _pieces_with_root,
    "gather": _pieces_with_root,
}
