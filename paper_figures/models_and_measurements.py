"""Both cost models and the simulator, against published timings of a reduce on 512 PEs."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from waferfold.autogen.exports import styles
from waferfold.paper_figures.costing import LENGTH_LABEL
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.study_rows import as_data, rows_of
from waferfold.support.pictures import GREY, decades_along, doubling_along, titled

_SERIES: dict[str, tuple[str, dict[str, Any]]] = {
    "measured_cycles": ("measured", {"ls": "", "marker": "o", "mfc": "none", "ms": 8}),
    "simulated_cycles": ("simulated", {"ls": "", "marker": "+", "ms": 5}),
    "modelled_cycles": ("exact timing (modelled)", {"ls": "-"}),
    "modelled_five_term_cycles": ("five terms (modelled)", {"ls": "--"}),
}


def draw() -> Drawn:
    rows = rows_of("wse2-reduce")
    figure = titled(
        "Reduce on a row of 512 PEs: the models against the measurements",
        12,
        6,
        "Measured by P. Luczynski on Cerebras's fabric simulator. The gap and launch are fitted "
        "to these points.",
    )
    algorithms = dict.fromkeys(row["algorithm"] for row in rows)
    panels = figure.subplots(2, len(algorithms), sharey="row", height_ratios=(3, 2))
    for (above, below), algorithm in zip(panels.T, algorithms, strict=True):
        own = [row for row in rows if row["algorithm"] == algorithm]
        lengths, colour = [row["length"] for row in own], styles.colour(algorithm)
        measured = np.array([row["measured_cycles"] for row in own])
        below.axhline(0, color=GREY, linewidth=0.6)
        for key, (_, style) in _SERIES.items():
            cycles = np.array([row[key] for row in own])
            above.loglog(lengths, cycles, color=colour, **style)
            if key != "measured_cycles":
                below.plot(lengths, 100 * (cycles / measured - 1), color=colour, **style)
        above.set_title(algorithm)
        for axes in (above, below):
            doubling_along(axes, LENGTH_LABEL)
    decades_along(panels[0, 0].yaxis)
    panels[0, 0].set_ylabel("time (cycles)")
    panels[1, 0].set_ylabel("error (% of measured)")
    keys = [Line2D([], [], color="k", label=name, **style) for name, style in _SERIES.values()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return Drawn(figure, as_data(rows, "algorithm", "length", *_SERIES))
