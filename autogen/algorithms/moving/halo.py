"""A halo exchange between neighbours: first along the rows, and then along the columns.

The PEs of a line pair up, 0 with 1 and 2 with 3, and swap vectors. Then 1 pairs with 2, and so on.
For a wider halo they do that again, each passing on what it last got from its other side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from waferfold.autogen.algorithms.moving.pace import LineTimes, pace_of
from waferfold.autogen.algorithms.recipe import Recipe, joined, summed_terms
from waferfold.autogen.algorithms.stage import STORED_IF_SET, Repeat, Stage
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.steps import (
    INPUT,
    OUTPUT,
    RECEIVE,
    SEND,
    Steps,
    check_size,
    in_sequence,
    make_steps,
    tiled,
)
from waferfold.autogen.spec.moves import Motion, halo_slots
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Halo(Stage):
    kind = "halo"
    moves_words = True
    any_length = True
    counts_stalls = True

    grid: Grid
    radius: int
    all_sides: bool = field(default=False, metadata=STORED_IF_SET)  # as in `Motion`

    def steps(self, words: int) -> Steps:
        lines = [(self._line_steps(pes.shape[1], way, words), pes) for _, way, pes in self._sides()]
        check_size(sum(steps.size * len(pes) for steps, pes in lines))
        return joined(self.grid, [tiled(steps, pes) for steps, pes in lines])

    def cycles(self, costs: Costs, words: int) -> float:
        """All the PEs of a column end their rows' work at once, so the two times add."""
        pace, total = pace_of(costs, words), 0.0
        for _, _, pes in self._sides():
            line = LineTimes(pace, np.zeros(pes.shape[1]))
            for _, sources, targets in _rounds(pes.shape[1], self.radius):
                line.run_round(sources, targets, words)
            total += float(line.ready.max())
        return total - pace.gap

    def late_cycles(self, costs: Costs, words: int, starts: Floats) -> float:
        """Lay the lines end to end and time them together, since late starts make them differ."""
        pace, ready = pace_of(costs, words), starts.copy()
        for _, _, pes in self._sides():
            lines, firsts = LineTimes(pace, ready[pes].ravel()), np.arange(0, pes.size, len(pes[0]))
            for _, *ends in _rounds(pes.shape[1], self.radius):
                sources, targets = (np.add.outer(firsts, each).ravel() for each in ends)
                lines.run_round(sources, targets, words)
            ready[pes] = lines.ready.reshape(pes.shape)
        return float(ready.max()) - pace.gap

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        parts = []
        for _, _, pes in self._sides():
            lines, count = pes.shape
            _, sources, targets = zip(*_rounds(count, self.radius), strict=True)
            ports = [np.bincount(np.concatenate(ends)) for ends in (sources, targets)]
            energy, busiest = words * lines * ports[0].sum(), max(port.max() for port in ports)
            reach, links = min(self.radius, count - 1), 2 * (count - 1) * lines
            parts.append(costs.terms(words, reach, reach, energy, words * busiest, links))
        return summed_terms(parts, sum(part.links for part in parts))

    def layers(self, costs: Costs, words: int) -> list[Layer]:
        layers = []
        for name, _, pes in self._sides():
            first, second = pes[:, :-1].ravel(), pes[:, 1:].ravel()
            sources, targets = np.append(first, second), np.append(second, first)
            label = "neighbours swap" if self.grid.is_line else f"neighbours swap along the {name}"
            layers.append(Layer(label, sources, targets, np.zeros_like(sources)))
        return layers

    def repeats(self) -> tuple[Repeat, Repeat]:
        return Repeat(self.radius + 1, 2), Repeat(self.radius + 1, 2)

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
    stages = (Halo(grid, motion.radius, motion.all_sides),) if grid.size > 1 else ()
    return Recipe(grid, (0, 0), stages)
