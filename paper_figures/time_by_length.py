"""Time against the vector's length, on 512 PEs and on 512 x 512."""

from waferfold.paper_figures.costing import FEW_LENGTHS, LENGTH_LABEL, LENGTHS, grid_of
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.time_panels import draw_times
from waferfold.perfmodel.machine.grid import Grid

SIDE = 512


def draw() -> Drawn:
    return draw_times("Time against the vector's length", LENGTH_LABEL, _points)


def _points(shape: str) -> tuple[str, dict[int, tuple[Grid, int]]]:
    grid = grid_of(shape, SIDE)
    lengths = LENGTHS if grid.is_line else (*FEW_LENGTHS, LENGTHS[-1])
    return f"{grid} PEs", {length: (grid, length) for length in lengths}
