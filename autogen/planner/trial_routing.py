"""Routing the candidates for a plan, to see whether each fits and what it takes of the chip."""

from dataclasses import dataclass, field

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.program import Program
from waferfold.autogen.lowering.resources import resources_of, sample_program, surely_fits
from waferfold.autogen.spec.budget import UnroutableError
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs


@dataclass(frozen=True)
class TrialRouter:
    """Routes the candidate recipes of one request, each at most once.

    With `thin`, it routes only a sample of the PEs.
    """

    thin: bool = True
    routed: dict[object, Program] = field(default_factory=dict)
    refused: dict[object, str] = field(default_factory=dict)

    def program(self, request: Request, recipe: Recipe, costs: Costs) -> Program:
        if (key := recipe.stages) not in self.routed and key not in self.refused:
            try:
                self.routed[key] = sample_program(request, recipe, costs.machine, self.thin)
            except UnroutableError as reason:
                self.refused[key] = str(reason)
        if key in self.refused:
            raise UnroutableError(self.refused[key])
        return self.routed[key]

    def fitting(self, request: Request, recipe: Recipe, costs: Costs) -> Recipe:
        """Return the recipe if it fits the budget, or raise UnroutableError."""
        if not surely_fits(request, recipe, costs.machine):
            self.program(request, recipe, costs)
        return recipe


def resource_rank(program: Program, request: Request) -> tuple[int, ...]:
    """Return a key that sorts programs by how much of the chip they take.

    It counts the scarcest resource first, and last the most steps on any PE.
    """
    steps = int(np.bincount(program.steps["pe"]).max(initial=0))
    return *resources_of(program, request.vector).scarcest_first, steps
