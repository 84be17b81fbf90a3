"""What is known of a plan, apart from how it is shown and saved."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from waferfold.api.plan.budget import BudgetCost, budget_cost
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.choice import Alternative, Choice
from waferfold.autogen.collectives import Contract
from waferfold.autogen.floors import floor_cycles
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.lowering import replicate
from waferfold.autogen.request import Request
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import CostModel, Costs, FiveTerms
from waferfold.perfmodel.grid import Grid, Point
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.report import plain


@dataclass(frozen=True, repr=False, eq=False)
class PlanFacts:
    """A request, the recipe chosen for it, and its costs. All cycles are modelled.

    alternatives: every algorithm that applies, this one too, from the fastest
    left_out:     why each of the others does not
    budget_cost:  with static routes, what they use and what their budget cost
    """

    request: Request
    machine: Wafer
    cost_model: CostModel
    algorithm: str
    recipe: Recipe
    alternatives: tuple[Alternative, ...]
    left_out: dict[str, str]
    budget_cost: BudgetCost | None = None

    @classmethod
    def of(cls, request: Request, costs: Costs, choice: Choice) -> Self:
        found = choice.algorithm, choice.recipe, choice.alternatives, choice.left_out
        cost = budget_cost(request, costs, *found[:2]) if request.budget else None
        return cls(request, costs.machine, costs.model, *found, cost)

    @property
    def collective(self) -> str:
        return self.request.collective

    @property
    def grid(self) -> Grid:
        return self.request.grid

    @property
    def length(self) -> int:
        return self.request.vector.length

    @property
    def root(self) -> Point:
        return self.recipe.root

    @property
    def tree(self) -> Tree | None:
        """The tree, if the algorithm is one tree. With an axis, it is that of one line."""
        return self.recipe.tree

    @property
    def has_root(self) -> bool:
        """False for a ring, whose `root` means nothing."""
        return self.request.kind.rooted or self.algorithm != "ring"

    @property
    def costs(self) -> Costs:
        return Costs(self.machine, self.cost_model)

    @cached_property
    def cycles(self) -> float:
        """Exact timing."""
        return plain(self.recipe.cycles(self.costs, self.request.words))

    @property
    def seconds(self) -> float:
        return self.machine.seconds(self.cycles)

    @cached_property
    def floor_cycles(self) -> float:
        """No algorithm is faster than this."""
        return plain(floor_cycles(self.request, self.costs))

    @cached_property
    def five_term(self) -> FiveTerms:
        return replicate.terms(self.request, self.recipe, self.costs)

    def schedule(self) -> Schedule:
        """Every step of every PE, built on demand."""
        return replicate.schedule(self.request, self.recipe)

    def contract(self) -> Contract:
        """What each PE holds before and after."""
        return replicate.contract(self.request, self.root)
