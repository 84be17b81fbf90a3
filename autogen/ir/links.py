"""How many of a set of streams cross each directed link."""

import numpy as np

from waferfold.autogen.ir.program import EAST, NORTH, SOUTH, WEST
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Bools, Ints


def streams_on_links(
    grid: Grid,
    sources: Ints,
    targets: Ints,
    column_first: bool = False,
    weights: Ints | None = None,
) -> Ints:
    """Count the streams that leave each PE in each direction, as [direction, y, x].

    With `weights`, sum those instead. Each stream marks only where it joins and leaves a row or
    column, so the running time does not grow with its hops.
    """
    (y0, x0), (y1, x1) = np.divmod(sources, grid.width), np.divmod(targets, grid.width)
    corners = y1 * grid.width + x0 if column_first else y0 * grid.width + x1
    first, second = (sources, corners), (corners, targets)
    across, down = (second, first) if column_first else (first, second)
    ways = {
        EAST: (x1 > x0, *across),
        WEST: (x1 < x0, *across),
        SOUTH: (y1 > y0, *down),
        NORTH: (y1 < y0, *down),
    }
    used = np.zeros((4, grid.height, grid.width), np.int64)
    for direction, (goes, joins, leaves) in ways.items():
        if goes.any():
            own = None if weights is None else weights[goes]
            change = np.bincount(joins[goes], own, grid.size) - np.bincount(
                leaves[goes], own, grid.size
            )
            axis = 1 if direction in (EAST, WEST) else 0
            along = change.reshape(grid.height, grid.width)
            if direction in (EAST, SOUTH):
                used[direction] = along.cumsum(axis)
            else:
                used[direction] = np.flip(np.flip(along, axis).cumsum(axis), axis)
    return used


def most_streams_on_a_link(targets: Ints) -> int:
    """Return the most streams on one link if PE i of a line sends to `targets[i]` (-1: nobody)."""
    sources = np.flatnonzero(targets >= 0)
    return int(streams_on_links(Grid(targets.size), sources, targets[sources]).max())


def legs(
    grid: Grid, owners: Ints, sources: Ints, targets: Ints, column_first: Bools
) -> tuple[Ints, Ints, Ints]:
    """Split paths into straight *legs*, and return each leg's owner, first PE and last PE.

    `owners` labels each path, say by its stream. Where one owner's legs run together, as those of a
    multicast do, only the longest is kept.
    """
    x0, x1 = sources % grid.width, targets % grid.width
    corners = np.where(column_first, targets - x1 + x0, sources - x0 + x1)
    owner, first, last = (
        np.tile(owners, 2),
        np.append(sources, corners),
        np.append(corners, targets),
    )
    way = np.sign(last - first) * np.where(first // grid.width == last // grid.width, 1, 2)
    order = np.lexsort((-np.abs(last - first), way, first, owner))
    order = order[way[order] != 0]
    keys = np.stack([owner[order], first[order], way[order]])
    longest = order[np.any(np.diff(keys, prepend=-3), axis=0)]
    return owner[longest], first[longest], last[longest]
