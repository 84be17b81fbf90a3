"""Opening a saved plan. Its request and its recipe are read, and every cost is worked out again.

Nothing is searched, and no code of the user's is run.
"""

import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from waferfold.api.plan import own
from waferfold.api.plan.budget import choose_within_budget
from waferfold.api.plan.format_1 import format_1_recipe
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.result import FORMAT, Plan, routed_plan
from waferfold.autogen.algorithms.on_a_tree import check_caps
from waferfold.autogen.algorithms.patch import patch_of
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.split_shape import SplitShape
from waferfold.autogen.algorithms.stored import stages_from_list
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.written import ListedSteps
from waferfold.autogen.choice import Choice, choose_algorithm
from waferfold.autogen.collectives import COLLECTIVES
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.lowering.replicate import tree_of_forest
from waferfold.autogen.request import Request
from waferfold.autogen.trees.tree import per_pe_array
from waferfold.perfmodel.cost_model import CostModel, Costs
from waferfold.perfmodel.machine import Record
from waferfold.perfmodel.machine_files import machine_from_dict
from waferfold.support.documents import Document, check_format, read_json, validated
from waferfold.support.errors import CheckError, InputError, NotApplicableError, choose, located
from waferfold.support.files import PathLike
from waferfold.support.report import number, printable
from waferfold.validation.check.phases import check_phases
from waferfold.validation.check.schedule import check_schedule, check_steps

MAX_PLAN_BYTES = 256 * 2**20

