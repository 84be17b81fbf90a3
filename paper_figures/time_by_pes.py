"""Time against the number of PEs, for a vector of 1 KB."""

from waferfold.paper_figures.costing import SHAPES, SIDES, grid_of
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.time_panels import draw_times
from waferfold.perfmodel.machine.grid import Grid

LENGTH = 256


def draw() -> Drawn:
    return draw_times(f"Time against the PEs, at 1 KB ({LENGTH} words)", "P (PEs)", _points)


def _points(shape: str) -> tuple[str, dict[int, tuple[Grid, int]]]:
    return SHAPES[shape], {side: (grid_of(shape, side), LENGTH) for side in SIDES}
