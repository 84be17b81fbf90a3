"""The data and the layout of the figures of a gain: maps of one time over another."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from waferfold.paper_figures.charts import MAP_INCHES, cell_map, ratio_bar
from waferfold.paper_figures.costing import FEW_LENGTHS, SHAPES, SIDES, grid_of, of_shape
from waferfold.paper_figures.drawn import Rows, distinct, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.perfmodel.machine.grid import Grid

# From a machine, a grid and a length to two columns of cycles: the rival's, and then ours.
Pair = Callable[[str, Grid, int], Mapping[str, float]]
Maps = Sequence[tuple[str, str]]  # a machine and a shape for each


def gains(pair: Pair, maps: Maps, lengths: Sequence[int] = FEW_LENGTHS) -> Rows:
    rows = []
    for (machine, shape), length, side in product(maps, lengths, SIDES):
        cycles = pair(machine, grid := grid_of(shape, side), length)
        theirs, ours = cycles.values()
        point = {"machine": machine, "grid": str(grid), "length": length}
        rows.append({**point, **cycles, "speedup": theirs / ours, "basis": "modelled"})
    return rows


def draw_gains(rows: Rows, sheet: Sheet, maps: Maps, ticks: Sequence[float]) -> Figure:
    """If `ticks` start below 1, a loss has its own hue."""
    across = sheet.across(len(maps), MAP_INCHES)
    figure, panels = sheet.panels(len(maps), across, 1.55, below=0.65)
    hues = "PuOr" if ticks[0] < 1 else "Purples"
    scale = ScalarMappable(LogNorm(1 / ticks[-1] if ticks[0] < 1 else 1, ticks[-1]), hues)
    for axes, (machine, shape) in zip(panels, maps, strict=True):
        own = of_shape(where(rows, machine=machine), shape)
        values = np.reshape([row["speedup"] for row in own], (-1, len(SIDES)))
        cell_map(axes, distinct(own, "length"), values, scale.to_rgba(values))
        axes.set_title(f"{SHAPES[shape]} of {machine}")
    label_outer(panels, across, same_y=True)
    ratio_bar(figure, scale, "speed-up (modelled)", ticks)
    return figure
