"""The ring: reduce-scatter, all-gather, or one and then the other for allreduce.

A line of n PEs is laid out as 0, 2, 4, ..., 5, 3, 1, so that no step is longer than two hops. Each
position owns one *chunk*. In round t, position i sends on the chunk of position i - t - 1 while it
receives the next: rounds 0 to n - 2 add, and rounds n - 1 to 2n - 3 copy. A round starts once both
steps of the round before have ended. Empty chunks are not sent.

On a rectangle the *outer* lines share out the vector, and the *inner* ones work on those chunks.
"""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.steps import (
    ADD,
    RECEIVE,
    SEND,
    Steps,
    check_size,
    in_sequence,
    make_steps,
)
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.collectives import share
from waferfold.autogen.spec.moves import folded_order
from waferfold.autogen.spec.request import Request
from waferfold.autogen.spec.starts import start_patterns
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.jit import kernel
from waferfold.support.report import quantity

MAX_RING_PES = 16_384
# In an emitted ring, each PE has a program of its own, which lists every round.
MAX_EMITTED_STEPS = 200_000


@dataclass(frozen=True)
class Ring(Stage):
    kind = "ring"
    is_regular = True

    grid: Grid
    scatters: bool
    gathers: bool

    def __post_init__(self) -> None:
        if max(self.grid.width, self.grid.height) > MAX_RING_PES:
            raise NotApplicableError(f"it is timed for up to {MAX_RING_PES:,} PEs a side")
        if not (self.scatters or self.gathers):
            raise NotApplicableError("a ring must scatter, gather or do both")

    def cycles(self, costs: Costs, words: int) -> float:
        """Time the ring in O(W^2 + H^2): outer lines are all alike, and inner ones of two sizes."""
        outer, inner = self._pes.shape
        chunks = _chunks(words, outer)
        ready, end = _time_line(
            costs, chunks, _rounds(outer, self.scatters, False), np.zeros(outer)
        )
        rounds = _rounds(inner, self.scatters, self.gathers)
        for size in np.unique(chunks[chunks > 0]):
            free, done = _time_line(costs, _chunks(size, inner), rounds, np.zeros(inner))
            end = max(end, ready[chunks == size].max() + done) if done else end
            # The outer lines now differ, but each position's latest start gives the latest end.
            ready[chunks == size] += free.max()
        return max(end, _time_line(costs, chunks, _rounds(outer, False, self.gathers), ready)[1])

    def late_cycles(self, costs: Costs, words: int, starts: Floats) -> float:
        """As `cycles`, but each line with a distinct pattern of starts is timed by itself."""
        (outer, inner), ready = self._pes.shape, starts[self._pes]
        chunks, rounds = _chunks(words, outer), _rounds(inner, self.scatters, self.gathers)
        free, end = _time_lines(costs, chunks, _rounds(outer, self.scatters, False), ready.T)
        ready = free.T
        for size in np.unique(chunks[chunks > 0]):
            own = chunks == size
            ready[own], done = _time_lines(costs, _chunks(size, inner), rounds, ready[own])
            end = max(end, done)
        last = _time_line(costs, chunks, _rounds(outer, False, self.gathers), ready.max(axis=1))
        return max(end, last[1])

    def code_cycles(self, costs: Costs, words: int) -> int:
        """Each round makes a descriptor, which only the words of a longer piece hide."""
        machine = costs.machine
        if words >= self.grid.size * machine.descriptor_cycles:
            return 0
        outer, inner = self._pes.shape
        rounds = min(words, outer - 1) + min(words // outer, inner - 1)
        a_round = machine.gap_cycles + machine.descriptor_cycles
        return int((self.scatters + self.gathers) * rounds * a_round)

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        outer, inner = self._pes.shape
        chunks = _chunks(words, outer)
        hops, load = self._journeys(chunks)
        energy = inner * int(chunks @ hops)
        for size in np.unique(chunks[chunks > 0]):
            small, alike = _chunks(size, inner), chunks == size
            inner_hops, inner_load = self._journeys(small)
            energy += int(alike.sum()) * int(small @ inner_hops)
            hops[alike] += inner_hops[small > 0].max()
            load[:, alike] += inner_load.max(axis=1, keepdims=True)
        links = links_used(self.grid, self.layers(costs, words))
        return costs.terms(words, self._depth, hops[chunks > 0].max(), energy, load.max(), links)

    def layers(self, costs: Costs, words: int) -> list[Layer]:
        chunks, rings = _chunks(words, len(self._pes)), []
        outer = self._pes.T, np.full(self._pes.shape[1], words)
        for lines, sizes in (outer, (self._pes[chunks > 0], chunks[chunks > 0])):
            if lines.shape[1] > 1:
                along = "rows" if abs(lines[0, 1] - lines[0, 0]) < self.grid.width else "columns"
                used = np.ones(lines.shape, bool)
                if not (self.scatters and self.gathers):
                    # A line's only word goes to or from position 0, one stream short of a lap.
                    used[sizes == 1, 0 if self.scatters else -1] = False
                ends = lines[used], np.roll(lines, -1, axis=1)[used]
                rings.append(Layer(f"ring on the {along}", *ends, np.zeros_like(ends[0])))
        return rings

    def steps(self, words: int) -> Steps:
        return self._steps(words, slice(None))

    def sample_steps(self, words: int) -> Steps:
        """List all the steps or, if they are too many to emit, one round of each phase.

        Every round takes the same streams, once each PE has a word to send.
        """
        if self.why_not_written(words):
            return self._steps(self.grid.size, slice(1))
        return self.steps(words)

    def sufficient_budget(self, static: bool) -> Usage | None:
        lines = 1 if self.grid.is_line else 2
        return None if static else Usage(queues=2 * lines, colors=4 * lines, output_queues=lines)

    def least_cells(self, words: int) -> int:
        """The smallest chunks are the cells. A round sends and receives each once on a line."""
        outer, inner = self._pes.shape
        per_cell = 2 * (self.scatters + self.gathers) * ((outer - 1) * inner + inner - 1)
        return int(per_cell) * min(words, self.grid.size)

    def why_not_written(self, words: int) -> str:
        outer, inner = self._pes.shape
        a_round = (outer - 1) * inner * min(words, outer) + (inner - 1) * min(words, self.grid.size)
        if (steps := 2 * (self.scatters + self.gathers) * a_round) <= MAX_EMITTED_STEPS:
            return ""
        return (
            f"a ring lists every round for every PE, here {steps:,} steps, and the limit is "
            f"{MAX_EMITTED_STEPS:,}"
        )

    def _steps(self, words: int, kept: slice) -> Steps:
        """Return the steps of the `kept` rounds of each phase."""
        outer, inner = self._pes.shape
        big = share(words, outer)
        small = share(big, inner)
        # Offsets follow the coordinates; the arrays then go into ring order, as the PEs are.
        across, along = folded_order(outer), folded_order(inner)
        big_slices = np.stack([np.cumsum(big) - big, big])[:, None, across].repeat(inner, axis=1)
        small_slices = np.stack([np.cumsum(small).reshape(small.shape) - small, small])
        small_slices = small_slices[:, across][:, :, along]
        phases = [
            (self._pes.T, big_slices, _rounds(outer, self.scatters, False)[kept], 0),
            (self._pes, small_slices, _rounds(inner, self.scatters, self.gathers)[kept], 4),
            (self._pes.T, big_slices, _rounds(outer, False, self.gathers)[kept], 0),
        ]
        check_size(sum(2 * int(np.count_nonzero(p[1][1])) * len(p[2]) for p in phases))
        return in_sequence(self.grid.size, [round_steps(*phase) for phase in phases])

    def describe(self) -> str:
        lines = "" if self.grid.is_line else " on the rows and the columns"
        return f"a ring{lines}: {quantity(self._depth, 'round')}, with no step over two hops"

    @property
    def _depth(self) -> int:
        return (self.scatters + self.gathers) * self.grid.diameter

    @property
    def _pes(self) -> Ints:
        """The PE indices in ring order, as [outer position, inner position].

        Pieces lie row by row, so if PEs start or end with them, the columns must be outermost.
        """
        grid = self.grid
        pes = folded_order(grid.height)[:, None] * grid.width + folded_order(grid.width)
        return pes.T if self.scatters and self.gathers else pes

    def _journeys(self, chunks: Ints) -> tuple[Ints, Ints]:
        """On one line: each chunk's hops, and the words that each position sends and receives."""
        hops = _hops(chunks.size)
        others, lap = chunks.sum() - chunks, hops.sum()
        journeys, sent = np.zeros_like(hops), np.zeros_like(others)
        if self.scatters:
            journeys += lap - hops
            sent += others
        if self.gathers:
            journeys += lap - np.roll(hops, 1)
            sent += np.roll(others, -1)
        return journeys, np.stack([sent, np.roll(sent, 1)])


def ring_recipe(request: Request, _: Costs) -> Recipe:
    ring = Ring(request.scope, request.kind.reduces, request.kind.after == "all")
    return Recipe(request.scope, request.root or (0, 0), (ring,))


def _chunks(words: int, pes: int) -> Ints:
    """The size of each position's chunk."""
    return share(words, pes)[folded_order(pes)]


def _hops(pes: int) -> Ints:
    """Return the hops from each position of the ring to the next."""
    order = folded_order(pes)
    return np.abs(np.diff(order, append=order[0]))


def _rounds(pes: int, scatters: bool, gathers: bool) -> range:
    return range(0 if scatters else pes - 1, (2 if gathers else 1) * (pes - 1))


def _time_line(costs: Costs, chunks: Ints, rounds: range, ready: Floats) -> tuple[Floats, float]:
    """Return when each position of a line is free after the rounds, and when the rounds end."""
    sizes = np.maximum(chunks, 1)
    latency, step = costs.latency(sizes[:, None], [1, 2]), costs.step(sizes)
    timed = _time_rounds.sized(chunks.size * len(rounds))
    return timed(chunks, _hops(chunks.size), latency, step, rounds.start, rounds.stop, ready)


def _time_lines(costs: Costs, chunks: Ints, rounds: range, ready: Floats) -> tuple[Floats, float]:
    """As `_time_line`, for several lines. `ready` is [line, position]."""
    if not rounds:
        return ready, 0.0
    patterns, which, delays = start_patterns(ready)
    free, ends = zip(
        *(_time_line(costs, chunks, rounds, own.copy()) for own in patterns), strict=True
    )
    return np.array(free)[which] + delays[:, None], float(np.max(np.array(ends)[which] + delays))


@kernel
def _time_rounds(
    chunks: Ints, hops: Ints, latency: Floats, step: Floats, first: int, stop: int, ready: Floats
) -> tuple[Floats, float]:
    end, owners = 0.0, np.flatnonzero(chunks)
    for round_ in range(first, stop):
        later = ready.copy()
        for chunk in owners:
            source = (chunk + round_ + 1) % chunks.size
            target = source + 1 if source + 1 < chunks.size else 0
            begins = max(ready[target], ready[source] + latency[chunk, hops[source] - 1])
            later[source] = max(later[source], ready[source] + step[chunk])
            later[target] = max(later[target], begins + step[chunk])
            end = max(end, begins + chunks[chunk])
        ready = later
    return ready, end


def round_steps(lines: Ints, slices: Ints, rounds: range, channel: int) -> Steps:
    """Return the steps of some rounds of a ring: all sends, then all receives, each by round.

    `slices` is [offset or size, line, position].
    """
    pes, owned = lines.shape[1], np.nonzero(slices[1])
    line, chunk = (np.tile(axis, len(rounds)) for axis in owned)
    round_ = np.arange(rounds.start, rounds.stop).repeat(owned[0].size)
    position = (chunk + round_ + 1) % pes
    sources, targets = lines[line, position], lines[line, (position + 1) % pes]

    def latest_before(asking: Ints, other: Ints, first: int) -> Ints:
        """Each asking PE's last step of an earlier round at its other port."""
        keys = other * 2 * pes + round_
        by_key = np.argsort(keys)
        place = np.searchsorted(keys[by_key], asking * 2 * pes + round_) - 1
        return np.where((place >= 0) & (other[by_key[place]] == asking), first + by_key[place], -1)

    # Neighbouring streams of one direction meet at a router, so they alternate.
    channels = channel + position % 2 + 2 * (targets < sources)
    message = {
        "offset": slices[0, line, chunk],
        "words": slices[1, line, chunk],
        "channel": channels,
    }
    sends = make_steps(
        sources, action=SEND, after=latest_before(sources, targets, line.size), **message
    )
    receives = make_steps(
        targets,
        action=np.where(round_ < pes - 1, ADD, RECEIVE),
        sender=np.arange(line.size),
        after=latest_before(targets, sources, 0),
        **message,
    )
    return np.concatenate([sends, receives])
