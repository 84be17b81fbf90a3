"""The algorithms `optimal` and `pinwheel`: searched trees, and what can be claimed for them."""

from dataclasses import replace
from functools import partial

from waferfold.autogen.algorithms.on_a_tree import tree_recipe
from waferfold.autogen.algorithms.recipe import Recipe, fastest_recipe
from waferfold.autogen.algorithms.trees.late import late_tree
from waferfold.autogen.algorithms.trees.optimal import optimal_family, optimal_tree
from waferfold.autogen.algorithms.trees.pinwheel import pinwheel_start, pinwheel_tree
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError


def optimal_recipe(request: Request, costs: Costs) -> Recipe:
    """Return the recipe of the fastest tree.

    With static routes a lower fan-in takes fewer queues, so it is preferred if it is as fast.
    """
    recipe = _fastest_tree(request, costs)
    while request.budget and request.static_cap and recipe.tree and recipe.tree.router_fan_in > 1:
        narrower = request.budget.capped(request.kind, recipe.tree.router_fan_in - 1)
        try:
            leaner = _fastest_tree(replace(request, budget=narrower), costs)
        except NotApplicableError:
            break
        if leaner.cycles(costs, request.words) > recipe.cycles(costs, request.words):
            break
        recipe = replace(leaner, optimality=recipe.optimality)
    return recipe


def _fastest_tree(request: Request, costs: Costs) -> Recipe:
    """With static routes, a pinwheel may beat every tree within the nested cap."""
    builders = [_exact_search]
    if request.static_cap is not None and request.root != (0, 0) and request.scope.size > 1:
        builders.append(pinwheel_recipe)
    return fastest_recipe(
        [partial(build, request, costs) for build in builders], costs, request.words
    )


def late_recipe(request: Request, costs: Costs) -> Recipe:
    """Return the recipe of a tree that is searched for the cycles at which the PEs start."""
    grid, starts, cap = request.scope, request.ready, request.cap
    assert starts is not None
    tree = late_tree(costs, grid, request.words, starts, cap, request.root)
    if not grid.is_line or request.root is None:
        return tree_recipe(request, tree)
    family = optimal_family(grid, request.root)
    if cap:
        family += f", within a nested fan-in of {cap}"
    return tree_recipe(request, tree, _claim(request, f"{family}, for these starts"))


def pinwheel_recipe(request: Request, costs: Costs) -> Recipe:
    tree = pinwheel_tree(costs, request.scope, request.words, request.cap, request.root)
    return tree_recipe(request, tree)


def pinwheel_at_least(request: Request, costs: Costs) -> float:
    start = pinwheel_start(costs, request.scope, request.words, request.cap, request.root)
    flood = float(costs.moving.step(request.words)) if request.kind.after == "all" else 0
    return costs.launch + start + float(costs.span(request.words)) + flood


def _exact_search(request: Request, costs: Costs) -> Recipe:
    cap = request.cap
    tree = optimal_tree(costs, request.scope, request.words, cap, request.root)
    family = optimal_family(request.scope, request.root)
    if family and cap is not None:
        # Under a cap, a free root on a rectangle is picked from a few, not from all.
        exact = request.root is not None or request.scope.is_line
        family = f"{family}, within a nested fan-in of {cap}" if exact else ""
    return tree_recipe(request, tree, _claim(request, family) if family else "")


def _claim(request: Request, family: str) -> str:
    return {
        "reduce": f"the fastest of all {family}",
        "allreduce": f"the fastest reduce then broadcast, of all {family}",
    }.get(request.collective, "")
