"""A *pinwheel*: a tree for a root off the corners.

The rest of the grid is four rectangles, each with a corner by the root, and each is reduced by its
best tree of straight cuts. It suits a budget of colours and queues: the nested cap charges each of
a root's sides for the others, though they share no link, and here each side has the whole cap.
"""

from functools import lru_cache

import numpy as np

from waferfold.autogen.algorithms.trees.cut_table import corner_table
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError

# A *vane* is one of the rectangles: the step from the root to its corner, and the direction in
# which it extends in x and in y.
_Vanes = tuple[tuple[Point, int, int], ...]
_CLOCKWISE: _Vanes = (((1, 0), 1, 1), ((0, 1), -1, 1), ((-1, 0), -1, -1), ((0, -1), 1, -1))
_ANTICLOCKWISE: _Vanes = tuple(((dy, dx), south, east) for (dx, dy), east, south in _CLOCKWISE)


def pinwheel_start(
    costs: Costs, grid: Grid, words: int, cap: int | None, root: Point | None
) -> float:
    """When the fastest pinwheel's root begins its last step, plus the latency of a broadcast from
    there if the root is free. This is far quicker than building the tree."""
    return _best(costs, grid, words, cap, root)[0]


def pinwheel_tree(
    costs: Costs, grid: Grid, words: int, cap: int | None, root: Point | None
) -> Tree:
    """Return the fastest pinwheel. With no `root`, pick one for a reduce and then a broadcast."""
    score, (x, y), arrivals, vanes = _best(costs, grid, words, cap, root)
    if score == np.inf:
        raise NotApplicableError(f"no pinwheel has a fan-in of {cap}")
    table = corner_table(costs, grid, words, cap)
    cells = np.arange(grid.size).reshape(grid.height, grid.width)
    parents, order = np.full(grid.size, -1), np.zeros(grid.size, np.int64)
    present = [vane for vane in np.argsort(arrivals) if arrivals[vane] > -np.inf]
    for rank, vane in enumerate(present):
        ((dx, dy), east, south), (w, h) = vanes[vane], map(int, _sizes(grid, x, y, vanes)[vane])
        pes = cells[y + dy :: south, x + dx :: east].ravel()
        own_parents, order[pes], _ = table.unfold(w, h, (1, w))
        parents[pes] = pes[own_parents]
        parents[pes[0]], order[pes[0]] = cells[y, x], rank
    return Tree(grid, parents, order)


@lru_cache(maxsize=4)
def _best(
    costs: Costs, grid: Grid, words: int, cap: int | None, root: Point | None
) -> tuple[float, Point, Floats, _Vanes]:
    """Return the best pinwheel's score, root, arrivals at the root, and vanes.

    With a free root only clockwise vanes are tried, since the others are their mirror image.
    """
    ways = (_CLOCKWISE,) if root is None else (_CLOCKWISE, _ANTICLOCKWISE)
    found = ((*_best_root(costs, grid, words, cap, root, vanes), vanes) for vanes in ways)
    return min(found, key=lambda each: each[0])


def _best_root(
    costs: Costs, grid: Grid, words: int, cap: int | None, root: Point | None, vanes: _Vanes
) -> tuple[float, Point, Floats]:
    """Return the least score for these vanes, its root, and when each vane's stream arrives."""
    latency, step = costs.latency(words, np.arange(1, grid.diameter + 2)), float(costs.step(words))
    start = corner_table(costs, grid, words, cap).start[-1]
    arrival = np.pad(start + latency[0], ((1, 0), (1, 0)), constant_values=-np.inf)
    y, x = np.divmod(np.arange(grid.size) if root is None else [grid.index(root)], grid.width)
    arrivals = np.stack([arrival[size] for size in _sizes(grid, x, y, vanes)], axis=1)
    score = np.max(np.sort(arrivals) + step * np.arange(3, -1, -1), axis=1)
    if cap is not None:
        score[np.sum(arrivals > -np.inf, axis=1) > cap] = np.inf
    if root is None:
        score += latency[grid.reaches() - 1]
    best = int(np.argmin(score))
    return float(score[best]), (int(x[best]), int(y[best])), arrivals[best].copy()


def _sizes(
    grid: Grid, x: Ints | int, y: Ints | int, vanes: _Vanes
) -> list[tuple[Ints | int, Ints | int]]:
    """The width and height of each rectangle."""
    return [
        (
            grid.width - x - dx if east > 0 else x + dx + 1,
            grid.height - y - dy if south > 0 else y + dy + 1,
        )
        for (dx, dy), east, south in vanes
    ]
