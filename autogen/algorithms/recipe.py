"""A recipe is the small description of an algorithm: a few stages in a row.

Its cycles, five terms and pictures follow from its steps. A stage may give them in closed form
instead, which avoids listing the steps: a whole-wafer ring has billions.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from waferfold.autogen.algorithms.split.shape import SplitShape
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.analysis import views
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.phases import Phase
from waferfold.autogen.ir.steps import ANY_CHANNEL, Steps, check_size, in_sequence
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats
from waferfold.support.errors import NotApplicableError


@dataclass(frozen=True)
class Recipe:
    """The stages that carry out a collective on one group of PEs.

    `tree` is the tree that the stages were made from, if there is one.
    `optimality` says within which family, if any, no other recipe is faster.
    `split` is the shape of a split.
    """

    grid: Grid
    root: Point
    stages: tuple[Stage, ...]
    tree: Tree | None = None
    optimality: str = ""
    split: SplitShape | None = None
    _schedules: dict[int, Task] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.grid.size == 1:
            object.__setattr__(self, "stages", tuple(s for s in self.stages if s.moves_words))

    @property
    def any_length(self) -> bool:
        """Whether its routes serve every length."""
        return all(stage.any_length for stage in self.stages)

    def charged(self, costs: Costs, words: int) -> Costs:
        """Return the costs with the gap lengthened until the time covers its busiest PE's code."""
        machine, price = costs.machine, costs.machine.descriptor_cycles
        if not price or not (code := sum(each.code_cycles(costs, words) for each in self.stages)):
            return costs

        def longer_by(extra: int) -> Costs:
            # The price is now part of the gap, so that it cannot be charged twice.
            gap = machine.gap_cycles + extra
            return replace(costs, machine=replace(machine, gap_cycles=gap, descriptor_cycles=0))

        plain = self.cycles(longer_by(0), words)
        if (missing := costs.launch + code - plain) <= 0:
            return costs
        gaps = (self.cycles(longer_by(price), words) - plain) / price
        return longer_by(math.ceil(missing / gaps)) if gaps else costs

    def cycles(self, costs: Costs, words: int, starts: Floats | None = None) -> float:
        """Return the cycles under exact timing.

        Without a closed form they come from the steps, and then count the busiest link too.
        """
        costs = self.charged(costs, words)
        if starts is None:
            closed = self.closed_form_cycles(costs, words)
        else:
            closed = self._late_closed_form(costs, words, starts)
        if closed is None:
            return views.schedule_cycles(self.schedule(words), costs, starts)
        return closed

    def closed_form_cycles(self, costs: Costs, words: int) -> float | None:
        if not self.stages:
            return 0
        if self._stages_overlap:
            return None
        parts = [stage.cycles(costs, words) for stage in self.stages]
        if None in parts:
            return None
        gaps = (len(self.stages) - 1) * (float(costs.step(words)) - words)
        return costs.launch + gaps + sum(part for part in parts if part is not None)

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        """Return the five terms. As in the paper, stages are costed apart and summed."""
        parts = [
            stage.terms(costs, words) or views.schedule_terms(self._alone(stage, words), costs)
            for stage in self.stages
        ]
        if len(parts) < 2:
            return parts[0] if parts else FiveTerms()
        return summed_terms(parts, links_used(self.grid, self.layers(costs, words)))

    def phases(self, words: int) -> list[Phase]:
        """Return the recipe's phases. There are none unless it is one stage in phases."""
        return self.stages[0].phases(words) if len(self.stages) == 1 else []

    def layers(self, costs: Costs, words: int, starts: Floats | None = None) -> list[Layer]:
        by_stage = [stage.layers(costs, words) for stage in self.stages]
        layers = [layer for own in by_stage for layer in own or ()]
        if None in by_stage:
            layers = views.schedule_layers(self.schedule(words), costs)
        if starts is None or not layers:
            return layers
        # The layers' cycles assume that all PEs start at once. Only the first stage can give its
        # cycles under late starts.
        layers = [replace(layer, cycles=None) for layer in layers]
        if (sends := self.stages[0].late_sends(costs, words, starts)) is not None:
            layers[0] = replace(layers[0], cycles=costs.launch + sends[layers[0].sources])
        return layers

    def steps(self, words: int) -> Steps:
        return joined(self.grid, [stage.steps(words) for stage in self.stages])

    def schedule(self, words: int) -> Task:
        """Return the schedule on the recipe's own grid.

        It is cached, since every cost or picture without a closed form needs it.
        """
        if words not in self._schedules:
            self._schedules[words] = Task(self.grid, words, self.steps(words))
        return self._schedules[words]

    @property
    def _stages_overlap(self) -> bool:
        return len(self.stages) > 1 and not all(stage.meets_at_root for stage in self.stages)

    def _late_closed_form(self, costs: Costs, words: int, starts: Floats) -> float | None:
        """Return the cycles under late starts, or None if there is no closed form.

        Each stage waits for the root, which is the last PE to end the stage before.
        """
        if not self.stages:
            return 0
        if self._stages_overlap:
            return None
        ready = starts.copy()
        for stage in self.stages:
            if (end := stage.late_cycles(costs, words, ready)) is None:
                return None
            ready[self.grid.index(self.root)] = end + float(costs.step(words)) - words
        assert end is not None
        return costs.launch + end

    def _alone(self, stage: Stage, words: int) -> Task:
        if len(self.stages) == 1:
            return self.schedule(words)
        return Task(self.grid, words, stage.steps(words))


def summed_terms(parts: list[FiveTerms], links: int) -> FiveTerms:
    return FiveTerms(
        depth=sum(part.depth for part in parts),
        distance=sum(part.distance for part in parts),
        energy=sum(part.energy for part in parts),
        contention=sum(part.contention for part in parts),
        links=links,
        cycles=sum(part.cycles for part in parts),
    )


def joined(grid: Grid, stages: list[Steps]) -> Steps:
    """The steps of some stages in a row, each stage on channels of its own."""
    check_size(sum(part.size for part in stages))
    parts, channels = [part.copy() for part in stages], 0
    for part in parts:
        part["channel"][part["channel"] != ANY_CHANNEL] += channels
        channels = int(part["channel"].max(initial=channels - 1)) + 1
    return in_sequence(grid.size, parts)


def fastest_recipe(tries: Iterable[Callable[[], Recipe]], costs: Costs, words: int) -> Recipe:
    return by_speed(tries, costs, words)[0]


def by_speed(tries: Iterable[Callable[[], Recipe]], costs: Costs, words: int) -> list[Recipe]:
    """Build one algorithm's variants, fastest first. If all decline, raise the first refusal."""
    recipes, refusals = [], []
    for build in tries:
        try:
            recipes.append(build())
        except NotApplicableError as refusal:
            refusals.append(refusal)
    if not recipes:
        raise refusals[0]
    if len(recipes) == 1:
        return recipes
    return sorted(recipes, key=lambda recipe: recipe.cycles(costs, words))
