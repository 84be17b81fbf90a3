"""The kinds of panel in a picture."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from waferfold.autogen.exports.drawing import Drawing
from waferfold.autogen.ir.layers import Layer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Bools, Floats, Ints
from waferfold.support.pictures import X_LABEL, Y_LABEL, count_along

# Viridis is safe for colour-blind readers. Its palest end is cut, to show on white.
PALETTE = ListedColormap(colormaps["viridis"](np.linspace(0, 0.88, 256)))
_PLACES = 300  # a picture can show about this many positions along a line
_MOST_ARCS = 1200  # more would merge into a solid block
_STRETCHES = 40  # to sample its arcs, a line is cut into this many parts
_LONGEST = 24  # a heat map has this many of the longest streams drawn over it
_ALONG = np.linspace(0, 1, 33)


@dataclass(frozen=True, eq=False)
class Colours:
    """A value for each stream of a layer: its start cycle where that is known, else its hops.

    The links of a multicast are all one hop long, so they show how far they are from the root.
    """

    label: str
    values: Floats
    scale: ScalarMappable

    @classmethod
    def of(cls, drawing: Drawing, layer: Layer) -> Colours:
        hops = drawing.grid.hops(layer.sources, layer.targets)
        if layer.cycles is not None:
            label, values = "start (cycles, modelled)", layer.cycles
        elif _leads_out(drawing, layer) and np.all(hops == 1):
            label = "hops from the root"
            values = drawing.grid.hops(layer.targets, drawing.roots[0]).astype(float)
        else:
            label, values = "length (hops)", hops.astype(float)
        return cls(label, values, ScalarMappable(Normalize(0, values.max(initial=1)), PALETTE))

    def all_in(self, colour: str) -> Colours:
        return replace(self, scale=ScalarMappable(self.scale.norm, ListedColormap([colour])))

    def rgba(self, streams: Ints) -> Floats:
        return np.asarray(self.scale.to_rgba(self.values[streams]))

    def add_bar(self, picture: Figure, row: list[Axes]) -> None:
        if self.label == "length (hops)" and np.all(self.values == 1):
            return  # one colour needs no key
        bar = picture.colorbar(self.scale, ax=row, label=self.label, pad=0.02)
        count_along(bar.ax.yaxis, 6)


@dataclass(frozen=True)
class Window:
    """The PEs that a panel shows, from its north-west corner."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, grid: Grid, pe: int, side: int) -> Window:
        (x, y), width, height = grid.point(pe), min(side, grid.width), min(side, grid.height)
        x = min(max(x - width // 2, 0), grid.width - width)
        y = min(max(y - height // 2, 0), grid.height - height)
        return cls(x, y, width, height)

    def holds(self, grid: Grid, pes: Ints) -> Bools:
        y, x = np.divmod(pes, grid.width)
        across = (self.x <= x) & (x < self.x + self.width)
        return np.asarray(across & (self.y <= y) & (y < self.y + self.height))

    def streams(self, grid: Grid, layer: Layer) -> Ints:
        inside = self.holds(grid, layer.sources) & self.holds(grid, layer.targets)
        return np.flatnonzero(inside & (layer.sources != layer.targets))

    def roots(self, drawing: Drawing) -> Ints:
        roots = np.array(drawing.roots, np.int64)
        return roots[self.holds(drawing.grid, roots)]


def arcs(axes: Axes, drawing: Drawing, layer: Layer, colours: Colours, window: Window) -> None:
    """A row or a column laid flat. A stream is an arc as high as it is long, on a log scale."""
    first, pes = window.x + window.y, window.width * window.height
    crowded = pes > _PLACES // 4
    streams = window.streams(drawing.grid, layer)
    note = ""
    if streams.size > _MOST_ARCS:
        sample = _sample(layer.sources[streams], layer.targets[streams], pes)
        streams, note = streams[sample], f"; {sample.size:,} of {streams.size:,} streams drawn"
    sources, targets = layer.sources[streams], layer.targets[streams]
    hops, rgba = np.abs(targets - sources), colours.rgba(streams)
    x = sources[:, None] + np.outer(targets - sources, (1 - np.cos(np.pi * _ALONG)) / 2)
    y = np.outer(1 + np.log2(hops), np.sin(np.pi * _ALONG))
    curves = list(np.stack([x, y], axis=-1))
    axes.add_collection(
        LineCollection(curves, colors=rgba, linewidths=0.7 if crowded else 1.4, rasterized=crowded)
    )
    if not crowded:
        middle = _ALONG.size // 2
        for head, way in (("<", targets < sources), (">", targets > sources)):
            axes.scatter(x[way, middle], y[way, middle], s=20, c=rgba[way], marker=head, zorder=3)
        _mark_pes(axes, first + np.arange(pes), np.zeros(pes, np.int64))
    roots = window.roots(drawing)
    _mark_roots(axes, roots, np.zeros_like(roots))

    doublings = np.log2(hops.max(initial=2))
    ticks = range(0, int(doublings) + 1, 1 + int(doublings) // 7)
    axes.set_yticks([1 + tick for tick in ticks], [f"{2**tick:,}" for tick in ticks])
    axes.set_ylim(-0.06 * (1 + doublings), 1.08 * (1 + doublings))
    axes.set_xlim(first - 0.5 - 0.02 * pes, first + 1.02 * pes - 0.5)
    axes.set_xlabel((Y_LABEL if drawing.grid.height > 1 else X_LABEL) + note)
    axes.set_ylabel("stream length (hops)")
    axes.spines[["top", "right"]].set_visible(False)
    count_along(axes.xaxis, 5 if crowded else 16)


def arrows(axes: Axes, drawing: Drawing, layer: Layer, colours: Colours, window: Window) -> None:
    """Every PE and stream in the window. A longer stream bows, to clear the PEs it passes."""
    streams = window.streams(drawing.grid, layer)
    curves, rgba = _curves(drawing.grid, layer, streams, 0.7), colours.rgba(streams)
    axes.add_collection(LineCollection(list(_points(curves)), colors=rgba, linewidths=1.3))
    middle = _ALONG.size // 2
    heading = curves[:, middle + 1] - curves[:, middle - 1]
    head = np.array([1, -1 + 0.7j, -1 - 0.7j]) * (0.06 + 0.005 * max(window.width, window.height))
    heads = curves[:, [middle]] + np.outer(heading / np.abs(heading), head)
    axes.add_collection(PolyCollection(list(_points(heads)), facecolors=rgba, zorder=3))
    y, x = np.indices((window.height, window.width))
    _mark_pes(axes, window.x + x.ravel(), window.y + y.ravel())
    _frame(axes, drawing, window, 0.85, 0.85)
    axes.set_aspect("equal")


def heat_map(axes: Axes, drawing: Drawing, layer: Layer, colours: Colours, window: Window) -> None:
    """Each PE in the colour of the stream that joins it to the root, under the longest streams."""
    grid = drawing.grid
    values = np.full(grid.size, np.nan)
    np.fmax.at(
        values, layer.targets if _leads_out(drawing, layer) else layer.sources, colours.values
    )
    sides = np.array([grid.width, grid.height])
    strip = is_strip(grid)
    axes.imshow(
        values.reshape(grid.height, grid.width),
        cmap=PALETTE,
        vmin=0,
        vmax=colours.scale.get_clim()[1],
        # A thin strip is stretched, or it would vanish, and smoothing would blend its lines.
        aspect="auto" if strip else "equal",
        interpolation="nearest" if strip else "antialiased",
    )
    hops = grid.hops(layer.sources, layer.targets)
    longest = _longest(hops)
    # What a step across the whole panel is, in PEs along x and along y.
    scale = sides if strip else np.full(2, sides.min())
    bow = np.where(strip & (sides == sides.min()), 0.25, 0.04) * scale
    if longest.size:
        straight = _curves(grid, layer, longest, 0)
        aside = _curves(grid, layer, longest, 1) - straight
        bowed = straight + aside.real * bow[0] + 1j * aside.imag * bow[1]
        curves = LineCollection(
            list(_points(bowed)),
            colors="black",
            linewidths=0.7,
            path_effects=[withStroke(linewidth=1.7, foreground="white")],
            label=f"longest streams (up to {_LONGEST})",
        )
        axes.add_collection(curves)
    _frame(axes, drawing, window, *np.maximum(0.5 + 0.04 * scale, 1.05 * bow))


def is_strip(grid: Grid) -> bool:
    """Whether a rectangle is too thin to be drawn to scale."""
    return not 1 / 3 <= grid.width / grid.height <= 3


def _leads_out(drawing: Drawing, layer: Layer) -> bool:
    """Whether the streams run away from the roots, as in a broadcast or a scatter."""
    return bool(drawing.roots) and not np.isin(layer.targets, drawing.roots).any()


def _longest(hops: Ints) -> Ints:
    """The longest streams. Of many that tie, an even spread, as neighbours would merge."""
    least = max(2, np.sort(hops)[-_LONGEST:].min(initial=hops.max(initial=0)))
    longer, tied = np.flatnonzero(hops > least), np.flatnonzero(hops == least)
    count = min(_LONGEST - longer.size, tied.size, _LONGEST // 2)
    return np.concatenate([longer, tied[np.linspace(0, tied.size - 1, count).astype(np.int64)]])


def _sample(sources: Ints, targets: Ints, pes: int) -> Ints:
    """From each stretch of a line, one stream for each doubling of length, the longest first."""
    height = np.log2(np.abs(targets - sources)).astype(np.int64)
    looks = height * _STRETCHES + np.maximum(sources, targets) * _STRETCHES // pes
    return np.unique(-looks, return_index=True)[1]


def _curves(grid: Grid, layer: Layer, streams: Ints, widest: float) -> NDArray[np.complex128]:
    """Points along each stream, as x + iy. Longer streams bow more, so that they nest."""
    start, end = (
        pes[streams] % grid.width + 1j * (pes[streams] // grid.width)
        for pes in (layer.sources, layer.targets)
    )
    length = np.abs(end - start)
    bow = widest * np.sqrt((length - 1) / length.max(initial=4))
    sideways = np.outer(1j * (end - start) / length * bow, np.sin(np.pi * _ALONG) ** 0.7)
    return np.asarray(start[:, None] + np.outer(end - start, _ALONG) + sideways)


def _points(curves: NDArray[np.complex128]) -> Floats:
    return np.stack([curves.real, curves.imag], axis=-1)


def _frame(axes: Axes, drawing: Drawing, window: Window, beside: float, above: float) -> None:
    y, x = np.divmod(window.roots(drawing), drawing.grid.width)
    _mark_roots(axes, x, y)
    axes.set_xlim(window.x - beside, window.x + window.width - 1 + beside)
    axes.set_ylim(window.y + window.height - 1 + above, window.y - above)
    axes.set_xlabel(X_LABEL)
    axes.set_ylabel(Y_LABEL)
    side = max(window.width, window.height)
    count_along(axes.xaxis, max(4, 7 * window.width // side))
    count_along(axes.yaxis, max(4, 7 * window.height // side))


def _mark_pes(axes: Axes, x: Ints, y: Ints) -> None:
    axes.scatter(x, y, s=14, c="white", edgecolors="0.25", zorder=4, label="PE")


def _mark_roots(axes: Axes, x: Ints, y: Ints) -> None:
    if x.size:
        axes.scatter(
            x, y, s=55, c="k", edgecolors="w", linewidths=0.7, marker="D", zorder=5, label="root"
        )
