"""Turn sends that are listed in sequence into steps that may overlap, with the same result.

A PE's steps keep their order on each port. Across its two ports a step waits only where it must:
a send for the receive that wrote its words, and a receive for the send that read them.

A receive and the send of the same words that follows it are *fused* into one step, which passes
each word on as it arrives. A fused step holds both ports, and ties two transfers into one that must
run at once. That can deadlock, or stall a ring, so each transfer is given a *level*, above the
levels of all that it waits for. Steps are fused only where such levels still exist, and where the
PE is not sending something else at the level of the receive.
"""

from dataclasses import replace

import numpy as np

from waferfold.autogen.ir.cells import cells_of
from waferfold.autogen.ir.steps import ADDS, KEEPS, RECEIVES, SEND, SENDS, fused
from waferfold.autogen.ir.task import Task
from waferfold.support.arrays import Bools, Ints
from waferfold.support.jit import inline, kernel


def sequence(listed: Task, results: Ints, may_keep: bool) -> tuple[Task, Ints]:
    """Return the task to run, and the index in `listed` of each of its steps.

    In `listed` each plain send is followed by its receivers, and no step waits. `results` is [PE,
    2]: the addresses between which each PE holds some of the result. Only with `may_keep` may a
    fused step pass on words that its PE still needs, which no real PE can do in one operation.
    """
    steps, cells = listed.steps.copy(), cells_of(listed, results.ravel())
    pe, action = steps["pe"].astype(np.int64), steps["action"].astype(np.int64)
    by_pe, work = np.argsort(pe, kind="stable"), 4 * cells.total
    after = _conflicts.sized(work)(by_pe, pe, action, cells.spans, cells.count)
    fused_into = _fuse.sized(8 * pe.size)(pe, action, after, cells.spans, listed.grid.size)
    result_cells = np.searchsorted(cells.edges, results)
    needed = _needed_later.sized(work)(
        by_pe[fused_into[by_pe] < 0], pe, action, cells.spans, result_cells, cells.count
    )

    if not may_keep:
        fused_into[needed[fused_into]] = -1

    sends = np.flatnonzero(fused_into >= 0)
    hosts = fused_into[sends]
    steps["action"][hosts] |= KEEPS * needed[hosts]
    steps["fifo"], steps["after"] = 0, after
    steps["fifo"][hosts] = listed.steps["fifo"][sends] * ~needed[hosts]
    return replace(listed, listed=fused(steps, sends, hosts)), np.flatnonzero(fused_into < 0)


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
def _level_after(levels: Ints, transfer: Ints, step: int) -> int:
    return 0 if step < 0 else int(levels[transfer[step]]) + 1


@kernel
def _fuse(pe: Ints, action: Ints, after: Ints, spans: Ints, pes: int) -> Ints:
    """For each send, the receive that it is fused into, or -1."""
    fused_into = np.full(pe.size, -1)
    # A transfer is known by its first send. Its level may still rise while nothing waits for it.
    transfer, levels = np.arange(pe.size), np.zeros(pe.size, np.int64)
    is_awaited = np.zeros(pe.size, np.bool_)
    last_in, last_out = np.full(pes, -1), np.full(pes, -1)
    sends = np.append(np.flatnonzero(action == SEND), pe.size)
    for index in range(sends.size - 1):
        send, receivers = sends[index], range(sends[index] + 1, sends[index + 1])
        source, ready = pe[send], 0
        for step in receivers:
            for awaited in (last_in[pe[step]], after[step]):
                ready = max(ready, _level_after(levels, transfer, awaited))
                if awaited >= 0:
                    is_awaited[transfer[awaited]] = True
        feed, port_free = last_in[source], _level_after(levels, transfer, last_out[source])
        if last_out[source] >= 0:
            is_awaited[transfer[last_out[source]]] = True

        follows = feed > last_out[source] and np.all(spans[feed] == spans[send])
        can_wait = ready <= levels[transfer[feed]] or not is_awaited[transfer[feed]]
        if follows and port_free <= levels[transfer[feed]] and can_wait:
            fused_into[send], transfer[send] = feed, transfer[feed]
        elif after[send] >= 0:
            ready = max(ready, _level_after(levels, transfer, after[send]))
            is_awaited[transfer[after[send]]] = True

        levels[transfer[send]] = max(levels[transfer[send]], ready, port_free)
        last_out[source] = send
        for step in receivers:
            transfer[step], last_in[pe[step]] = transfer[send], step
    return fused_into


@kernel
def _needed_later(
    by_pe: Ints, pe: Ints, action: Ints, spans: Ints, result_cells: Ints, cells: int
) -> Bools:
    """Return, for each receive, whether a later step or the result uses a word that it writes."""
    needed, live = np.zeros(pe.size, np.bool_), np.zeros(cells, np.bool_)
    current = -1
    for step in by_pe[::-1]:
        if pe[step] != current:
            current = pe[step]
            live[:] = False
            live[result_cells[current, 0] : result_cells[current, 1]] = True
        overwrites = action[step] & (RECEIVES | ADDS) == RECEIVES
        for cell in range(spans[step, 0], spans[step, 1], spans[step, 2]):
            needed[step] |= live[cell]
            live[cell] = not overwrites
    return needed
