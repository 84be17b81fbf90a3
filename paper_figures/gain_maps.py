"""The layout of the figures of a gain: maps of one time over another, side by side."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm

from waferfold.paper_figures.charts import cell_map, ratio_bar
from waferfold.paper_figures.costing import FEW_LENGTHS, SHAPES, SIDES, grid_of
from waferfold.paper_figures.drawn import Drawn
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.pictures import titled

# From a machine, a grid and a length to two columns of cycles: the rival's, and then ours.
Pair = Callable[[str, Grid, int], Mapping[str, float]]


def draw_gains(
    title: str,
    pair: Pair,
    panels: Sequence[tuple[str, str]],
    ticks: Sequence[float],
    lengths: Sequence[int] = FEW_LENGTHS,
    subtitle: str = "",
) -> Drawn:
    """`panels` are a machine and a shape each. If `ticks` start below 1, a loss has its own hue."""
    figure, rows = titled(title, 1.2 + 4.6 * len(panels), 3.8, subtitle), []
    hues = "PuOr" if ticks[0] < 1 else "Purples"
    scale = ScalarMappable(LogNorm(1 / ticks[-1] if ticks[0] < 1 else 1, ticks[-1]), hues)
    for axes, (machine, shape) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        gains = np.empty((len(lengths), len(SIDES)))
        for y, x in np.ndindex(*gains.shape):
            grid, length = grid_of(shape, SIDES[x]), lengths[y]
            cycles = pair(machine, grid, length)
            theirs, ours = cycles.values()
            gains[y, x] = theirs / ours
            point = {"machine": machine, "grid": str(grid), "length": length}
            rows.append({**point, **cycles, "speedup": theirs / ours, "basis": "modelled"})
        cell_map(axes, SIDES, lengths, gains, scale.to_rgba(gains))
        axes.set_title(f"{SHAPES[shape]} of {machine}")
    ratio_bar(figure, scale, "speed-up", ticks)
    return Drawn(figure, rows)
