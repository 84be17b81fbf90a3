"""A halo for a tile. Neighbours swap edges in the rounds of `halo.py`, straight into ghost cells.

The rows go first. The columns then send whole rows of the array if the corners are wanted, and so
pass on the ghost cells that have just come.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.ir.steps import MOST_STRIDE, RECEIVE, SEND, Steps, in_sequence, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.moves import Motion
from waferfold.autogen.spec.request import Request
from waferfold.autogen.spec.tiles import TileLayout, padded_length
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints
from waferfold.support.errors import NotApplicableError

# For a step to the west or north, and for one the other way: the slices that leave, and those in
# which they land. Each is [slice, word].
_Slices = dict[int, tuple[Ints, Ints]]


@dataclass(frozen=True)
class TileHalo(Stage):
    kind = "tile-halo"
    shares_links = False

    grid: Grid
    tile: Point
    radius: int
    corners: bool

    def phases(self, words: int) -> list[Phase]:
        phases = []
        for line, pes, slices in self._axes(words):
            on_lines = Copies.on_rows if line == "row" else Copies.on_columns
            task = Task(Grid(pes), words, partial(_line_steps, pes, slices))
            phases.append(Phase([on_lines(task, self.grid)], f"edges swap along each {line}"))
        return phases

    def is_rough(self, costs: Costs, is_late: bool) -> bool:
        """Without full duplex, the two PEs of a swap hold each other up."""
        return is_late or not costs.machine.full_duplex

    def code_cycles(self, costs: Costs, words: int) -> int:
        """Each slice is sent and received each way, and each step makes a descriptor."""
        steps = sum(4 * len(slices[1][0]) for *_, slices in self._axes(words))
        return costs.machine.descriptor_cycles * steps

    def describe(self) -> str:
        return "neighbours swap their edges" + (", and pass on the corners" * self.corners)

    def check(self, request: Request, costs: Costs) -> None:
        own = Motion(radius=self.radius, tile=Grid(*self.tile), corners=self.corners)
        if request.motion != own:
            raise NotApplicableError("its stage is for another tile")

    def _axes(self, words: int) -> Iterator[tuple[str, int, _Slices]]:
        """Yield the rows and the columns: their name, their PEs, and what they send."""
        layout = TileLayout.of(Grid(*self.tile), self.radius, words)
        if self.grid.width > 1:
            sides = {way: (layout.edge((way, 0)), layout.ghosts((-way, 0))) for way in (-1, 1)}
            # A descriptor's stride is short, and counts elements even if they are packed.
            is_packed = words < padded_length(Grid(*self.tile), self.radius)
            if layout.pitch <= MOST_STRIDE and not is_packed:
                sides = {way: (left.T, lands.T) for way, (left, lands) in sides.items()}
            yield "row", self.grid.width, sides
        if self.grid.height > 1:
            columns = range(layout.pitch) if self.corners else layout.ghost_columns(0)

            def slices(rows: range) -> Ints:
                cells = layout.cells(columns, rows)
                return cells.reshape(1, -1) if self.corners else cells

            ends = {way: (layout.edge_rows(way), layout.ghost_rows(-way)) for way in (-1, 1)}
            sides = {way: (slices(left), slices(lands)) for way, (left, lands) in ends.items()}
            yield "column", self.grid.height, sides


def _line_steps(pes: int, slices: _Slices) -> Steps:
    lists, everyone = [], np.arange(pes)
    for parity in (0, 1):
        ways = np.where(everyone % 2 == parity, 1, -1)
        sources = np.flatnonzero((everyone + ways >= 0) & (everyone + ways < pes))
        ways, is_back = ways[sources], ways[sources] < 0
        for number, cells in enumerate(slices[1][0]):
            form = {"words": cells.size, "stride": cells[1] - cells[0] if cells.size > 1 else 1}
            left, lands = (
                np.where(is_back, slices[-1][end][number, 0], slices[1][end][number, 0])
                for end in (0, 1)
            )
            # Neighbouring streams of one direction meet at a router, so they alternate.
            channel = sources % 2 + 2 * is_back
            sends = make_steps(sources, action=SEND, offset=left, channel=channel, **form)
            taken = np.arange(sources.size)
            receives = make_steps(
                sources + ways, action=RECEIVE, offset=lands, sender=taken, **form
            )
            lists.append(np.append(sends, receives))
    return in_sequence(pes, lists)
