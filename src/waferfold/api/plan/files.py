"""Opening a saved plan. It is trusted for its request and its recipe, and every cost is redone."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

from waferfold.api.plan.options import read_request
from waferfold.api.plan.result import FORMAT, Plan
from waferfold.api.plan.run import plan_own_tree
from waferfold.autogen.algorithms.split.shape import SplitShape
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.choice import choose_algorithm
from waferfold.autogen.lowering.replicate import tree_of_forest
from waferfold.autogen.trees.tree import per_pe_array
from waferfold.perfmodel.cost_model import CostModel
from waferfold.perfmodel.machine import Record
from waferfold.perfmodel.machine_files import machine_from_dict
from waferfold.support.documents import Document, check_format, read_json, validated
from waferfold.support.errors import (
    CheckError,
    InputError,
    NotApplicableError,
    choose,
    located,
)
from waferfold.support.files import PathLike
from waferfold.support.report import number

MAX_PLAN_BYTES = 256 * 2**20

_OPTIONS = (
    *("root", "axis", "op", "dtype", "packed"),
    *("max_fan_in", "group_size", "routing", "colors", "queues"),
)
# The format and the tree, and the results, which are worked out again.
_READ_APART = (
    *("format", "parents", "order", "basis", "seconds", "floor_cycles", "five_term"),
    *("optimality", "alternatives", "left_out", "budget", "simulation"),
)


@dataclass(frozen=True, kw_only=True)
class _Expressions(Record):
    five_term: str
    message: str
    step: str
    launch: str


@dataclass(frozen=True, kw_only=True)
class _Saved(Record):
    """The request, as a plan holds it."""

    collective: str
    algorithm: str
    grid: tuple[int, int]
    root: tuple[int, int]
    root_is_free: bool = False
    axis: str = "both"
    op: str = "sum"
    length: int
    dtype: str = "f32"
    packed: bool = False
    max_fan_in: int | None = None
    group_size: int | None = None
    split: SplitShape | None = None
    routing: str = "switched"
    colors: tuple[int, ...] | None = None
    queues: tuple[int, ...] | None = None
    machine: dict[str, Any] | str
    cost_model: _Expressions | None = None
    cycles: float | None = None


def load_plan(path: PathLike) -> Plan:
    """A plan from the .json that `Plan.save` wrote, perhaps edited since.

    A tree that is not one raises CheckError. If the saved cycles no longer hold, a warning says so.
    """
    document = read_json(path, MAX_PLAN_BYTES)
    if "format" not in document or "collective" not in document:
        raise InputError(f"{path} is not a saved plan. Make one with plan --out PLAN.json.")
    with located(path):
        check_format(document["format"], FORMAT)
    keys = {key: value for key, value in document.items() if key not in _READ_APART}
    saved = validated(_Saved, keys, path)
    with located(path):
        loaded = _rebuild(saved, document)
    if saved.cycles is not None and saved.cycles != loaded.cycles:
        warnings.warn(
            f"{path} says {number(saved.cycles)} cycles, and its recipe takes "
            f"{number(loaded.cycles)} (modelled). It was edited; going by the recipe.",
            stacklevel=2,
        )
    return loaded


def _rebuild(saved: _Saved, document: Document) -> Plan:
    machine = saved.machine
    request, costs = read_request(
        saved.collective,
        saved.grid,
        saved.length,
        machine=machine if isinstance(machine, str) else machine_from_dict(machine, "machine"),
        cost_model=CostModel(**vars(saved.cost_model)) if saved.cost_model else None,
        **{key: getattr(saved, key) for key in _OPTIONS},
    )
    request, tree = replace(request, split=saved.split), None
    if "parents" in document:
        parents = per_pe_array("parents", document["parents"], request.grid)
        order = (
            per_pe_array("order", document["order"], request.grid)
            if document.get("order")
            else None
        )
        tree = tree_of_forest(request, parents, order)
        if (top := tree.grid.point(tree.root)) != request.root:
            raise CheckError(f"its root is {request.root}, but its parents lead to {top}.")
    if saved.root_is_free and not request.kind.rooted:
        if saved.split and (top := saved.split.free_root) != request.root:
            raise CheckError(f"its root is {request.root}, but its split leads to {top}.")
        request = replace(request, root=None)
    # The saved name, and its claim to be optimal, stand only if it still gives this tree.
    if tree is None or saved.algorithm in ALGORITHMS:
        algorithm = choose("algorithm", saved.algorithm, ALGORITHMS)
        try:
            named = Plan.of(request, costs, choose_algorithm(request, costs, algorithm))
            if tree is None or named.tree == tree:
                return named
        except NotApplicableError:
            if tree is None:
                raise
    return plan_own_tree(request, costs, tree)
