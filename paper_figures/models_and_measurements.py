"""Both cost models and the simulator, against published timings of a reduce on 512 PEs."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from waferfold.autogen.exports import styles
from waferfold.paper_figures.costing import LENGTH_LABEL
from waferfold.paper_figures.drawn import Rows, distinct, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.paper_figures.study_rows import as_data, rows_of
from waferfold.support.pictures import GREY, decades_along, doubling_along, legend_below

_SERIES: dict[str, tuple[str, dict[str, Any]]] = {
    "measured_cycles": ("measured", {"ls": "", "marker": "o", "mfc": "none", "ms": 6}),
    "simulated_cycles": ("simulated", {"ls": "", "marker": "+", "ms": 4}),
    "modelled_cycles": ("exact timing (modelled)", {"ls": "-"}),
    "modelled_five_term_cycles": ("five terms (modelled)", {"ls": "--"}),
}
HEADING = (
    "Reduce on a row of 512 PEs: the models against the measurements.",
    "Measured by P. Luczynski on Cerebras's fabric simulator. The gap and launch are fitted "
    "to these points.",
)


def data() -> Rows:
    return as_data(rows_of("wse2-reduce"), "algorithm", "length", *_SERIES)


def draw(rows: Rows, sheet: Sheet) -> Figure:
    algorithms = distinct(rows, "algorithm")
    count = len(algorithms)
    if is_wide := sheet.across(count, 1.35) == count:
        figure = sheet.figure(3.4)
        pairs = figure.subplots(2, count, height_ratios=(3, 2)).T
    else:
        figure = sheet.figure(2.3 * count + 0.4)
        pairs = figure.subplots(2 * count, height_ratios=(3, 2) * count).reshape(count, 2)
    for (above, below), algorithm in zip(pairs, algorithms, strict=True):
        above.sharey(pairs[0, 0])
        below.sharey(pairs[0, 1])
        own = where(rows, algorithm=algorithm)
        lengths, colour = [row["length"] for row in own], styles.colour(algorithm)
        measured = np.array([row["measured_cycles"] for row in own])
        below.axhline(0, color=GREY, linewidth=0.6)
        for key, (_, style) in _SERIES.items():
            cycles = np.array([row[key] for row in own])
            above.loglog(lengths, cycles, color=colour, **style)
            if key != "measured_cycles":
                below.plot(lengths, 100 * (cycles / measured - 1), color=colour, **style)
        above.set(title=algorithm, ylabel="time (cycles)")
        below.set_ylabel("error (%)")
        for axes in (above, below):
            doubling_along(axes, LENGTH_LABEL, 6 if sheet.inches > 6 or not is_wide else 4)
        above.tick_params(labelbottom=False)
    decades_along(pairs[0, 0].yaxis)
    label_outer(figure.axes, count if is_wide else 1, same_y=True)
    figure.align_ylabels()
    keys = [Line2D([], [], color="k", label=name, **style) for name, style in _SERIES.values()]
    legend_below(figure, handles=keys)
    return figure
