"""Who sends to whom in each pattern."""

from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure

from waferfold.api.plan.result import Plan
from waferfold.api.plan.run import plan
from waferfold.autogen.exports import panels, styles
from waferfold.paper_figures.drawn import Rows, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.pictures import count_along, legend_below

LENGTH = 4
CASES = [
    *((Grid(16), name) for name in ("star", "chain", "tree", "two-phase", "autogen", "optimal")),
    *((Grid(12, 12), name) for name in ("two-phase", "snake", "optimal")),
]
HEADING = (f"The routes of a reduce of {LENGTH} words (cycles modelled on wse2).",)


def data() -> Rows:
    rows = []
    for grid, algorithm in CASES:
        found = _plan(grid, algorithm)
        (layer,) = (drawing := found.drawing()).layers
        starts = panels.Colours.of(drawing, layer).values
        rows += [
            {
                "algorithm": algorithm,
                "grid": str(grid),
                "sender": sender,
                "receiver": receiver,
                "start_cycles": start,
                "plan_cycles": found.cycles,
                "basis": "modelled",
            }
            for sender, receiver, start in zip(layer.sources, layer.targets, starts, strict=True)
        ]
    return rows


def draw(rows: Rows, sheet: Sheet) -> Figure:
    across = max(2, sheet.across(3, 1.2))
    side = sheet.inches / across  # of a square's panel
    heights = [1.2 if grid.is_line else side + 0.2 for grid, _ in CASES[::across]]
    figure = sheet.figure(sum(heights) + 0.3)
    places = figure.add_gridspec(len(heights), across, height_ratios=[h - 0.45 for h in heights])
    for place, (grid, algorithm) in enumerate(CASES):
        axes, drawing = figure.add_subplot(places[place]), _plan(grid, algorithm).drawing()
        (layer,) = drawing.layers
        colours = panels.Colours.of(drawing, layer).all_in(styles.colour(algorithm))
        whole = panels.Window(0, 0, grid.width, grid.height)
        (panels.arcs if grid.is_line else panels.arrows)(axes, drawing, layer, colours, whole)
        _thin(axes, min(1, side / 3.6))
        count_along(axes.xaxis, 4)
        cycles = where(rows, grid=str(grid), algorithm=algorithm)[0]["plan_cycles"]
        axes.set_title(f"{algorithm}: {cycles:,} cycles")
        if grid.is_line:
            axes.set_ylabel("hops")
    label_outer(figure.axes, across)
    legend_below(figure)
    return figure


@cache
def _plan(grid: Grid, algorithm: str) -> Plan:
    return plan("reduce", grid, LENGTH, algorithm=algorithm)


def _thin(axes: Axes, scale: float) -> None:
    """Shrink a panel's marks and lines, which were sized for a larger one."""
    for marks in axes.collections:
        marks.set_linewidth(list(scale * np.asarray(marks.get_linewidth())))
        if isinstance(marks, PathCollection):
            marks.set_sizes(scale**2 * 1.5 * marks.get_sizes())
        elif isinstance(marks, PolyCollection):  # arrowheads shrink with the grid: outline them
            marks.set(edgecolor="face", linewidth=0.8, joinstyle="miter")
