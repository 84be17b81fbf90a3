"""The plot of a sweep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from waferfold.autogen.exports import styles
from waferfold.formats.sweep_rows import CONSTANTS, SweepRow
from waferfold.support.errors import InputError
from waferfold.support.pictures import (
    count_along,
    legend_below,
    literal,
    plain_style,
    titled,
    wrapped,
)

MOST_PANELS = 6
_LENGTH, _PES = "length (elements)", "PEs"


@plain_style()
def sweep_figure(title: str, points: Sequence[SweepRow], caveat: str = "") -> Figure:
    """A line for each algorithm or machine, and a panel for each of a few grids or lengths."""
    rows = [row for row in points if row.cycles]
    if not rows:
        raise InputError("no point has a time to plot. The rows say why.")
    view = _View.of(rows)
    rows.sort(key=lambda row: row.rank if view.x == _LENGTH else (row.length, *row.rank))
    every = list(dict.fromkeys(map(view.panel, rows)))
    shown = [every[round(i)] for i in np.linspace(0, len(every) - 1, min(len(every), MOST_PANELS))]
    across = 2 if len(shown) == 4 else min(len(shown), 3)
    down = -(-len(shown) // across)
    note = f"{len(shown)} of {len(every)} panels" if len(shown) < len(every) else ""
    if bounds := sorted({row.algorithm for row in rows if "a lower bound" in (row.reason or "")}):
        note = "; ".join(filter(None, [note, f"lower bounds: {', '.join(bounds)}"]))
    if run := sorted({row.algorithm for row in rows if row.is_simulated}):
        note = "; ".join(
            filter(None, [note, f"simulated where no model is exact: {', '.join(run)}"])
        )
    note = "; ".join(filter(None, [note, caveat]))
    width = max(6.5, 4 * across)
    figure = titled(title, width, 0.8 + 3.4 * down, note)
    lines = list(dict.fromkeys(map(view.line, rows)))
    sets_clock = any("clock_mhz" in row.constants for row in rows)  # a clock changes no cycles
    for place, name in enumerate(shown, 1):
        axes, times = figure.add_subplot(down, across, place), dict[float, dict[str, float]]()
        for row in rows:
            if row.cycles and row.seconds and view.panel(row) == name:
                time = row.seconds * 1e9 if sets_clock else row.cycles
                times.setdefault(view.value(row), {})[view.line(row)] = time
        _draw(axes, view, dict(sorted(times.items())), lines)
        if sets_clock:
            axes.set_ylabel("nanoseconds (modelled)")
        axes.set_title(_panel_title(name, width / across - 0.8))
    legend_below(figure)
    return figure


@dataclass(frozen=True)
class _View:
    """How a sweep's rows are laid out in a plot.

    `x` is what runs along the x axis. There is a line for each machine if the machines differ and
    the algorithm does not, and else one for each algorithm. Whatever else differs gets panels.
    """

    x: str
    machines_differ: bool
    lines_are_machines: bool

    @classmethod
    def of(cls, rows: list[SweepRow]) -> "_View":
        def count(value: Callable[[SweepRow], object]) -> int:
            return len(set(map(value, rows)))

        grids = count(lambda row: row.grid)
        alike = count(lambda row: (row.grid.is_line, row.grid.size)) < grids  # as 2x8 and 4x4
        counts = {_LENGTH: count(lambda row: row.length), _PES: 0 if alike else grids}
        numbers = (key for key in CONSTANTS if key != "full_duplex")
        for key in (key for key in numbers if all(key in row.constants for row in rows)):
            counts[key] = len({row.constants[key] for row in rows})
        x = max(counts, key=counts.__getitem__)
        differ = count(lambda row: _machine(row, x)) > 1
        few = count(lambda row: _machine(row, x)) <= styles.MOST_LINES
        return cls(x, differ, differ and few and count(lambda row: row.algorithm) == 1)

    def value(self, row: SweepRow) -> float:
        return {_LENGTH: row.length, _PES: row.grid.size, **row.constants}[self.x]

    def line(self, row: SweepRow) -> str:
        return _machine(row, self.x) if self.lines_are_machines else row.algorithm

    def panel(self, row: SweepRow) -> str:
        shape = "lines" if row.grid.is_line else "rectangles"
        name = shape if self.x == _PES else f"{row.grid} PEs"
        if self.x != _LENGTH:
            name += f", length {row.length:,}"
        in_panels = self.machines_differ and not self.lines_are_machines
        return f"{_machine(row, self.x)}: {name}" if in_panels else name


def _panel_title(name: str, inches: float) -> str:
    """A title that needs several lines breaks after its machine, so that the sizes stay whole."""
    lines = wrapped(name, inches)
    if lines[1:]:
        lines = [line for part in name.rsplit(": ", 1) for line in wrapped(part, inches)]
    return "\n".join(map(literal, lines))


def _machine(row: SweepRow, but: str) -> str:
    """Return the row's machine with the constants that were set, except the one named `but`."""
    return " ".join([row.machine, *(f"{k}={v}" for k, v in row.constants.items() if k != but)])


def _draw(axes: Axes, view: _View, times: dict[float, dict[str, float]], lines: list[str]) -> None:
    look = styles.numbered_line if view.lines_are_machines else styles.line
    if view.x in (_LENGTH, _PES):
        styles.time_lines(axes, view.x, times, lines, look)
        return
    # A constant may be 0, and time grows with it about linearly.
    for name, (xs, cycles) in styles.series(times).items():
        axes.plot(xs, cycles, **look(name, lines))
    axes.set(xlabel=view.x, ylabel=styles.TIME_LABEL, ylim=(0, 1.05 * axes.get_ylim()[1]))
    count_along(axes.xaxis, 8)
    count_along(axes.yaxis, 6)
