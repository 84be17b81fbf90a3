"""`plan`: find the fastest way to run a collective."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from waferfold.api.plan.budget import IdsLike, choose_within_budget
from waferfold.api.plan.options import read_request
from waferfold.api.plan.result import Plan
from waferfold.autogen.algorithms.table import ALGORITHMS, CHOICES, tree_recipe
from waferfold.autogen.choice import choose_algorithm
from waferfold.autogen.request import Request
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import CostModel, Costs
from waferfold.perfmodel.grid import GridLike, PointLike
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.errors import InputError, NotApplicableError, choose

if TYPE_CHECKING:
    import networkx as nx


def plan(
    collective: str,
    grid: GridLike,
    length: int | str,
    *,
    machine: MachineLike = DEFAULT_WAFER,
    algorithm: str = "best",
    root: PointLike | None = None,
    axis: str = "both",
    op: str = "sum",
    dtype: str = "f32",
    packed: bool = False,
    max_fan_in: int | str | None = None,
    group_size: int | str | None = None,
    routing: str | None = None,
    colors: IdsLike | None = None,
    queues: IdsLike | None = None,
    cost_model: CostModel | None = None,
    tree: Tree | nx.Graph[Any] | None = None,
) -> Plan:
    """Plan a collective on `length` elements over a grid, and cost its alternatives.

    `root` is (0, 0) unless told, but a collective that has none lets the search choose one.
    `axis` "x" or "y" runs the collective on every row or column by itself.
    `routing` is "switched", or "static" within the `colors` and `queues` that can be spared.
    `cost_model` replaces the expressions that the searches minimise. `tree` costs a tree of your
    own, a `Tree` or a networkx graph, in place of a named algorithm.

    >>> plan("reduce", grid=512, length=256).cycles
    1154
    """
    algorithm = choose("algorithm", algorithm, CHOICES)
    request, costs = read_request(
        collective,
        grid,
        length,
        machine=machine,
        root=root,
        axis=axis,
        op=op,
        dtype=dtype,
        packed=packed,
        max_fan_in=max_fan_in,
        group_size=group_size,
        routing=routing,
        colors=colors,
        queues=queues,
        cost_model=cost_model,
    )
    if tree is None:
        found = Plan.of(request, costs, choose_within_budget(request, costs, algorithm))
        if found.budget_cost is not None:
            found.budget_cost.warn_of_cliff(found.cycles)
        return found
    if algorithm != "best":
        raise InputError("give a tree or an algorithm, not both.")
    if not isinstance(tree, Tree):
        tree = Tree.from_networkx(tree, request.scope, None if root is None else request.root)
    if root is None and request.kind.rooted:
        request = replace(request, root=tree.grid.point(tree.root))
    return plan_own_tree(request, costs, tree)


def plan_own_tree(request: Request, costs: Costs, tree: Tree) -> Plan:
    """The user's tree, under the name `custom`, beside the algorithms."""
    if tree.grid != request.scope:
        raise InputError(f"the tree spans a {tree.grid} grid, and the plan needs {request.scope}.")
    if request.root not in (None, top := tree.grid.point(tree.root)):
        raise InputError(f"the tree's root is {top}, and the plan's is {request.root}.")
    try:
        if request.collective == "broadcast":
            raise NotApplicableError(ALGORITHMS["tree"].why_not)
        cap = request.cap
        if cap is not None and (shared := tree.link_streams().max()) > cap:
            raise NotApplicableError(f"{shared} streams share a link, above the cap of {cap}")
        recipe = tree_recipe(request, tree)
    except NotApplicableError as reason:
        raise NotApplicableError(f"the tree does not apply: {reason}.") from None
    return Plan.of(request, costs, choose_algorithm(request, costs, "custom", recipe))


def replan(plan: Plan, machine: Wafer) -> Plan:
    """The same recipe on another machine, where it has no claim to be optimal."""
    if machine == plan.machine:
        return plan
    machine.check_fits(plan.grid, plan.request.vector)
    if plan.request.budget is not None:
        plan.request.budget.check_free(machine)
    costs, recipe = Costs(machine, plan.cost_model), replace(plan.recipe, optimality="")
    return Plan.of(
        plan.request, costs, choose_algorithm(plan.request, costs, plan.algorithm, recipe)
    )
