"""What an allreduce gains when the search may choose its root."""

from matplotlib.figure import Figure

from waferfold.paper_figures.costing import times
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.gain_maps import draw_gains, gains
from waferfold.paper_figures.sheet import Sheet
from waferfold.perfmodel.machine.grid import Grid

HEADING = ("Allreduce by the optimal tree: a free root against a corner (modelled: exact timing).",)
_MAPS = ("wse2", "row"), ("wse2", "square")


def data() -> Rows:
    return gains(_pair, _MAPS)


def draw(rows: Rows, sheet: Sheet) -> Figure:
    return draw_gains(rows, sheet, _MAPS, (1, 1.2, 1.5, 2))


def _pair(machine: str, grid: Grid, length: int) -> dict[str, float]:
    return {
        column: times("allreduce", grid, length, ("optimal",), machine, root)["optimal"]
        for column, root in (("corner_cycles", (0, 0)), ("free_cycles", None))
    }
