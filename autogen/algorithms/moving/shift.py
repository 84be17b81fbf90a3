"""A shift in rounds. In each, every vector moves on by a *stride*, straight to the PE that far off.

A stride of s hops puts s streams on each link, and each needs a colour. So a long shift takes
several rounds, and waits in scratch between them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import lcm

import numpy as np

from waferfold.autogen.algorithms.moving.pace import pace_of
from waferfold.autogen.algorithms.stage import Repeat, Stage
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.steps import (
    INPUT,
    OUTPUT,
    RECEIVE,
    SCRATCH,
    SEND,
    Steps,
    check_size,
    in_sequence,
    make_steps,
)
from waferfold.autogen.moves import Motion, busiest_cut, longest_trip, paired
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs, FiveTerms
from waferfold.perfmodel.grid import Grid, Point
from waferfold.perfmodel.machine import Count, Record
from waferfold.support.arrays import Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import counted


@dataclass(frozen=True)
class Leg(Record):
    """Some rounds with one stride, which share their colours and queues."""

    stride: Point
    rounds: Count


@dataclass(frozen=True, eq=False)
class _Side:
    """One stride along a line.

    targets:  for each coordinate, where it sends to, or -1
    channels: for each coordinate; streams that meet at a router have different ones
    period:   the PEs after which the channels repeat, away from the ends
    load:     the most streams on one link
    hops:     of most streams. Those that wrap round may have more, up to `most_hops`
    """

    targets: Ints
    channels: Ints
    period: int
    load: int
    hops: int
    most_hops: int

    @property
    def channel_count(self) -> int:
        return int(self.channels.max()) + 1


@lru_cache(maxsize=512)
def _side(pes: int, stride: int, wrap: bool, folded: bool) -> _Side:
    targets = Motion((stride, 0), wrap, folded).targets(Grid(pes))[0]
    sources, channels, taken = np.flatnonzero(targets >= 0), np.zeros(pes, np.int64), 0
    period = 1
    for way in (1, -1):
        own = sources[np.sign(targets[sources] - sources) == way]
        own = own[np.argsort(np.minimum(own, targets[own]))]
        starts, ends = np.minimum(own, targets[own]), np.maximum(own, targets[own])
        # In order along the line, streams take channels in turn: as many as one may meet.
        count = int(np.max(np.searchsorted(starts, ends, "right") - np.arange(own.size), initial=0))
        channels[own] = taken + np.arange(own.size) % max(count, 1)
        taken += count
        period = lcm(period, count) if own.size > count else period
    most = longest_trip(targets)
    hops = most if folded else abs(stride)
    return _Side(targets, channels, period * (1 + folded), busiest_cut(targets), hops, most)


@dataclass(frozen=True)
class Shift(Stage):
    kind = "shift"
    moves_words = True

    grid: Grid
    legs: tuple[Leg, ...]
    wrap: bool = False
    folded: bool = False

    @property
    def offset(self) -> Point:
        east, south = (sum(leg.stride[n] * leg.rounds for leg in self.legs) for n in (0, 1))
        return east, south

    @property
    def rounds(self) -> int:
        return sum(leg.rounds for leg in self.legs)

    @property
    def colors(self) -> int:
        return sum(x.channel_count * y.channel_count for x, y in map(self._sides, self.legs))

    def scratch_words(self, words: int) -> int:
        return words * min(self.rounds - 1, 2)

    def steps(self, words: int) -> Steps:
        check_size(self.step_count)
        rounds, channel, left = list[Steps](), 0, (INPUT, 0)
        for leg, held in zip(self.legs, self._holders(), strict=True):
            across, down = self._sides(leg)
            for xs, ys in held:
                sources, targets = self._streams(leg, xs, ys)
                own = np.add.outer(down.channels[ys] * across.channel_count, across.channels[xs])
                is_last = len(rounds) == self.rounds - 1
                lands = (OUTPUT, 0) if is_last else (SCRATCH, len(rounds) % 2 * words)
                sends = make_steps(sources, action=SEND, channel=channel + own.ravel())
                receives = make_steps(targets, action=RECEIVE, sender=np.arange(sources.size))
                for steps, (buffer, offset) in ((sends, left), (receives, lands)):
                    steps["buffer"], steps["offset"], steps["words"] = buffer, offset, words
                rounds.append(np.append(sends, receives))
                left = lands
            channel += across.channel_count * down.channel_count
        return in_sequence(self.grid.size, rounds)

    def cycles(self, costs: Costs, words: int) -> float:
        """The streams on a link take turns word by word. A vector wraps round at most once."""
        pace, cycles, detours = pace_of(costs, words), 0.0, [0, 0]
        movers = [ends.size for ends in self._movers()]
        for leg in self.legs:
            sides = self._sides(leg)
            load = max(1, *(min(side.load, n) for side, n in zip(sides, movers, strict=True)))
            latency = float(pace.latency(sum(side.hops for side in sides)))
            # The streams reach a link a hop apart, so their first words need not wait.
            queueing = (load - 1) * max(words - pace.hop, 0)
            cycles += leg.rounds * (words + queueing + latency + pace.gap)
            for axis, side in enumerate(sides):
                detours[axis] = max(detours[axis], side.most_hops - side.hops)
        return cycles - pace.gap + pace.hop * sum(detours)

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        # The hops of each vector, along x and along y.
        trips = [np.zeros(ends.size, np.int64) for ends in self._movers()]
        for leg, held in zip(self.legs, self._holders(), strict=True):
            for places in held:
                for trip, side, at in zip(trips, self._sides(leg), places, strict=True):
                    trip += np.abs(side.targets[at] - at)
        across, down = trips
        energy = words * (across.sum() * down.size + down.sum() * across.size)
        busiest = words * self._busiest_port()
        links = links_used(self.grid, self.layers(costs, words))
        return costs.terms(words, self.rounds, across.max() + down.max(), energy, busiest, links)

    def layers(self, costs: Costs, words: int) -> list[Layer]:
        layers = []
        for leg, held in zip(self.legs, self._holders(), strict=True):
            pes = np.zeros((self.grid.height, self.grid.width), bool)
            for xs, ys in held:
                pes[np.ix_(ys, xs)] = True
            sources, targets = paired(self.grid, *(side.targets for side in self._sides(leg)))
            sends = pes.ravel()[sources]
            sources, targets = sources[sends], targets[sends]
            layers.append(Layer(_leg_text(leg), sources, targets, np.zeros_like(sources)))
        return layers

    def repeats(self) -> tuple[Repeat, Repeat]:
        def along(axis: int) -> Repeat:
            sides = [self._sides(leg)[axis] for leg in self.legs]
            # If it wraps, every PE sends in every round, and only the nearest feel an end.
            idle = 0 if self.wrap else abs(self.offset[axis])
            margin = idle + 2 * max(side.hops for side in sides)
            return Repeat(margin, lcm(*(side.period for side in sides)))

        return along(0), along(1)

    @property
    def step_count(self) -> int:
        xs, ys = self._movers()
        return 2 * self.rounds * xs.size * ys.size

    def describe(self) -> str:
        if not any(self.offset):
            return "a copy through each PE's own router"
        return "; then ".join(map(_leg_text, self.legs))

    def check(self, request: Request, costs: Costs) -> None:
        own = Motion(self.offset, self.wrap, self.folded)
        if request.collective != "shift" or request.motion.shortest(self.grid) != own:
            raise NotApplicableError("its legs do not make up the shift that is asked for")
        strides = np.array([leg.stride for leg in self.legs]).reshape(-1, 2)
        is_straight = np.array_equal(np.abs(strides).sum(axis=0), np.abs(strides.sum(axis=0)))
        stands_still = self.rounds != 1 and not strides.any(axis=1).all()
        if not (self.legs and self.step_count and is_straight) or stands_still:
            raise NotApplicableError("each of its legs must bring some vector nearer to its target")

    def _sides(self, leg: Leg) -> tuple[_Side, _Side]:
        return (
            _side(self.grid.width, leg.stride[0], self.wrap, self.folded),
            _side(self.grid.height, leg.stride[1], self.wrap, self.folded),
        )

    def _streams(self, leg: Leg, xs: Ints, ys: Ints) -> tuple[Ints, Ints]:
        (across, down), width = self._sides(leg), self.grid.width
        targets = np.add.outer(down.targets[ys] * width, across.targets[xs])
        return np.add.outer(ys * width, xs).ravel(), targets.ravel()

    def _movers(self) -> tuple[Ints, Ints]:
        """The x and the y of the vectors that end on the grid. No others are sent."""
        to_x, to_y = Motion(self.offset, self.wrap, self.folded).targets(self.grid)
        return np.flatnonzero(to_x >= 0), np.flatnonzero(to_y >= 0)

    def _holders(self) -> Iterator[list[tuple[Ints, Ints]]]:
        """For each round of each leg, the x and the y at which those vectors then are."""
        xs, ys = self._movers()
        for leg in self.legs:
            (across, down), held = self._sides(leg), []
            for _ in range(leg.rounds):
                held.append((xs, ys))
                xs, ys = across.targets[xs], down.targets[ys]
            yield held

    def _busiest_port(self) -> int:
        """The most rounds in which one PE sends. No PE receives in more."""
        sends = np.zeros((self.grid.height, self.grid.width), np.int64)
        for xs, ys in (places for held in self._holders() for places in held):
            sends[np.ix_(ys, xs)] += 1
        return int(sends.max())


def _leg_text(leg: Leg) -> str:
    ways = zip(leg.stride, (("west", "east"), ("north", "south")), strict=True)
    stride = " and ".join(f"{abs(hops):,} {names[hops > 0]}" for hops, names in ways if hops)
    return f"{counted(leg.rounds, 'round')} of {stride or 'no hop'}"
