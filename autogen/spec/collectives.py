"""A collective is what each PE holds before and after, apart from any algorithm.

A *group* is the PEs that work together: the whole grid, or one line of it. In most collectives a
word stays in its place in the vector, and ends as the combination of that word over all the PEs of
the group that held it before. In others words *move*: each word of a second buffer, the output,
ends as a copy of some word of some PE's vector, or else is left as it was. In a halo for a tile,
the vector itself stands for the output.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Literal

import numpy as np

from waferfold.autogen.spec.moves import (
    Motion,
    Moves,
    all_to_all_moves,
    exchange_moves,
    exchange_output,
    halo_moves,
    halo_output,
    shift_moves,
)
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints

Holders = Literal["all", "root", "pieces"]
NO_MOTION = Motion()


@dataclass(frozen=True, eq=False)
class Contract:
    """Which words each PE holds before and after a collective.

    groups:        [group, member], the PEs that work together
    before, after: [member, 2], where the slice of words that each member holds begins and ends
    list_moves:    for a collective that only moves words, yields its moves in small batches
    output_words:  the length of the output, if there is one. `after` is then a slice of that
    """

    groups: Ints
    before: Ints
    after: Ints
    list_moves: Callable[[], Iterator[Moves]] | None = None
    output_words: int = 0

    @cached_property
    def moves(self) -> Moves | None:
        """All the moves at once, if words move."""
        if self.list_moves is None:
            return None
        columns = zip(*(vars(batch).values() for batch in self.list_moves()), strict=True)
        return Moves(*map(np.concatenate, columns))

    def result_address(self, words: int) -> int:
        """Where the result's buffer begins in a PE's memory. The output follows the vector."""
        return words if self.output_words else 0

    def sources(self, member: int, word: int) -> list[tuple[int, int]]:
        """The members, and the words of their vectors, that one word of the result is made of."""
        if (moves := self.moves) is None:
            held = (self.before[:, 0] <= word) & (word < self.before[:, 1])
            return [(source, word) for source in np.flatnonzero(held).tolist()]
        within = word - moves.offsets
        due = np.flatnonzero((moves.members == member) & (within >= 0) & (within < moves.words))
        return [(int(moves.sources[i]), int(moves.source_offsets[i] + within[i])) for i in due]


@dataclass(frozen=True)
class Collective:
    """A kind of collective, defined by who holds the words `before` and `after` it.

    moves: if words move, where they go, for a group's grid and a vector's words
    output: the words of the output then, for the same
    """

    before: Holders
    after: Holders
    moves: Callable[[Grid, int, Motion], Iterator[Moves]] | None = None
    output: Callable[[Grid, int, Motion], int] = lambda grid, words, motion: words

    @property
    def reduces(self) -> bool:
        return self.before == "all" and self.moves is None

    @property
    def rooted(self) -> bool:
        return "root" in (self.before, self.after)

    @property
    def in_pieces(self) -> bool:
        return "pieces" in (self.before, self.after)

    @property
    def on_whole_vectors(self) -> bool:
        """Whether it has no pieces and no moves, so that one pattern serves every length."""
        return not self.in_pieces and self.moves is None

    def output_words(self, grid: Grid, words: int, motion: Motion) -> int:
        return 0 if self.moves is None else self.output(grid, words, motion)

    def contract(
        self, groups: Ints, grid: Grid, root: Point, words: int, motion: Motion = NO_MOTION
    ) -> Contract:
        """Return the contract for `groups` of PEs that each have the shape of `grid`."""
        before = holdings(self.before, grid, root, words)
        if self.moves is None:
            return Contract(groups, before, holdings(self.after, grid, root, words))
        output = self.output_words(grid, words, motion)
        after = holdings(self.after, grid, root, output or words)
        return Contract(groups, before, after, partial(self.moves, grid, words, motion), output)


COLLECTIVES = {
    "reduce": Collective("all", "root"),
    "broadcast": Collective("root", "all"),
    "allreduce": Collective("all", "all"),
    "reduce-scatter": Collective("all", "pieces"),
    "all-gather": Collective("pieces", "all"),
    "scatter": Collective("root", "pieces"),
    "gather": Collective("pieces", "root"),
    "all-to-all": Collective("all", "all", all_to_all_moves),
    "shift": Collective("all", "all", shift_moves),
    "halo": Collective("all", "all", halo_moves, halo_output),
    "exchange": Collective("all", "all", exchange_moves, exchange_output),
}
# Those that a grid and a length are enough to describe. An exchange has its list.
REGULAR = tuple(name for name in COLLECTIVES if name != "exchange")


def holdings(holders: Holders, grid: Grid, root: Point, words: int) -> Ints:
    """Return where each PE's slice of the vector begins and ends, as an array [PE, 2]."""
    if holders == "pieces":
        edges = np.append(0, np.cumsum(piece_sizes(grid, words)))
        return np.column_stack([edges[:-1], edges[1:]])
    slices = np.zeros((grid.size, 2), np.int64)
    slices[slice(None) if holders == "all" else grid.index(root), 1] = words
    return slices


@lru_cache(maxsize=1)  # every rival asks, and a wafer has many pieces
def piece_sizes(grid: Grid, words: int) -> Ints:
    """The words of each PE's piece: the vector is shared among the rows, then within each row."""
    return share(share(words, grid.height), grid.width).ravel()


def share(words: Ints | int, parts: int) -> Ints:
    """Divide `words` into `parts` even shares, along a new last axis.

    As in `numpy.array_split`, the first shares are the larger.
    """
    each, over = np.divmod(np.asarray(words)[..., None], parts)
    return np.asarray(each + (np.arange(parts) < over), np.int64)
