"""The two machines of WSE-3 against two allreduces that were timed on a real CS-3."""

from matplotlib.figure import Figure

from waferfold.paper_figures.drawn import Rows, where
from waferfold.paper_figures.sheet import Sheet
from waferfold.paper_figures.study_rows import MEASURED, as_data, points, rows_of
from waferfold.support.pictures import BLUE, GREY, VERMILION, count_along, legend_below
from waferfold.validation.studies.cs3 import SMALL_TILE

_MACHINES = {"modelled_cycles": ("wse3-hardware", BLUE), "wse3_cycles": ("wse3", VERMILION)}
HEADING = (
    "Allreduce on a column of a real CS-3: the two machines against the measurements.",
    "Measured by GitHub user Wang-oss-tech, at Argonne. Each time also holds a local product.",
)


def data() -> Rows:
    rows = rows_of("cs3-chain", "cs3-tree")
    return as_data(rows, "study", "grid", "pes", "length", "measured_cycles", *_MACHINES)


def draw(rows: Rows, sheet: Sheet) -> Figure:
    figure, (by_pes, by_tile) = sheet.panels(2, sheet.across(2, 2.65), 2.1, below=0.2)
    chain, tree = where(rows, study="cs3-chain", length=6), where(rows, study="cs3-tree")

    by_pes.plot(*points(chain, "pes", "measured_cycles"), color="k", label="measured", **MEASURED)
    by_tile.axhspan(-5, 5, color=GREY, alpha=0.15, linewidth=0, label="within 5%")
    by_tile.axvline(SMALL_TILE + 1, color=GREY, linewidth=0.8, ls=":")
    for key, (name, colour) in _MACHINES.items():
        by_pes.plot(*points(chain, "pes", key), color=colour, label=f"{name} (modelled)")
        errors = [100 * (row[key] / row["measured_cycles"] - 1) for row in tree]
        by_tile.semilogx([row["length"] for row in tree], errors, "o", color=colour, ms=3)
    by_pes.set(title="the SDK library's chain, at length 6", xlabel="PEs", ylabel="time (cycles)")
    by_pes.set_ylim(bottom=0)
    count_along(by_pes.yaxis, 6)
    by_tile.set(
        title=f"WaferLLM's tree: judged on tiles of up to {SMALL_TILE}",
        xlabel="side of the tile, and length of the vector",
        ylabel="error (% of measured)",
    )
    by_tile.set_xticks(ticks := [8, 12, 24, 60, 120], map(str, ticks))
    by_tile.minorticks_off()
    legend_below(figure)
    return figure
