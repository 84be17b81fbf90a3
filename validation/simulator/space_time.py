"""A space-time diagram of a run."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from waferfold.autogen.exports.lanes import Lanes, draw_bars, draw_overview, step_keys
from waferfold.autogen.fabric.run import Run
from waferfold.autogen.ir.steps import RECEIVES
from waferfold.autogen.ir.task import Task
from waferfold.support.errors import InputError
from waferfold.support.pictures import X_LABEL, Y_LABEL, count_along, plain_style, titled

_CLOSE_PES, _CLOSE_STEPS = 12, 12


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
    crowded = line.is_crowded
    size = (13.0, 6.5) if crowded else (10.0, float(np.clip(3 + 0.2 * line.pes, 3.6, 9)))
    picture, widths = titled(title, *size), [3, 2] if crowded else [3]
    panels = picture.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    where = "the column" if column else f"row {row}"
    if not grid.is_line:
        where += ", without the streams to and from other rows"
    shown = set(np.unique(line.action).tolist())
    if crowded:
        shown |= draw_overview(panels[0], line, run.cycles, where)
        draw_bars(panels[1], line, *_close_up(line))
        panels[1].set_title("close-up of the last step to end", fontsize="medium")
    else:
        draw_bars(panels[0], line, range(line.pes), (0, 1.01 * max(run.cycles, 1)))
        panels[0].set_title(where, fontsize="medium")
    for axes in panels:
        axes.set(xlabel="time (cycles, simulated)", ylabel=Y_LABEL if column else X_LABEL)
        count_along(axes.xaxis, 5)
        count_along(axes.yaxis, 10)
    keys: list[Patch | Line2D] = [*step_keys(shown)]
    if (line.sender >= 0).any():
        keys.append(Line2D([], [], color="0.15", linewidth=0.8, label="a stream's first word"))
    if keys:
        picture.legend(handles=keys, loc="outside lower center", ncols=7, frameon=False)
    return picture


def _line(schedule: Task, run: Run, first: int, pes: int) -> Lanes:
    place = schedule.steps["pe"].astype(np.int64) - first
    here = np.flatnonzero((place >= 0) & (place < pes))
    index = np.full(place.size + 1, -1)  # the extra entry maps a sender of -1 to -1
    index[here] = np.arange(here.size)
    steps = schedule.steps[here]
    # Only a stream's first word is drawn.
    sender = np.where((steps["action"] & RECEIVES > 0) & (steps["skip"] == 0), steps["sender"], -1)
    action = steps["action"].astype(np.int64)
    return Lanes(pes, place[here], action, run.began[here], run.ended[here], index[sender])


def _close_up(line: Lanes) -> tuple[range, tuple[float, float]]:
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
