"""A drawing as a picture: a row of panels for each layer.

A small grid shows every stream. A large one shows an overview, and beside it a close-up of the
root.
"""

import numpy as np
from matplotlib.figure import Figure

from waferfold.autogen.exports import panels
from waferfold.autogen.exports.drawing import Drawing
from waferfold.autogen.ir.layers import Layer
from waferfold.support.pictures import legend_below, plain_style, titled, wrapped

# PEs a side: the most that are drawn one by one, and those in a close-up.
_LINE_SIDES = (64, 24)
_RECTANGLE_SIDES = (24, 12)


@plain_style()
def figure(drawing: Drawing) -> Figure:
    """The picture as a matplotlib figure, to show or to change."""
    drawing = drawing.first or drawing
    grid, none = drawing.grid, np.zeros(0, np.int64)
    layers = drawing.layers or (Layer("", none, none, none),)
    most, close = _LINE_SIDES if grid.is_line else _RECTANGLE_SIDES
    large = max(grid.width, grid.height) > most
    if grid.is_line:
        width, height = 12.0 if grid.size > 24 else 8.0, 3.2
    elif large:
        width, height = 12.0, float(np.clip(0.4 * grid.height + 2.2, 3.2, 5.4))
    else:
        width, height = 8.0, float(np.clip(6.4 * grid.height / grid.width + 0.6, 2.8, 7))

    # Compressing would shrink a stretched strip to the size of its close-up.
    stretched = large and not grid.is_line and panels.is_strip(grid)
    picture = titled(
        drawing.title,
        width,
        height * len(layers),
        drawing.subtitle,
        "constrained" if stretched else "compressed",
    )
    rows = picture.subplots(len(layers), 1 + large, squeeze=False)
    for layer, row in zip(layers, rows, strict=True):
        colours = panels.Colours.of(drawing, layer)
        detail = panels.arcs if grid.is_line else panels.arrows
        overview = panels.arcs if grid.is_line else panels.heat_map
        whole = panels.Window(0, 0, grid.width, grid.height)
        (overview if large else detail)(row[0], drawing, layer, colours, whole)
        label = wrapped(layer.label, width / len(row) - 1)
        row[0].set_title("\n".join(label), parse_math=False, usetex=False)
        if large:
            detail(row[1], drawing, layer, colours, _close_up(drawing, layer, close))
            row[1].set_title("close-up: the streams among these PEs")
        if layer.sources.size:
            colours.add_bar(picture, list(row))
        if stretched:
            row[1].set_anchor("C")  # against the colour bar, a narrow panel's title is cut off
    legend_below(picture, 4)
    return picture


def _close_up(drawing: Drawing, layer: Layer, side: int) -> panels.Window:
    """Around the root or, if the layer has nothing there, around its shortest stream."""
    grid = drawing.grid
    window = panels.Window.around(grid, drawing.roots[0] if drawing.roots else 0, side)
    if window.streams(grid, layer).size or not layer.sources.size:
        return window
    shortest = np.argmin(grid.hops(layer.sources, layer.targets))
    return panels.Window.around(grid, int(layer.targets[shortest]), side)
