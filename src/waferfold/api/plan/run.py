"""`plan`: find the fastest way to run a collective."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from waferfold.api.plan.budget import IdsLike, choose_within_budget, moved_to
from waferfold.api.plan.facts import part_facts, rechosen
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.options import LengthsLike, PlanOptions
from waferfold.api.plan.own import declining, own_algorithm_in_groups, own_tree_in_groups
from waferfold.api.plan.result import Plan, routed_plan
from waferfold.api.plan.starts import StartsLike
from waferfold.autogen.algorithms.table import BEST, choices
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.groups import groups_at
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import CostModel, Costs
from waferfold.perfmodel.grid import GridLike, PointLike
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.errors import InputError, choose

if TYPE_CHECKING:
    import networkx as nx


def plan(
    collective: str,
    grid: GridLike,
    length: LengthsLike,
    *,
    machine: MachineLike = DEFAULT_WAFER,
    algorithm: str | Written = BEST,
    root: PointLike | None = None,
    axis: str = "both",
    op: str | Iterable[str] = "sum",
    dtype: str = "f32",
    packed: bool = False,
    max_fan_in: int | str | None = None,
    group_size: int | str | None = None,
    routing: str | None = None,
    colors: IdsLike | None = None,
    queues: IdsLike | None = None,
    cost_model: CostModel | None = None,
    tree: Tree | nx.Graph[Any] | None = None,
    offset: PointLike | None = None,
    wrap: bool = False,
    folded: bool = False,
    radius: int | str | None = None,
    block: GridLike | None = None,
    starts: StartsLike | None = None,
    skew: PointLike | None = None,
) -> Plan:
    """Plan a collective on `length` elements over a grid.

    `algorithm` is a name, or a function of a `Builder`: a wrong one raises CheckError.
    `root` is (0, 0) unless told, but a collective that has none lets the search choose one.
    `axis` "x" or "y" runs the collective on every row or column by itself, and `block` on every
    block of that size.
    `length` and `op` may be lists, such as [1, 8, 32] or "sum,max". One set of routes then serves
    them all, with the least worst ratio to each length's own best.
    `starts` has the cycle at which each PE starts: an array that is indexed [y, x] or by PE, or a
    CSV file of x, y and cycle. A `skew` instead adds so many cycles a PE, eastward and southward.
    `routing` is "switched", "static" for routes that never change, or "counted" for an idealised
    router that no chip has. `colors` and `queues` are the ids that can be spared.
    `cost_model` replaces the expressions that the searches minimise. `tree` costs a tree of your
    own, a `Tree` or a networkx graph, in place of a named algorithm.
    A shift moves each vector by `offset`, east and south. With `wrap`, what leaves one edge comes
    back at the other, and with `folded` too, each line counts its PEs as 0, 2, 4, ..., 5, 3, 1.
    A halo reaches `radius` PEs each way: 1 unless told.

    >>> plan("reduce", grid=512, length=256).cycles
    1154
    """
    options = PlanOptions(
        machine=machine,
        algorithm=algorithm,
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
        tree=tree,
        offset=offset,
        wrap=wrap,
        folded=folded,
        radius=radius,
        block=block,
        starts=starts,
        skew=skew,
    )
    return warn_of_budget(find_plan(collective, grid, length, options))


def find_plan(collective: str, grid: GridLike, length: LengthsLike, options: PlanOptions) -> Plan:
    """What `plan`, `emit` and `sweep` all do first."""
    algorithm, tree = options.algorithm, options.tree
    if not callable(algorithm):
        algorithm = choose("algorithm", algorithm, choices())
    request, costs = options.request(collective, grid, length)
    check_moves_fit(request, costs.machine)
    if tree is None:
        if callable(algorithm):
            return routed_plan(request, costs, own_algorithm_in_groups(request, costs, algorithm))
        return Plan.of(*choose_within_budget(request, costs, algorithm))
    if algorithm != BEST:
        raise InputError("give a tree or an algorithm, not both.")
    told_root = None if options.root is None else request.root
    if not isinstance(tree, Tree):
        tree = Tree.from_networkx(tree, request.scope, told_root)
    if told_root is None and request.kind.rooted:
        request = replace(request, root=tree.grid.point(tree.root))
    return routed_plan(request, costs, own_tree_in_groups(request, costs, tree))


def warn_of_budget(plan: Plan) -> Plan:
    """Warn if real routers cannot run the plan, or if its budget costs it much time."""
    if plan.why_counted:
        warnings.warn(
            f"real routers cannot run {plan.algorithm} here: {plan.why_counted}. It is planned "
            "with counted routes, and cannot be emitted.",
            stacklevel=3,
        )
    if plan.budget_cost is not None:
        plan.budget_cost.warn_of_cliff(plan.cycles)
    return plan


def replan(plan: Plan, machine: Wafer) -> Plan:
    """The same recipe on another machine, where it has no claim to be optimal."""
    if machine == plan.machine:
        return plan
    machine.check_fits(plan.grid, plan.request.vector)
    check_moves_fit(plan.request, machine)
    request = moved_to(plan.request, plan.machine, machine)
    costs = Costs(machine, plan.cost_model)
    for part in part_facts(plan):
        if part.recipe.tree is None and part.recipe.split is None:
            with declining(part.choice.algorithm):
                for stage in part.recipe.stages:
                    stage.check(groups_at(request, part.groups.corners).request, costs)
    return routed_plan(request, costs, rechosen(plan))
