"""The fixed tree patterns, for any size.

A *row pattern* gives the parents of a row whose root is PE 0. `x_y` lays one over any grid.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from waferfold.autogen.algorithms.trees.tree import Tree, ranks
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints, distinct_rows

RowPattern = Callable[[int], Ints]


def star(pes: int) -> Ints:
    """Every PE sends to the root."""
    return np.minimum(np.arange(pes) - 1, 0)


def chain(pes: int) -> Ints:
    """Every PE sends to its neighbour."""
    return np.arange(pes) - 1


def binomial(pes: int) -> Ints:
    """PE v sends to v less its lowest set bit."""
    pe = np.arange(pes)
    return np.where(pe > 0, pe & (pe - 1), -1)


def two_phase(pes: int, group_size: int | None = None) -> Ints:
    """Chains in sections, then a chain of the sections' leaders.

    Sections are cut from the far end, so the short one is the root's.
    """
    size = min(group_size or round(math.sqrt(pes)), pes)
    parents = chain(pes)
    leaders = np.arange(pes - size, 0, -size)
    parents[leaders] = np.maximum(leaders - size, 0)
    return parents


def line(pattern: RowPattern, pes: int, root: int) -> tuple[Ints, Ints]:
    """Return the parents and order of a line that has the pattern on each side of the root."""
    before, after = pattern(root + 1), pattern(pes - root)
    parents = np.concatenate([root - before[:0:-1], [-1], root + after[1:]])
    keys = np.abs(np.arange(pes) - root)
    # The root takes its children by how far their subtrees reach, which keeps each side's order.
    for side, sign in ((before, -1), (after, 1)):
        children = np.flatnonzero(side == 0)
        keys[root + sign * children] = np.append(children[1:], side.size)[: children.size]
    return parents, ranks(parents, keys)


class CrossedTree(Tree):
    """A tree on every row, and one across the rows' roots. If `turned`, the "rows" are columns.

    Those are enough to time it and to route it, so the arrays of a whole wafer are built only when
    they are asked for.

    rows: each distinct tree of a row, with the rows that have it
    """

    rows: Sequence[tuple[Tree, Ints]]
    across: Tree
    turned: bool

    def __init__(self, rows: Sequence[tuple[Tree, Ints]], across: Tree, turned: bool) -> None:
        sides = rows[0][0].grid.size, across.grid.size
        grid = Grid(*sides[:: -1 if turned else 1])
        vars(self).update(rows=rows, across=across, turned=turned, grid=grid)

    def __getattr__(self, name: str) -> Ints:
        if name not in ("parents", "order", "top_down"):
            raise AttributeError(name)
        cells, across, hub = self.cells, self.across, self.rows[0][0].root
        parents, order = np.empty((2, self.grid.size), np.int64)
        from_row = np.empty(len(cells), np.int64)
        for row, which in self.rows:
            parents[cells[which]], order[cells[which]] = cells[which][:, row.parents], row.order
            from_row[which] = row.child_counts[hub]
        parents[cells[:, hub]] = cells[across.parents, hub]
        order[cells[:, hub]] = across.order + from_row[across.parents]
        parents[self.root], order[self.root] = -1, 0
        super().__init__(self.grid, parents, order)
        built: Ints = vars(self)[name]
        return built

    @property
    def root(self) -> int:
        point = self.rows[0][0].root, self.across.root
        return self.grid.index(point[::-1] if self.turned else point)

    @cached_property
    def nested_fan_in(self) -> int:
        """A row's streams to its root also pass all that come to it from other rows."""
        across = self.across
        above = across.path_sums(across._later_siblings) + across.child_counts
        return max(int(above[which].max()) + row.nested_fan_in for row, which in self.rows)

    @property
    def cells(self) -> Ints:
        """The PEs as [row, PE]."""
        return cells_from(self.grid, (0, 0), not self.turned)


