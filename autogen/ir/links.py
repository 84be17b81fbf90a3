"""How many of a set of streams cross each directed link."""

import numpy as np

from waferfold.autogen.ir.program import EAST, NORTH, SOUTH, WEST
from waferfold.perfmodel.grid import Grid
from waferfold.support.arrays import Ints


def streams_on_links(grid: Grid, sources: Ints, targets: Ints, column_first: bool = False) -> Ints:
    """[direction, y, x]: the streams that leave PE (x, y) that way.

    Each stream marks where it joins and leaves a line, so the time does not grow with its hops.
    """
    (y0, x0), (y1, x1) = np.divmod(sources, grid.width), np.divmod(targets, grid.width)
    corners = y1 * grid.width + x0 if column_first else y0 * grid.width + x1
    first, second = (sources, corners), (corners, targets)
    across, down = (second, first) if column_first else (first, second)
    legs = {
        EAST: (x1 > x0, *across),
        WEST: (x1 < x0, *across),
        SOUTH: (y1 > y0, *down),
        NORTH: (y1 < y0, *down),
    }
    used = np.zeros((4, grid.height, grid.width), np.int64)
    for direction, (goes, joins, leaves) in legs.items():
        if goes.any():
            change = np.bincount(joins[goes], minlength=grid.size)
            change -= np.bincount(leaves[goes], minlength=grid.size)
            axis = 1 if direction in (EAST, WEST) else 0
            along = change.reshape(grid.height, grid.width)
            if direction in (EAST, SOUTH):
                used[direction] = along.cumsum(axis)
            else:
                used[direction] = np.flip(np.flip(along, axis).cumsum(axis), axis)
    return used
