"""A lean chain reduce against each machine, with other code's launch and with its own."""

from matplotlib.figure import Figure

from waferfold.paper_figures.drawn import Rows, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.paper_figures.study_rows import MEASURED, as_data, points, rows_of
from waferfold.support.pictures import BLUE, VERMILION, legend_below

_LENGTH = 32
_MODELS = {
    "modelled_cycles": ("with the launch of Luczynski's kernels (modelled)", VERMILION),
    "lean_cycles": ("with a launch fitted to these points (modelled)", BLUE),
}
HEADING = (
    f"A lean chain reduce of {_LENGTH} words: the launch belongs to the code.",
    "Measured on Cerebras's fabric simulator, by GitHub user ozzyozbourne.",
)


def data() -> Rows:
    columns = "machine", "grid", "pes", "length", "measured_cycles"
    return as_data(rows_of("lean-chain"), *columns, *_MODELS)


def draw(rows: Rows, sheet: Sheet) -> Figure:
    figure, panels = sheet.panels(2, 2, 1.9, below=0.2)
    panels[1].sharey(panels[0])
    for axes, machine in zip(panels, ("wse2", "wse3"), strict=True):
        own = where(rows, machine=machine, length=_LENGTH)
        axes.plot(*points(own, "pes", "measured_cycles"), color="k", label="measured", **MEASURED)
        for key, (label, colour) in _MODELS.items():
            axes.plot(*points(own, "pes", key), color=colour, label=label)
        axes.set(title=machine, xlabel="PEs", ylabel="time (cycles)")
    panels[0].set_ylim(bottom=0)
    label_outer(panels, 2, same_y=True)
    legend_below(figure)
    return figure
