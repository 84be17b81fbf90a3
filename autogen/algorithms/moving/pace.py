"""The constants by which rounds of streams are timed.

In these algorithms a PE sends while it receives, and a receiver that is late holds its sender up.
Exact timing leaves that out, so here it is added: the fabric has *room* for only a few words.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Pace:
    """The machine's delays, in cycles, and its capacities, in words.

    hop, through: a message's latency is `through`, plus `hop` for each hop
    gap:    the idle cycles between two steps of a PE
    ramp:   the cycles on a ramp, and so the words that it holds
    buffer: the words that a router holds
    input_queue, output_queue: the words that the median queue holds
    deepest_input: the same for the deepest input queue
    """

    hop: float
    through: float
    gap: float
    ramp: float
    buffer: int
    input_queue: int
    output_queue: int
    deepest_input: int

    def latency(self, hops: Ints | int) -> Floats:
        return np.asarray(self.through + self.hop * hops)


class LineTimes:
    """How far the PEs of a line have got, as its rounds are timed one after another.

    ended: when each PE's last step ended
    ready: when it can begin its next round
    """

    def __init__(self, pace: Pace, starts: Floats) -> None:
        self.pace = pace
        self.ended, self.ready = np.zeros(starts.size), starts

    def end(self, pes: Ints, cycles: Floats) -> None:
        """Note that each of `pes` ends a step of the round at its entry in `cycles`."""
        self.ended[pes] = np.maximum(self.ended[pes], cycles)

    def next_round(self) -> None:
        self.ready = np.where(self.ended > 0, self.ended + self.pace.gap, self.ready)

    def run_round(
        self,
        sources: Ints,
        targets: Ints,
        words: int,
        first_send: Ints | int = 0,
        first_receive: Ints | int = 0,
    ) -> None:
        """Time a round in which each source sends to its own target, as in `_stream_ends`."""
        ready, hops = (self.ready[sources], self.ready[targets]), np.abs(targets - sources)
        sent, taken = _stream_ends(self.pace, *ready, hops, words, first_send, first_receive)
        self.end(sources, sent)
        self.end(targets, taken)
        self.next_round()


@lru_cache(maxsize=64)
def pace_of(costs: Costs, words: int) -> Pace:
    """Return the pace of streams of about this many words."""
    machine, (one_hop, two_hops) = costs.machine, costs.latency(words, [1, 2]).tolist()
    inputs = [machine.queue_words(queue, output=False) for queue in machine.input_queues]
    outputs = [machine.queue_words(queue, output=True) for queue in machine.output_queues]
    return Pace(
        hop=two_hops - one_hop,
        through=2 * one_hop - two_hops,
        gap=float(costs.step(words)) - words,
        ramp=machine.ramp_cycles,
        buffer=machine.buffer_words,
        input_queue=int(np.median(inputs or [1])),
        output_queue=int(np.median(outputs or [1])),
        deepest_input=max(inputs, default=1),
    )


def _stream_ends(
    pace: Pace,
    sender_ready: Floats,
    receiver_ready: Floats,
    hops: Ints,
    words: int,
    first_send: Ints | int,
    first_receive: Ints | int,
) -> tuple[Floats, Floats]:
    """When the sender and the receiver end, for streams that each have their links to themselves.

    Either may take two steps, with a gap between. `first_send` and `first_receive` are then the
    words of the sender's and the receiver's first step, and otherwise 0.
    """
    latency = pace.latency(hops)
    # `room` is the words that the path holds when it is full. `back` is the cycles until the sender
    # can use a place that the receiver has freed.
    room = latency + pace.input_queue + pace.output_queue + hops * pace.buffer
    back = hops + 2
    begins = np.maximum(sender_ready + latency, receiver_ready)
    receiver_gap = pace.gap * (np.asarray(first_receive) > 0)

    def taken(word: Floats, resumes: Floats | float = -np.inf) -> Floats:
        """When a word is received, if the second send begins at `resumes`."""
        pause = receiver_gap * (word >= first_receive)
        # If the sender pauses first, its pause and the receiver's add up.
        after_resuming = resumes + latency - first_send + pause * (first_send < first_receive)
        late = np.where(word >= first_send, after_resuming, -np.inf)
        return np.asarray(word + np.maximum(begins + pause, late))

    def sent(count: Ints | int, unhindered: Floats, resumes: Floats | float = -np.inf) -> Floats:
        """Return when `count` words have left the sender."""
        held_up = taken(count - 1 - room, resumes) + back + 1
        return np.where(count > room, np.maximum(unhindered, held_up), unhindered)

    first_end = sent(first_send, sender_ready + first_send)
    resumes = first_end + pace.gap * (np.asarray(first_send) > 0)
    last_word = np.full(hops.size, words - 1.0)
    return sent(words, resumes + words - first_send, resumes), taken(last_word, resumes) + 1
