"""Time against the vector's length, on 512 PEs and on 512 x 512."""

from matplotlib.figure import Figure

from waferfold.paper_figures.costing import (
    FEW_LENGTHS,
    LENGTH_LABEL,
    LENGTHS,
    ROOTS,
    SHAPES,
    grid_of,
)
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.sheet import Sheet
from waferfold.paper_figures.time_panels import CAVEAT, draw_times, times

SIDE = 512
HEADING = f"Time against the vector's length. {CAVEAT}", ROOTS
_LENGTHS = {"row": LENGTHS, "square": (*FEW_LENGTHS, LENGTHS[-1])}


def data() -> Rows:
    return times(lambda shape: [(grid_of(shape, SIDE), length) for length in _LENGTHS[shape]])


def draw(rows: Rows, sheet: Sheet) -> Figure:
    names = {shape: f"{grid_of(shape, SIDE)} PEs" for shape in SHAPES}
    return draw_times(rows, sheet, LENGTH_LABEL, lambda row: row["length"], names)
