"""How near the best plan comes to the floor, for every collective."""

from itertools import product
from typing import Any

from matplotlib.lines import Line2D

from waferfold.api.plan.run import plan
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.collectives import COLLECTIVES
from waferfold.autogen.exports import styles
from waferfold.paper_figures.costing import LENGTH_LABEL, LENGTHS
from waferfold.paper_figures.drawn import Drawn
from waferfold.support.pictures import doubling_along, titled

_LINES = {"512x1": "-", "128x128": ":"}


def draw() -> Drawn:
    title = "The best plan's time over the floor (modelled on wse2)"
    figure = titled(title, 12, 6.2, "A marker shows the algorithm. A root is at 0,0, or is free.")
    rows = [_row(*point) for point in product(COLLECTIVES, _LINES, LENGTHS)]
    *panels, spare = figure.subplots(2, 4, sharey=True).flat
    for axes, collective in zip(panels, COLLECTIVES, strict=True):
        for grid, dashes in _LINES.items():
            own = [row for row in rows if (row["collective"], row["grid"]) == (collective, grid)]
            axes.plot(LENGTHS, [row["ratio"] for row in own], dashes, color="0.4", linewidth=1)
            for row in own:
                axes.plot(row["length"], row["ratio"], **styles.line(row["algorithm"]))
        axes.set_xscale("log")
        doubling_along(axes, LENGTH_LABEL)
        axes.set_title(collective)
    for axes in panels[::4]:
        axes.set_ylabel("time / floor")
    winners = {row["algorithm"] for row in rows}
    keys = [Line2D([], [], color="0.4", ls=way, label=f"{g} PEs") for g, way in _LINES.items()]
    keys += [Line2D([], [], ls="", **styles.line(name)) for name in ALGORITHMS if name in winners]
    spare.legend(handles=keys, loc="center", frameon=False)
    spare.set_axis_off()
    return Drawn(figure, rows)


def _row(collective: str, grid: str, length: int) -> dict[str, Any]:
    best = plan(collective, grid, length)
    return {
        "collective": collective,
        "grid": grid,
        "length": length,
        "algorithm": best.algorithm,
        "cycles": best.cycles,
        "floor_cycles": best.floor_cycles,
        # A vector of one word may be the root's own piece, and then nothing is sent.
        "ratio": best.cycles / best.floor_cycles if best.floor_cycles else 1.0,
        "basis": "modelled",
    }
