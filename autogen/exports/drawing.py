"""What every export is made from: who sends to whom, whatever the algorithm."""

from dataclasses import dataclass

from waferfold.autogen.ir.layers import Layer
from waferfold.perfmodel.machine.grid import Grid


@dataclass(frozen=True, eq=False)
class Drawing:
    """`roots` are the PEs to mark: one for a tree, one for each line or block, or none.

    If lines or blocks each work alone, `first` is the drawing of one, which a picture shows.
    """

    title: str
    subtitle: str
    grid: Grid
    roots: tuple[int, ...]
    layers: tuple[Layer, ...]
    first: "Drawing | None" = None
