"""A schedule: every step of every PE, for any algorithm.

A *step* sends a slice of its PE's vector, receives it, receives and adds it, or receives, adds and
sends it on. A step that sends is the source of a *stream*, which goes to each step that names it as
its `sender`: along the row and then the column, unless it is `column_first`, and by multicast if
there are several.

A PE has one port in and one port out. A step waits for the PE's previous step on each port that it
uses, and for the step named in `after`. Steps that are joined by streams must all run at once when
the vector outgrows the buffers, and make up a *transfer*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Grid
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import CheckError, InputError
from waferfold.support.jit import kernel

MAX_STEPS = 20_000_000

# An action is a set of these bits.
SENDS, RECEIVES, ADDS = 1, 2, 4
SEND, RECEIVE, ADD, FORWARD = SENDS, RECEIVES, RECEIVES | ADDS, RECEIVES | ADDS | SENDS
ACTION_NAMES = {SEND: "send", RECEIVE: "receive", ADD: "add", FORWARD: "add and send on"}

# `sender` and `after` are indices of steps, or -1. Streams of one `channel` may share a colour.
_FIELDS = "pe", "action", "offset", "words", "sender", "after", "channel", "column_first"
STEP = np.dtype([(name, np.int32) for name in _FIELDS])
Steps = NDArray[Any]


def check_size(steps: int) -> None:
    """Refuse a schedule before it is built."""
    if steps > MAX_STEPS:
        raise InputError(
            f"this plan expands to {steps:,} steps, past the limit of {MAX_STEPS:,} for checking "
            "and simulating. Try a smaller grid."
        )


def make_steps(pe: ArrayLike, **columns: ArrayLike) -> Steps:
    """Steps from their columns, each an array or one value."""
    steps = np.zeros(np.size(pe), STEP)
    for name, column in {"pe": pe, "sender": -1, "after": -1, **columns}.items():
        steps[name] = column
    return steps


def in_sequence(pes: int, parts: Sequence[Steps]) -> Steps:
    """Join lists of steps, so that each PE finishes one part before it starts the next."""
    joined, done = [make_steps([])], 0
    last = {SENDS: np.full(pes, -1), RECEIVES: np.full(pes, -1)}
    for part in parts:
        steps = shifted(part, done)
        other_port = np.where(
            steps["action"] & SENDS, *(last[p][steps["pe"]] for p in (RECEIVES, SENDS))
        )
        steps["after"] = np.where(steps["after"] < 0, other_port, steps["after"])
        for port, latest in last.items():
            using = np.flatnonzero(steps["action"] & port)
            np.maximum.at(latest, steps["pe"][using], done + using)
        joined.append(steps)
        done += steps.size
    return np.concatenate(joined)


def shifted(steps: Steps, by: ArrayLike) -> Steps:
    """A copy whose references to steps are moved."""
    moved = steps.copy()
    for name in ("sender", "after"):
        moved[name] = np.where(steps[name] < 0, -1, steps[name] + by)
    return moved


def previous_on_port(steps: Steps, port: int) -> Ints:
    """For each step that uses the port, the step of its PE that used it last; else -1."""
    using = np.flatnonzero(steps["action"] & port)
    using = using[np.argsort(steps["pe"][using], kind="stable")]
    follows = steps["pe"][using[1:]] == steps["pe"][using[:-1]]
    previous = np.full(steps.size, -1)
    previous[using[1:][follows]] = using[:-1][follows]
    return previous


@dataclass(frozen=True, eq=False)
class Schedule:
    """`steps` has the dtype `STEP`, and lists each PE's steps in their order."""

    grid: Grid
    words: int
    steps: Steps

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

    def start_cycles(self, costs: Costs) -> Floats:
        """When each step starts under exact timing: the longest path to it, with the launch."""
        pe, words, senders = (
            self.steps[name].astype(np.int64) for name in ("pe", "words", "sender")
        )
        latency = costs.latency(words, np.maximum(self.grid.hops(pe[senders], pe), 1))
        timed = _longest_paths.sized(pe.size)
        return costs.launch + timed(
            self.transfers[0], senders, self.waits, latency, costs.step(words)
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
