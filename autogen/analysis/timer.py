"""The timer: *exact timing* of a schedule, in which each step starts as soon as it can.

A step waits for its PE's earlier steps and their gaps, and for the first word of its stream. It
cannot end long before its receivers do, since the fabric holds only a few words: that is a *stall*.
Each task is timed once for each pattern in which its copies start.

The timer takes every stream to have its links to itself. `planner/timing.py` simulates the plans
in which that may not hold.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from waferfold.autogen.analysis.pace import pace_of
from waferfold.autogen.ir.schedule import Copies, Schedule, spread_over
from waferfold.autogen.ir.steps import ADDS, RECEIVE, RECEIVES, SENDS, Steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.starts import critical_pe, start_patterns
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints, occurring
from waferfold.support.jit import kernel

# When each step starts, and when it ends.
_Times = tuple[Floats, Floats]
TaskTimer = Callable[[Task, Costs, Floats], _Times]
_MOST_PASSES = 8
_MANY_COPIES = 100  # it is quicker to time fewer than to find the one that ends last


@dataclass(frozen=True, eq=False)
class TimedCopies:
    """When the PEs of some copies could begin, and when they were ready for more.

    Both `ready` and `free` are [pattern, PE]. Copy c has the pattern `which[c]`, `delays[c]` later.
    """

    copies: Copies
    ready: Floats
    free: Floats
    which: Ints
    delays: Floats


def phase_ends(
    schedule: Schedule, costs: Costs, starts: Floats | None = None, timer: TaskTimer | None = None
) -> list[float]:
    """Return the cycle by which each phase has ended on every PE, without the launch.

    `timer` stands in for `task_times`.
    """
    ready = np.zeros(schedule.grid.size) if starts is None else starts
    return _run_phases(schedule, costs, ready, timer, to_the_end=False)[0]


def free_after(
    schedule: Schedule,
    costs: Costs,
    starts: Floats,
    log: list[TimedCopies] | None = None,
    for_all: bool = True,
) -> Floats:
    """Return the cycle at which each PE is ready for more, without the launch.

    The times of each phase's copies are added to `log`. Unless it is `for_all`, the last phase may
    leave out copies that end before another.
    """
    return np.asarray(_run_phases(schedule, costs, starts, None, True, log, for_all)[1].max(axis=0))


def _run_phases(
    schedule: Schedule,
    costs: Costs,
    starts: Floats,
    timer: TaskTimer | None,
    to_the_end: bool,
    log: list[TimedCopies] | None = None,
    for_all: bool = True,
) -> tuple[list[float], Floats]:
    """Return each phase's end, and [port, PE]: when that port is free.

    The last phase counts in the second only `to_the_end`. The two ports are told apart only where
    that matters: if a phase overlaps, and a PE can use both at once.
    """
    keeps_ports_apart = schedule.overlapping and costs.machine.full_duplex
    ports = (RECEIVES, SENDS) if keeps_ports_apart else (RECEIVES | SENDS,)
    grid, ends, free = schedule.grid, [], np.tile(starts, (len(ports), 1))
    for phase in schedule.phases:
        is_last, end = phase is schedule.phases[-1] and not to_the_end, 0.0
        readies = [_ready(free, each, grid, ports, phase.overlaps) for each in phase.copies]
        for copies, ready in zip(phase.copies, readies, strict=True):
            if copies.fused.size:  # these begin to send when their last step began
                sends = copies.task.steps[copies.is_fused]
                ready[:, sends["pe"]] -= costs.step(sends["words"])
            if is_last and len(ready) > 1:
                # Only the latest end matters now, and each PE's latest start in any copy gives it.
                ready = ready.max(axis=0, keepdims=True)
            if not for_all and phase is schedule.phases[-1] and len(ready) > _MANY_COPIES:
                copies, ready = _last_to_end(copies, costs, ready)
            busy = _users(copies.task, RECEIVES | SENDS)
            if not isinstance(busy, slice):  # PEs with no steps would make alike copies differ
                own, ready = ready[:, busy], np.empty_like(ready)
                ready[:], ready[:, busy] = own.min(axis=1, keepdims=True), own
            patterns, which, delays = start_patterns(ready)
            later, done = (timer or task_times)(copies.task, costs, patterns)
            end = max(end, float(np.max(done[which] + delays)))
            if log is not None:
                log.append(TimedCopies(copies, patterns, later, which, delays))
            for own, port in zip(free, () if is_last else ports, strict=False):
                users = _users(copies.task, port)
                places = copies.corners, spread_over(copies.task.grid, grid)[users]
                _raise_to.sized(ready.size)(own, *places, later[:, users], which, delays)
        ends.append(end)
    return ends, free


def _last_to_end(copies: Copies, costs: Costs, ready: Floats) -> tuple[Copies, Floats]:
    """Narrow copies to the one in which the PE that the end waits for is latest."""

    def end(own: Floats) -> float:
        return float(task_times(copies.task, costs, own[None])[1][0])

    copy = [ready[:, critical_pe(end, ready.max(axis=0))].argmax()]
    return replace(copies, corners=copies.corners[copy], offsets=copies.offsets[copy]), ready[copy]


def _ready(
    free: Floats, copies: Copies, grid: Grid, ports: tuple[int, ...], overlaps: bool
) -> Floats:
    """Return [copy, PE]: when each PE may start on its task."""
    ready = _of_copies(free[0], copies, grid)
    if len(ports) == 1:
        return ready
    by_port = np.stack([ready, _of_copies(free[1], copies, grid)])
    ready = np.zeros_like(ready) if overlaps else by_port.max(axis=0)
    for own, port in zip(by_port, ports if overlaps else (), strict=False):
        users = _users(copies.task, port)
        ready[:, users] = np.maximum(ready[:, users], own[:, users])
    return ready


def _users(task: Task, port: int) -> Ints | slice:
    """Return the PEs that use a port. A task with a closed form is not listed to find out."""
    if port != RECEIVES | SENDS:
        return occurring(task.steps["pe"][task.steps["action"] & port > 0])
    return slice(None) if task.timing or task.members.size == task.grid.size else task.members


def task_times(task: Task, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
    """Time several runs of a task. `ready` is [run, PE]: the cycle at which each PE may start.

    Returns when each PE is ready for more, and when each run ends.
    """
    if task.timing is not None:
        return task.timing(costs, ready)
    segments, free, ends = task.segments, ready.copy(), np.zeros(len(ready))
    pe, gaps = segments.steps["pe"].astype(np.int64), gaps_after(segments, costs)
    timed, spans = _timer_of(segments, costs, gaps), spans_of(segments.steps, costs)
    for run in range(len(ready)):
        _, end = _with_turns(segments, costs, spans, partial(timed, ready[run, pe]))
        np.maximum.at(free[run], pe, end + gaps)
        ends[run] = np.max(end, initial=0)
    return free, ends


def step_starts(task: Task, costs: Costs) -> Floats:
    """Return when each step starts if all PEs begin at once, with the launch."""
    segments = task.segments
    start = costs.launch + segment_times(segments, costs)[0]
    return start if segments.cut is None else start[np.diff(segments.cut.origin, prepend=-1) != 0]


def latencies(task: Task, costs: Costs) -> Floats:
    """For each step, the cycles from the start of its sender to its own earliest start."""
    latency, receivers = np.zeros(task.steps.size), task.receivers
    words = task.steps["words"][receivers].astype(np.int64)
    latency[receivers] = costs.latency(words, task.hops[receivers])
    return latency


def is_held_up(task: Task, costs: Costs) -> bool:
    """Whether, if all its PEs begin at once, any step stalls or takes turns with another."""
    segments = task.segments
    start, end = segment_times(segments, costs)
    return bool(np.any(end - start > spans_of(segments.steps, costs) + 1e-6))


def segment_times(segments: Task, costs: Costs, ready: Floats | None = None) -> _Times:
    """Return when each segment starts and ends, if each PE may start at `ready`, or else at 0."""
    timed, steps = _timer_of(segments, costs, gaps_after(segments, costs)), segments.steps
    earliest = np.zeros(steps.size) if ready is None else ready[steps["pe"]]
    return _with_turns(segments, costs, spans_of(steps, costs), partial(timed, earliest))


def _of_copies(by_pe: Floats, copies: Copies, grid: Grid) -> Floats:
    """Return `by_pe[copies.pes(grid)]`, several times faster."""
    own = copies.task.grid
    windows = sliding_window_view(by_pe.reshape(grid.height, -1), (own.height, own.width))
    return windows[np.divmod(copies.corners, grid.width)].reshape(-1, own.size)


def spans_of(steps: Steps, costs: Costs) -> Floats:
    """Return the cycles that each step takes if nothing holds it up."""
    return np.asarray(
        steps["words"] * np.where(steps["action"] & ADDS, costs.word, costs.moving.word), np.float64
    )


def gaps_after(segments: Task, costs: Costs) -> Floats:
    """Return the idle time after each segment. Of those of one step, only the last has any."""
    steps, cut = segments.steps, segments.cut
    words = steps["words"] if cut is None else cut.whole_words[cut.origin]
    added, moved = (each.step(words) - each.word * words for each in (costs, costs.moving))
    gaps = np.where(steps["action"] & ADDS, added, moved)
    return gaps if cut is None else gaps * (np.diff(cut.origin, append=-1) != 0)


def _timer_of(segments: Task, costs: Costs, gaps: Floats) -> Callable[[Floats, Floats], _Times]:
    """Return a function of each step's earliest start, and of the least cycles that it lasts."""
    senders, words = (segments.steps[name].astype(np.int64) for name in ("sender", "words"))
    pace, hops = pace_of(costs.moving, segments.words), segments.hops
    # What drains a FIFO does not hold up what fills it.
    action = segments.steps["action"]
    room = np.where(action & SENDS, pace.room_in_chain(hops), pace.room(hops))
    room[action & RECEIVES == 0] = np.inf
    latency, back = latencies(segments, costs), pace.back(hops) * pace.word
    if segments.cut is not None:
        # A late receiver of a joined multicast holds up those beyond it once its queue is full,
        # however short each send is.
        whole = segments.cut.whole_words[segments.cut.origin]
        is_multicast = np.bincount(senders + 1)[senders + 1] > 1
        blocks = is_multicast & (action == RECEIVE) & (whole > whole[senders])
        room[blocks] = 0
        back[blocks] = -latency[blocks] - (pace.ramp + pace.input_queue) * pace.word
    order, transfer = segments.transfers
    streams = senders, words, latency, room, back

    def timed(ready: Floats, lasts: Floats) -> _Times:
        flow = _flow.sized(2 * words.size)
        return flow(order, transfer, segments.waits, gaps, *streams, lasts, ready.copy())

    return timed


