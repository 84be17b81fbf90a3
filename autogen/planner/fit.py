"""Whether a recipe fits its request's budget, and what it then takes of the chip."""

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.lowering.resources import resources_of
from waferfold.autogen.lowering.routing import Routed, route
from waferfold.autogen.spec.budget import COUNTED, STATIC
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.wafer import Wafer


def routed(request: Request, recipe: Recipe, machine: Wafer) -> Routed:
    """Route the recipe's outline, only once. Raises UnroutableError if it does not fit."""
    sizes = request.words, request.output_words
    return recipe.remembered(
        (sizes, machine, request.budget),
        lambda: route(recipe.outline(*sizes), machine, request.budget),
    )


def check_fit(request: Request, recipe: Recipe, machine: Wafer) -> None:
    """Raise UnroutableError unless the recipe fits the budget."""
    if not surely_fits(request, recipe, machine):
        routed(request, recipe, machine)


def surely_fits(request: Request, recipe: Recipe, machine: Wafer) -> bool:
    """Whether the budget has all that the stages are known to need, which spares routing them."""
    if (budget := request.budget) is None:
        # Even with no budget, streams that merge or are filtered need real switches.
        return not (request.kind.moves or any(stage.sharing() for stage in recipe.stages))
    bounds = [stage.sufficient_budget(budget.routing == STATIC) for stage in recipe.stages]
    if None in bounds or budget.routing == COUNTED or machine.route_positions < 4:
        return False
    needs = np.sum([(0, 0, 0), *(each for each in bounds if each is not None)], axis=0)
    colors = set(budget.colors)
    if budget.routing != STATIC:
        colors &= set(machine.switching_colors)
    return bool(
        np.all(needs <= [len(budget.queues), len(colors), len(budget.output_queues(machine))])
    )


def resource_rank(request: Request, recipe: Recipe, machine: Wafer) -> tuple[int, ...]:
    """Return a key that sorts recipes by how much of the chip they take.

    It counts the scarcest resource first, and last the most steps on any PE.
    """
    program = routed(request, recipe, machine).program
    steps = int(np.bincount(program.steps["pe"]).max(initial=0))
    return *resources_of([program], request.vector).scarcest_first, steps
