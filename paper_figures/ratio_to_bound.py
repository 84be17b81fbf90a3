"""Each pattern's five-term cost over the paper's lower bound."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from waferfold.paper_figures.charts import MAP_INCHES, cell_map, ratio_bar
from waferfold.paper_figures.costing import LENGTHS, SIDES, five_term
from waferfold.paper_figures.drawn import Rows, where
from waferfold.paper_figures.sheet import Sheet, label_outer

HEADING = (
    "Reduce on a row: each pattern over the lower bound (modelled: five terms, wse2-ideal).",
)
PATTERNS = ("star", "chain", "tree", "two-phase", "autogen")


def data() -> Rows:
    bound = five_term("lower-bound")
    return [
        {
            "pattern": pattern,
            "pes": SIDES[x],
            "length": LENGTHS[y],
            "cycles": cycles,
            "bound_cycles": bound[y, x],
            "ratio": cycles / bound[y, x],
            "basis": "modelled",
        }
        for pattern in PATTERNS
        for (y, x), cycles in np.ndenumerate(five_term(pattern))
    ]


def draw(rows: Rows, sheet: Sheet) -> Figure:
    across = sheet.across(3, MAP_INCHES)
    turned = across == 1  # five upright maps, one below another, would be taller than a page
    figure, panels = sheet.panels(len(PATTERNS), across, 1.4 if turned else 2.3, below=0.65)
    scale = ScalarMappable(LogNorm(1, 8), "YlGnBu")
    for axes, pattern in zip(panels, PATTERNS, strict=True):
        ratios = np.reshape(
            [row["ratio"] for row in where(rows, pattern=pattern)], (-1, len(SIDES))
        )
        cell_map(axes, LENGTHS, ratios, scale.to_rgba(ratios), turned)
        axes.set_title(f"{pattern}: at worst {ratios.max():,.2f}x")
    label_outer(panels, across, same_y=True)
    ratio_bar(figure, scale, "ratio to the lower bound (modelled)", (1, 1.5, 2, 3, 4, 6, 8))
    return figure
