"""Time against the number of PEs, for a vector of 1 KB."""

from matplotlib.figure import Figure

from waferfold.paper_figures.costing import ROOTS, SHAPES, SIDES, grid_of
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.sheet import Sheet
from waferfold.paper_figures.time_panels import CAVEAT, draw_times, times
from waferfold.perfmodel.machine.grid import as_grid

LENGTH = 256
HEADING = f"Time against the PEs, at 1 KB ({LENGTH} words). {CAVEAT}", ROOTS


def data() -> Rows:
    return times(lambda shape: [(grid_of(shape, side), LENGTH) for side in SIDES])


def draw(rows: Rows, sheet: Sheet) -> Figure:
    return draw_times(rows, sheet, "P (PEs)", lambda row: as_grid(row["grid"]).width, SHAPES)
