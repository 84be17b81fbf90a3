"""The time of the SDK's library, `collectives_2d`, as it was measured.

A *call* works on one row or one column. It sets up its routes, streams the words, and tears the
routes down again, so a rectangle takes a call for each axis. The stream costs what exact timing
says. The rest belongs to the library's code, and stands in for the machine's launch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from waferfold.perfmodel.chains import chain_arrivals
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Grid, Point
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Floats


@dataclass(frozen=True)
class Overhead:
    """setup: cycles for each call
    local: cycles for each word of the root's own share, which it copies or adds by itself
    """

    setup: float
    local: float = 0

    def cycles(self, share: int) -> int:
        return round(self.setup + self.local * share)


Overheads = Mapping[str, Overhead]

# Fitted to the vendor's simulator of WSE-3, by the studies `vendor-rows` and `vendor-grids`.
# The library has no allreduce: it is a reduce and a broadcast, and its entry is the time between.
OVERHEADS: Overheads = {
    "broadcast": Overhead(283),
    "reduce": Overhead(698, 0.50),
    "scatter": Overhead(440, 0.29),
    "gather": Overhead(456, 0.31),
    "allreduce": Overhead(100),
}
# It takes this many colours and as many queues, for each axis that it works along.
IDS_AN_AXIS = 2


def overhead_basis(machine: Wafer) -> str:
    """The overheads were measured only on the vendor's simulator of WSE-3."""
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
    """`starts` has the cycle at which each PE makes its first call."""
    ready = np.zeros((1, grid.width)) if starts is None else starts.reshape(-1, grid.width)
    if collective == "allreduce":
        between = overheads["allreduce"].cycles(0) * axes_of(grid)
        summed = _inward("reduce", grid, root, words, costs, ready, overheads) + between
        return _outward("broadcast", grid, root, words, costs, np.array([[summed]]), overheads)
    way = _inward if collective in ("reduce", "gather") else _outward
    return way(collective, grid, root, words, costs, ready, overheads)


def best_allreduce_root(grid: Grid, words: int, costs: Costs, starts: Floats | None) -> Point:
    """The time is a sum over the two axes, so each has a best place of its own."""
    ready = np.zeros((1, 1)) if starts is None else starts.reshape(-1, grid.width)
    x = _best_place(np.broadcast_to(ready.max(axis=0), grid.width), words, costs)
    y = _best_place(np.broadcast_to(ready.max(axis=1), grid.height), words, costs)
    return x, y


def axes_of(grid: Grid) -> int:
    """How many calls a collective needs, one after another."""
    return (grid.width > 1) + (grid.height > 1)


def equal_piece(grid: Grid, words: int) -> int:
    """Every PE's piece must be as long, so a vector that does not divide evenly is padded."""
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
    """Every row, and then the root's column. `ready` is [row, PE], or one row for all."""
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
    """The root's column, and then every row. A scatter sends all its words to all the line's PEs,
    and each keeps its own."""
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
            end = max(arrives, float(line.max())) + own.cycles(share) + sent
    return end


def _chain(ready: Floats, root: int, words: int, costs: Costs) -> Floats:
    """For each line: a chain from each end. The root takes the one from the line's end first."""
    hops = np.abs(np.arange(ready.shape[1]) - root)
    arrives = ready + hops * costs.latency(words, 1)
    begins = arrives[:, root:].max(axis=1)
    if root > 0:
        free = begins + costs.step(words) * (root < hops.size - 1)
        begins = np.maximum(free, arrives[:, :root].max(axis=1))
    return np.asarray(begins + words, np.float64)


def _gather(ready: Floats, root: int, share: int, costs: Costs) -> Floats:
    """For each line: the pieces stream into the root one behind another, from the nearest."""
    hops = np.abs(np.arange(ready.shape[1]) - root)
    others = np.argsort(hops, kind="stable")[1:]
    arrives = np.maximum(ready[:, others] + costs.latency(share, hops[others]), ready[:, [root]])
    return np.asarray((arrives + share * np.arange(others.size, 0, -1)).max(axis=1), np.float64)


def _best_place(ready: Floats, words: int, costs: Costs) -> int:
    """`_chain` and the broadcast after it, for every root on a line at once."""
    place = np.arange(ready.size)
    from_start, from_end = chain_arrivals(ready, float(costs.latency(words, 1)))
    has_two_sides = (place > 0) & (place < ready.size - 1)
    begins = np.maximum(from_start, from_end + costs.step(words) * has_two_sides)
    reach = np.maximum(place, place[::-1]).clip(min=1)
    return int(np.argmin(begins + costs.latency(words, reach)))
