"""The exact search against the paper's Auto-Gen, both under exact timing."""

from matplotlib.figure import Figure

from waferfold.paper_figures.costing import times
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.gain_maps import draw_gains, gains
from waferfold.paper_figures.sheet import Sheet
from waferfold.perfmodel.machine.grid import Grid

HEADING = (
    "Reduce: optimal against the paper's Auto-Gen (modelled: exact timing).",
    "The large gains on wse2 come from its fitted gap, which Auto-Gen's model leaves out.",
)
_MAPS = ("wse2-ideal", "row"), ("wse2", "row"), ("wse2", "square")


def data() -> Rows:
    return gains(_pair, _MAPS)


def draw(rows: Rows, sheet: Sheet) -> Figure:
    return draw_gains(rows, sheet, _MAPS, (1, 1.2, 1.5, 2, 3))


def _pair(machine: str, grid: Grid, length: int) -> dict[str, float]:
    found = times("reduce", grid, length, ("autogen", "optimal"), machine)
    return {"autogen_cycles": found["autogen"], "optimal_cycles": found["optimal"]}
