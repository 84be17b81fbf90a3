"""Turn calls that are listed in sequence into steps that may overlap, with the same result.

A *call* is the sends of one stream, followed by their receivers. A PE's steps keep their order on
each port. Across its two ports a step waits only where it must: a send for the receive that wrote
its words, and a receive for the send that read them.

A receive and the send of the same words that follows it, which it *feeds*, may be *fused* into one
step, which passes each word on as it arrives. A fused step holds both ports, and ties two transfers
into one that must run at once. The fusing that the user demands comes first, and is refused if any
wait would be cyclic. Other fusing must neither deadlock nor stall a ring, so each transfer is given
a *level*, above the levels of all that it waits for. Steps are fused only where such levels still
exist, and where the PE is not sending something else at the level of the receive.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from waferfold.autogen.ir.cells import Cells, cells_of
from waferfold.autogen.ir.steps import KEEPS, REFERENCES, SEND, SENDS, Steps, fused
from waferfold.autogen.ir.task import Task
from waferfold.autogen.ir.transfers import order_windowed
from waferfold.autogen.ir.windows import heads, stream_heads
from waferfold.support.arrays import Bools, Ints
from waferfold.support.jit import inline, kernel

NEVER, IF_SAFE, ALWAYS = range(3)  # when a send is to be fused
# A transfer with windows is proved only if its words keep their places, so none may do both.
_HAS_WINDOWS, _MOVES, _BOTH = 1, 2, 3

# Given a task's cells and some steps to ignore, says which receives write words used later.
Needs = Callable[[Cells, Bools], Bools]
# Given a send and a reason, raises the error that says why it cannot be fused.
Refusal = Callable[[int, str], NoReturn]


def sequence(
    listed: Task, wishes: Ints, needs: Needs, may_keep: bool, refuse: Refusal
) -> tuple[Task, Ints]:
    """Return the task to run, and the index in `listed` of each of its steps.

    In `listed` no step waits or is fused. `wishes` says when each send is to be fused. Only with
    `may_keep` may a fused step pass on words that its PE still needs, which no real PE can do in
    one operation.
    """
    steps = listed.steps.copy()
    cells = cells_of(listed, alike=bool(np.any(steps["stride"] != 1)))
    pe, action = steps["pe"].astype(np.int64), steps["action"].astype(np.int64)
    by_pe = np.argsort(pe, kind="stable")
    steps["after"] = _conflicts.sized(4 * cells.total)(by_pe, pe, action, cells.spans, cells.count)
    feeds = np.where(wishes == NEVER, -1, _feeds(by_pe, pe, action, cells.spans))
    needed, demanded = needs(cells, feeds >= 0), np.flatnonzero(wishes == ALWAYS)
    for send in demanded[(feeds[demanded] < 0) | needed[feeds[demanded]] & (not may_keep)][:1]:
        refuse(
            send,
            "its step before is not a receive of just these words, or is in an earlier phase"
            if feeds[send] < 0
            else "it needs these words later, and a real PE cannot both keep a word and send it on",
        )
    calls = _Calls(replace(listed, listed=steps), feeds)
    tied = calls.tied(demanded)
    if tied.fault:
        counts = range(demanded.size + 1)
        count = bisect_left(counts, True, key=lambda n: bool(calls.tied(demanded[:n]).fault))
        refuse(demanded[count - 1], calls.tied(demanded[:count]).fault)

    fuse = _fuse.sized(8 * pe.size)
    is_fused = fuse(tied.order, tied.transfer, tied.traits, calls.waits, feeds)
    is_fused[demanded] = True
    sends = np.flatnonzero(is_fused & (may_keep | ~needed[feeds]))
    hosts = feeds[sends]
    steps["action"][hosts] |= KEEPS * needed[hosts]
    steps["fifo"], steps["joins"][hosts] = 0, steps["joins"][sends]
    steps["fifo"][hosts] = listed.steps["fifo"][sends] * ~needed[hosts]
    order = _stream_order(steps, sends, hosts)
    moved_to = np.append(np.argsort(order), -1)  # the extra entry maps -1 to -1
    steps = steps[order]
    for name in REFERENCES:
        steps[name] = moved_to[steps[name]]
    task = replace(listed, listed=fused(steps, moved_to[sends], moved_to[hosts]))
    return task, np.delete(order, moved_to[sends])


@dataclass(frozen=True, eq=False)
class _Tied:
    """The transfers once some sends are fused: as in `Task.transfers`, and the traits of each."""

    order: Ints
    transfer: Ints
    traits: Ints
    fault: str


@dataclass(frozen=True, eq=False)
class _Calls:
    """A task before any fusing, and for each send the receive that could feed it, or -1."""

    task: Task
    feeds: Ints

    @cached_property
    def call(self) -> Ints:
        """For each step, the first step of its call."""
        return stream_heads(self.task.steps)

    @cached_property
    def waits(self) -> Ints:
        """The waits for other calls. Within a call, steps wait in the order of its stream."""
        waits = self.task.waits
        return np.where(self.call[waits] == self.call[:, None], -1, waits)

    @cached_property
    def traits(self) -> Ints:
        steps, addresses, call = self.task.steps, self.task.addresses, self.call
        cuts = (steps["joins"] >= 0) | (steps["skip"] > 0) | (steps["period"] > 0)
        moves = (addresses != addresses[call]) | (steps["stride"] != np.sign(steps["stride"][call]))
        return np.where(np.bincount(call, cuts)[call] > 0, _HAS_WINDOWS, _MOVES * moves)

    def tied(self, sends: Ints) -> _Tied:
        ties, waits = np.full(self.call.size, -1), self.waits.copy()
        ties[sends] = self.feeds[sends]
        waits[waits == ties[:, None]] = -1
        order, transfer = order_windowed(self.call, ties, waits)
        traits = np.zeros(transfer.max() + 1, np.int64)
        np.bitwise_or.at(traits, transfer, self.traits)
        # Two ties between the same streams could want their words in different orders.
        is_forest = traits.size + sends.size == np.count_nonzero(np.diff(self.call, prepend=-1))
        waits_for_itself = np.any((waits >= 0) & (transfer[waits] == transfer[:, None]))
        fault = ""
        if waits_for_itself or not is_forest:
            fault = "the streams that would then run at once could wait for each other"
        elif np.any(traits == _BOTH):
            fault = "that would tie a joined stream, or a window, to a send that moves or strides"
        return _Tied(order, transfer, traits, fault)


def _feeds(by_pe: Ints, pe: Ints, action: Ints, spans: Ints) -> Ints:
    """For each send, its PE's step before if that is a receive of the same words; else -1."""
    before, step, feeds = by_pe[:-1], by_pe[1:], np.full(pe.size, -1)
    follows = (pe[before] == pe[step]) & (action[before] != SEND) & (action[step] == SEND)
    follows &= np.all(spans[before] == spans[step], axis=1)
    feeds[step[follows]] = before[follows]
    return feeds


