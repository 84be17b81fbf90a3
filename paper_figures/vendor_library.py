"""The algorithm `vendor` against timings of the SDK's library, for each of its collectives."""

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from waferfold.paper_figures.costing import LENGTH_LABEL, SHAPES
from waferfold.paper_figures.drawn import Rows, distinct, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.paper_figures.study_rows import MEASURED, as_data, points, rows_of
from waferfold.support.pictures import decades_along, doubling_along

_SIDES = (4, 8, 16, 32, 64)
HEADING = (
    "The SDK's library on wse3: vendor against the measurements.",
    "Measured on Cerebras's fabric simulator, by GitHub user luozoupi. The set-ups are "
    "fitted to these points.",
)


def data() -> Rows:
    columns = "study", "collective", "grid", "length", "measured_cycles", "modelled_cycles"
    return as_data(rows_of("vendor-rows", "vendor-grids"), *columns)


def draw(rows: Rows, sheet: Sheet) -> Figure:
    shades = {side: colormaps["viridis"](n / len(_SIDES)) for n, side in enumerate(_SIDES)}
    collectives, across = distinct(rows, "collective"), max(2, sheet.across(3, 2))
    figure, (*panels, spare) = sheet.panels(len(collectives) + 1, across, 1.9, below=0.1)
    is_narrow = sheet.inches / across < 2.2
    for axes, collective in zip(panels, collectives, strict=True):
        is_square = collective == "allreduce"
        for side, shade in shades.items():
            grid = f"{side}x{side if is_square else 1}"
            own = where(rows, collective=collective, grid=grid)
            axes.loglog(*points(own, "length", "measured_cycles"), color=shade, **MEASURED)
            axes.loglog(*points(own, "length", "modelled_cycles"), color=shade, marker="+")
        space = "\n" if is_narrow else " "
        axes.set_title(f"{collective} on{space}{SHAPES['square' if is_square else 'row']}")
        axes.set_ylabel("time (cycles)")
        decades_along(axes.yaxis)
        doubling_along(axes, LENGTH_LABEL, 4 if is_narrow else 6)
    label_outer(panels, across)
    keys = [
        Line2D([], [], color="k", label="measured", **MEASURED),
        Line2D([], [], color="k", marker="+", label="vendor (modelled)"),
        *(Line2D([], [], color=shade, lw=4, label=f"P = {side}") for side, shade in shades.items()),
    ]
    spare.legend(handles=keys, loc="center", frameon=False).set_in_layout(False)
    spare.set_axis_off()
    return figure
