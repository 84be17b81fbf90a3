"""The exact search: the fastest tree under exact timing, within a stated family.

From a corner the family is the trees of straight cuts; on a line those are the pre-order trees.
From any other root it is the *crossed* trees: a pre-order tree on every line of one direction, and
one across their roots that knows when they are done. These include every X-Y pair.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.costs import start_cycles
from waferfold.autogen.algorithms.trees.cut_table import CutTable, corner_table, fill_table
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats
from waferfold.support.errors import NotApplicableError, whole_number

# The table for a root inside a line is quadratic in its PEs.
MAX_INNER_ROOT_PES = 4096


@dataclass(frozen=True)
class _Search:
    """The inputs of one search.

    `root` is None if the search may choose it. `flood[d]` is then the latency of a broadcast over d
    hops, and otherwise 0.
    """

    grid: Grid
    root: Point | None
    cap: int | None
    latency: Floats
    step: float
    flood: Floats

    def line_table(self, p: int, q: int, unit: tuple[Floats, Floats] | None) -> CutTable:
        p, q, latency = int(p), int(q), self.latency[: max(p, q) - 1]
        return fill_table(p, q, latency, self.step, is_line=True, cap=self.cap, unit=unit)


_Candidate = tuple[float, Callable[[], Tree]]  # a tree's score, and a function that builds it


@lru_cache(maxsize=4)  # a plan asks again under each cap, and from each of a few roots
def optimal_tree(
    costs: Costs, grid: Grid, words: int, cap: int | None = None, root: Point | None = (0, 0)
) -> Tree:
    """The fastest tree of its family: see `optimal_family`. `cap` is a nested cap on the fan-in.

    With no `root`, it picks the root that is best for a reduce and then a broadcast.
    """
    if cap is not None and whole_number("the cap on fan-in", cap) == 1:
        if not grid.is_line:
            raise NotApplicableError("on a rectangle only the snake has a fan-in of 1")
        if root is not None and not grid.is_corner(root):
            raise NotApplicableError("a root inside a line has a fan-in of at least 2")
    # A cap multiplies the tables, so first see whether it binds.
    if (
        cap is not None
        and (tree := optimal_tree(costs, grid, words, None, root)).nested_fan_in <= cap
    ):
        return tree
    latency = costs.latency(words, np.arange(1, grid.diameter + 1))
    flood = np.zeros(latency.size + 1)
    if root is None:
        flood = np.maximum.accumulate(np.append(0, latency))
    return _best(_Search(grid, root, cap, latency, float(costs.step(words)), flood), costs, words)


def optimal_family(grid: Grid, root: Point | None) -> str:
    """The trees among which `optimal_tree` is the fastest; empty where it is not exact."""
    if root is not None and grid.is_corner(root):
        straight = "trees of straight cuts, which include every X-Y pair but not the snake"
        return "pre-order trees" if grid.is_line else straight
    if _too_long(grid):
        return ""
    if grid.is_line:
        return "pre-order trees" + (
            ", from any root" if root is None else " on each side of the root"
        )
    pairs = "X-Y and Y-X pairs of pre-order trees"
    return f"{pairs} from any root, and straight cuts from a corner" if root is None else pairs


def _too_long(grid: Grid) -> bool:
    return max(grid.width, grid.height) > MAX_INNER_ROOT_PES


def _best(search: _Search, costs: Costs, words: int) -> Tree:
    grid, root = search.grid, search.root
    candidates: list[_Candidate] = []
    if root is None or grid.is_corner(root):
        candidates.append(_from_corner(search, costs, words, root or (0, 0)))
    if root is None or not grid.is_corner(root):
        if _too_long(grid):
            candidates += _side_by_side(search, costs, words)
        else:
            candidates += _crossed(search, transposed=False)
            candidates += [] if grid.is_line else _crossed(search, transposed=True)
    score, build = min(candidates, key=lambda candidate: candidate[0], default=(np.inf, None))
    if build is None or score == np.inf:
        raise NotApplicableError(f"from this root it finds no tree with a fan-in of {search.cap}")
    return build()


def _from_corner(search: _Search, costs: Costs, words: int, corner: Point) -> _Candidate:
    grid = search.grid
    table = corner_table(costs, grid, words, search.cap)
    strides = -1 if corner[0] else 1, -grid.width if corner[1] else grid.width
    score = table.start[-1, -1, -1] + search.flood[grid.diameter]
    return score, lambda: Tree(grid, *table.unfold(grid.width, grid.height, strides)[:2])


def _crossed(search: _Search, transposed: bool) -> Iterator[_Candidate]:
    """Yield trees that reduce every row and then one column, or the reverse if `transposed`."""
    way = -1 if transposed else 1
    width, height = (search.grid.width, search.grid.height)[::way]
    # By symmetry, a free root need only try the first half of each line.
    xs, ys = (np.arange((side + 1) // 2) for side in (width, height))
    if search.root is not None:
        xs, ys = (np.array([at]) for at in search.root[::way])
    rows = search.line_table(xs[-1] + 1, width - xs[0], None)
    starts = rows.start[:, xs, width - 1 - xs]

    def build(x: int, y: int, column: CutTable) -> Tree:
        *across, caps = column.unfold(y + 1, height - y, (-1, 1))
        each = np.empty((2, height, width), np.int64)
        for cap in np.unique(caps):
            row = replace(rows, start=rows.start[: cap + 1]).unfold(x + 1, width - x, (-1, 1))
            each[:, caps == cap] = np.stack(row[:2])[:, None]
        return patterns.crossed(search.grid, each, across, transposed)

    # Under a cap, rows are left different levels of it, so try the best root for each level.
    for at in np.unique(np.argmin(starts + search.flood[width - 1 - xs], axis=1)):
        first = np.ascontiguousarray(starts[:, at])
        unit = first, (first + search.step if width > 1 else first)
        column = search.line_table(ys[-1] + 1, height - ys[0], unit)
        reach = width - 1 - xs[at] + height - 1 - ys
        scores = column.start[-1, ys, height - 1 - ys] + search.flood[reach]
        yield scores.min(), partial(build, int(xs[at]), int(ys[np.argmin(scores)]), column)


def _side_by_side(search: _Search, costs: Costs, words: int) -> Iterator[_Candidate]:
    """For a grid too long for the table, join the best tree for each side at the root."""
    grid = search.grid
    root = search.root or grid.centre
    tree = patterns.x_y(lambda pes: optimal_tree(costs, Grid(pes), words).parents, grid, root)
    if search.cap is None or tree.nested_fan_in <= search.cap:
        start = start_cycles(tree, costs, words)[tree.root]
        yield start + search.flood[grid.reach(root)], lambda: tree
