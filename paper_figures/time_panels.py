"""The two figures of time: a panel for each collective, on a row and on a square."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

from matplotlib.figure import Figure

from waferfold.autogen.exports.styles import time_lines
from waferfold.paper_figures import costing
from waferfold.paper_figures.costing import SHAPES
from waferfold.paper_figures.drawn import Rows, where
from waferfold.paper_figures.sheet import Sheet
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.pictures import legend_below

COLLECTIVES = ("broadcast", "reduce", "allreduce")
CAVEAT = "The paper measured a CS-2; these are modelled on wse2."


def times(sizes: Callable[[str], Iterable[tuple[Grid, int]]]) -> Rows:
    """`sizes` takes a shape, such as "row", and gives the grid and the length of each point."""
    return [
        {
            "collective": collective,
            "grid": str(grid),
            "length": length,
            "algorithm": algorithm,
            "cycles": cycles,
            "basis": "modelled",
        }
        for shape, collective in product(SHAPES, COLLECTIVES)
        for grid, length in sizes(shape)
        for algorithm, cycles in costing.times(collective, grid, length).items()
    ]


def draw_times(
    rows: Rows,
    sheet: Sheet,
    label: str,
    x: Callable[[Mapping[str, Any]], int],
    names: Mapping[str, str],
) -> Figure:
    """`x` gives a row's place along the axis of this `label`, and `names` each shape's name."""
    cases = list(product(SHAPES, COLLECTIVES))
    if is_narrow := sheet.across(3, 1.9) < 3:  # then each shape has a column, and not a row
        cases.sort(key=lambda case: COLLECTIVES.index(case[1]))
    across = 2 if is_narrow else 3
    figure, panels = sheet.panels(len(cases), across, 2.25 if is_narrow else 2.4, below=0.2)
    for place, (axes, (shape, collective)) in enumerate(zip(panels, cases, strict=True)):
        found: dict[int, dict[str, float]] = {}
        for row in costing.of_shape(where(rows, collective=collective), shape):
            found.setdefault(x(row), {})[row["algorithm"]] = row["cycles"]
        time_lines(axes, label, found, inches=sheet.inches / across)
        for line in axes.lines:
            line.set(markersize=0.85 * line.get_markersize(), linewidth=0.8)
        space = "\n" if sheet.inches / across < 2.2 else " "
        axes.set_title(f"{collective} on{space}{names[shape]}")
        if place % across:
            axes.set_ylabel("")
    legend_below(figure, 7)
    return figure
