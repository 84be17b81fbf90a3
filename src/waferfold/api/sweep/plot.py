"""The plot of a sweep."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from waferfold.api.sweep.rows import SweepRow
from waferfold.autogen.exports import styles
from waferfold.support.errors import InputError
from waferfold.support.pictures import (
    legend_below,
    plain_style,
    titled,
)

MOST_PANELS = 6


@plain_style()
def sweep_figure(title: str, points: Sequence[SweepRow]) -> Figure:
    """A line for each algorithm, and a panel for each of a few grids or lengths."""
    rows = [row for row in points if row.cycles]
    if not rows:
        raise InputError("no point has a time to plot. The rows say why.")
    grids = {row.grid for row in rows}
    alike = len({(grid.is_line, grid.size) for grid in grids}) < len(grids)  # as 2x8 and 4x4
    by_length = alike or len({row.length for row in rows}) >= len(grids)

    def panel(row: SweepRow) -> str:
        shape = "lines" if row.grid.is_line else "rectangles"
        return f"{row.grid} PEs" if by_length else f"{shape}, length {row.length:,}"

    rows.sort(key=lambda row: row.rank if by_length else (row.length, *row.rank))
    every = list(dict.fromkeys(map(panel, rows)))
    shown = [every[round(i)] for i in np.linspace(0, len(every) - 1, min(len(every), MOST_PANELS))]
    across = 2 if len(shown) == 4 else min(len(shown), 3)
    down = -(-len(shown) // across)
    note = f"{len(shown)} of {len(every)} panels" if len(shown) < len(every) else ""
    if bounds := sorted({row.algorithm for row in rows if "a lower bound" in (row.reason or "")}):
        note = "; ".join(filter(None, [note, f"lower bounds: {', '.join(bounds)}"]))
    figure = titled(title, max(6.5, 4 * across), 0.8 + 3.4 * down, note)
    for place, name in enumerate(shown, 1):
        axes = figure.add_subplot(down, across, place)
        times: dict[int, dict[str, float]] = {}
        for row in rows:
            if row.cycles and panel(row) == name:
                x = row.length if by_length else row.grid.size
                times.setdefault(x, {})[row.algorithm] = row.cycles
        styles.time_lines(
            axes,
            "length (elements)" if by_length else "PEs",
            times,
            {row.algorithm for row in rows},
        )
        axes.set_title(name)
    legend_below(figure)
    return figure