def x_y(pattern: RowPattern, grid: Grid, root: Point = (0, 0)) -> Tree:
    """Reduce every row by the pattern, then the root's column."""
    if grid.is_line:
        return Tree(grid, *line(pattern, grid.size, grid.index(root)))
    sides = (grid.width, root[0]), (grid.height, root[1])
    row, column = (Tree(pes, *line(pattern, pes, at)) for pes, at in sides)
    return CrossedTree([(row, np.arange(grid.height))], column, turned=False)


def crossed(grid: Grid, rows: Ints, across: Sequence[Ints], turned: bool) -> Tree:
    """`rows` is [parents or order, row, PE], and `across` has the same two lists."""
    if grid.is_line:
        return Tree(grid, *(rows[:, 0] if rows.shape[1] == 1 else across))
    firsts, which = distinct_rows(rows.swapaxes(0, 1))
    trees = [Tree(rows.shape[2], *rows[:, first]) for first in firsts]
    each = [(tree, np.flatnonzero(which == number)) for number, tree in enumerate(trees)]
    return CrossedTree(each, Tree(rows.shape[1], *across), turned)


def as_crossed(tree: Tree, most_rows: int) -> Tree:
    """Return the tree as a `CrossedTree` if it is one, as a saved tree or a user's may be.

    It need not be if it has more than `most_rows` distinct rows.
    """
    for turned in () if isinstance(tree, CrossedTree) or tree.grid.is_line else (False, True):
        cells, way = cells_from(tree.grid, (0, 0), not turned), 1 if turned else -1
        hub, top = tree.grid.point(tree.root)[::-way]
        some = np.delete(cells[: 2 * most_rows + 1], hub, axis=1)  # enough to rule most others out
        if len(distinct_rows(tree.parents[some] - some)[0]) > most_rows:
            continue
        along, row_of = np.divmod(tree.parents[cells], tree.grid.width)[::way]
        leaves_row = row_of != np.arange(len(cells))[:, None]
        others = np.arange(len(cells)) != top
        if np.delete(leaves_row, hub, axis=1).any() or np.any(along[others, hub] != hub):
            continue
        rows, above = np.stack([along, tree.order[cells]]), np.where(others, row_of[:, hub], -1)
        rows[0, :, hub], rows[1, :, hub] = -1, 0
        rank = tree.order[cells[:, hub]] - np.sum(rows[0] == hub, axis=1)[above] * others
        if rank.min() >= 0:  # each PE takes its own row before any other
            return crossed(tree.grid, rows, (above, rank), turned)
    return tree


def cells_from(grid: Grid, near: Point, turned: bool) -> Ints:
    """Return the PE indices as [x, y], starting from the corner nearest to `near`.

    If `turned`, the array is [y, x].
    """
    east, south = 2 * near[0] >= grid.width, 2 * near[1] >= grid.height
    cells = np.arange(grid.size).reshape(grid.height, grid.width)
    cells = cells[:: -1 if south else 1, :: -1 if east else 1]
    return cells if turned else cells.T


def snake(grid: Grid, root: Point = (0, 0)) -> Tree:
    """One chain laid back and forth over the grid, from the corner nearest to the root."""
    path = snake_path(grid, root, along_rows=True)
    return chains_to(grid, path, int(np.flatnonzero(path == grid.index(root))[0]))


def snake_path(grid: Grid, near: Point, along_rows: bool) -> Ints:
    """Return every PE in order along a snake that starts in the corner nearest to `near`."""
    cells = cells_from(grid, near, turned=along_rows).copy()
    cells[1::2] = cells[1::2, ::-1].copy()
    return cells.ravel()


def chains_to(grid: Grid, path: Ints, at: int) -> Tree:
    """Return the tree of two chains, from the ends of a path through all PEs to `path[at]`."""
    parents, order = np.full(grid.size, -1), np.zeros(grid.size, np.int64)
    parents[path[:at]], parents[path[at + 1 :]] = path[1 : at + 1], path[at:-1]
    if 0 < at < grid.size - 1:
        order[path[at + 1 if 2 * at < grid.size else at - 1]] = 1  # the longer side comes last
    return Tree(grid, parents, order)