def _stream_order(steps: Steps, sends: Ints, hosts: Ints) -> Ints:
    """List the steps so that each host in a joined stream is at its send's turn in that stream."""
    place, head = np.arange(steps.size), heads(steps)
    is_joined = np.bincount(head)[head[sends]] > 1
    place[hosts[is_joined]] = sends[is_joined]
    return np.argsort(place, kind="stable")


@kernel
def _conflicts(by_pe: Ints, pe: Ints, action: Ints, spans: Ints, cells: int) -> Ints:
    """Return each step's latest predecessor on its PE's other port that shares words, or -1."""
    after = np.full(pe.size, -1)
    touched = np.full((2, cells), -1)  # the last receive, and the last send, to touch each cell
    for step in by_pe:
        port = action[step] & SENDS
        for cell in range(spans[step, 0], spans[step, 1], spans[step, 2]):
            other = touched[1 - port, cell]
            if other > after[step] and pe[other] == pe[step]:
                after[step] = other
            touched[port, cell] = step
    return after


@inline
def _merged_into(leaders: Ints, transfer: int) -> int:
    while leaders[transfer] != transfer:
        leaders[transfer] = leaders[leaders[transfer]]
        transfer = leaders[transfer]
    return transfer


@kernel
def _fuse(order: Ints, transfer: Ints, traits: Ints, waits: Ints, feeds: Ints) -> Bools:
    """Find the sends that are safe to fuse. A transfer is fused with all its feeds or none."""
    is_fused, leaders = np.zeros(order.size, np.bool_), np.arange(traits.size)
    # A transfer's level may still rise while nothing waits for it.
    levels, is_awaited = np.zeros(traits.size, np.int64), np.zeros(traits.size, np.bool_)
    last_fed, stop = np.full(traits.size, -1), 0
    while stop < order.size:
        first, own = stop, transfer[order[stop]]
        ready, port_free, fed_at = 0, 0, -1
        while stop < order.size and transfer[order[stop]] == own:
            step, stop = order[stop], stop + 1
            is_fused[step] = feeds[step] >= 0 and transfer[feeds[step]] != own
            for awaited in waits[step]:
                if awaited < 0 or transfer[awaited] == own:
                    continue
                other = _merged_into(leaders, transfer[awaited])
                if awaited == feeds[step]:
                    fed_at = max(fed_at, levels[other])
                    continue
                ready, is_awaited[other] = max(ready, levels[other] + 1), True
                if is_fused[step]:
                    port_free = max(port_free, levels[other] + 1)

        level, joint, is_safe = max(ready, fed_at), traits[own], port_free <= fed_at
        for step in order[first:stop]:
            if is_fused[step]:
                other = _merged_into(leaders, transfer[feeds[step]])
                is_safe &= last_fed[other] != own and (levels[other] == level or ~is_awaited[other])
                joint, last_fed[other] = joint | traits[other], own
        is_safe &= joint != _BOTH
        levels[own], traits[own] = (
            (level, joint) if is_safe else (max(ready, fed_at + 1), traits[own])
        )
        for step in order[first:stop]:
            if is_fused[step]:
                other, is_fused[step] = _merged_into(leaders, transfer[feeds[step]]), is_safe
                if is_safe:
                    leaders[other] = own
                    is_awaited[own] |= is_awaited[other]
                else:
                    is_awaited[other] = True
    return is_fused
