"""Where a split reduce beats the best single tree, and by how much."""

from waferfold.paper_figures.costing import LENGTHS, times
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.gain_maps import draw_gains
from waferfold.perfmodel.machine.grid import Grid


def draw() -> Drawn:
    title = "Reduce: split against the best single tree (modelled: exact timing)"
    panels = ("wse2-ideal", "square"), ("wse2", "square")
    return draw_gains(title, _pair, panels, (0.7, 0.85, 1, 1.2, 1.4, 1.6), LENGTHS[3::2])


def _pair(machine: str, grid: Grid, length: int) -> dict[str, float]:
    # The optimal tree is at least as fast as every other single tree but the snake.
    found = times("reduce", grid, length, ("optimal", "snake", "split"), machine)
    return {"tree_cycles": min(found["optimal"], found["snake"]), "split_cycles": found["split"]}
