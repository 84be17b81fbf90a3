"""A *leg* of a shift: some rounds in each of which every vector moves on by the same *stride*.

Streams that meet at a router need different channels. Along a line, channels are used in turn.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from waferfold.autogen.ir.links import most_streams_on_a_link
from waferfold.autogen.spec.moves import Motion, longest_trip
from waferfold.perfmodel.machine.base import Count, Record
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Leg(Record):
    """Some `rounds` of one `stride`. They share their colours and queues."""

    stride: Point
    rounds: Count

    def describe(self) -> str:
        ways = zip(self.stride, (("west", "east"), ("north", "south")), strict=True)
        stride = " and ".join(f"{abs(hops):,} {names[hops > 0]}" for hops, names in ways if hops)
        return f"{quantity(self.rounds, 'round')} of {stride or 'no hop'}"


@dataclass(frozen=True, eq=False)
class Side:
    """A leg along x, or along y.

    targets: for each coordinate, where it sends to in some round; or -1
    turns:   for each coordinate, how many streams of its direction lie behind its own
    counts:  the channels that the streams of its own direction need, and of the other
    against: for each coordinate, whether its stream runs the other way, as one that wraps does
    load:    the most streams on one link
    hops:    the hops of most streams. Those that wrap round may have more, up to `most_hops`
    """

    targets: Ints
    turns: Ints
    counts: tuple[int, int]
    against: Ints
    load: int
    hops: int
    most_hops: int

    @property
    def channels(self) -> Ints:
        counts = np.array(self.counts).clip(1)[self.against]
        return np.asarray(self.turns % counts + self.against * self.counts[0])


@lru_cache(maxsize=4096)
def side_of(pes: int, stride: int, wrap: bool, folded: bool, senders: range, rounds: int) -> Side:
    """Return a leg along one axis. `senders` are the coordinates that send in its first round."""
    reached = Motion((stride, 0), wrap, folded).targets(Grid(pes))[0]
    targets, at = np.full(pes, -1), np.array(senders)
    for _ in range(1 if wrap else rounds):
        targets[at], at = reached[at], reached[at]
    places, way = np.arange(pes), -1 if stride < 0 else 1
    against, turns, counts = way * (targets - places) < 0, np.zeros(pes, np.int64), []
    for own in (np.flatnonzero((targets >= 0) & (against == other)) for other in (False, True)):
        starts, ends = np.sort([way * own, way * targets[own]], axis=0)
        order = np.argsort(starts)
        turns[own[order]] = np.arange(own.size)
        met = np.searchsorted(starts[order], ends[order], "right") - np.arange(own.size)
        counts.append(int(met.max(initial=0)))
    most = longest_trip(targets)
    load, hops = min(most_streams_on_a_link(targets), len(senders)), most if folded else abs(stride)
    return Side(targets, turns, (counts[0], counts[1]), against.astype(np.int64), load, hops, most)


def channel_count(across: Side, down: Side) -> int:
    if _all_go_one_way(across, down):
        return across.counts[0] + down.counts[0] - 1
    return sum(across.counts) * sum(down.counts)


def channels(across: Side, down: Side, xs: Ints, ys: Ints) -> Ints:
    """Return the channels of the streams from the PEs at `xs` and `ys`, as [y, x]."""
    if _all_go_one_way(across, down):
        return np.add.outer(down.turns[ys], across.turns[xs]) % channel_count(across, down)
    return np.add.outer(down.channels[ys] * sum(across.counts), across.channels[xs])


def _all_go_one_way(across: Side, down: Side) -> bool:
    """Whether the leg is a diagonal that does not wrap.

    Two of its streams then meet only if one is ahead of the other both ways. So the sum of their
    turns tells them apart, which takes far fewer channels.
    """
    return bool(across.hops and down.hops) and not (across.counts[1] or down.counts[1])
