"""The *form* of an all-to-all on one line: how its PEs are grouped, and the steps that follow.

A line may be cut into two, three or four groups. Each pair of groups swaps its blocks, and each
group does an all-to-all within itself, in a form of its own. With two groups the middle link idles
once they have swapped. With more, the small groups in the middle keep it busy while the large ones
at the ends work within themselves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from waferfold.autogen.algorithms.moving import block_ring
from waferfold.autogen.algorithms.moving.block_ring import BlockRing
from waferfold.autogen.algorithms.moving.turns import Turns, swap, sweeps
from waferfold.autogen.ir.steps import Steps, in_sequence, one_after_another
from waferfold.perfmodel.machine.base import Record
from waferfold.support.errors import InputError

# The order of work, by the number of groups. A pair of groups swaps, and a single group works
# within itself. Two entries that need the same link also share a group, or wait for an entry that
# does, so they hardly overlap. For that, the second of four groups must not exceed the third.
ORDERS: dict[int, tuple[tuple[int, ...], ...]] = {
    2: ((0, 1), (0,), (1,)),
    3: ((0, 2), (0, 1), (0,), (1,), (2,), (1, 2)),
    4: ((0, 3), (0, 1), (2, 3), (1, 3), (0,), (3,), (1, 2), (1,), (2,), (0, 2)),
}

# Some streams that run side by side, or a whole ring.
Part = tuple[Turns, ...] | BlockRing


@dataclass(frozen=True)
class Form(Record):
    """`pes` PEs work in `groups`, in a ring, or in turn. One PE alone just copies its block."""

    pes: int
    how: Literal["groups", "ring", "in-turn"] = "in-turn"
    groups: tuple["Form", ...] = ()

    def parts(self, first: int = 0) -> Iterator[Part]:
        """Yield the parts in order, on the PEs from `first` on. A PE ends one before the next."""
        own = range(first, first + self.pes)
        if self.pes == 1:
            yield (Turns(own, own),)
        elif self.how == "ring":
            yield BlockRing(own)
        elif self.how == "in-turn":
            yield from ((sweep,) for sweep in sweeps(own))
        else:
            edges = accumulate((group.pes for group in self.groups), initial=first)
            spans = [range(*ends) for ends in pairwise(edges)]
            for one, *other in ORDERS[len(self.groups)]:
                if other:
                    yield swap(spans[one], spans[other[0]])
                else:
                    yield from self.groups[one].parts(spans[one].start)

    def steps(self, block: int) -> Steps:
        """Return the steps that move blocks of `block` words from the input to the output."""
        rounds, channel = list[Steps](), 0
        for part in self.parts():
            if isinstance(part, BlockRing):
                rounds += part.rounds(block, channel)
                channel += block_ring.CHANNELS
            else:
                streams = [each.steps(block, channel + n) for n, each in enumerate(part)]
                rounds.append(one_after_another(streams))
                channel += len(part)
        return in_sequence(self.pes, rounds)

    @property
    def longest_ring(self) -> int:
        """The number of PEs in the form's longest ring; 0 if it has none."""
        own = self.pes if self.how == "ring" and self.pes > 1 else 0
        return max([own, *(group.longest_ring for group in self.groups)])

    def describe(self) -> str:
        if self.pes == 1:
            return "a copy through the PE's own router"
        if self.how != "groups":
            return f"a ring of {self.pes:,}" if self.how == "ring" else f"{self.pes:,} PEs in turn"
        largest = max(self.groups, key=lambda group: group.pes)
        sizes = " + ".join(f"{group.pes:,}" for group in self.groups)
        return f"groups of {sizes} swap; within the largest, {largest.describe()}"

    def check(self, pes: int) -> None:
        """Raise if a form that was read from a file makes no sense."""
        sizes, is_cut = [group.pes for group in self.groups], self.how == "groups"
        if self.pes != pes or pes < 1:
            raise InputError(f"a form has {self.pes} PEs, where its line or group has {pes}.")
        if is_cut != bool(sizes) or (is_cut and (len(sizes) not in ORDERS or sum(sizes) != pes)):
            raise InputError(f"a form in groups must share its {pes} PEs among two to four.")
        for group in self.groups:
            group.check(max(group.pes, 1))
