"""A lean chain reduce against each machine, with other code's launch and with its own."""

from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.study_rows import MEASURED, as_data, points, rows_of
from waferfold.support.pictures import BLUE, VERMILION, legend_below, titled

_LENGTH = 32
_MODELS = {
    "modelled_cycles": ("with the launch of Luczynski's kernels (modelled)", VERMILION),
    "lean_cycles": ("with a launch fitted to these points (modelled)", BLUE),
}


def draw() -> Drawn:
    figure = titled(
        f"A lean chain reduce of {_LENGTH} words: the launch belongs to the code",
        9,
        3.8,
        "Measured on Cerebras's fabric simulator, by GitHub user ozzyozbourne.",
    )
    rows = rows_of("lean-chain")
    for axes, machine in zip(figure.subplots(1, 2, sharey=True), ("wse2", "wse3"), strict=True):
        own = [row for row in rows if (row["machine"], row["length"]) == (machine, _LENGTH)]
        axes.plot(*points(own, "pes", "measured_cycles"), color="k", label="measured", **MEASURED)
        for key, (label, colour) in _MODELS.items():
            axes.plot(*points(own, "pes", key), color=colour, label=label)
        axes.set(title=machine, xlabel="PEs", ylabel="time (cycles)")
    figure.axes[0].set_ylim(bottom=0)
    legend_below(figure)
    return Drawn(figure, as_data(rows, "machine", "grid", "length", "measured_cycles", *_MODELS))
