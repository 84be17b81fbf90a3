"""How near the best plan comes to the floor, for every collective."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from waferfold.api.plan.result import Plan
from waferfold.api.plan.run import plan
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.exports import styles
from waferfold.autogen.spec.collectives import REGULAR
from waferfold.paper_figures.costing import LENGTH_LABEL, LENGTHS
from waferfold.paper_figures.drawn import Rows, distinct, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.paper_figures.study_rows import points
from waferfold.support.errors import InputError
from waferfold.support.pictures import decades_along, doubling_along, legend_below

HEADING = (
    "The best plan's time over the floor on wse2 (modelled; most all-to-alls simulated).",
    "A marker shows the algorithm. A root is at 0,0, or is free.",
)
_DASHES = {"512x1": "-", "128x128": ":"}
_SMALL_GRIDS = "64x1", "8x8", "16x16"  # for an all-to-all, which needs a message for each PE
_OPTIONS: dict[str, dict[str, Any]] = {"shift": {"offset": 8, "wrap": True}}
_TITLES = {"shift": "shift by 8, wrapping", "halo": "halo of radius 1"}


def data() -> Rows:
    return [row for collective in REGULAR for row in _rows(collective)]


def draw(rows: Rows, sheet: Sheet) -> Figure:
    across = 5 if sheet.across(5, 1.25) == 5 else max(2, sheet.across(4, 1.35))
    figure, panels = sheet.panels(len(REGULAR), across, 1.8 if across == 5 else 1.45, below=0.35)
    for axes, collective in zip(panels, REGULAR, strict=True):
        axes.sharex(panels[0])
        axes.sharey(panels[0])
        for grid in _grids(collective):
            _line(axes, where(rows, collective=collective, grid=grid))
        axes.set(title=_TITLES.get(collective, collective), ylabel="time / floor")
    for axes in panels:
        doubling_along(axes, LENGTH_LABEL, 4)
        axes.margins(y=0.08)
        axes.set_yscale("log")
        decades_along(axes.yaxis, "{:g}".format)
    label_outer(panels, across, same_y=True)
    winners = distinct(rows, "algorithm")
    keys = [Line2D([], [], color="0.4", ls=ls, label=f"{g} PEs") for g, ls in _DASHES.items()]
    keys += [Line2D([], [], ls="", **styles.line(name)) for name in ALGORITHMS if name in winners]
    legend_below(figure, 7, keys)
    return figure


def _line(axes: Axes, rows: Rows) -> None:
    """One grid's line. That of a small grid is named beside it, where its panel is empty."""
    grid, (lengths, ratios) = rows[0]["grid"], points(rows, "length", "ratio")
    axes.plot(lengths, ratios, ls=_DASHES.get(grid, "--"), color="0.4", linewidth=0.8)
    for row in rows:
        (mark,) = axes.plot(row["length"], row["ratio"], **styles.line(row["algorithm"]))
        mark.set_markersize(0.85 * mark.get_markersize())
    if grid not in _DASHES:
        start = lengths[0], ratios[0]
        axes.annotate(grid, start, (-4, 0), textcoords="offset points", ha="right", va="center")


def _grids(collective: str) -> tuple[str, ...]:
    return _SMALL_GRIDS if collective == "all-to-all" else tuple(_DASHES)


def _rows(collective: str) -> Iterator[dict[str, Any]]:
    for grid, length in product(_grids(collective), LENGTHS):
        with suppress(InputError):  # too short for its blocks, or too long for its buffers
            best = plan(collective, grid, length, **_OPTIONS.get(collective, {}))
            if best.request.least_bytes <= best.machine.unreserved_bytes:
                yield _row(best)


def _row(best: Plan) -> dict[str, Any]:
    return {
        "collective": best.collective,
        "grid": str(best.grid),
        "length": best.length,
        "algorithm": best.algorithm,
        "cycles": best.cycles,
        "floor_cycles": best.floor_cycles,
        # A vector of one word may be the root's own piece, and then nothing is sent.
        "ratio": best.cycles / best.floor_cycles if best.floor_cycles else 1.0,
        "basis": best.basis,
    }
