"""A *tile*: the 2D array that a PE holds of a larger one, row after row.

A ring of *ghost cells* lies round it, for copies of its neighbours' *edges*.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints


def padded_length(tile: Grid, radius: int) -> int:
    """Return the elements of a tile with its ghost cells."""
    return (tile.width + 2 * radius) * (tile.height + 2 * radius)


@dataclass(frozen=True)
class TileLayout:
    """A tile in words. Its ghost cells are `across` words wide and `down` rows deep.

    A *side* is a step to a neighbour, such as (-1, 0) for the west.
    """

    width: int
    height: int
    across: int
    down: int

    @classmethod
    def of(cls, tile: Grid, radius: int, words: int) -> Self:
        per_word = padded_length(tile, radius) // words
        return cls(tile.width // per_word, tile.height, radius // per_word, radius)

    @property
    def pitch(self) -> int:
        """The words from one row to the next."""
        return self.width + 2 * self.across

    def cells(self, columns: range, rows: range) -> Ints:
        """Return the offsets of a rectangle of cells, as [row, column]."""
        return np.asarray(np.add.outer(np.array(rows) * self.pitch, np.array(columns)))

    def edge(self, side: Point) -> Ints:
        """The tile's own cells that the neighbour on a side needs."""
        return self.cells(_edge(side[0], self.width, self.across), self.edge_rows(side[1]))

    def ghosts(self, side: Point) -> Ints:
        return self.cells(self.ghost_columns(side[0]), self.ghost_rows(side[1]))

    def edge_rows(self, south: int) -> range:
        return _edge(south, self.height, self.down)

    def ghost_rows(self, south: int) -> range:
        return _ghosts(south, self.height, self.down)

    def ghost_columns(self, east: int) -> range:
        return _ghosts(east, self.width, self.across)


def _edge(way: int, cells: int, ring: int) -> range:
    return range(cells if way > 0 else ring, 2 * ring if way < 0 else cells + ring)


def _ghosts(way: int, cells: int, ring: int) -> range:
    return (range(ring), range(ring, ring + cells), range(ring + cells, 2 * ring + cells))[way + 1]
