"""`plan`: find the fastest way to run a collective."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from waferfold.api.plan.budget import IdsLike, choose_within_budget
from waferfold.api.plan.emit_command import emit_arguments
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.move_lists import MovesLike
from waferfold.api.plan.options import LengthsLike, PlanOptions
from waferfold.api.plan.own import own_algorithm_in_groups, own_tree_in_groups
from waferfold.api.plan.result import Plan, routed_plan
from waferfold.api.plan.starts import StartsLike
from waferfold.autogen.algorithms.table import BEST, choices
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.algorithms.written import Written
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.machine.grid import GridLike, PointLike
from waferfold.support.activity import doing
from waferfold.support.errors import InputError, choose

if TYPE_CHECKING:
    import networkx as nx

    from waferfold.perfmodel.model.cost_model import CostModel


def plan(
    collective: str,
    grid: GridLike,
    length: LengthsLike | None = None,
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
    moves: MovesLike | None = None,
    tile: GridLike | None = None,
    corners: bool = False,
) -> Plan:
    """Find the fastest way to run a collective that the chip's routers can run.

    Parameters
    ----------
    collective
        "reduce", "broadcast", "allreduce", "reduce-scatter", "all-gather", "gather", "scatter",
        "all-to-all", "shift", "halo" or "exchange".
    grid
        The PEs: a row, as `512`, or a rectangle, as `"64x32"` or `(64, 32)`.
    length
        Elements in the whole vector. With a list, one set of routes serves every length. A halo
        for a `tile` needs none.
    machine
        A built-in name, a TOML file or a `Wafer`. The default is "wse2".
    algorithm
        "best", an algorithm's name, or your own function of a `Builder`.
    root
        The root's x, or (x, y). It is (0, 0) by default, but an allreduce may choose its own.
        With "any", each call of a reduce or a broadcast names its root.
    axis
        "x" runs the collective on every row by itself, and "y" on every column.
    op
        "sum", "max", "min" or "prod", or a list of those for the emitted module to offer. "argmax"
        and "argmin" also find the index that won.
    dtype
        "f32", "i32", "f16", "bf16" or "i16".
    packed
        Send two 16-bit elements in each word.
    max_fan_in
        A cap on a PE's children and on the streams that share a link.
    group_size
        PEs in a section of "two-phase". By default it is near the square root of the line's.
    routing
        "switched" (the default), "static" for routes that never change, or "counted" for an
        idealised router that no chip has.
    colors, queues
        The ids that your kernel can spare, as `"0-6"` or a list.
    cost_model
        Your own formulas, for the searches to minimise.
    tree
        A tree of your own, as a `Tree` or a networkx graph, in place of an algorithm.
    offset
        How far a shift goes: east, or (east, south).
    wrap
        What a shift takes off one edge comes back at the other.
    folded
        With `wrap`, each line counts its PEs as 0, 2, 4, ..., 5, 3, 1.
    radius
        How many PEs a halo reaches each way, or with a `tile` how many cells; 1 by default.
    block
        Run the collective on every block of this size by itself.
    starts
        The cycle at which each PE starts: an array that is indexed by y and x, or by PE, or a CSV
        file of x, y and cycle.
    skew
        In place of `starts`: each PE starts so many cycles after its western and its northern
        neighbour.
    moves
        What an exchange moves: a CSV file, or a list. A move is a dict or a tuple of `from_x`,
        `from_y`, `to_x` and `to_y`, and maybe `offset`, `stride`, `length` and `to_offset`.
    tile
        For a halo, the cells of a 2D array on each PE, as `"16x8"`. Its edges then go straight into
        the neighbours' ghost cells.
    corners
        With a `tile`, also fill the ghost cells in the corners.

    Returns
    -------
    Plan
        The algorithm that was chosen, with its costs and its rivals.

    Examples
    --------
    >>> import waferfold as wf
    >>> plan = wf.plan("reduce", grid=512, length=256)
    >>> plan.algorithm, plan.cycles
    ('optimal', 1127)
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
        moves=moves,
        tile=tile,
        corners=corners,
    )
    return warn_of_budget(find_plan(collective, grid, length, options))


@doing("planning")
def find_plan(
    collective: str, grid: GridLike, length: LengthsLike | None, options: PlanOptions
) -> Plan:
    """Plan without any warning. `plan`, `emit` and `sweep` all begin here."""
    found = _chosen_plan(collective, grid, length, options)
    return replace(found, _emit_arguments=emit_arguments(found.request, options))


def _chosen_plan(
    collective: str, grid: GridLike, length: LengthsLike | None, options: PlanOptions
) -> Plan:
    algorithm, tree = options.algorithm, options.tree
    if not callable(algorithm):
        algorithm = choose("algorithm", algorithm, choices())
    request, costs = options.request(collective, grid, length)
    check_moves_fit(request, costs.machine)
    if tree is None:
        if callable(algorithm):
            return routed_plan(request, costs, own_algorithm_in_groups(request, costs, algorithm))
        return replace(Plan.of(*choose_within_budget(request, costs, algorithm)), _named=algorithm)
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
