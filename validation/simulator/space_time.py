"""A space-time diagram of a run."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from waferfold.autogen.fabric.run import Run
from waferfold.autogen.ir.steps import (
    ACTION_NAMES,
    ADD,
    ADD_TO_FIFO,
    ADDS,
    DRAIN,
    FORWARD,
    KEEPS,
    RECEIVE,
    RECEIVES,
    RELAY,
    SEND,
    SENDS,
)
from waferfold.autogen.ir.task import Task
from waferfold.support.arrays import Ints, pooled
from waferfold.support.errors import InputError
from waferfold.support.pictures import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    X_LABEL,
    Y_LABEL,
    count_along,
    plain_style,
    titled,
)

# An overview has no room for two ports a PE, so it has colours for both at once.
_BOTH, _BOTH_ADDING = 64, 65
_COLOURS = {
    SEND: ORANGE,
    RECEIVE: GREEN,
    ADD: BLUE,
    FORWARD: SKY,
    FORWARD | KEEPS: "#332288",
    RELAY: "#DDCC77",
    RELAY | KEEPS: "#999933",
    ADD_TO_FIFO: "#44AA99",
    DRAIN: "#882255",
    _BOTH: PURPLE,
    _BOTH_ADDING: VERMILION,
}
_NAMES = {**ACTION_NAMES, _BOTH: "send beside a receive", _BOTH_ADDING: "send beside an add"}

# Steps are drawn one by one up to this many PEs, and this many steps on a PE.
_MOST_PES, _MOST_STEPS = 64, 40
_CLOSE_PES, _CLOSE_STEPS = 12, 12
_CELLS = 250, 500  # an overview's cells down and across, so that each keeps a pixel or more
_MOST_STREAMS = 60  # the most streams that are drawn over an overview


@dataclass(frozen=True, eq=False)
class _Line:
    """The steps of one row or column. `sender` indexes them, or is -1 for a sender elsewhere."""

    pes: int
    place: Ints
    action: Ints
    began: Ints
    ended: Ints
    sender: Ints


@plain_style()
def space_time(schedule: Task, run: Run, row: int, title: str) -> Figure:
    """A row's steps against time; or the column's, on a grid that is one PE wide.

    A long or busy row shows an overview, and beside it a close-up of the last step to end.
    """
    grid = schedule.grid
    if not 0 <= row < grid.height:
        raise InputError(f"row {row} is off the grid. Choose one from 0 to {grid.height - 1}.")
    column = grid.width == 1 and grid.height > 1
    line = _line(schedule, run, *((0, grid.height) if column else (row * grid.width, grid.width)))
    crowded = line.pes > _MOST_PES or np.bincount(line.place).max(initial=0) > _MOST_STEPS
    crowded = bool(crowded and line.place.size)
    size = (13.0, 6.5) if crowded else (10.0, float(np.clip(3 + 0.2 * line.pes, 3.6, 9)))
    picture, widths = titled(title, *size), [3, 2] if crowded else [3]
    panels = picture.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    where = "the column" if column else f"row {row}"
    if not grid.is_line:
        where += ", without the streams to and from other rows"
    shown = set(np.unique(line.action).tolist())
    if crowded:
        shown |= _overview(panels[0], line, run.cycles, where)
        _bars(panels[1], line, *_close_up(line))
        panels[1].set_title("close-up of the last step to end", fontsize="medium")
    else:
        _bars(panels[0], line, range(line.pes), (0, 1.01 * max(run.cycles, 1)))
        panels[0].set_title(where, fontsize="medium")
    for axes in panels:
        axes.set(xlabel="time (cycles, simulated)", ylabel=Y_LABEL if column else X_LABEL)
        count_along(axes.xaxis, 5)
        count_along(axes.yaxis, 10)
    keys: list[Patch | Line2D] = [
        Patch(color=colour, label=_NAMES[code])
        for code, colour in _COLOURS.items()
        if code in shown
    ]
    if (line.sender >= 0).any():
        keys.append(Line2D([], [], color="0.15", linewidth=0.8, label="a stream's first word"))
    if keys:
        picture.legend(handles=keys, loc="outside lower center", ncols=7, frameon=False)
    return picture


def _line(schedule: Task, run: Run, first: int, pes: int) -> _Line:
    place = schedule.steps["pe"].astype(np.int64) - first
    here = np.flatnonzero((place >= 0) & (place < pes))
    index = np.full(place.size + 1, -1)  # the extra entry maps a sender of -1 to -1
    index[here] = np.arange(here.size)
    steps = schedule.steps[here]
    # Only a stream's first word is drawn.
    sender = np.where((steps["action"] & RECEIVES > 0) & (steps["skip"] == 0), steps["sender"], -1)
    action = steps["action"].astype(np.int64)
    return _Line(pes, place[here], action, run.began[here], run.ended[here], index[sender])


def _close_up(line: _Line) -> tuple[range, tuple[float, float]]:
    """The PEs around the last step to end, and the time of their last few steps."""
    last = int(np.argmax(line.ended))
    first = max(min(int(line.place[last]) - _CLOSE_PES // 2, line.pes - _CLOSE_PES), 0)
    pes = range(first, min(first + _CLOSE_PES, line.pes))
    near = (line.place >= pes.start) & (line.place < pes.stop)
    start = np.sort(line.began[near])[-_CLOSE_STEPS * len(pes) :][0]
    own = np.sort(line.began[line.place == line.place[last]])
    if own.size > _CLOSE_STEPS:
        start = own[-_CLOSE_STEPS]
    margin = 0.02 * (line.ended[last] - start)
    return pes, (start - margin, line.ended[last] + margin)


def _bars(axes: Axes, line: _Line, pes: range, cycles: tuple[float, float]) -> None:
    """Draw a bar for each step. A PE's port in is the upper half of its lane, and out the lower."""
    seen = (line.place >= pes.start) & (line.place < pes.stop)
    seen &= (line.ended > cycles[0]) & (line.began < cycles[1])
    for action in np.unique(line.action[seen]).tolist():
        steps = np.flatnonzero(seen & (line.action == action))
        top, bottom = -0.4 if action & RECEIVES else 0.0, 0.4 if action & SENDS else 0.0
        x = np.column_stack([line.began[steps], line.ended[steps]])[:, [0, 1, 1, 0]]
        y = line.place[steps, None] + np.array([top, top, bottom, bottom])
        # White edges separate steps that touch, but would wipe out a thin bar.
        thin = x[:, 1] - x[:, 0] < (cycles[1] - cycles[0]) / 150
        bars = PolyCollection(
            list(np.stack([x, y], axis=-1)),
            facecolors=_COLOURS[action],
            edgecolors=np.where(thin, _COLOURS[action], "white").tolist(),
            linewidths=0.5,
            label=_NAMES[action],
        )
        axes.add_collection(bars)
    _streams(axes, line, np.flatnonzero((line.sender >= 0) & (seen | seen[line.sender])), 0.2)
    axes.set(xlim=cycles, ylim=(pes.stop - 0.4, pes.start - 0.6))


