"""The time of the SDK's library, `collectives_2d`, as it was measured.

A *call* works on one row or one column. It sets up its routes, streams the words, and tears the
routes down again, so a rectangle takes a call for each axis. The stream costs what exact timing
says. The rest is overhead in the library's code, and replaces the machine's launch cost.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.chains import chain_arrivals
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats


@dataclass(frozen=True)
class Overhead:
    """What one call of the library costs beyond its stream.

    setup: cycles for each call
    local: cycles for each word of the root's own share, which it copies or adds by itself
    """

    setup: float
    local: float = 0

    def cycles(self, share: int) -> int:
        return round(self.setup + self.local * share)


Overheads = Mapping[str, Overhead]

# Fitted to the vendor's simulator of WSE-3, by the studies `vendor-rows` and `vendor-grids`.
# The entry for an allreduce is the time between its calls on a rectangle, for each axis.
OVERHEADS: Overheads = {
    "broadcast": Overhead(283),
    "reduce": Overhead(698, 0.50),
    "scatter": Overhead(440, 0.29),
    "gather": Overhead(456, 0.31),
    "allreduce": Overhead(100),
}
# Fitted by `vendor-pairs`.
BETWEEN_CALLS_ON_A_LINE = 16
# The library has no call for these, and its users make each from two.
PAIRS = {
    "allreduce": ("reduce", "broadcast"),
    "all-gather": ("gather", "broadcast"),
    "reduce-scatter": ("reduce", "scatter"),
}
# The library takes this many colours, and as many queues, for each axis that it works along.
IDS_PER_AXIS = 2


def overhead_basis(machine: Wafer) -> str:
    """Return the overheads' basis on a machine. They were measured only on WSE-3's simulator."""
    if machine.architecture != "wse3":
        return "assumed"
    return "fitted" if machine.timed_on == "simulator" else "fitted on the simulator"


def vendor_cycles(
    collective: str,
    grid: Grid,
    root: Point,
    words: int,
    costs: Costs,
    starts: Floats | None = None,
    overheads: Overheads = OVERHEADS,
) -> float:
    """Return the library's cycles. `starts` has the cycle at which each PE makes its first call."""
    ready = np.zeros((1, grid.width)) if starts is None else starts.reshape(-1, grid.width)
    if collective in PAIRS:
        first, second = PAIRS[collective]
        between = (0, BETWEEN_CALLS_ON_A_LINE, 2 * overheads["allreduce"].cycles(0))[
            axis_count(grid)
        ]
        at_root = _inward(first, grid, root, words, costs, ready, overheads) + between
        return _outward(second, grid, root, words, costs, np.array([[at_root]]), overheads)
    way = _inward if collective in ("reduce", "gather") else _outward
    return way(collective, grid, root, words, costs, ready, overheads)


def best_allreduce_root(grid: Grid, words: int, costs: Costs, starts: Floats | None) -> Point:
    """Return the fastest root. The time is a sum over two axes, so x and y are chosen apart."""
    ready = np.zeros((1, 1)) if starts is None else starts.reshape(-1, grid.width)
    x = _best_place(np.broadcast_to(ready.max(axis=0), grid.width), words, costs)
    y = _best_place(np.broadcast_to(ready.max(axis=1), grid.height), words, costs)
    return x, y


def axis_count(grid: Grid) -> int:
    """Return how many axes have more than one PE. A collective makes one call along each."""
    return (grid.width > 1) + (grid.height > 1)


def equal_piece(grid: Grid, words: int) -> int:
    """Return the words in each PE's piece. Pieces must be equal, so an uneven vector is padded."""
    return math.ceil(words / grid.size)


def _shares(collective: str, grid: Grid, words: int) -> tuple[int, int]:
    """Each PE's words in a row's call, and in a column's."""
    if collective in ("reduce", "broadcast"):
        return words, words
    return equal_piece(grid, words), equal_piece(grid, words) * grid.width


def _inward(
    collective: str,
    grid: Grid,
    root: Point,
    words: int,
    costs: Costs,
    ready: Floats,
    overheads: Overheads,
) -> float:
    """Return when a reduce or a gather ends. It runs on every row, and then on the root's column.

    `ready` has each PE's start cycle as [row, PE], or one row that stands for all the rows.
    """
    own, on_line = overheads[collective], _chain if collective == "reduce" else _gather
    for pes, place, share in zip(
        (grid.width, grid.height), root, _shares(collective, grid, words), strict=True
    ):
        ready = np.broadcast_to(ready, (len(ready), pes))
        ends = on_line(ready, place, share, costs) + own.cycles(share) if pes > 1 else ready[:, 0]
        ready = ends[None]  # the rows' roots make up the column
    return float(ready[0, 0])


def _outward(
    collective: str,
    grid: Grid,
    root: Point,
    words: int,
    costs: Costs,
    ready: Floats,
    overheads: Overheads,
) -> float:
    """Return when a broadcast or a scatter ends. It runs on the root's column, then on every row.

    A scatter sends all its words to all the line's PEs, and each keeps its own.
    """
    (x, y), own = root, overheads[collective]
    ready = np.broadcast_to(ready, (grid.height, grid.width))
    across, down = _shares(collective, grid, words)
    end = float(ready[y, x])
    for pes, place, share, line in (
        (grid.height, y, down, ready[:, x]),
        (grid.width, x, across, ready),
    ):
        if pes > 1:
            sent = share * pes if collective == "scatter" else share
            arrives = end + float(costs.latency(sent, max(place, pes - 1 - place)))
            end = max(arrives, float(line.max())) + own.cycles(share)
            end += float(costs.moving.span(sent))
    return end


def _chain(ready: Floats, root: int, words: int, costs: Costs) -> Floats:
    """Return when each line's reduce ends, with a chain from each end of the line to the root.

    The root takes the chain from the higher indices first.
    """
    hops = np.abs(np.arange(ready.shape[1]) - root)
    arrives = ready + hops * costs.latency(words, 1)
    begins = arrives[:, root:].max(axis=1)
    if root > 0:
        free = begins + costs.step(words) * (root < hops.size - 1)
        begins = np.maximum(free, arrives[:, :root].max(axis=1))
    return np.asarray(begins + costs.span(words), np.float64)


def _gather(ready: Floats, root: int, share: int, costs: Costs) -> Floats:
    """Return when each line's gather ends. Pieces stream into the root in turn, nearest first."""
    hops = np.abs(np.arange(ready.shape[1]) - root)
    others = np.argsort(hops, kind="stable")[1:]
    arrives = np.maximum(ready[:, others] + costs.latency(share, hops[others]), ready[:, [root]])
    return np.asarray(
        (arrives + costs.moving.span(share * np.arange(others.size, 0, -1))).max(axis=1), np.float64
    )


def _best_place(ready: Floats, words: int, costs: Costs) -> int:
    """Return the root on a line for which `_chain` and then a broadcast end soonest."""
    place = np.arange(ready.size)
    from_start, from_end = chain_arrivals(ready, float(costs.latency(words, 1)))
    has_two_sides = (place > 0) & (place < ready.size - 1)
    begins = np.maximum(from_start, from_end + costs.step(words) * has_two_sides)
    reach = np.maximum(place, place[::-1]).clip(min=1)
    return int(np.argmin(begins + costs.latency(words, reach)))
