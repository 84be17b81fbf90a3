"""A shift in rounds. In each, every vector moves on by a *stride*, straight to the PE that far off.

A stride of s hops puts up to s streams on each link, and each needs a colour. So a long shift
takes several rounds, and waits in scratch between them.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import product

import numpy as np

from waferfold.autogen.algorithms.moving.legs import (
    Leg,
    Side,
    channel_count,
    channels,
    side_of,
)
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.analysis.pace import pace_of
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.ir.steps import (
    INPUT,
    OUTPUT,
    RECEIVE,
    SCRATCH,
    SEND,
    make_steps,
    stacked,
)
from waferfold.autogen.spec.moves import Motion, paired
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints, occurring
from waferfold.support.errors import NotApplicableError


@dataclass(frozen=True)
class Shift(Stage):
    kind = "shift"
    moves_words = True
    any_length = True
    shares_links = False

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
        return sum(channel_count(*sides) for sides in self._sides)

    def scratch_words(self, words: int) -> int:
        return words * min(self.rounds - 1, 2)

    def phases(self, words: int) -> list[Phase]:
        """Each round is a phase."""
        phases, left = list[Phase](), (INPUT, 0)
        first_channels = np.cumsum([0, *(channel_count(*sides) for sides in self._sides)])
        for leg, xs, ys in self._holders():
            is_last = len(phases) == self.rounds - 1
            lands = (OUTPUT, 0) if is_last else (SCRATCH, len(phases) % 2 * words)
            copies = []
            for sources, targets, channel, by in self._streams(leg, xs, ys):
                sends = make_steps(sources, action=SEND, channel=first_channels[leg] + channel)
                receives = make_steps(targets, action=RECEIVE, sender=np.arange(sources.size))
                for steps, (buffer, offset) in ((sends, left), (receives, lands)):
                    steps["buffer"], steps["offset"], steps["words"] = buffer, offset, words
                copies.append(Copies.moved(self.grid, words, stacked([sends, receives]), by))
            phases.append(Phase(copies, shares_channels=True))
            left = lands
        return phases

    def cycles(self, costs: Costs, words: int, starts: Floats | None = None) -> float:
        """A late PE delays every round from its first, and rounds are taken to be equally long.

        That errs high where streams share links, since one that is late may have them to itself.
        """
        cycles, delays = self._cycles_at_once(costs, words), []
        if starts is None:
            return cycles
        late = starts.reshape(self.grid.height, -1)
        for done, (leg, xs, ys) in enumerate(self._holders()):
            across, down = self._sides[leg]
            senders = late[np.ix_(ys, xs)].max()
            # A receiver is not needed until the first word reaches it.
            latency = float(costs.latency(words, across.hops + down.hops))
            receivers = late[np.ix_(down.targets[ys], across.targets[xs])].max() - latency
            delays.append(max(senders, receivers) - cycles * done / self.rounds // 1)
        return cycles + float(max(delays))

    def is_rough(self, costs: Costs, is_late: bool) -> bool:
        return is_late

    @property
    def tasks_keep_apart(self) -> bool:
        return not any(all(leg.stride) for leg in self.legs)

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        # The hops of each vector, along x and along y.
        trips = [np.zeros(ends.size, np.int64) for ends in self._movers()]
        for leg, *places in self._holders():
            for trip, side, at in zip(trips, self._sides[leg], places, strict=True):
                trip += np.abs(side.targets[at] - at)
        across, down = trips
        energy = words * (across.sum() * down.size + down.sum() * across.size)
        receives = np.zeros((self.grid.height, self.grid.width), np.int64)
        for leg, *places in self._holders():
            xs, ys = (side.targets[at] for side, at in zip(self._sides[leg], places, strict=True))
            receives[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1] += 1
        busiest = words * int(max(self._sends().sum(axis=0).max(), receives.max()))
        links = links_used(self.grid, self.layers(costs, words, None))
        return costs.terms(words, self.rounds, across.max() + down.max(), energy, busiest, links)

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        layers = []
        for leg, sides, sends in zip(self.legs, self._sides, self._sends(), strict=True):
            sources, targets = paired(self.grid, *(side.targets for side in sides))
            used = sends.ravel()[sources] > 0
            layers.append(Layer(leg.describe(), sources[used], targets[used], 0 * sources[used]))
        return layers

    def describe(self) -> str:
        if not any(self.offset):
            return "a copy through each PE's own router"
        return "; then ".join(leg.describe() for leg in self.legs)

    def check(self, request: Request, costs: Costs) -> None:
        own = Motion(self.offset, self.wrap, self.folded)
        if request.collective != "shift" or request.motion.shortest(self.grid) != own:
            raise NotApplicableError("its legs do not make up the shift that is asked for")
        strides = np.array([leg.stride for leg in self.legs]).reshape(-1, 2)
        is_straight = np.array_equal(np.abs(strides).sum(axis=0), np.abs(strides.sum(axis=0)))
        stands_still = self.rounds != 1 and not strides.any(axis=1).all()
        if not (self.legs and all(map(len, self._movers())) and is_straight) or stands_still:
            raise NotApplicableError("each of its legs must bring some vector nearer to its target")

    def _cycles_at_once(self, costs: Costs, words: int) -> float:
        """The streams on a link take turns word by word. A vector wraps round at most once."""
        pace, cycles, detours = pace_of(costs, words), 0.0, [0, 0]
        for leg, sides in zip(self.legs, self._sides, strict=True):
            load = max(1, *(side.load for side in sides))
            latency = float(pace.latency(sum(side.hops for side in sides)))
            # The streams reach a link a hop apart, so their first words need not wait.
            queueing = (load - 1) * max(words - pace.hop, 0)
            lasts = words + queueing + latency
            if not pace.full_duplex and self._some_send_and_receive(sides):
                lasts = max(lasts, 2 * words)
            cycles += leg.rounds * (lasts + pace.gap)
            for axis, side in enumerate(sides):
                detours[axis] = max(detours[axis], side.most_hops - side.hops)
        return pace.word * (cycles + pace.hop * sum(detours)) - float(costs.gap(words))

    @staticmethod
    def _some_send_and_receive(sides: tuple[Side, Side]) -> bool:
        return all(np.any(side.targets[side.targets[side.targets >= 0]] >= 0) for side in sides)

    def _streams(self, leg: int, xs: Ints, ys: Ints) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
        """Yield a round's tasks: their sources, targets and channels, and each copy's distance.

        A task is a whole line if the streams keep to their lines, and otherwise one stream.
        """
        (across, down), width = self._sides[leg], self.grid.width
        to_x, to_y = across.targets[xs] - xs, (down.targets[ys] - ys) * width
        if not (to_x.any() and to_y.any()):
            line, by = ((xs[:1], ys), xs) if to_y.any() else ((xs, ys[:1]), ys * width)
            sources = np.add.outer(line[1] * width, line[0]).ravel()
            channel = channels(across, down, *line).ravel()
            yield sources, sources + (to_y if to_y.any() else to_x), channel, by - by[0]
            return
        for east, south in product(np.unique(to_x), np.unique(to_y)):
            alike = xs[to_x == east], ys[to_y == south]
            pes, own = np.add.outer(alike[1] * width, alike[0]), channels(across, down, *alike)
            for channel in occurring(own.ravel())[:, None]:
                sources = pes[own == channel]
                yield sources[:1], sources[:1] + east + south, channel, sources - sources[0]

    @cached_property
    def _sides(self) -> list[tuple[Side, Side]]:
        """Each leg's `Side` along x, and along y."""
        sides, senders = [], [range(ends[0], ends[-1] + 1) for ends in self._movers()]
        for leg in self.legs:
            across, down = (
                side_of(pes, hops, self.wrap, self.folded, own, leg.rounds)
                for pes, hops, own in zip(astuple(self.grid), leg.stride, senders, strict=True)
            )
            sides.append((across, down))
            moved = [0 if self.wrap else hops * leg.rounds for hops in leg.stride]
            senders = [range(s.start + n, s.stop + n) for s, n in zip(senders, moved, strict=True)]
        return sides

    def _movers(self) -> tuple[Ints, Ints]:
        """The x and the y of the vectors that end on the grid. No others are sent."""
        to_x, to_y = Motion(self.offset, self.wrap, self.folded).targets(self.grid)
        return np.flatnonzero(to_x >= 0), np.flatnonzero(to_y >= 0)

    def _holders(self) -> Iterator[tuple[int, Ints, Ints]]:
        """Yield for each round its leg's number, and the x and the y of the vectors before it."""
        xs, ys = self._movers()
        for number, (leg, (across, down)) in enumerate(zip(self.legs, self._sides, strict=True)):
            for _ in range(leg.rounds):
                yield number, xs, ys
                xs, ys = across.targets[xs], down.targets[ys]

    def _sends(self) -> Ints:
        """Return in how many rounds each PE sends, as [leg, y, x]."""
        sends = np.zeros((len(self.legs), self.grid.height, self.grid.width), np.int64)
        for leg, xs, ys in self._holders():
            sends[leg, ys.min() : ys.max() + 1, xs.min() : xs.max() + 1] += 1
        return sends
