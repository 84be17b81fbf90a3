"""Rings on one line of PEs: a reduce-scatter that streams, and an all-gather in rounds.

Position p of a ring owns chunk p of the words, and sends to position p - 1. In the reduce-scatter
it first sends chunk p + 1. It then adds its own words to the next chunks as they pass, through a
FIFO, and at last adds its own chunk. The chunks come in the order of memory, so that takes at most
four steps, however long the line is.

In a *straight* ring a PE's position is its coordinate, and one long stream closes the ring. A
*folded* one is laid out as 0, 2, 4, ..., 5, 3, 1. That spares the wait for the long stream, but
leaves the chunks out of order along the line.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.ring import round_steps, time_rounds
from waferfold.autogen.analysis.pace import pace_of
from waferfold.autogen.ir.steps import ADD, ADD_TO_FIFO, DRAIN, SEND, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.moves import folded_order
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import kernel

# What a PE does with a chunk: it starts it, passes it on before or after the ring wraps round to
# the start of memory, or ends it.
_STARTS, _BEFORE_WRAP, _AFTER_WRAP, _ENDS = range(4)


@dataclass(frozen=True, eq=False)
class Chunks:
    """A line's words, shared among its PEs. `sizes` is by position, and may hold zeros."""

    sizes: Ints
    folded: bool = False

    @property
    def words(self) -> int:
        return int(self.sizes.sum())

    @property
    def owners(self) -> Ints:
        """The coordinate at each position."""
        return folded_order(self.sizes.size) if self.folded else np.arange(self.sizes.size)

    @property
    def edges(self) -> Ints:
        return np.append(0, np.cumsum(self.sizes))

    @property
    def hops(self) -> Ints:
        """The hops from each position to the one before it."""
        return np.asarray(np.abs(self.owners - np.roll(self.owners, 1)))


def fifo_words(chunk: int) -> int:
    """Return the size of a ring's FIFO, which is two chunks.

    A PE holds a chunk while it sends the one before, and must be free to take the next.
    """
    return 2 * chunk


def ring_reduce_scatter(chunks: Chunks) -> Task:
    owners, count = chunks.owners, chunks.sizes.size
    low, words = _stretches(chunks)
    # Arrays are [position, step]. A PE sends, fills and drains its FIFO twice, and then adds.
    stretch = [_STARTS, _BEFORE_WRAP, _BEFORE_WRAP, _AFTER_WRAP, _AFTER_WRAP, _ENDS]
    action = np.tile([SEND, ADD_TO_FIFO, DRAIN, ADD_TO_FIFO, DRAIN, ADD], (count, 1))
    exists, sends = words[:, stretch] > 0, action & SEND > 0
    index = np.cumsum(exists).reshape(exists.shape) - 1
    opener = index[np.arange(count), np.argmax(exists & sends, axis=1)]
    taken = np.cumsum(words, axis=1) - words - words[:, :1]
    columns = {
        "pe": owners[:, None],
        "action": action,
        "offset": low[:, stretch],
        "words": words[:, stretch],
        "sender": np.select(
            [action == DRAIN, ~sends], [index - 1, np.roll(opener, -1)[:, None]], -1
        ),
        "skip": taken[:, stretch] * ~sends,
        "joins": np.where(sends & (index != opener[:, None]), opener[:, None], -1),
        "fifo": fifo_words(int(chunks.sizes.max())) * np.isin(action, (ADD_TO_FIFO, DRAIN)),
        # Neighbouring streams of one direction meet at a router, so they alternate.
        "channel": (np.arange(count) % 2 + 2 * (np.roll(owners, 1) < owners))[:, None],
    }
    steps = make_steps(**{n: np.broadcast_to(c, exists.shape)[exists] for n, c in columns.items()})
    # A chunk goes all the way round, except for the stream that leaves its owner.
    chain = count - 1, int(chunks.hops.sum() - chunks.hops[chunks.sizes > 0].min())
    return Task(Grid(count), chunks.words, steps, timing=partial(_times, chunks), chain=chain)


