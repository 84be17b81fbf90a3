"""A small grid that stands for the whole: each kind of group is on it, but few of its copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.algorithms.patch import patch_of
from waferfold.autogen.lowering.replicate import Part
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints


@dataclass(frozen=True, eq=False)
class StandIn:
    """PE (x, y) of a *tile* does what PE (`xs[x]`, `ys[y]`) of `grid` does.

    If all the groups are alike, each is a tile. Otherwise the tile is the whole grid.
    """

    grid: Grid
    parts: list[Part]
    xs: Ints
    ys: Ints


def stand_in(grid: Grid, parts: Sequence[Part]) -> StandIn:
    if len(parts) == 1:
        patch = patch_of(parts[0].request, parts[0].recipe)
        small = patch.recipe.grid
        alone = Part(patch.request, patch.recipe, np.arange(small.size)[None])
        return StandIn(small, [alone], patch.xs, patch.ys)

    block, part_of = parts[0].recipe.grid, np.empty(grid.size, np.int64)
    for number, part in enumerate(parts):
        part_of[part.pes] = number
    by_block = part_of.reshape(grid.height, grid.width)[:: block.height, :: block.width]
    kept_x, xs = _distinct(by_block.T, block.width, grid.width)
    kept_y, ys = _distinct(by_block, block.height, grid.height)
    small, place = Grid(kept_x.size, kept_y.size), np.full(grid.size, -1)
    place[np.add.outer(kept_y * grid.width, kept_x).ravel()] = np.arange(small.size)
    kept = [replace(part, pes=place[part.pes[place[part.pes[:, 0]] >= 0]]) for part in parts]
    return StandIn(small, kept, xs, ys)


def _distinct(rows: Ints, side: int, pes: int) -> tuple[Ints, Ints]:
    """Shrink one axis by keeping only the first of each set of equal `rows` of blocks.

    Returns the coordinates that are kept, and which of them stands for each original coordinate.
    """
    _, first, which = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    block, within = np.divmod(np.arange(pes), side)
    return np.unique(first[which][block] * side + within, return_inverse=True)
