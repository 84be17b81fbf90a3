"""An all-to-all as a stage of a recipe: one form for the columns, and then one for the rows.

A *form* says how one line does its all-to-all: see `form.py`.

On a rectangle each column first brings every block to the row of its target, in scratch. The rows
then read that, and write the output, by columns, so that no PE has to reorder its blocks.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from waferfold.autogen.algorithms.moving import block_ring
from waferfold.autogen.algorithms.moving.block_ring import BlockRing
from waferfold.autogen.algorithms.moving.form import Form
from waferfold.autogen.algorithms.moving.pace import pace_of
from waferfold.autogen.algorithms.moving.timing import form_times
from waferfold.autogen.algorithms.recipe import joined, summed_terms
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.analysis import views
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.steps import INPUT, OUTPUT, SCRATCH, Steps, tiled
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import InputError, NotApplicableError


@dataclass(frozen=True)
class AllToAll(Stage):
    """An all-to-all on a grid. A line has only one of the two forms, and one PE counts as a row."""

    kind = "all-to-all"
    moves_words = True
    counts_stalls = True

    grid: Grid
    columns: Form | None = None
    rows: Form | None = None

    def steps(self, words: int) -> Steps:
        phases = list[Steps]()
        for _, form, pes in self._lines():
            steps = form.steps(words // form.pes)
            if not self.grid.is_line:
                _through_scratch(steps, form, words, is_first=not phases)
            phases.append(tiled(steps, pes))
        return joined(self.grid, phases)

    def cycles(self, costs: Costs, words: int) -> float:
        """All the PEs of a row end their columns' work at once, so the two times add."""
        return self._timed(costs, words, ())

    def late_cycles(self, costs: Costs, words: int, starts: Floats) -> float:
        """On a rectangle, each PE is taken to start as late as any in its row."""
        _, _, pes = next(self._lines())
        return self._timed(costs, words, tuple(starts[pes].max(axis=0).tolist()))

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        parts = []
        for _, form, pes in self._lines():
            line = Task(Grid(form.pes), words, form.steps(words // form.pes), words)
            # In a ring a PE's own block goes all the way round. Any other is sent just once.
            ring = form.longest_ring
            chain = max(ring, 1), max(2 * (ring - 1), form.pes - 1 if ring < form.pes else 0)
            one = views.terms_with_chain(line, costs, chain)
            counts = one.energy * len(pes), one.contention, one.links * len(pes)
            parts.append(costs.terms(words, *chain, *counts))
        return summed_terms(parts, sum(part.links for part in parts))

    def layers(self, costs: Costs, words: int) -> list[Layer]:
        """Draw a multicast as one arrow, since one for each pair of PEs would hide the rest."""
        pace, began, layers = pace_of(costs, words // self.grid.size), costs.launch, []
        for name, form, pes in self._lines():
            ended, starts = form_times(form, pace, words // form.pes, ())
            multicasts, rings = list[tuple[int, int, float]](), list[tuple[int, int, float]]()
            for part, start in zip(form.parts(), starts, strict=True):
                if isinstance(part, BlockRing):
                    rings += [(*ends, start) for ends in zip(*part.links, strict=True)]
                else:
                    multicasts += [(*each.ends, start) for each in part if len(set(each.ends)) > 1]
            where = "" if self.grid.is_line else f"{name}: "
            for label, streams in (("multicasts, end to end", multicasts), ("rings", rings)):
                if streams:
                    sources, targets, cycles = (np.array(c) for c in zip(*streams, strict=True))
                    ends = pes[:, sources].ravel(), pes[:, targets].ravel()
                    cycles = np.tile(began + cycles, len(pes))
                    layers.append(Layer(where + label, *ends, np.zeros_like(ends[0]), cycles))
            began += ended + pace.gap
        return layers

    def describe(self) -> str:
        if self.grid.is_line:
            return "".join(form.describe() for _, form, _ in self._lines())
        return ". Then ".join(f"{name}: {form.describe()}" for name, form, _ in self._lines())

    def check(self, request: Request, costs: Costs) -> None:
        grid = self.grid
        if request.collective != "all-to-all":
            raise NotApplicableError("its stage is for an all-to-all")
        wanted = grid.height > 1, grid.width > 1 or grid.height == 1
        if (self.columns is not None, self.rows is not None) != wanted:
            raise InputError(f"an all-to-all on {grid} PEs needs a form for each side above 1.")
        for _, form, pes in self._lines():
            form.check(pes.shape[1])

    def scratch_words(self, words: int) -> int:
        rings = [
            ring_scratch(form.longest_ring, form.pes, words, name == "columns" and bool(self.rows))
            for name, form, _ in self._lines()
        ]
        return max(rings) + (0 if self.grid.is_line else words)

    def _timed(self, costs: Costs, words: int, ready: tuple[float, ...]) -> float:
        pace, times = pace_of(costs, words // self.grid.size), list[float]()
        for _, form, _ in self._lines():
            times.append(form_times(form, pace, words // form.pes, () if times else ready)[0])
        return sum(times) + pace.gap * (len(times) - 1)

    def _lines(self) -> Iterator[tuple[str, Form, Ints]]:
        """For each phase: its name, its form, and its PEs as [line, PE]."""
        pes = np.arange(self.grid.size).reshape(self.grid.height, self.grid.width)
        for name, form, lines in (("columns", self.columns, pes.T), ("rows", self.rows, pes)):
            if form is not None:
                yield name, form, lines


def ring_scratch(ring: int, line: int, words: int, rows_follow: bool) -> int:
    """Return the words of scratch for a ring of `ring` PEs on a line of `line` PEs.

    If the rows follow, the output is still unused, and serves instead where it is long enough.
    """
    needed = block_ring.scratch_blocks(ring) * (words // line)
    return 0 if rows_follow and needed <= words else needed


def _through_scratch(steps: Steps, form: Form, words: int, is_first: bool) -> None:
    """Change a line's steps so that the columns write, and the rows read, the start of scratch."""
    is_own_scratch = steps["buffer"] == SCRATCH
    steps["by_columns"] = ~is_own_scratch & (not is_first)
    steps["buffer"][steps["buffer"] == (OUTPUT if is_first else INPUT)] = SCRATCH
    if ring_scratch(form.longest_ring, form.pes, words, rows_follow=is_first):
        steps["offset"][is_own_scratch] += words
    else:
        steps["buffer"][is_own_scratch] = OUTPUT
