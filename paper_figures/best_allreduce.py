"""The fastest allreduce by region: among the paper's fixed patterns, and among all."""

from itertools import product

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from waferfold.autogen.algorithms.table import ALGORITHMS, is_costed_only
from waferfold.autogen.exports import styles
from waferfold.paper_figures import costing
from waferfold.paper_figures.charts import cell_map
from waferfold.paper_figures.costing import FEW_LENGTHS, SHAPES, SIDES
from waferfold.paper_figures.drawn import Drawn
from waferfold.support.pictures import titled

_PAPERS = "the paper's patterns"
_OURS = tuple(name for name in ALGORITHMS if not is_costed_only(name))
FIELDS = {_PAPERS: costing.PAPERS_PATTERNS, "every algorithm": _OURS}
_ROOTS = (
    "Above, every root is in a corner, as in the paper. Below, each has its best, the chain too."
)


def draw() -> Drawn:
    title = "The fastest allreduce, and its speed-up over the chain (modelled on wse2)"
    figure, rows = titled(title, 10, 7, _ROOTS), []
    for axes, (field, shape) in zip(
        figure.subplots(2, 2).flat, product(FIELDS, SHAPES), strict=True
    ):
        size = len(FEW_LENGTHS), len(SIDES)
        gains, colours = np.empty(size), np.empty((*size, 4))
        for y, x in np.ndindex(*size):
            grid = costing.grid_of(shape, SIDES[x])
            fair = field != _PAPERS
            times = costing.times("allreduce", grid, FEW_LENGTHS[y], FIELDS[field], best_root=fair)
            # A tie goes to a fixed pattern: the search has then only found that pattern again.
            cycles, _, winner = min((t, ALGORITHMS[n].traits.searched, n) for n, t in times.items())
            gains[y, x], colours[y, x] = times["chain"] / cycles, to_rgba(styles.colour(winner))
            rows.append(
                {
                    "among": field,
                    "grid": str(grid),
                    "length": FEW_LENGTHS[y],
                    "algorithm": winner,
                    "cycles": cycles,
                    "roots": "best" if fair else "corner",
                    "chain_cycles": times["chain"],
                    "basis": "modelled",
                }
            )
        cell_map(axes, SIDES, FEW_LENGTHS, gains, colours)
        axes.set_title(f"{field}, on {SHAPES[shape]}")
    winners = {row["algorithm"] for row in rows}
    keys = [Patch(color=styles.colour(name), label=name) for name in ALGORITHMS if name in winners]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    return Drawn(figure, rows)
