"""A recipe is the small description of an algorithm. It gives its cost without being expanded.

It is a few stages in a row, such as a reduce and then a broadcast. Each ends at the root and the
next begins there, so their times add.
"""

from dataclasses import dataclass
from typing import Protocol

from waferfold.autogen.algorithms.split.shape import SplitShape
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.schedule import Steps, check_size, in_sequence
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import Costs, FiveTerms
from waferfold.perfmodel.grid import Grid, Point


class Stage(Protocol):
    """One part of an algorithm, on a grid of two PEs or more."""

    def cycles(self, costs: Costs, words: int) -> float:
        """Exact timing, without the launch."""

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        """The five terms, counted."""

    def layers(self, costs: Costs, words: int) -> list[Layer]:
        """Who sends to whom."""

    def steps(self, words: int) -> Steps:
        """Its part of the schedule, with channels from 0."""

    def describe(self) -> str:
        """Its shape, in a line or two."""


@dataclass(frozen=True)
class Recipe:
    """`tree` is the one that the stages were made from, if there is one.
    `optimality` says within which family, if any, no other recipe is faster.
    `split` is the shape of a split.
    """

    grid: Grid
    root: Point
    stages: tuple[Stage, ...]
    tree: Tree | None = None
    optimality: str = ""
    split: SplitShape | None = None

    def __post_init__(self) -> None:
        if self.grid.size == 1:
            object.__setattr__(self, "stages", ())

    def cycles(self, costs: Costs, words: int) -> float:
        """Exact timing."""
        if not self.stages:
            return 0
        gaps = (len(self.stages) - 1) * (float(costs.step(words)) - words)
        return costs.launch + gaps + sum(stage.cycles(costs, words) for stage in self.stages)

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        """The five terms. As in the paper, stages are costed apart and summed."""
        parts = [stage.terms(costs, words) for stage in self.stages]
        if len(parts) < 2:
            return parts[0] if parts else FiveTerms()
        return FiveTerms(
            depth=sum(part.depth for part in parts),
            distance=sum(part.distance for part in parts),
            energy=sum(part.energy for part in parts),
            contention=sum(part.contention for part in parts),
            links=links_used(self.grid, self.layers(costs, words)),
            cycles=sum(part.cycles for part in parts),
        )

    def layers(self, costs: Costs, words: int) -> list[Layer]:
        return [layer for stage in self.stages for layer in stage.layers(costs, words)]

    def steps(self, words: int) -> Steps:
        """The stages' steps in a row, each stage on channels of its own."""
        parts, channels = [stage.steps(words) for stage in self.stages], 0
        check_size(sum(part.size for part in parts))
        for part in parts:
            part["channel"] += channels
            channels = int(part["channel"].max(initial=channels - 1)) + 1
        return in_sequence(self.grid.size, parts)
