"""A schedule: every step of every PE, for any algorithm.

A PE has one port in and one port out. A step waits for the PE's previous step on each port that it
uses, and for the step named in `after`. Steps that are joined by streams must all run at once when
the vector outgrows the fabric's buffers, and make up a *transfer*.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from waferfold.autogen.ir.steps import (
    ACTION_NAMES,
    RECEIVES,
    SENDS,
    Buffers,
    Steps,
    previous_on_port,
)
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Grid
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import CheckError
from waferfold.support.jit import kernel

# Names the line of code that made a step; for -1, the function that made them all.
Origins = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Schedule:
    """`steps` lists each PE's steps in their order. `words` is the length of a PE's vector."""

    grid: Grid
    words: int
    steps: Steps
    output_words: int = 0

    @cached_property
    def buffers(self) -> Buffers:
        return Buffers.of(self.steps, self.words, self.output_words)

    @cached_property
    def addresses(self) -> Ints:
        return self.buffers.addresses(self.steps)

    @cached_property
    def receivers(self) -> Ints:
        """The steps that take a stream."""
        return np.flatnonzero(self.steps["sender"] >= 0)

    @cached_property
    def moves_words(self) -> bool:
        """Whether any slice is strided, or any stream lands at another address than it left."""
        left = self.addresses[self.steps["sender"][self.receivers]]
        return bool(
            np.any(left != self.addresses[self.receivers]) or np.any(self.steps["stride"] != 1)
        )

    @cached_property
    def hops(self) -> Ints:
        """How far each step's stream has come; 0 if it takes none, or its own PE's."""
        pe, senders = self.steps["pe"].astype(np.int64), self.steps["sender"]
        return np.where(senders < 0, 0, self.grid.hops(pe[senders], pe))

    @cached_property
    def waits(self) -> Ints:
        """[step, 3]: the steps that must end first, or -1."""
        ports = (previous_on_port(self.steps, port) for port in (RECEIVES, SENDS))
        return np.column_stack([*ports, self.steps["after"]])

    @cached_property
    def transfers(self) -> tuple[Ints, Ints]:
        """The steps in an order that can run, a transfer at a time; and each step's transfer.

        If there is such an order, the schedule cannot deadlock however small the buffers are.
        """
        senders = self.steps["sender"].astype(np.int64)
        order, transfer, stuck = _order_transfers.sized(4 * senders.size)(senders, self.waits)
        if stuck.size:
            waiting = ", which waits for ".join(map(self.name, stuck[:4]))
            more = ", and so on" if stuck.size > 4 else ""
            raise CheckError(f"a cyclic wait: {waiting}{more}, which waits for the first.")
        return order, transfer

    def name(self, step: int) -> str:
        """A step, for a message."""
        action, pe = ACTION_NAMES[self.steps["action"][step]], self.steps["pe"][step]
        return f"step {step} ({action}) of PE {self.grid.point(pe)}"

    def latencies(self, costs: Costs) -> Floats:
        """For each step, the cycles from the start of its sender to its own earliest start."""
        latency, receivers = np.zeros(self.steps.size), self.receivers
        words = self.steps["words"][receivers].astype(np.int64)
        latency[receivers] = costs.latency(words, self.hops[receivers])
        return latency

    def start_cycles(self, costs: Costs) -> Floats:
        """When each step starts under exact timing: the longest path to it, with the launch."""
        words, senders = (self.steps[name].astype(np.int64) for name in ("words", "sender"))
        timed = _longest_paths.sized(words.size)
        return costs.launch + timed(
            self.transfers[0], senders, self.waits, self.latencies(costs), costs.step(words)
        )

    def cycles(self, costs: Costs) -> float:
        """Exact timing."""
        return float(np.max(self.start_cycles(costs) + self.steps["words"], initial=0))


@kernel
def _order_transfers(senders: Ints, waits: Ints) -> tuple[Ints, Ints, Ints]:
    """The order, each step's transfer, and steps that wait for each other if there is no order."""
    count = senders.size
    first_receiver, next_receiver = np.full(count, -1), np.full(count, -1)
    for step in range(count - 1, -1, -1):
        if senders[step] >= 0:
            next_receiver[step] = first_receiver[senders[step]]
            first_receiver[senders[step]] = step

    # Each transfer's steps, from its source outwards.
    members, transfer, begins = np.empty(count, np.int64), np.full(count, -1), [0]
    found = 0
    for source in np.flatnonzero(senders < 0):
        members[found], at = source, found
        found += 1
        while at < found:
            transfer[members[at]] = len(begins) - 1
            receiver = first_receiver[members[at]]
            while receiver >= 0:
                members[found] = receiver
                found, receiver = found + 1, next_receiver[receiver]
            at += 1
        begins.append(found)
    if found < count:
        return members, transfer, np.flatnonzero(transfer < 0)

    # Depth first: a transfer is placed once all that it waits for are.
    order, placed = np.empty(count, np.int64), 0
    state = np.zeros(len(begins), np.int8)  # 0 unseen, 1 open, 2 placed
    path = np.empty(len(begins), np.int64)  # for each open transfer, 3 * member + wait
    for top in range(len(begins) - 1):
        depth = 0
        if state[top] == 0:
            state[top], path[0], depth = 1, 3 * begins[top], 1
        while depth:
            cursor = path[depth - 1]
            current, awaited = (
                transfer[members[cursor // 3]],
                waits[members[cursor // 3], cursor % 3],
            )
            if awaited >= 0 and state[transfer[awaited]] == 1:
                waiting = members[path[:depth] // 3]
                closes = np.flatnonzero(transfer[waiting] == transfer[awaited])[0]
                return order, transfer, waiting[closes:]
            if awaited >= 0 and state[transfer[awaited]] == 0:
                state[transfer[awaited]], path[depth] = 1, 3 * begins[transfer[awaited]]
                depth += 1
            elif cursor + 1 < 3 * begins[current + 1]:
                path[depth - 1] += 1
            else:
                for at in range(begins[current], begins[current + 1]):
                    order[placed] = members[at]
                    placed += 1
                state[current], depth = 2, depth - 1
    return order, transfer, order[:0]


@kernel
def _longest_paths(
    order: Ints, senders: Ints, waits: Ints, latency: Floats, step: Floats
) -> Floats:
    start = np.zeros(order.size)
    for at in order:
        if senders[at] >= 0:
            start[at] = start[senders[at]] + latency[at]
        for awaited in waits[at]:
            if awaited >= 0:
                start[at] = max(start[at], start[awaited] + step[awaited])
    return start