def _with_turns(
    segments: Task, costs: Costs, spans: Floats, timed: Callable[[Floats], _Times]
) -> _Times:
    """Time the steps, and without full duplex lengthen those that share their PE with another.

    That moves the steps, and so changes what they share. A few passes settle it.
    """
    lasts, times = spans, timed(spans)
    takes_turns = not costs.machine.full_duplex and segments.has_two_at_once
    for _ in range(_MOST_PASSES * takes_turns):
        longer = spans / (1 - _share_taken(segments.steps, spans, *times))
        if np.allclose(longer, lasts, rtol=0, atol=0.01):
            break
        lasts, times = longer, timed(longer)
    return times


def _share_taken(steps: Steps, spans: Floats, start: Floats, end: Floats) -> Floats:
    """Return the share of each step's time that the other port of its PE takes: at most a half."""
    # With the PEs' times laid end to end, one curve gives a port's busy cycles up to any time.
    apart = steps["pe"] * (end.max(initial=0) + 1)
    start, end, taken = start + apart, end + apart, np.zeros(steps.size)
    inward = steps["action"] & RECEIVES > 0
    for own, other in ((inward, ~inward), (~inward, inward)):
        if other.any():
            order = np.flatnonzero(other)[np.argsort(start[other])]
            used = np.minimum(spans, (end - start) / 2)[order]
            edges = np.column_stack([start[order], end[order]]).ravel()
            busy = np.column_stack([np.cumsum(used) - used, np.cumsum(used)]).ravel()
            taken[own] = np.interp(end[own], edges, busy) - np.interp(start[own], edges, busy)
    return np.asarray(taken / (end - start))


