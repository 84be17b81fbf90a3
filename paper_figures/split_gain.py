"""Where a split reduce beats the best single tree, and by how much."""

from matplotlib.figure import Figure

from waferfold.paper_figures.costing import LENGTHS, times
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.gain_maps import draw_gains, gains
from waferfold.paper_figures.sheet import Sheet
from waferfold.perfmodel.machine.grid import Grid

HEADING = ("Reduce: split against the best single tree (modelled: exact timing).",)
_MAPS = ("wse2-ideal", "square"), ("wse2", "square")


def data() -> Rows:
    return gains(_pair, _MAPS, LENGTHS[3::2])


def draw(rows: Rows, sheet: Sheet) -> Figure:
    return draw_gains(rows, sheet, _MAPS, (0.7, 0.85, 1, 1.2, 1.4, 1.6))


def _pair(machine: str, grid: Grid, length: int) -> dict[str, float]:
    # The optimal tree is at least as fast as every other single tree but the snake.
    found = times("reduce", grid, length, ("optimal", "snake", "split"), machine)
    return {"tree_cycles": min(found["optimal"], found["snake"]), "split_cycles": found["split"]}
