"""The root from which a row pattern makes its fastest allreduce.

The time is that of a row, then of the root's column, and then of a broadcast. So each axis has a
best place of its own, and every place on it is timed.
"""

from collections.abc import Callable, Sequence

import numpy as np

from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import kernel

# A function that gives a pattern's parents on rows of every size, from 1 PE up to its argument.
EveryRow = Callable[[int], Sequence[Ints]]

# The search is quadratic in a line's PEs. A longer line, which no chip has, is rooted mid-way.
MOST_PES_SEARCHED = 2048


def best_root(rows: EveryRow, grid: Grid, costs: Costs, words: int, starts: Floats | None) -> Point:
    """Return the root from which the pattern in `rows` makes its fastest allreduce.

    With `starts`, each row and column is taken to start with its latest PE.
    """
    ready = np.zeros((1, 1)) if starts is None else starts.reshape(-1, grid.width)
    longest = max((pes for pes in (grid.width, grid.height) if pes <= MOST_PES_SEARCHED), default=1)
    parents, step = np.concatenate(rows(longest)), float(costs.step(words))
    latency = costs.latency(words, np.arange(1, longest + 1))

    def best_place(pes: int, axis: int, busy: float) -> int:
        if pes > MOST_PES_SEARCHED:
            return (pes - 1) // 2
        own = np.broadcast_to(ready.max(axis=axis), pes).copy()
        last_steps = _last_steps.sized(pes * pes)(parents, latency, step, own, busy)
        reach = np.maximum(np.arange(pes), np.arange(pes)[::-1])
        return int(np.argmin(last_steps + latency[reach - 1]))

    # A PE of the root's column must finish its own row before it can receive from another row.
    busy = step if grid.width > 1 else 0.0
    return best_place(grid.width, 0, 0.0), best_place(grid.height, 1, busy)


@kernel
def _last_steps(parents: Ints, latency: Floats, step: float, ready: Floats, busy: float) -> Floats:
    """For each root on a line, when it begins its last step. The tree is that of `patterns.line`.

    `parents` holds the pattern's rows, one after another. No PE receives until `busy` cycles after
    it is `ready`. Children are visited from the last, so `later` counts the steps still to follow.
    """
    pes = ready.size
    found, start, later = ready.copy(), np.zeros(pes), np.zeros(pes, np.int64)
    # For the root's children on each side: when each arrives, and how far its subtree reaches.
    arrivals, reaches = np.zeros((2, pes)), np.zeros((2, pes), np.int64)
    for root in range(pes):
        for side in range(2):
            size, way = (pes - root, 1) if side else (root + 1, -1)
            for pe in range(size):
                start[pe], later[pe] = ready[root + way * pe], 0
            row, reach = size * (size - 1) // 2, size
            for pe in range(size - 1, 0, -1):
                parent = parents[row + pe]
                arrives = start[pe] + latency[pe - parent - 1]
                arrives = max(arrives, ready[root + way * parent] + busy)
                if parent == 0:
                    arrivals[side, later[0]], reaches[side, later[0]] = arrives, reach
                    reach = pe
                start[parent] = max(start[parent], arrives + later[parent] * step)
                later[parent] += 1
            reaches[side, later[0]] = 0  # marks the end of the list
        before = after = 0
        while reaches[0, before] or reaches[1, after]:
            steps_after = (before + after) * step
            if reaches[1, after] >= reaches[0, before]:
                arrives, after = arrivals[1, after], after + 1
            else:
                arrives, before = arrivals[0, before], before + 1
            found[root] = max(found[root], arrives + steps_after)
    return found