def _overview(axes: Axes, line: _Line, cycles: int, where: str) -> set[int]:
    """Draw the steps as an image, since a ring has millions. Return the colour codes used."""
    across = min(cycles, _CELLS[1])
    start = line.began * across // cycles
    stop = np.maximum(line.ended * across // cycles, start + 1)
    codes = np.zeros((line.pes, across), np.int8)
    layers = {action: np.flatnonzero(line.action == action) for action in ACTION_NAMES}
    for code, steps in {**layers, _BOTH: _sends_beside_a_receive(line, cycles)}.items():
        changes = np.zeros((line.pes, across + 1), np.int32)
        np.add.at(changes, (line.place[steps], start[steps]), 1)
        np.add.at(changes, (line.place[steps], stop[steps]), -1)
        busy = changes.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0
        codes[busy] = np.where(codes[busy] & ADDS, _BOTH_ADDING, _BOTH) if code == _BOTH else code
    cells = pooled(codes.astype(np.int64), 0, _CELLS[0])
    palette = np.array([to_rgba(_COLOURS.get(code, "white")) for code in range(max(_COLOURS) + 1)])
    extent = (0, cycles, line.pes - 0.5, -0.5)
    axes.imshow(palette[cells], extent=extent, aspect="auto", interpolation="nearest")

    streams = np.flatnonzero(line.sender >= 0)
    if streams.size > _MOST_STREAMS:
        hops = np.abs(line.place[streams] - line.place[line.sender[streams]])
        # The longest streams show the tree's shape. Ties are broken at random, to spread the
        # streams over the picture.
        lot = np.random.default_rng(0).permutation(streams.size)
        where += f"\n{_MOST_STREAMS} of {streams.size:,} streams drawn, longest first"
        streams = streams[np.lexsort((lot, -hops))[:_MOST_STREAMS]]
    _streams(axes, line, streams, 0)
    axes.set(xlim=(0, 1.01 * cycles), ylim=(1.015 * line.pes - 0.5, -0.015 * line.pes - 0.5))
    axes.set_title(where, fontsize="medium")
    return set(np.unique(cells).tolist())


def _sends_beside_a_receive(line: _Line, cycles: int) -> Ints:
    """The sends that share most of their time with a receive of the same PE."""
    # With the PEs' times laid end to end, one running total gives the time spent receiving.
    began, ended = (line.place * (cycles + 1) + time for time in (line.began, line.ended))
    sends, receives = np.flatnonzero(line.action & RECEIVES == 0), (line.action & SENDS) == 0
    if not receives.any():
        return sends[:0]
    times = np.sort(np.concatenate([began[receives], ended[receives]]))
    busy = np.concatenate([[0], np.cumsum(np.diff(times) * (np.arange(1, times.size) % 2))])
    shared = np.interp(ended[sends], times, busy) - np.interp(began[sends], times, busy)
    return np.asarray(sends[2 * shared > (ended - began)[sends]])


def _streams(axes: Axes, line: _Line, receivers: Ints, port: float) -> None:
    """Draw a line from where each stream's first word is sent to where it is taken."""
    ends = np.column_stack([line.sender[receivers], receivers])
    points = np.stack([line.began[ends], line.place[ends] + np.array([port, -port])], axis=-1)
    width = 0.8 if port and receivers.size <= 40 else 0.4
    axes.add_collection(
        LineCollection(list(points), colors="0.15", linewidths=width, label="streams")
    )
