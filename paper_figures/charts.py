"""The kinds of panel that several figures use."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from waferfold.paper_figures.costing import LENGTH_LABEL, SIDES

MAP_INCHES = 2.05  # the least width of a map whose cells hold two decimals


def cell_map(
    axes: Axes, lengths: Sequence[int], values: ArrayLike, rgba: ArrayLike, turned: bool = False
) -> None:
    """A cell for each [length, side], in its colour and with its value written in.

    A map that is `turned` has its lengths along x. Its cells are narrower, and hold one decimal.
    """
    numbers, colours = np.asarray(values), np.asarray(rgba)
    along, up = (axes.yaxis, axes.xaxis) if not turned else (axes.xaxis, axes.yaxis)
    if turned:
        numbers, colours = numbers.T, colours.swapaxes(0, 1)
    axes.imshow(colours, aspect="auto", origin="lower", interpolation="nearest")
    for (y, x), value in np.ndenumerate(numbers):
        is_dark = colours[y, x, :3] @ (0.3, 0.59, 0.11) < 0.5
        decimals = 1 if turned else 2
        text = f"{value:.{decimals if round(value, decimals) < 10 else 0}f}"
        ink = "white" if is_dark else "black"
        axes.text(x, y, text, ha="center", va="center_baseline", color=ink, in_layout=False)
    shown = range(0, len(lengths), 2 if turned else 1)
    along.set_ticks(shown, [f"{lengths[place]:,}" for place in shown])
    along.set_label_text(LENGTH_LABEL)
    up.set_ticks(range(len(SIDES)), map(str, SIDES))
    up.set_label_text("P (PEs)")


def ratio_bar(figure: Figure, scale: ScalarMappable, label: str, ticks: Sequence[float]) -> None:
    """One colour bar below all the panels, whose scale is logarithmic."""
    bar = figure.colorbar(
        scale,
        ax=figure.axes,
        label=label,
        location="bottom",
        extend="both" if scale.get_clim()[0] < 1 else "max",
        shrink=min(0.9, 3 / figure.get_figwidth()),
        aspect=30,
        pad=0.06 / figure.get_figheight(),
    )
    bar.set_ticks(ticks, labels=[f"{tick:g}x" for tick in ticks])
    bar.minorticks_off()
