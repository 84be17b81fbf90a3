"""What the stages of `twins` have in common: a tree for each chunk, whose joints slide."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.twins.arms import Edges, Sections, steps_along
from waferfold.autogen.analysis.terms import task_terms
from waferfold.autogen.analysis.timer import task_times
from waferfold.autogen.analysis.traffic import links_in_use, schedule_layers, words_on_links
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Copies, Phase, Schedule
from waferfold.autogen.ir.steps import MAX_STEPS, RECEIVES
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import InputError, NotApplicableError
from waferfold.support.report import quantity

MAX_CHUNKS = 32  # more gain under 1%, and each adds a step to every PE


@dataclass(frozen=True)
class InChunks(Stage):
    """A stage that sums `chunks` slices of the vector one after another."""

    fits_ideal_routers = False
    shares_links = False

    grid: Grid
    chunks: int

    @abstractmethod
    def lay_out(self, words: int) -> list[Phase]:
        """Return its phases. Those to draw have a label, and those with one label share a panel."""

    def phases(self, words: int) -> list[Phase]:
        return [replace(phase, label="") for phase in self._laid_out(words)]

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        shown: dict[tuple[str, bool], list[Layer]] = {}
        for phase in self._laid_out(words):
            alone = Schedule(self.grid, words, [phase] * bool(phase.label))
            for layer in schedule_layers(alone):
                named = replace(layer, label=phase.label)
                shown.setdefault((phase.label, layer.column_first), []).append(named)
        return [Layer.merged(each) for each in shown.values()]

    def is_rough(self, costs: Costs, is_late: bool) -> bool:
        """Chunks take turns on some links, and need a gap to keep apart."""
        return not costs.machine.gap_hides_early_words

    @property
    def tasks_keep_apart(self) -> bool:
        return False

    def check(self, request: Request, costs: Costs) -> None:
        least, most = 1 if self.grid.is_line else 2, min(request.words, MAX_CHUNKS)
        if not least <= self.chunks <= most:
            raise InputError(f"chunks must be from {least} to {most}.")
        check_size(self.grid, self.chunks)

    def _laid_out(self, words: int) -> list[Phase]:
        if words not in self._known:
            self._known[words] = self.lay_out(words)
        return self._known[words]

    @cached_property
    def _known(self) -> dict[int, list[Phase]]:
        return {}


@dataclass(frozen=True)
class ChunkedReduce(InChunks):
    """A reduce to `root`, whose time a few of its lines decide."""

    scales = True

    root: Point

    @property
    def any_length(self) -> bool:  # type: ignore[override]
        return self.chunks == 1

    @abstractmethod
    def lay_out(self, words: int, is_thin: bool = False) -> list[Phase]:
        """If `is_thin`, leave out the steps that cannot change the time."""

    def cycles(self, costs: Costs, words: int, starts: Floats | None = None) -> float | None:
        if starts is not None:
            return None
        return float(task_times(self._thin(words), costs, np.zeros((1, self.grid.size)))[1][0])

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        thin = task_terms(self._thin(words), costs)
        schedule = Schedule(self.grid, words, self.phases(words))
        received = np.zeros(self.grid.size, np.int64)
        energy = sum(c.corners.size * int(words_on_links(c.task).sum()) for _, c in schedule)
        for _, copies in schedule:
            steps = copies.task.steps
            own = np.bincount(steps["pe"], steps["words"] * (steps["action"] & RECEIVES > 0))
            received[copies.pes(self.grid, np.arange(own.size))] += own.astype(np.int64)
        # No PE sends more than one vector, and the root receives at least one.
        contention, links = int(received.max()), links_in_use(schedule)
        return costs.terms(words, thin.depth, thin.distance, energy, contention, links)

    def repeated(
        self, edges: Edges, by: Ints, words: int, offset: int, turned: bool = False
    ) -> Copies:
        """Return a chunk's tree on PEs of the grid, with a copy moved along by each of `by`."""
        copies = Copies.moved(self.grid, words, steps_along(edges, words, turned), by)
        return replace(copies, offsets=copies.offsets + offset)

    def _thin(self, words: int) -> Task:
        return Schedule(self.grid, words, self.lay_out(words, is_thin=True)).expanded()


def describe_joints(arms: Sequence[Sections]) -> str:
    count = sum(map(len, arms))
    return f"chains with {quantity(count, 'sliding joint')}" if count else "a chain"


def most_chunks(grid: Grid) -> int:
    """A plan with more could not be simulated. A chunk takes a little over one step a PE."""
    return min(MAX_CHUNKS, int(MAX_STEPS / (1.1 * grid.size)))


def check_size(grid: Grid, chunks: int) -> None:
    if chunks > most_chunks(grid):
        raise NotApplicableError(f"its chunks would take more than {MAX_STEPS:,} steps")


def check_arms(name: str, arms: Sequence[Sections], lengths: Sequence[int], turns: int) -> None:
    """Raise unless each arm has room for its sections, and each section for its joints."""
    if len(arms) != len(lengths):
        raise InputError(f"{name} must list the sections of {len(lengths)} arms.")
    for sections, pes in zip(arms, lengths, strict=True):
        if sections and (min(sections) <= turns or sum(sections) > pes - 2):
            raise InputError(
                f"each section of {name} must have over {turns} PEs, and together they must leave "
                f"2 of their arm's {pes:,}."
            )
