"""A small tree, drawn in a terminal."""

import numpy as np

from waferfold.autogen.algorithms.trees.tree import Tree

MAX_LINES = 10
MAX_COLUMNS = 96

# A cell of an arc is the set of sides that its strokes touch.
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_STROKES = " │││─┘┐┤─└┌├─┴┬┼"

# By the signs of the way to the parent, south and then east.
_ARROWS = ("↖↑↗", "←●→", "↙↓↘")


def sketch(tree: Tree) -> str:
    """At most `MAX_LINES` by `MAX_COLUMNS` characters, or "" if the tree does not fit."""
    if not 1 < tree.grid.size <= MAX_LINES * MAX_COLUMNS:
        return ""
    lines = _arcs(tree) if tree.grid.is_line else _map(tree)
    if len(lines) > MAX_LINES or max(map(len, lines)) > MAX_COLUMNS:
        return ""
    return "\n".join(lines)


def _arcs(tree: Tree) -> list[str]:
    """The PEs' numbers, arrows between neighbours, and the longer streams as arcs below."""
    pes, parents = tree.grid.size, tree.parents.tolist()
    pitch = 5 if 5 * pes <= MAX_COLUMNS else 3
    gaps = [
        "←" if parents[pe + 1] == pe else "→" if parents[pe] == pe + 1 else " "
        for pe in range(pes - 1)
    ]
    numbers = "".join(f"{pe:02}{gap:^{pitch - 2}}" for pe, gap in enumerate([*gaps, " "]))

    # Streams that reach a PE from one side share an arc, so a star takes one line. A stream
    # leaves under the digit that faces its parent, and arrives under the other.
    arcs: dict[tuple[int, bool], list[int]] = {}
    for pe in np.flatnonzero(tree.hops > 1).tolist():
        parent = parents[pe]
        from_east = pe > parent
        digit = from_east if parent == tree.root else parents[parent] < parent
        ends = arcs.setdefault((parent, from_east), [pitch * parent + digit])
        ends.append(pitch * pe + (not from_east))

    cells = np.zeros((len(arcs) + 1, len(numbers)), np.int64)
    lowest = np.zeros(len(numbers), np.int64)
    for ends in sorted(arcs.values(), key=lambda ends: max(ends) - min(ends)):
        west, east = min(ends), max(ends)
        level = lowest[west : east + 1].max() + 1
        lowest[west : east + 1] = level
        cells[level, west:east] |= _RIGHT
        cells[level, west + 1 : east + 1] |= _LEFT
        cells[:level, ends] |= _DOWN
        cells[1 : level + 1, ends] |= _UP
    rows = [[_STROKES[cell] for cell in row] for row in cells if row.any()]
    for ends in arcs.values():
        rows[0][ends[0]] = "↑"
    return [numbers.rstrip(), *("".join(row).rstrip() for row in rows)]


def _map(tree: Tree) -> list[str]:
    """For each PE, the way to its parent and the hops."""
    grid, cells = tree.grid, []
    for pe, parent in enumerate(tree.parents.tolist()):
        east, south = np.sign(np.subtract(grid.point(pe if parent < 0 else parent), grid.point(pe)))
        cells.append(f"{_ARROWS[south + 1][east + 1]}{tree.hops[pe] if tree.hops[pe] > 1 else ''}")
    pitch = max(map(len, cells)) + 1
    rows = [
        "".join(cell.ljust(pitch) for cell in cells[first : first + grid.width]).rstrip()
        for first in range(0, grid.size, grid.width)
    ]
    return [*rows, "● is the root; an arrow points to a PE's parent, with the hops if more than 1"]
