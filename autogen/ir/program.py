"""A fabric program: what the hardware is told, with no trace of the algorithm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.steps import ADDS, SLICE_COLUMNS, Buffers
from waferfold.perfmodel.grid import Grid

# A router's ports. The first four are its links, and port ^ 1 is the opposite one.
EAST, WEST, SOUTH, NORTH, RAMP = range(5)
PORT_NAMES = ("east", "west", "south", "north", "ramp")

# For `words` words, the router passes `color` from the port `source` to each port in the bit set
# `targets`. Then it switches to its next route for that colour.
ROUTE = np.dtype(
    [
        ("pe", np.int32),
        ("color", np.int32),
        ("source", np.int32),
        ("targets", np.int32),
        ("words", np.int64),
    ]
)

# A schedule's step, with colours (-1 for none) in place of its sender. A stream of lower `rank` is
# consumed earlier, which matters only to links that are set to favour it.
SHARED_COLUMNS = ("pe", "action", *SLICE_COLUMNS, "after")
PE_STEP = np.dtype(
    [(name, np.int32) for name in (*SHARED_COLUMNS, "in_color", "out_color", "rank")]
)


@dataclass(frozen=True, eq=False)
class FabricProgram:
    """`routes` are sorted by PE and colour, and in their order within each.
    `steps` lists each PE's steps in their order, and matches its schedule's index for index.
    """

    grid: Grid
    buffers: Buffers
    routes: NDArray[Any]
    steps: NDArray[Any]

    @property
    def words(self) -> int:
        """The length of a PE's vector."""
        return self.buffers.input

    @cached_property
    def colors(self) -> list[int]:
        """Every colour that a route or a step names."""
        named = (self.routes["color"], self.steps["in_color"], self.steps["out_color"])
        return [
            color for color, uses in enumerate(np.bincount(np.concatenate(named) + 1)[1:]) if uses
        ]

    @property
    def route_positions(self) -> int:
        """The most different routes that one colour has at one router. They come in any order."""
        routes = self.routes
        switches = routes["pe"].astype(np.int64) << 16 | routes["color"]
        keys = np.sort(switches << 8 | routes["source"] << 5 | routes["targets"])
        distinct = keys[np.diff(keys, prepend=-1) != 0] >> 8
        return int(np.diff(np.flatnonzero(np.diff(distinct, prepend=-1, append=-1))).max(initial=0))

    @property
    def fan_in(self) -> int:
        """The most streams that one PE adds."""
        adding = self.steps["pe"][self.steps["action"] & ADDS > 0]
        return int(np.bincount(adding, minlength=1).max())

    @property
    def link_hops(self) -> int:
        """Words times the links that each crosses, if every route is used up."""
        links = np.bitwise_count(self.routes["targets"] & ~(1 << RAMP))
        return int(np.sum(self.routes["words"] * links))
