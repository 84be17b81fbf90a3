"""The ring: reduce-scatter, all-gather, or one and then the other for allreduce.

A line of n PEs is laid out as 0, 2, 4, ..., 5, 3, 1, so that no step is longer than two hops. Each
position owns one *chunk*. In round t, position i sends on the chunk of position i - t - 1 while it
receives the next: rounds 0 to n - 2 add, and rounds n - 1 to 2n - 3 copy. A round starts once both
steps of the round before have ended. Empty chunks are not sent.

On a rectangle the *outer* lines share out the vector, and the *inner* ones work on those chunks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.ir.steps import (
    ADD,
    RECEIVE,
    SEND,
    Steps,
    check_size,
    make_steps,
    stacked,
)
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.collectives import share
from waferfold.autogen.spec.moves import folded_order
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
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
    shares_links = False

    grid: Grid
    scatters: bool
    gathers: bool

    def __post_init__(self) -> None:
        if max(self.grid.width, self.grid.height) > MAX_RING_PES:
            raise NotApplicableError(f"it is timed for up to {MAX_RING_PES:,} PEs a side")
        if not (self.scatters or self.gathers):
            raise NotApplicableError("a ring must scatter, gather or do both")

    def phases(self, words: int) -> list[Phase]:
        def task(words_of_line: int, pes: int, rounds: range, channel: int) -> Task:
            sizes, order = share(words_of_line, pes), folded_order(pes)
            slices = np.stack([np.cumsum(sizes) - sizes, sizes])[:, order]

            def listed() -> Steps:
                check_size(self._step_count(words))  # no two PEs are of one kind
                return round_steps(order, slices, rounds, channel)

            return Task(Grid(pes), words_of_line, listed, timing=partial(_times, slices[1], rounds))

        return self._laid(share(words, len(self._pes)), task)

    def outline(self, words: int) -> list[Phase] | None:
        """Every round takes the same streams, once each PE has a word to send.

        Streams choose their colours from the last, so it is the last round that stands for all.
        """

        def task(words_of_line: int, pes: int, rounds: range, channel: int) -> Task:
            slices = np.stack([np.zeros(pes, np.int64), share(words_of_line, pes)])
            return Task(
                Grid(pes), words, round_steps(folded_order(pes), slices, rounds[-1:], channel)
            )

        if self._step_count(words) <= MAX_EMITTED_STEPS:
            return None
        phases = self._laid(share(self.grid.size, len(self._pes)), task)
        return [
            replace(each, copies=[Copies.at(c.task, c.corners) for c in each.copies])
            for each in phases
        ]

    def code_cycles(self, costs: Costs, words: int) -> int:
        """Each round makes a descriptor, which only the words of a longer chunk hide."""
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
        links = links_used(self.grid, self.layers(costs, words, None))
        return costs.terms(words, self._depth, hops[chunks > 0].max(), energy, load.max(), links)

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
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

    def sufficient_budget(self, static: bool) -> Usage | None:
        lines = 1 if self.grid.is_line else 2
        return None if static else Usage(queues=2 * lines, colors=4 * lines, output_queues=lines)

    def why_not_written(self, vector: Vector) -> str:
        if (steps := self._step_count(vector.words)) <= MAX_EMITTED_STEPS:
            return ""
        return (
            f"a ring lists every round for every PE, here {steps:,} steps, and the limit is "
            f"{MAX_EMITTED_STEPS:,}"
        )

    def describe(self) -> str:
        lines = "" if self.grid.is_line else " on the rows and the columns"
        return f"a ring{lines}: {quantity(self._depth, 'round')}, with no step over two hops"

    def _laid(self, chunks: Ints, task: Callable[[int, int, range, int], Task]) -> list[Phase]:
        """Lay a ring on each line. `task` takes its words, PEs, rounds and first channel."""
        grid, (outer, inner), offsets = self.grid, self._pes.shape, np.cumsum(chunks) - chunks
        on_outer, on_inner = Copies.on_columns, Copies.on_rows
        if self.scatters and self.gathers:
            on_outer, on_inner = on_inner, on_outer

        def outer_ring(rounds: range) -> list[Copies]:
            return [on_outer(task(int(chunks.sum()), outer, rounds, 0), grid)] if rounds else []

        inner_rings, rounds = [], _rounds(inner, self.scatters, self.gathers)
        for size in np.unique(chunks[chunks > 0]).tolist() if rounds else ():
            which = np.flatnonzero(chunks == size)
            inner_rings.append(on_inner(task(size, inner, rounds, 4), grid, which, offsets[which]))
        first, last = _rounds(outer, self.scatters, False), _rounds(outer, False, self.gathers)
        phases = outer_ring(first), inner_rings, outer_ring(last)
        return [Phase(copies, shares_channels=True) for copies in phases if copies]

    def _step_count(self, words: int) -> int:
        outer, inner = self._pes.shape
        a_round = (outer - 1) * inner * min(words, outer) + (inner - 1) * min(words, self.grid.size)
        return int(2 * (self.scatters + self.gathers) * a_round)

    @property
    def _depth(self) -> int:
        return (self.scatters + self.gathers) * self.grid.diameter

    @cached_property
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


def time_rounds(
    chunks: Ints, hops: Ints, rounds: range, costs: Costs, ready: Floats
) -> tuple[Floats, Floats]:
    """Time a ring's rounds without listing their steps.

    By position, `chunks` has the sizes, and `hops` the way to the next. `ready` is [run, position].
    """
    sizes, (distances, way) = np.maximum(chunks, 1), np.unique(hops, return_inverse=True)
    spans = costs.span(sizes), costs.moving.span(sizes)
    rule = np.vstack([costs.gap(sizes), *spans, *costs.latency(sizes[:, None], distances).T])
    # An empty chunk holds nothing up. Listed twice, the chunks of any round are one slice.
    rule = np.ascontiguousarray(np.tile(np.where(chunks > 0, rule, -np.inf), 2))
    free, ends = np.empty_like(ready), np.empty(len(ready))
    for run, own in enumerate(ready):
        timed = _time_rounds.sized(2 * chunks.size * len(rounds))
        free[run], ends[run] = timed(
            rule, way, rounds.start, rounds.stop, costs.machine.full_duplex, own.copy()
        )
    return free, ends


def _times(chunks: Ints, rounds: range, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
    order = folded_order(chunks.size)
    free, ends = time_rounds(chunks, _hops(chunks.size), rounds, costs, ready[:, order])
    return free[:, np.argsort(order)], ends


@kernel
def _time_rounds(
    rule: Floats, way: Ints, first: int, stop: int, full_duplex: bool, ready: Floats
) -> tuple[Floats, float]:
    """`rule` has each chunk's gap, its spans when added and when moved, and its latencies."""
    pes = ready.size
    latency, begins, sent, end = np.empty(pes), np.empty(pes), np.empty(pes), 0.0
    for round_ in range(first, stop):
        at = pes - (round_ + 1) % pes  # position 0 sends this chunk, and receives the one before
        gaps, sending = rule[0, at - 1 :], rule[2, at:]
        taking = rule[1 if round_ < pes - 1 else 2, at - 1 :]
        for pe in range(pes):
            latency[pe] = rule[3 + way[pe - 1], at - 1 + pe]
            begins[pe] = max(ready[pe], ready[pe - 1] + latency[pe])
            sent[pe] = ready[pe] + sending[pe]
            if not full_duplex and sent[pe] > begins[pe] and taking[pe] > 0:
                # From here on the PE's two steps take turns, word by word.
                both = min(sent[pe] - begins[pe], rule[2, at - 1 + pe])
                sent[pe] += both * taking[pe] / rule[2, at - 1 + pe]
                begins[pe] += both
        for pe in range(pes):
            taken = max(begins[pe] + taking[pe], sent[pe - 1] + latency[pe])
            ready[pe] = max(ready[pe], sent[pe] + gaps[pe + 1], taken + gaps[pe])
            end = max(end, taken)
    return ready, end


