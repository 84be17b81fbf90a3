"""A heat map of the words that crossed each link in a run."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from waferfold.autogen.exports.panels import PALETTE
from waferfold.autogen.fabric.run import Run
from waferfold.autogen.ir.program import PORT_NAMES, RAMP
from waferfold.support.arrays import Ints, pooled
from waferfold.support.pictures import X_LABEL, Y_LABEL, count_along, plain_style, titled

_DIRECTIONS = PORT_NAMES[:RAMP]
_MAP_CELLS = 200  # the most cells along a side of a heat map, so that a busy row keeps a pixel
_MOST_FIGURES = 8  # a heat map of up to this many PEs a side has its numbers written in
_UNUSED = "0.92"
_WORDS = "words on the link (simulated)"


@plain_style()
def link_load(run: Run, title: str) -> Figure:
    """The words that left each router: a panel a direction, or one strip for a row or a column."""
    load = run.link_load
    _, height, width = load.shape
    most = int(load.max(initial=1))
    # The busiest links are the darkest, to stand out where they are one pixel wide.
    scale = ScalarMappable(Normalize(0, most), PALETTE.reversed().with_extremes(bad=_UNUSED))
    if height == 1 or width == 1:
        picture = titled(title, 10, 3.4)
        panels = [picture.subplots()]
        ways = slice(0, 2) if height == 1 else slice(2, 4)
        _heat(panels[0], load[ways].reshape(2, -1), scale)
        count_along(panels[0].xaxis, 8)
        panels[0].set_yticks([0, 1], _DIRECTIONS[ways])
        panels[0].set(xlabel=X_LABEL if height == 1 else Y_LABEL, ylabel="leaving the PE to the")
    else:
        # A thin strip is stretched, or it would vanish.
        shape = float(np.clip(height / width, 0.5, 1.35))
        picture = titled(title, 10, 2 + 7.4 * shape)
        panels = list(picture.subplots(2, 2).flat)
        for axes, words, way in zip(panels, load, _DIRECTIONS, strict=True):
            _heat(axes, words, scale)
            count_along(axes.xaxis, 7)
            count_along(axes.yaxis, 7)
            axes.set(xlabel=X_LABEL, ylabel=Y_LABEL)
            peak = f"up to {words.max():,}" if words.any() else "none"
            axes.set_title(f"words leaving to the {way}: {peak}", fontsize="medium")
    bar = picture.colorbar(scale, ax=panels, label=_WORDS, pad=0.02, aspect=10 * len(panels))
    count_along(bar.ax.yaxis, 5)
    unused = Patch(color=_UNUSED, label="no words, or no link")
    note = "a cell shows the busiest of its links" if max(width, height) > _MAP_CELLS else None
    picture.legend(handles=[unused], title=note, loc="outside lower center", frameon=False)
    return picture


def _heat(axes: Axes, words: Ints, scale: ScalarMappable) -> None:
    height, width = words.shape
    axes.imshow(
        np.ma.masked_equal(pooled(pooled(words, 0, _MAP_CELLS), 1, _MAP_CELLS), 0),
        cmap=scale.get_cmap(),
        vmin=0,
        vmax=scale.get_clim()[1],
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest",
    )
    # The busiest links are often on the edge, where a frame would hide them.
    axes.spines[:].set_position(("outward", 3))
    axes.spines[["top", "right"]].set_visible(False)
    if max(height, width) <= _MOST_FIGURES and words.max() < 100_000:
        for y, x in np.argwhere(words):
            ink = "white" if words[y, x] > 0.4 * scale.get_clim()[1] else "black"
            axes.text(x, y, f"{words[y, x]:,}", color=ink, ha="center", va="center", fontsize=7)
