"""The fixed tree patterns, for any size.

A *row pattern* gives the parents of a row whose root is PE 0. `x_y` lays one over any grid.
"""

import math
from collections.abc import Callable

import numpy as np

from waferfold.autogen.algorithms.trees.tree import Tree, ranks
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints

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
    """Chains in groups, then a chain of the groups' leaders.

    Groups are counted from the far end, so the short one is the root's.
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


class XYTree(Tree):
    """One tree on every row, and then one on the root's column.

    Those two are enough to time it, so the arrays of a whole wafer are built only when asked for.
    """

    row: Tree
    column: Tree

    def __init__(self, row: Tree, column: Tree) -> None:
        vars(self).update(row=row, column=column, grid=Grid(row.grid.size, column.grid.size))

    def __getattr__(self, name: str) -> Ints:
        if name not in ("parents", "order", "top_down"):
            raise AttributeError(name)
        row, column, copies = self.row, self.column, (self.grid.height, 1)
        rows = np.tile(row.parents, copies), np.tile(row.order, copies)
        super().__init__(self.grid, *join_rows(rows, (column.parents, column.order), row.root))
        built: Ints = vars(self)[name]
        return built

    @property
    def root(self) -> int:
        return self.grid.index((self.row.root, self.column.root))


def x_y(pattern: RowPattern, grid: Grid, root: Point = (0, 0)) -> Tree:
    """Reduce every row by the pattern, then the root's column."""
    sides = (grid.width, root[0]), (grid.height, root[1])
    row, column = (Tree(pes, *line(pattern, pes, at)) for pes, at in sides)
    return XYTree(row, column) if grid.height > 1 else row


def join_rows(rows: tuple[Ints, Ints], column: tuple[Ints, Ints], x: int) -> tuple[Ints, Ints]:
    """Parents and order of a rectangle, from a tree in each row and one on the rows' roots."""
    height, width = rows[0].shape
    parents, order = rows[0] + width * np.arange(height)[:, None], rows[1].copy()
    above, rank = column
    from_the_row = np.count_nonzero(rows[0] == x, axis=1)
    parents[:, x] = np.where(above < 0, -1, above * width + x)
    order[:, x] = np.where(above < 0, 0, rank + from_the_row[above])
    return parents.ravel(), order.ravel()


def crossed(grid: Grid, rows: Ints, column: tuple[Ints, Ints], x: int, transposed: bool) -> Tree:
    """Return the tree of `join_rows`, with the rows' parents and order stacked in one array.

    If `transposed`, the "rows" are the grid's columns.
    """
    parents, order = join_rows((rows[0], rows[1]), column, x)
    if transposed:
        height, width = rows[0].shape
        parents = np.where(parents < 0, -1, parents % width * height + parents // width)
        parents, order = (a.reshape(height, width).T.ravel() for a in (parents, order))
    return Tree(grid, parents, order)


def cells_from(grid: Grid, near: Point, turned: bool) -> Ints:
    """Return the PE indices as [x, y], counted from the corner nearest to `near`.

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