def ring_all_gather(chunks: Chunks) -> Task:
    """Return an all-gather in rounds. Each round costs a gap, so it suits only short lines."""
    count = chunks.sizes.size
    slices = np.stack([chunks.edges[:-1], chunks.sizes])
    rounds, owners = range(count - 1, 2 * count - 2), chunks.owners

    def times(costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        hops = np.roll(chunks.hops, -1)
        free, ends = time_rounds(chunks.sizes, hops, rounds, costs, ready[:, owners])
        return free[:, np.argsort(owners)], ends

    return Task(Grid(count), chunks.words, round_steps(owners, slices, rounds, 0), timing=times)


def _stretches(chunks: Chunks) -> tuple[Ints, Ints]:
    """Return the offset and the size of the words that each position starts, passes on or ends.

    Both arrays are [position, one of _STARTS to _ENDS].
    """
    edges, count = chunks.edges, chunks.sizes.size
    own = np.arange(count)
    started, is_last = (own + 1) % count, own == count - 1
    low = [edges[started], edges[started + 1], edges[is_last * 1], edges[own]]
    high = [edges[started + 1], np.where(is_last, low[1], edges[-1]), edges[own], edges[own + 1]]
    return np.column_stack(low), np.column_stack(high) - np.column_stack(low)


def _times(chunks: Chunks, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
    """Time a reduce-scatter without listing the segment of each chunk at each PE."""
    sizes, owners = chunks.sizes, chunks.owners
    words = np.maximum(_stretches(chunks)[1], 1)
    distinct, kinds = np.unique(np.maximum(sizes, 1), return_inverse=True)
    latency, gaps = costs.latency(distinct[:, None], chunks.hops), costs.gap(words)
    spans = np.stack([costs.word * sizes, costs.moving.word * sizes])
    turn = 0.0 if costs.machine.full_duplex else costs.word
    pace = pace_of(costs, chunks.words)
    lead = pace.word * (pace.room(chunks.hops) - pace.back(chunks.hops))
    free, ends = np.empty_like(ready), np.empty(len(ready))
    for run in range(len(ready)):
        timed = _time_ring.sized(3 * sizes.size * int(np.count_nonzero(sizes)))
        free[run, owners], ends[run] = timed(
            spans, kinds, latency, gaps, turn, lead, ready[run, owners]
        )
    return free, ends


@kernel
def _time_ring(
    spans: Floats,
    kinds: Ints,
    latency: Floats,
    gaps: Floats,
    turn: float,
    lead: Floats,
    ready: Floats,
) -> tuple[Floats, float]:
    """When each position is ready for more, and when the ring ends.

    `spans` is [port, chunk], `latency` [kind of chunk, position that sends], and `gaps` [position,
    what it did]. Port 0 is the input. If the ports take turns, a word rests `turn` in the FIFO,
    and a sender can end at most its `lead` before its receiver.
    """
    count, owned = ready.size, np.flatnonzero(spans[0])
    # By [port, position]: when its last chunk began and ended, and what it did with it.
    began, ended, did = np.stack((ready, ready)), np.stack((ready, ready)), np.full((2, count), -1)
    worked = ended.copy()  # when it would have ended, had its stream kept up
    for lap in range(count - 1):
        for port in (1, 0):
            for chunk in owned:
                at = (chunk - 2 + port - lap) % count
                does = _BEFORE_WRAP if chunk > at else _AFTER_WRAP if chunk < at else _ENDS
                does = _STARTS if port and not lap else does
                is_new_step = 0 <= did[port, at] != does
                start = ended[port, at] + (gaps[at, did[port, at]] if is_new_step else 0.0)
                if not port:
                    sender = (at + 1) % count
                    start = max(start, began[1, sender] + latency[kinds[chunk], sender])
                elif lap:
                    start = max(start, began[0, at] + turn)
                end = start + spans[port, chunk]
                # For as long as both ports would work at once, each takes twice the time.
                both = min(end, worked[1 - port, at]) - max(start, began[1 - port, at])
                if turn and both > 0:
                    end += both
                    worked[1 - port, at] += both
                    ended[1 - port, at] = max(ended[1 - port, at], worked[1 - port, at])
                worked[port, at] = end
                if port and lap:
                    end = max(end, ended[0, at] + turn)
                began[port, at], ended[port, at], did[port, at] = start, end, does
        for chunk in owned:
            sender = (chunk - 1 - lap) % count
            arrived = ended[1, sender] + latency[kinds[chunk], sender]
            ended[0, sender - 1] = max(ended[0, sender - 1], arrived)
            if turn:
                ended[1, sender] = max(ended[1, sender], ended[0, sender - 1] - lead[sender])
    free = ready.copy()
    for position in range(count):
        for port in range(2):
            last = did[port, position]
            if last >= 0:
                free[position] = max(free[position], ended[port, position] + gaps[position, last])
    return free, ended[0, owned].max()
