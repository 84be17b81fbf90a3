"""A halo exchange between neighbours: first along the rows, and then along the columns.

The PEs of a line pair up, 0 with 1 and 2 with 3, and swap vectors. Then 1 pairs with 2, and so on.
For a wider halo they do that again, each passing on what it last got from its other side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.moving.tile_halo import TileHalo
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import STORED_IF_SET, Stage
from waferfold.autogen.analysis.pace import LineTimes, pace_of
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.ir.steps import (
    INPUT,
    OUTPUT,
    RECEIVE,
    SEND,
    Steps,
    in_sequence,
    make_steps,
)
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.moves import Motion, halo_slots
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Halo(Stage):
    kind = "halo"
    moves_words = True
    any_length = True
    shares_links = False

    grid: Grid
    radius: int
    all_sides: bool = field(default=False, metadata=STORED_IF_SET)  # as in `Motion`

    def phases(self, words: int) -> list[Phase]:
        phases = []
        for _, way, pes in self._sides():
            steps = partial(self._line_steps, pes.shape[1], way, words)
            task = Task(Grid(pes.shape[1]), words, steps, timing=partial(self._times, words))
            phases.append(Phase([Copies.on_lines(task, self.grid, pes)]))
        return phases

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        layers = []
        for name, _, pes in self._sides():
            first, second = pes[:, :-1].ravel(), pes[:, 1:].ravel()
            sources, targets = np.append(first, second), np.append(second, first)
            label = "neighbours swap" if self.grid.is_line else f"neighbours swap along the {name}"
            layers.append(Layer(label, sources, targets, np.zeros_like(sources)))
        return layers

    def describe(self) -> str:
        rounds = [
            f"{quantity(len(list(_rounds(pes.shape[1], self.radius))), 'round')} along the "
            + (name if not self.grid.is_line else "line")
            for name, _, pes in self._sides()
        ]
        return f"neighbours swap vectors, in {' and then '.join(rounds)}"

    def check(self, request: Request, costs: Costs) -> None:
        if request.collective != "halo" or request.motion != self._motion:
            raise NotApplicableError(f"its stage is for a halo of radius {self.radius}")
        if self.grid.size == 1:
            raise NotApplicableError("one PE has no neighbours")

    @property
    def _motion(self) -> Motion:
        return Motion(radius=self.radius, all_sides=self.all_sides)

    def _sides(self) -> Iterator[tuple[str, Point, Ints]]:
        """The rows and the columns: their name, one hop along them, and their PEs as [line, PE]."""
        pes = np.arange(self.grid.size).reshape(self.grid.height, self.grid.width)
        for name, way, lines in (("rows", (1, 0), pes), ("columns", (0, 1), pes.T)):
            if lines.shape[1] > 1:
                yield name, way, lines

    def _times(self, words: int, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        """Time a line with its stalls. The runs are laid end to end, and timed together."""
        pace, pes = pace_of(costs, words), ready.shape[1]
        lines, firsts = LineTimes(pace, ready.ravel() / pace.word), np.arange(0, ready.size, pes)
        for _, *ends in _rounds(pes, self.radius):
            sources, targets = (np.add.outer(firsts, each).ravel() for each in ends)
            lines.run_round(sources, targets, words)
        free = lines.ready.reshape(ready.shape) * pace.word
        return free, free.max(axis=1) - costs.gap(words)

    def _line_steps(self, pes: int, way: Point, words: int) -> Steps:
        slots, rounds = halo_slots(self.grid, self._motion), []

        def offsets(away: Ints) -> Ints:
            """Return the offsets of the vectors of the PEs that far `away`; 0 for a PE's own."""
            found = [slots.index((way[0] * n, way[1] * n)) if n else 0 for n in away.tolist()]
            return np.asarray(np.array(found) * words)

        for hop, sources, targets in _rounds(pes, self.radius):
            back = sources - targets
            sends = make_steps(
                sources,
                action=SEND,
                words=words,
                buffer=OUTPUT if hop > 1 else INPUT,
                offset=offsets(back * (hop - 1)),
                # Neighbouring streams of one direction meet at a router, so they alternate.
                channel=sources % 2 + 2 * (back > 0),
            )
            receives = make_steps(
                targets,
                action=RECEIVE,
                words=words,
                buffer=OUTPUT,
                offset=offsets(back * hop),
                sender=np.arange(sources.size),
            )
            rounds.append(np.append(sends, receives))
        return in_sequence(pes, rounds)


def _rounds(pes: int, radius: int) -> Iterator[tuple[int, Ints, Ints]]:
    """For each round on a line: which hop its vectors make, and who sends them to whom."""
    sources = np.arange(pes)
    for hop in range(1, radius + 1):
        for parity in (0, 1):
            way = np.where(sources % 2 == parity, 1, -1)
            targets, owners = sources + way, sources - way * (hop - 1)
            exists = (np.minimum(targets, owners) >= 0) & (np.maximum(targets, owners) < pes)
            if exists.any():
                yield hop, sources[exists], targets[exists]


def halo_recipe(request: Request, _: Costs) -> Recipe:
    grid, motion = request.scope, request.motion
    stage: Stage = Halo(grid, motion.radius, motion.all_sides)
    if (tile := motion.tile) is not None:
        stage = TileHalo(grid, (tile.width, tile.height), motion.radius, motion.corners)
    return Recipe(grid, (0, 0), (stage,) if grid.size > 1 else ())
