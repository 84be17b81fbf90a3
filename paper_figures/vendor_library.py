"""The algorithm `vendor` against timings of the SDK's library, for each of its collectives."""

from matplotlib import colormaps
from matplotlib.lines import Line2D

from waferfold.paper_figures.costing import LENGTH_LABEL
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.study_rows import MEASURED, as_data, points, rows_of
from waferfold.support.pictures import decades_along, doubling_along, titled

_SIDES = (4, 8, 16, 32, 64)


def draw() -> Drawn:
    figure = titled(
        "The SDK's library on wse3: vendor against the measurements",
        12,
        6.4,
        "Measured on Cerebras's fabric simulator, by GitHub user luozoupi. The set-ups are "
        "fitted to these points.",
    )
    rows = rows_of("vendor-rows", "vendor-grids")
    shades = {side: colormaps["viridis"](n / len(_SIDES)) for n, side in enumerate(_SIDES)}
    collectives = dict.fromkeys(row["collective"] for row in rows)
    *panels, spare = figure.subplots(2, 3).flat
    for axes, collective in zip(panels, collectives, strict=True):
        is_square = collective == "allreduce"
        for side, shade in shades.items():
            grid = f"{side}x{side if is_square else 1}"
            own = [row for row in rows if (row["collective"], row["grid"]) == (collective, grid)]
            axes.loglog(*points(own, "length", "measured_cycles"), color=shade, **MEASURED)
            axes.loglog(*points(own, "length", "modelled_cycles"), color=shade, marker="+")
        axes.set(title=f"{collective} on {'P x P' if is_square else 'a row of P'} PEs")
        axes.set_ylabel("time (cycles)")
        decades_along(axes.yaxis)
        doubling_along(axes, LENGTH_LABEL)
    keys = [
        Line2D([], [], color="k", label="measured", **MEASURED),
        Line2D([], [], color="k", marker="+", label="vendor (modelled)"),
        *(Line2D([], [], color=shade, lw=4, label=f"P = {side}") for side, shade in shades.items()),
    ]
    spare.legend(handles=keys, loc="center", frameon=False)
    spare.set_axis_off()
    columns = "study", "collective", "grid", "length", "measured_cycles", "modelled_cycles"
    return Drawn(figure, as_data(rows, *columns))
