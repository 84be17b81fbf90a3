"""What an allreduce gains when the search may choose its root."""

from waferfold.paper_figures.costing import times
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.gain_maps import draw_gains
from waferfold.perfmodel.machine.grid import Grid


def draw() -> Drawn:
    title = "Allreduce by the optimal tree: a free root against a corner (modelled: exact timing)"
    return draw_gains(title, _pair, (("wse2", "row"), ("wse2", "square")), (1, 1.2, 1.5, 2))


def _pair(machine: str, grid: Grid, length: int) -> dict[str, float]:
    return {
        column: times("allreduce", grid, length, ("optimal",), machine, root)["optimal"]
        for column, root in (("corner_cycles", (0, 0)), ("free_cycles", None))
    }
