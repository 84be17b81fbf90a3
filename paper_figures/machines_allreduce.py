"""An allreduce on every machine, against its size."""

from functools import cache

from matplotlib.figure import Figure

from waferfold.api.compare.plot import draw_sizes
from waferfold.api.compare.result import AllreduceComparison
from waferfold.api.compare.run import compare
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.sheet import Sheet
from waferfold.support.pictures import legend_below

HEADING = (
    "Allreduce of 4 B to 1 GiB on each participant (modelled).",
    "Past a PE's memory a wafer works in rounds, with free refills.",
)


def data() -> Rows:
    return [row.to_dict() | {"basis": "modelled"} for row in _compared().rows]


def draw(_: Rows, sheet: Sheet) -> Figure:
    figure = sheet.figure(3.4)
    draw_sizes(axes := figure.subplots(), _compared().series)
    axes.set_xticks([2**power for power in range(5, 31, 5)])
    for line in axes.lines:
        line.set_markersize(5.5 if line.get_marker() == "*" else 3.5)
    legend_below(figure, 4)
    return figure


@cache
def _compared() -> AllreduceComparison:
    return compare("allreduce", bytes="4..1GiB")