def round_steps(owners: Ints, slices: Ints, rounds: range, channel: int) -> Steps:
    """Return the steps of some rounds of a ring: all sends, then all receives, each by round.

    `owners` has the PE at each position, and `slices` is [offset or size, position].
    """
    pes, owned = owners.size, np.flatnonzero(slices[1])
    chunk, round_ = np.tile(owned, len(rounds)), np.array(rounds).repeat(owned.size)
    position = (chunk + round_ + 1) % pes
    sources, targets = owners[position], owners[(position + 1) % pes]

    def latest_before(asking: Ints, other: Ints, first: int) -> Ints:
        """Each asking PE's last step of an earlier round at its other port."""
        keys = other * 2 * pes + round_
        by_key = np.argsort(keys)
        place = np.searchsorted(keys[by_key], asking * 2 * pes + round_) - 1
        return np.where((place >= 0) & (other[by_key[place]] == asking), first + by_key[place], -1)

    # Neighbouring streams of one direction meet at a router, so they alternate.
    channels = channel + position % 2 + 2 * (targets < sources)
    message = {"offset": slices[0, chunk], "words": slices[1, chunk], "channel": channels}
    sends = make_steps(
        sources, action=SEND, after=latest_before(sources, targets, chunk.size), **message
    )
    receives = make_steps(
        targets,
        action=np.where(round_ < pes - 1, ADD, RECEIVE),
        sender=np.arange(chunk.size),
        after=latest_before(targets, sources, 0),
        **message,
    )
    return stacked([sends, receives])
