"""A run in Chrome's JSON trace format, which ui.perfetto.dev opens.

Each row of PEs is a process, and each port of a PE a thread: a send may run beside a receive, and
slices on one thread must not overlap. A step that sends on what it receives holds both ports, and
shows on both. The format has no cycles, so one microsecond stands for one simulated cycle.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from waferfold.autogen.fabric.run import Run
from waferfold.autogen.ir.steps import ACTION_NAMES, BUFFER_NAMES, INPUT, RECEIVES, SENDS
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError
from waferfold.support.report import printable

MAX_TRACE_STEPS = 500_000
TIME_UNIT = "1 us = 1 simulated cycle"

_PORTS = {RECEIVES: "in", SENDS: "out"}

Event = dict[str, Any]


def check_trace_size(steps: int) -> None:
    """Refuse a trace that a browser could not hold."""
    if steps > MAX_TRACE_STEPS:
        raise InputError(
            f"this plan has {steps:,} steps, past the limit of {MAX_TRACE_STEPS:,} for a trace. "
            "Try a smaller grid, or a space-time diagram."
        )


def to_trace(schedule: Task, run: Run, machine: Wafer, title: str) -> str:
    """Return the text of the trace, with one event on each line."""
    check_trace_size(schedule.steps.size)
    about = {
        "title": printable(title),
        "basis": "simulated",
        "time_unit": TIME_UNIT,
        "machine": machine.name,
        "clock_mhz": machine.clock_mhz,
        "cycles": run.cycles,
    }
    encode = json.JSONEncoder(separators=(",", ":")).encode
    parts = _names(schedule), _slices(schedule, run), _flows(schedule, run)
    events = ",\n".join(encode(event) for part in parts for event in part)
    return f'{{"traceEvents":[\n{events}\n],"metadata":{encode(about)}}}\n'


def _track(grid: Grid, pe: int, port: int) -> dict[str, int]:
    # Perfetto takes id 0 for the idle task, and a thread with its process's id for the main one.
    return {"pid": 1 + pe // grid.width, "tid": 1 + grid.height + 2 * pe + (port == SENDS)}


def _names(schedule: Task) -> Iterator[Event]:
    grid, steps = schedule.grid, schedule.steps
    for y in sorted(set((steps["pe"] // grid.width).tolist())):
        name = f"row {y} ({TIME_UNIT})"
        yield {"ph": "M", "name": "process_name", "pid": 1 + y, "args": {"name": name}}
        yield {"ph": "M", "name": "process_sort_index", "pid": 1 + y, "args": {"sort_index": y}}
    for port, side in _PORTS.items():
        for pe in sorted(set(steps["pe"][(steps["action"] & port) > 0].tolist())):
            track, name = _track(grid, pe, port), f"PE {grid.point(pe)} {side}"
            order = {"sort_index": track["tid"]}
            yield {"ph": "M", "name": "thread_name", **track, "args": {"name": name}}
            yield {"ph": "M", "name": "thread_sort_index", **track, "args": order}


def _slices(schedule: Task, run: Run) -> Iterator[Event]:
    grid = schedule.grid
    pes, actions, offsets, words = (
        schedule.steps[name].tolist() for name in ("pe", "action", "offset", "words")
    )
    buffers, strides = (schedule.steps[name].tolist() for name in ("buffer", "stride"))
    sources, targets = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
    for sender, receiver in _pairs(schedule):
        sources[receiver].add(pes[sender])
        targets[sender].add(pes[receiver])
    for step, (began, ended) in enumerate(zip(run.began.tolist(), run.ended.tolist(), strict=True)):
        args = {
            "step": step,
            "offset": offsets[step],
            "words": words[step],
            "began_cycle": began,
            "ended_cycle": ended,
        }
        if buffers[step] != INPUT:
            args["buffer"] = BUFFER_NAMES[buffers[step]]
        if strides[step] != 1:
            args["stride"] = strides[step]
        for key, ends, how in (("from", sources, "in turn"), ("to", targets, "by multicast")):
            if len(ends[step]) == 1:
                args[key] = f"PE {grid.point(min(ends[step]))}"
            elif ends[step]:
                args[key] = f"{len(ends[step]):,} PEs, {how}"
        name, when = ACTION_NAMES[actions[step]], {"ts": began, "dur": ended - began}
        for port in _PORTS:
            if actions[step] & port:
                track = _track(grid, pes[step], port)
                yield {"ph": "X", "cat": "step", "name": name, **track, **when, "args": args}


def _pairs(schedule: Task) -> Iterator[tuple[int, int]]:
    return zip(*(steps.tolist() for steps in schedule.pairs), strict=True)


def _flows(schedule: Task, run: Run) -> Iterator[Event]:
    """An arrow for each send and receive that share words, so a multicast has several."""
    pes, began, ended = schedule.steps["pe"].tolist(), run.began.tolist(), run.ended.tolist()
    for number, (sender, step) in enumerate(_pairs(schedule), 1):
        flow = {"cat": "stream", "name": "stream", "id": number}
        # A receive that takes several sends may have begun before this one did.
        arrives = min(max(began[step], began[sender] + 1), ended[step] - 1)
        for phase, at, port, cycle in (
            ({"ph": "s"}, sender, SENDS, began[sender]),
            ({"ph": "f", "bp": "e"}, step, RECEIVES, arrives),
        ):
            # An arrow's end binds to the slice that encloses it, which is unambiguous half a cycle
            # into the slice.
            yield {**phase, **flow, **_track(schedule.grid, pes[at], port), "ts": cycle + 0.5}
