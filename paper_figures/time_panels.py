"""The layout of the two figures of time: a panel for each collective, on a row and on a square."""

from collections.abc import Callable
from itertools import product

from waferfold.autogen.exports.styles import time_lines
from waferfold.paper_figures import costing
from waferfold.paper_figures.drawn import Drawn
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.pictures import legend_below, titled

COLLECTIVES = ("broadcast", "reduce", "allreduce")
_CAVEAT = "The paper measured a CS-2; these are modelled on wse2."

# Takes a shape, such as "row". Returns its panels' name, and the grid and length at each x.
Points = Callable[[str], tuple[str, dict[int, tuple[Grid, int]]]]


def draw_times(title: str, label: str, points: Points) -> Drawn:
    figure, rows = titled(f"{title}. {_CAVEAT}", 12, 7.4, costing.ROOTS), []
    panels = figure.subplots(2, 3).flat
    for axes, (shape, collective) in zip(panels, product(costing.SHAPES, COLLECTIVES), strict=True):
        where, sizes = points(shape)
        times = {x: costing.times(collective, *size) for x, size in sizes.items()}
        time_lines(axes, label, times)
        axes.set_title(f"{collective} on {where}")
        rows += [
            {
                "collective": collective,
                "grid": str(grid),
                "length": length,
                "algorithm": algorithm,
                "cycles": cycles,
                "basis": "modelled",
            }
            for x, (grid, length) in sizes.items()
            for algorithm, cycles in times[x].items()
        ]
    legend_below(figure, 10)
    return Drawn(figure, rows)