_OPTIONS = (
    *("root", "axis", "op", "dtype", "packed"),
    *("max_fan_in", "group_size", "routing", "colors", "queues"),
    *("offset", "wrap", "folded", "radius"),
)
# The format and the recipe's large parts, and the results, which are worked out again.
_READ_APART = (
    *("format", "parents", "order", "stages", "basis", "seconds", "floor_cycles", "five_term"),
    *("alternatives", "left_out", "budget", "simulation", "busiest_link", "timing_caveat"),
    *("resources", "not_emitted", "packed_cycles", "folded_cycles", "phases"),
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
    offset: tuple[int, int] | None = None
    wrap: bool = False
    folded: bool = False
    radius: int | None = None
    machine: dict[str, Any] | str
    cost_model: _Expressions | None = None
    cycles: float | None = None
    optimality: str | None = None


def load_plan(path: PathLike) -> Plan:
    """A plan from the .json that `Plan.save` wrote, perhaps edited since.

    A broken tree or broken steps raise CheckError. If the saved cycles no longer hold, a warning
    says so.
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
    machine, options = saved.machine, {key: getattr(saved, key) for key in _OPTIONS}
    if COLLECTIVES[choose("collective", saved.collective, COLLECTIVES)].moves:
        options["root"] = None
    request, costs = PlanOptions(
        machine=machine if isinstance(machine, str) else machine_from_dict(machine, "machine"),
        cost_model=CostModel(**vars(saved.cost_model)) if saved.cost_model else None,
        **options,
    ).request_as_given(saved.collective, saved.grid, saved.length)
    check_moves_fit(request, costs.machine)
    outline = _outline(saved, document, request)
    if saved.root_is_free and not request.kind.rooted:
        if saved.split and (top := saved.split.free_root) != request.root:
            raise CheckError(f"its root is {request.root}, but its split leads to {top}.")
        request = replace(request, root=None)

    name = _name(saved.algorithm, outline)
    with own.declining(name):
        if document["format"] == 1:
            recipe = format_1_recipe(name, request, outline)
        else:
            recipe = replace(outline, stages=stages_from_list(_stages(document), outline))
        if recipe is not None:
            _check_parts(name, request, costs, recipe)
    if recipe is None:
        if name not in ALGORITHMS:
            raise InputError(f"format 1 cannot hold the steps of {name}. Save the plan again.")
        return Plan.of(*choose_within_budget(request, costs, name))

    traits = own.OWN_STEPS if recipe.tree is None else own.OWN_TREE
    traits = ALGORITHMS[name].traits if name in ALGORITHMS else traits
    recipe = replace(recipe, optimality=printable(saved.optimality or "") if traits.exact else "")
    plan = routed_plan(request, costs, Choice(name, traits, recipe))
    return plan if _is_as_saved(plan, document) else _edited(plan)


def _outline(saved: _Saved, document: Document, request: Request) -> Recipe:
    """The recipe without its stages."""
    tree = None
    if "parents" in document:
        parents, order = per_pe_array("parents", document["parents"], request.grid), None
        if document.get("order"):
            order = per_pe_array("order", document["order"], request.grid)
        tree = tree_of_forest(request, parents, order)
        if (top := tree.grid.point(tree.root)) != request.root:
            raise CheckError(f"its root is {request.root}, but its parents lead to {top}.")
    return Recipe(request.scope, request.root or (0, 0), (), tree, split=saved.split)


def _name(saved: str, outline: Recipe) -> str:
    if own.is_own_name(saved):
        return printable(saved)
    if outline.tree is not None and saved not in ALGORITHMS:
        return own.CUSTOM
    return own.CUSTOM if saved == own.CUSTOM else choose("algorithm", saved, ALGORITHMS)


def _stages(document: Document) -> list[Document]:
    stages = document.get("stages")
    if not isinstance(stages, list) or not all(isinstance(stage, dict) for stage in stages):
        raise InputError("the key 'stages' must list the stages, each with its kind.")
    return stages


def _check_parts(name: str, request: Request, costs: Costs, recipe: Recipe) -> None:
    """Enough for the recipe to be timed. Steps and unusual stages are proved too."""
    listed = [stage.columns for stage in recipe.stages if isinstance(stage, ListedSteps)]
    for steps in listed:
        schedule = Schedule(recipe.grid, request.words, steps, request.output_words)
        check_steps(schedule, request.scope_contract(recipe.root))
    for stage in recipe.stages:
        stage.check(request, costs)
    if recipe.tree is not None:
        check_caps(request, recipe.tree)
    if listed:
        _prove(request, recipe)
    elif not _is_usual(name, request, recipe):
        with suppress(NotApplicableError):  # too large to check
            _prove(request, recipe)


def _is_usual(name: str, request: Request, recipe: Recipe) -> bool:
    """Whether the stages follow from the tree, the split or the name, and so are right."""
    with suppress(NotApplicableError):
        usual = format_1_recipe(name, request, recipe)
        return usual is not None and usual.stages == recipe.stages
    return False


def _prove(request: Request, recipe: Recipe) -> None:
    patch = patch_of(request, recipe)
    request, recipe = patch.request, patch.recipe
    contract = request.scope_contract(recipe.root)
    if phases := recipe.phases(request.words):
        check_phases(phases, recipe.grid, contract)
        return
    steps = recipe.steps(request.words)
    check_schedule(Schedule(recipe.grid, request.words, steps, contract.output_words), contract)


def _is_as_saved(plan: Plan, document: Document) -> bool:
    """Whether the costs that the file states all still hold."""
    if plan.cycles != document.get("cycles"):
        return False
    # If the algorithm was renamed, the saved table of rivals gives that name other cycles.
    own_row = {"algorithm": plan.algorithm, "cycles": plan.cycles}
    rivals = document.get("alternatives")
    if isinstance(rivals, list) and own_row not in rivals:
        return False
    # A later release may prove a higher floor than the one that was saved.
    floor, terms = document.get("floor_cycles", 0), asdict(plan.five_term)
    floor_holds = isinstance(floor, int | float) and floor <= plan.floor_cycles
    return floor_holds and document.get("five_term", terms) == terms


def _edited(plan: Plan) -> Plan:
    """An edited plan claims no optimality, and is custom unless its name still describes it."""
    request, costs, name = plan.request, plan.costs, plan.algorithm
    choice = Choice(name, plan.traits, replace(plan.recipe, optimality=""))
    if plan.tree is not None and not _gives_tree(name, plan):
        own.own_tree(request, plan.tree)  # refuses one whose streams crowd a link
        choice = replace(choice, algorithm=own.CUSTOM, traits=own.OWN_TREE)
    elif plan.tree is None and name in ALGORITHMS and not _is_usual(name, request, plan.recipe):
        choice = replace(choice, algorithm=own.CUSTOM, traits=own.OWN_STEPS)
    return routed_plan(request, costs, choice)


def _gives_tree(name: str, plan: Plan) -> bool:
    """Whether a fixed pattern has the plan's tree. A search is not run again to find out."""
    if name not in ALGORITHMS or plan.traits.searched:
        return False
    try:
        rooted = replace(plan.request, root=plan.root, budget=None)
        return choose_algorithm(rooted, plan.costs, name).recipe.tree == plan.tree
    except NotApplicableError:
        return False
