"""The fastest allreduce by region: among the paper's fixed patterns, and among all."""

from itertools import product

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from waferfold.autogen.algorithms.table import ALGORITHMS, is_costed_only
from waferfold.autogen.exports import styles
from waferfold.paper_figures import costing
from waferfold.paper_figures.charts import MAP_INCHES, cell_map
from waferfold.paper_figures.costing import FEW_LENGTHS, SHAPES, SIDES
from waferfold.paper_figures.drawn import Rows, distinct, where
from waferfold.paper_figures.sheet import Sheet, label_outer
from waferfold.support.pictures import legend_below

HEADING = (
    "The fastest allreduce, and its speed-up over the chain (modelled on wse2).",
    "Above, every root is in a corner, as in the paper. Below, each has its best, the chain too.",
)
_PAPERS = "the paper's patterns"
_OURS = tuple(name for name in ALGORITHMS if not is_costed_only(name))
FIELDS = {_PAPERS: costing.PAPERS_PATTERNS, "every algorithm": _OURS}


def data() -> Rows:
    rows = []
    for field, shape, length, side in product(FIELDS, SHAPES, FEW_LENGTHS, SIDES):
        grid, fair = costing.grid_of(shape, side), field != _PAPERS
        times = costing.times("allreduce", grid, length, FIELDS[field], best_root=fair)
        # A tie goes to a fixed pattern: the search has then only found that pattern again.
        cycles, _, winner = min((t, ALGORITHMS[n].traits.searched, n) for n, t in times.items())
        rows.append(
            {
                "among": field,
                "grid": str(grid),
                "length": length,
                "algorithm": winner,
                "cycles": cycles,
                "roots": "best" if fair else "corner",
                "chain_cycles": times["chain"],
                "speedup": times["chain"] / cycles,
                "basis": "modelled",
            }
        )
    return rows


def draw(rows: Rows, sheet: Sheet) -> Figure:
    across = sheet.across(2, MAP_INCHES)
    figure, panels = sheet.panels(4, across, 1.55, below=0.4)
    for axes, (field, shape) in zip(panels, product(FIELDS, SHAPES), strict=True):
        own, size = costing.of_shape(where(rows, among=field), shape), (-1, len(SIDES))
        gains = np.reshape([row["speedup"] for row in own], size)
        colours = np.reshape([to_rgba(styles.colour(row["algorithm"])) for row in own], (*size, 4))
        cell_map(axes, FEW_LENGTHS, gains, colours)
        axes.set_title(f"{field}, on {SHAPES[shape]}")
    label_outer(panels, across, same_y=True)
    winners = distinct(rows, "algorithm")
    keys = [Patch(color=styles.colour(name), label=name) for name in ALGORITHMS if name in winners]
    legend_below(figure, 5, keys)
    return figure
