"""The timer: *exact timing* of a schedule, in which each step starts as soon as it can.

A step waits for its PE's earlier steps and their gaps, and for the first word of its stream. Each
task is timed once for each pattern in which its copies start.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from waferfold.autogen.ir.schedule import Copies, Schedule, spread_over
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.starts import start_patterns
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import kernel


def phase_ends(schedule: Schedule, costs: Costs, starts: Floats | None = None) -> list[float]:
    """Return the cycle by which each phase has ended on every PE, without the launch."""
    grid, ends = schedule.grid, []
    free = np.zeros(grid.size) if starts is None else starts.copy()
    for phase in schedule.phases:
        is_last, end = phase is schedule.phases[-1], 0.0
        for copies, ready in [(each, _of_copies(free, each, grid)) for each in phase.copies]:
            if copies.fused.size:  # these begin to send when their last step began
                ready[:, copies.fused] -= costs.step(copies.task.words)
            if is_last and len(ready) > 1:
                # Only the latest end matters now, and each PE's latest start in any copy gives it.
                ready = ready.max(axis=0, keepdims=True)
            patterns, which, delays = start_patterns(ready)
            later, done = task_times(copies.task, costs, patterns)
            end = max(end, float(np.max(done[which] + delays)))
            if not is_last:
                places = copies.corners, spread_over(copies.task.grid, grid)
                _raise_to.sized(len(which) * later.shape[1])(free, *places, later, which, delays)
        ends.append(end)
    return ends


def task_times(task: Task, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
    """Time several runs of a task. `ready` is [run, PE]: the cycle at which each PE may start.

    Returns when each PE is ready for more, and when each run ends.
    """
    if task.timing is not None:
        return task.timing(costs, ready)
    segments, free, ends = task.segments, ready.copy(), np.zeros(len(ready))
    pe, words = (segments.steps[name].astype(np.int64) for name in ("pe", "words"))
    graph = _graph(segments, costs)
    for run in range(len(ready)):
        start = _longest_paths.sized(pe.size)(*graph, ready[run, pe])
        np.maximum.at(free[run], pe, start + graph[-1])
        ends[run] = np.max(start + words, initial=0)
    return free, ends


def step_starts(task: Task, costs: Costs) -> Floats:
    """Return when each step starts if all PEs begin at once, with the launch."""
    segments = task.segments
    start = np.zeros(segments.steps.size)
    start = costs.launch + _longest_paths.sized(start.size)(*_graph(segments, costs), start)
    return start if segments.cut is None else start[np.diff(segments.cut.origin, prepend=-1) != 0]


def latencies(task: Task, costs: Costs) -> Floats:
    """For each step, the cycles from the start of its sender to its own earliest start."""
    latency, receivers = np.zeros(task.steps.size), task.receivers
    words = task.steps["words"][receivers].astype(np.int64)
    latency[receivers] = costs.latency(words, task.hops[receivers])
    return latency


def holds_up_senders(task: Task, costs: Costs) -> bool:
    """Whether the task takes longer if no send can begin until its receivers are ready.

    Exact timing lets a sender finish and move on, though the fabric holds only a few of its words.
    """
    task = task.segments
    graph, words = _graph(task, costs), task.steps["words"]
    held = _starts_without_stalls.sized(2 * words.size)(*graph, task.transfers[1])
    plain = _longest_paths.sized(words.size)(*graph, np.zeros(words.size))
    return bool(np.max(held + words) > np.max(plain + words) + 1e-6)


def _of_copies(by_pe: Floats, copies: Copies, grid: Grid) -> Floats:
    """Return `by_pe[copies.pes(grid)]`, several times faster."""
    own = copies.task.grid
    windows = sliding_window_view(by_pe.reshape(grid.height, -1), (own.height, own.width))
    return windows[np.divmod(copies.corners, grid.width)].reshape(-1, own.size)


def _graph(segments: Task, costs: Costs) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """The steps in order; their senders, waits and latencies; and the cycles that each takes.

    Where a step is cut into segments, only the last is followed by a gap.
    """
    senders, words = (segments.steps[name].astype(np.int64) for name in ("sender", "words"))
    if (cut := segments.cut) is None:
        cycles = costs.step(words)
    else:
        gaps = costs.step(cut.whole_words) - cut.whole_words
        cycles = words + gaps[cut.origin] * (np.diff(cut.origin, append=-1) != 0)
    return segments.transfers[0], senders, segments.waits, latencies(segments, costs), cycles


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
def _longest_paths(
    order: Ints, senders: Ints, waits: Ints, latency: Floats, step: Floats, start: Floats
) -> Floats:
    """Raise each step's `start` from its earliest allowed cycle to its longest path's length."""
    for at in order:
        if senders[at] >= 0:
            start[at] = max(start[at], start[senders[at]] + latency[at])
        for awaited in waits[at]:
            if awaited >= 0:
                start[at] = max(start[at], start[awaited] + step[awaited])
    return start


@kernel
def _starts_without_stalls(
    order: Ints, senders: Ints, waits: Ints, latency: Floats, step: Floats, transfer: Ints
) -> Floats:
    """When each step starts, if a transfer sets out only once none of its steps would stall it."""
    lag, sets_out = np.zeros(order.size), np.zeros(order.size)
    for at in order:
        if senders[at] >= 0:
            lag[at] = lag[senders[at]] + latency[at]
        for awaited in waits[at]:
            if awaited >= 0:
                free = sets_out[transfer[awaited]] + lag[awaited] + step[awaited]
                sets_out[transfer[at]] = max(sets_out[transfer[at]], free - lag[at])
    return sets_out[transfer] + lag