@kernel
def _raise_to(
    free: Floats, corners: Ints, within: Ints, later: Floats, which: Ints, delays: Floats
) -> None:
    """Raise each PE's cycle in `free` to that of its copy's pattern in `later`, plus its delay."""
    for copy in range(corners.size):
        for member in range(within.size):
            pe = corners[copy] + within[member]
            free[pe] = max(free[pe], later[which[copy], member] + delays[copy])


@kernel
def _flow(
    order: Ints,
    transfer: Ints,
    waits: Ints,
    gaps: Floats,
    senders: Ints,
    words: Ints,
    latency: Floats,
    room: Floats,
    back: Floats,
    lasts: Floats,
    start: Floats,
) -> _Times:
    """Time each transfer in turn: out from its source, back with any stall, and out again."""
    end, stop = np.zeros(order.size), 0
    held = words * 1.0  # the words that a step cannot pass on until the stall is over
    while stop < order.size:
        first, stop, stalls = stop, stop + 1, False
        while stop < order.size and transfer[order[stop]] == transfer[order[first]]:
            stop += 1
        for at in order[first:stop]:
            for awaited in waits[at]:
                if awaited >= 0:
                    start[at] = max(start[at], end[awaited] + gaps[awaited])
            if senders[at] >= 0:
                start[at] = max(start[at], start[senders[at]] + latency[at])
                end[at] = end[senders[at]] + latency[at]
            end[at] = max(end[at], start[at] + lasts[at])
        for at in order[first + 1 : stop][::-1]:
            leaves = end[at] - room[at] * lasts[at] / words[at] + back[at]
            if held[at] > room[at] and leaves > end[senders[at]]:
                end[senders[at]], held[senders[at]], stalls = leaves, held[at] - room[at], True
        for at in order[first + 1 : stop if stalls else first]:
            end[at] = max(end[at], end[senders[at]] + latency[at])
    return start, end
