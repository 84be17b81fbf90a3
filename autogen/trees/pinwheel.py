"""A root off the corners, for a budget of colours and queues.

The nested cap charges each of a root's sides for the others, though they share no link. A
*pinwheel* avoids that: the rest of the grid is four rectangles, each with a corner by the root,
and each is reduced by its best tree of straight cuts under the whole cap.
"""

import numpy as np

from waferfold.autogen.trees.cut_table import fill_table
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Grid, Point
from waferfold.support.arrays import Ints
from waferfold.support.errors import NotApplicableError

# For each rectangle: the step from the root to its corner, and the way it extends in x and in y.
_VANES = (((1, 0), 1, 1), ((0, 1), -1, 1), ((-1, 0), -1, -1), ((0, -1), 1, -1))


def pinwheel_tree(costs: Costs, grid: Grid, words: int, cap: int, root: Point | None) -> Tree:
    """The fastest pinwheel. With no `root`, for a reduce and then a broadcast."""
    latency, step = costs.latency(words, np.arange(1, grid.diameter + 1)), float(costs.step(words))
    table = fill_table(grid.width, grid.height, latency, step, cap=cap)
    arrival = np.pad(table.start[-1] + latency[0], ((1, 0), (1, 0)), constant_values=-np.inf)

    def sizes(x: Ints, y: Ints) -> list[tuple[Ints, Ints]]:
        return [
            (
                grid.width - x - dx if east > 0 else x + dx + 1,
                grid.height - y - dy if south > 0 else y + dy + 1,
            )
            for (dx, dy), east, south in _VANES
        ]

    y, x = np.divmod(np.arange(grid.size) if root is None else [grid.index(root)], grid.width)
    arrivals = np.stack([arrival[size] for size in sizes(x, y)], axis=1)
    score = np.max(np.sort(arrivals) + step * np.arange(3, -1, -1), axis=1)
    score[np.sum(arrivals > -np.inf, axis=1) > cap] = np.inf
    if root is None:
        score += latency[np.maximum(x, grid.width - 1 - x) + np.maximum(y, grid.height - 1 - y) - 1]
    best = int(np.argmin(score))
    if score[best] == np.inf:
        raise NotApplicableError(f"no pinwheel has a fan-in of {cap}")

    cells = np.arange(grid.size).reshape(grid.height, grid.width)
    parents, order = np.full(grid.size, -1), np.zeros(grid.size, np.int64)
    present = [vane for vane in np.argsort(arrivals[best]) if arrivals[best, vane] > -np.inf]
    for rank, vane in enumerate(present):
        ((dx, dy), east, south), (w, h) = _VANES[vane], map(int, sizes(x[best], y[best])[vane])
        pes = cells[y[best] + dy :: south, x[best] + dx :: east].ravel()
        own_parents, order[pes], _ = table.unfold(w, h, (1, w))
        parents[pes] = pes[own_parents]
        parents[pes[0]], order[pes[0]] = cells[y[best], x[best]], rank
    return Tree(grid, parents, order)
