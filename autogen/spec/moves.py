"""Where the words go in an all-to-all, a shift, a halo or an exchange, which only move them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from waferfold.autogen.spec.tiles import TileLayout
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints, spread


@dataclass(frozen=True, eq=False)
class MoveList:
    """The moves of an exchange. Entry i of each array is one move, which counts in words.

    The PE `sources` sends `words` of its vector, from `offsets` and `strides` apart. They land side
    by side in the output of the PE `targets`, from `lands`.
    """

    sources: Ints
    targets: Ints
    offsets: Ints
    strides: Ints
    words: Ints
    lands: Ints

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MoveList) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def as_rows(self, grid: Grid, per_word: int) -> list[list[int]]:
        """Return each move as a user gives it: its two points, and then its slices in elements."""
        (y0, x0), (y1, x1) = (np.divmod(pes, grid.width) for pes in (self.sources, self.targets))
        slices = self.offsets * per_word, self.strides, self.words * per_word, self.lands * per_word
        rows: list[list[int]] = np.column_stack([x0, y0, x1, y1, *slices]).tolist()
        return rows

    @cached_property
    def _key(self) -> bytes:
        columns = self.sources, self.targets, self.offsets, self.strides, self.words, self.lands
        return np.stack(columns).tobytes()


@dataclass(frozen=True)
class Motion:
    """How far a shift or a halo reaches, or what an exchange moves.

    offset: how many PEs a shift goes eastward and southward
    wrap:   what a shift takes off one edge comes back at the other
    folded: a shift counts the PEs of each line in `folded_order`
    radius: how many neighbours a halo has on each side
    all_sides: a halo's output has slots for all four sides even on a line, as it must where the
            grid's edge cuts a block down to a line
    tile:   the cells of a halo's own 2D array, without its ring of ghost cells. `radius` then
            counts cells, and the ghost cells in the `corners` are filled only if that is set
    listed: the moves of an exchange
    """

    offset: Point = (0, 0)
    wrap: bool = False
    folded: bool = False
    radius: int = 1
    all_sides: bool = False
    tile: Grid | None = None
    corners: bool = False
    listed: MoveList | None = None

    @property
    def move_list(self) -> MoveList:
        assert self.listed is not None
        return self.listed

    def targets(self, grid: Grid) -> tuple[Ints, Ints]:
        """Where a shift takes each x, and each y; -1 if off the grid."""
        return self._along(grid.width, self.offset[0]), self._along(grid.height, self.offset[1])

    def shortest(self, grid: Grid) -> "Motion":
        """Return an equivalent motion that, if it wraps, goes round the shorter way."""
        if not self.wrap:
            return self
        sides = zip(self.offset, (grid.width, grid.height), strict=True)
        east, south = ((n + (pes - 1) // 2) % pes - (pes - 1) // 2 for n, pes in sides)
        return replace(self, offset=(east, south))

    def _along(self, pes: int, offset: int) -> Ints:
        order = folded_order(pes) if self.folded else np.arange(pes)
        reached = np.argsort(order) + offset
        return np.where(self.wrap | ((reached >= 0) & (reached < pes)), order[reached % pes], -1)


@dataclass(frozen=True, eq=False)
class Moves:
    """Entry i of each array is one move between two members of a group.

    The output of `members` holds, from `offsets`, the `words` that the vector of `sources` held
    from `source_offsets`.
    """

    members: Ints
    offsets: Ints
    sources: Ints
    source_offsets: Ints
    words: Ints

    def each(self, unit: int = 1) -> tuple[Ints, Ints, Ints, Ints]:
        """Return members, offsets, sources and source offsets, with an entry for each `unit` words.

        The offsets are in units too.
        """
        move, within = spread(self.words // unit)
        to, start = self.offsets[move] // unit, self.source_offsets[move] // unit
        return self.members[move], to + within, self.sources[move], start + within


def all_to_all_moves(grid: Grid, words: int, _: Motion) -> Iterator[Moves]:
    """Message j of PE i becomes message i of PE j."""
    size, (target, source) = words // grid.size, np.divmod(np.arange(grid.size**2), grid.size)
    yield Moves(target, source * size, source, target * size, np.full(target.size, size))


def shift_moves(grid: Grid, words: int, motion: Motion) -> Iterator[Moves]:
    yield _whole_vectors(grid, words, motion, slot=0)


def halo_moves(grid: Grid, words: int, motion: Motion) -> Iterator[Moves]:
    if motion.tile is not None:
        yield from _ghost_cells(grid, TileLayout.of(motion.tile, motion.radius, words), motion)
        return
    for slot, (east, south) in enumerate(halo_slots(grid, motion)):
        yield _whole_vectors(grid, words, Motion((-east, -south)), slot)


def exchange_moves(grid: Grid, words: int, motion: Motion) -> Iterator[Moves]:
    """A move with a stride is given word by word."""
    own = motion.move_list
    move, nth = spread(np.where(own.strides == 1, 1, own.words))
    leaves = own.offsets[move] + nth * own.strides[move]
    sizes = np.where(own.strides == 1, own.words, 1)[move]
    yield Moves(own.targets[move], own.lands[move] + nth, own.sources[move], leaves, sizes)


def halo_output(grid: Grid, words: int, motion: Motion) -> int:
    """A tile has no output: its ghost cells lie in the vector."""
    return 0 if motion.tile else words * len(halo_slots(grid, motion))


def exchange_output(grid: Grid, words: int, motion: Motion) -> int:
    return int(np.max(motion.move_list.lands + motion.move_list.words))


def halo_senders(grid: Grid, words: int, motion: Motion) -> list[tuple[Point, int]]:
    """How far east and south each PE is that a halo takes words from, and how many it takes."""
    if motion.tile is None:
        return [(slot, words) for slot in halo_slots(grid, motion)]
    layout = TileLayout.of(motion.tile, motion.radius, words)
    return [(side, layout.edge(side).size) for side in halo_slots(grid, Motion())]


def halo_slots(grid: Grid, motion: Motion) -> list[Point]:
    """For each vector in a halo's output, how far east and south its sender is.

    The slots are in the order of the senders' indices. A line has slots only for its own axis,
    unless `motion.all_sides` is set.

    >>> halo_slots(Grid(8, 8), Motion())
    [(0, -1), (-1, 0), (1, 0), (0, 1)]
    """
    radius, all_sides = motion.radius, motion.all_sides
    away = [*range(-radius, 0), *range(1, radius + 1)]
    in_row = [(east, 0) for east in away if grid.width > 1 or grid.height == 1 or all_sides]
    in_column = [(0, south) for south in away if grid.height > 1 or all_sides]
    return in_column[:radius] + in_row + in_column[radius:]


def paired(grid: Grid, to_x: Ints, to_y: Ints) -> tuple[Ints, Ints]:
    """The PEs whose x and y both have a target, and the PE that each goes to."""
    x, y = np.flatnonzero(to_x >= 0), np.flatnonzero(to_y >= 0)
    sources, targets = np.add.outer(y * grid.width, x), np.add.outer(to_y[y] * grid.width, to_x[x])
    return sources.ravel(), targets.ravel()


def longest_trip(targets: Ints) -> int:
    """If the PEs of a line send to `targets`, the most hops of one stream."""
    return int(np.abs(targets - np.arange(targets.size)).max(where=targets >= 0, initial=0))


def folded_order(pes: int) -> Ints:
    """The coordinate at each position of a ring in which no step is longer than two hops.

    >>> folded_order(7).tolist()
    [0, 2, 4, 6, 5, 3, 1]
    """
    return np.concatenate([np.arange(0, pes, 2), np.arange(1, pes, 2)[::-1]])


def _ghost_cells(grid: Grid, layout: TileLayout, motion: Motion) -> Iterator[Moves]:
    """Yield the moves into each row of the ghost cells on each side, and in each corner."""
    for east, south in product((-1, 0, 1), repeat=2):
        if not (east or south) or (east and south and not motion.corners):
            continue
        sources, targets = paired(grid, *Motion((-east, -south)).targets(grid))
        ways = [(sources, targets, layout.edge((-east, -south)))]
        if east and south:
            # Beside the grid's edge, a corner takes what the next PE holds for the same cells.
            to_x = np.arange(grid.width)
            to_x[to_x != (0 if east < 0 else grid.width - 1)] = -1
            ends = paired(grid, to_x, Motion((0, -south)).targets(grid)[1])
            ways.append((*ends, layout.cells(layout.ghost_columns(east), layout.edge_rows(-south))))
        for sources, targets, cells in ways:
            zeros = np.zeros_like(sources)
            for left, lands in zip(cells, layout.ghosts((east, south)), strict=True):
                yield Moves(targets, zeros + lands[0], sources, zeros + left[0], zeros + left.size)


def _whole_vectors(grid: Grid, words: int, motion: Motion, slot: int) -> Moves:
    sources, targets = paired(grid, *motion.targets(grid))
    zeros = np.zeros_like(sources)
    return Moves(targets, zeros + slot * words, sources, zeros, zeros + words)
