"""Opening a saved plan. Its request and its recipe are read, and every cost is worked out again.

Nothing is searched, and no code of the user's is run.
"""

import os
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from waferfold.api.plan import own
from waferfold.api.plan.budget import choose_within_budget
from waferfold.api.plan.facts import part_facts
from waferfold.api.plan.format_1 import format_1_recipe
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.part import PartFacts
from waferfold.api.plan.result import FORMAT, Plan, routed_plan
from waferfold.autogen.algorithms.on_a_tree import check_caps
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.split.shape import SplitShape
from waferfold.autogen.algorithms.stored import stages_from_list
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.trees.tree import per_pe_array
from waferfold.autogen.algorithms.written import ListedSteps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.planner.race import Choice, choose_algorithm
from waferfold.autogen.planner.replicate import tree_of_forest
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.autogen.spec.groups import Groups, corners_by_shape, groups_at
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.base import Record
from waferfold.perfmodel.machine.files import machine_from_dict
from waferfold.perfmodel.machine.grid import Grid, Point, as_point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints
from waferfold.support.documents import Document, check_format, read_json, validated
from waferfold.support.errors import CheckError, InputError, NotApplicableError, choose, located
from waferfold.support.files import PathLike
from waferfold.support.report import number, printable
from waferfold.validation.check.schedule import check_schedule
from waferfold.validation.check.task import check_steps

if TYPE_CHECKING:
    from waferfold.perfmodel.model.cost_model import CostModel

MAX_PLAN_BYTES = 256 * 2**20

_OPTIONS = (
    *("root", "axis", "op", "dtype", "packed"),
    *("max_fan_in", "group_size", "routing", "colors", "queues"),
    *("offset", "wrap", "folded", "radius", "block", "skew"),
)
# The format and the recipe's large parts, and the results, which are worked out again.
_READ_APART = (
    *("format", "parents", "order", "stages", "basis", "seconds", "floor_cycles", "five_term"),
    *("alternatives", "left_out", "budget", "simulation", "busiest_link", "timing_caveat"),
    *("resources", "not_emitted", "packed_cycles", "folded_cycles", "phases"),
    *("starts", "other_blocks", "cycles_ignoring_starts", "held_up_by", "from_best_root"),
)


@dataclass(frozen=True, kw_only=True)
class _Expressions(Record):
    five_term: str
    message: str
    step: str
    launch: str


@dataclass(frozen=True, kw_only=True)
class _Length(Record):
    length: int
    cycles: float | None = None
    best_cycles: float | None = None


@dataclass(frozen=True, kw_only=True)
class _StoredChoice(Record):
    """What was chosen for some groups of PEs. Its stages and its tree are read apart."""

    algorithm: str
    root: tuple[int, int]
    split: SplitShape | None = None
    cycles: float | None = None
    optimality: str | None = None


@dataclass(frozen=True, kw_only=True)
class _OtherBlocks(_StoredChoice):
    corners: list[tuple[int, int]]
    block: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class _Saved(_StoredChoice):
    """The request, as a plan holds it, and the choice for its first group."""

    collective: str
    grid: tuple[int, int]
    root_is_free: bool = False
    axis: str = "both"
    block: tuple[int, int] | None = None
    op: str = "sum"
    ops: tuple[str, ...] = ()
    length: int
    lengths: tuple[_Length, ...] = ()
    skew: tuple[int, int] | None = None
    dtype: str = "f32"
    packed: bool = False
    max_fan_in: int | None = None
    group_size: int | None = None
    routing: str = "switched"
    colors: tuple[int, ...] | None = None
    queues: tuple[int, ...] | None = None
    offset: tuple[int, int] | None = None
    wrap: bool = False
    folded: bool = False
    radius: int | None = None
    machine: dict[str, Any] | str
    cost_model: _Expressions | None = None


def load_plan(path: PathLike) -> Plan:
    """Open a saved plan. Nothing is searched, and every cost is worked out again.

    A broken tree or broken steps raise `CheckError`. If the file was edited so that its cycles no
    longer hold, a warning says so.

    Parameters
    ----------
    path
        A .json file from `Plan.save` or `waferfold plan --out`.

    Returns
    -------
    Plan
        The plan that the file holds.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.plan("reduce", grid=16, length=8, algorithm="chain").save("plan.json")
    >>> wf.load_plan("plan.json").algorithm
    'chain'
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
    return replace(loaded, _emit_arguments=("--plan", os.fspath(path)))


def _rebuild(saved: _Saved, document: Document) -> Plan:
    request, costs = _request(saved, document)
    others = [_other_blocks(each, n) for n, each in enumerate(_listed(document, "other_blocks"), 1)]
    corners = _corners(request, [blocks for blocks, _ in others])
    told_root = request.root
    if saved.root_is_free and not request.kind.rooted:
        request = replace(request, root=None)

    chosen, forest = [], _forest(document, request.grid)
    for at, (part, keys) in zip(corners, [(saved, document), *others], strict=True):
        groups = groups_at(request, at)
        root = told_root if part is saved else _root_within(part.root, groups.request)
        outline = _outline(part, forest, request.grid, groups, root, bool(others))
        if (choice := _choice(part, keys, groups.request, costs, outline)) is None:
            return Plan.of(*choose_within_budget(request, costs, _name(part.algorithm, outline)))
        chosen.append((at, choice))
    plan = routed_plan(request, costs, chosen)
    if _is_as_saved(plan, document, [part.cycles for part, _ in others]):
        return plan
    return routed_plan(request, costs, [(p.groups.corners, _edited(p)) for p in part_facts(plan)])


def _cost_model(saved: _Saved) -> "CostModel | None":
    if saved.cost_model is None:
        return None
    from waferfold.perfmodel.model.cost_model import CostModel  # sympy is slow to load

    return CostModel(**vars(saved.cost_model))


def _request(saved: _Saved, document: Document) -> tuple[Request, Costs]:
    machine, options = saved.machine, {key: getattr(saved, key) for key in _OPTIONS}
    if COLLECTIVES[choose("collective", saved.collective, COLLECTIVES)].moves:
        options["root"] = None
    # A list of one says no more than the key beside it, which may have been edited.
    lengths = [each.length for each in saved.lengths] if saved.lengths[1:] else [saved.length]
    if saved.ops[1:]:
        options["op"] = saved.op, *saved.ops
    if max(lengths) != saved.length:
        raise InputError(f"its length, {saved.length:,}, must be the longest of its lengths.")
    if not isinstance(starts := document.get("starts"), list | None):
        raise InputError("the key 'starts' must list the cycles of each row of PEs, or be null.")
    request, costs = PlanOptions(
        machine=machine if isinstance(machine, str) else machine_from_dict(machine, "machine"),
        cost_model=_cost_model(saved),
        starts=starts,
        **options,
    ).request_as_given(saved.collective, saved.grid, lengths)
    check_moves_fit(request, costs.machine)
    return request, costs


def _other_blocks(document: Document, number: int) -> tuple[_OtherBlocks, Document]:
    keys = {key: value for key, value in document.items() if key != "stages"}
    return validated(_OtherBlocks, keys, f"entry {number} of other_blocks"), document


def _corners(request: Request, others: list[_OtherBlocks]) -> list[Ints]:
    """For each part, the north-west PEs of its groups. The first has those that are left over."""
    grid, found = request.grid, []
    left = {
        grid.point(corner): shape
        for shape, corners in corners_by_shape(request).items()
        for corner in corners.tolist()
    }
    for blocks in others:
        shapes = {left.pop(corner, None) for corner in blocks.corners}
        if shapes != {Grid(*blocks.block)}:
            raise InputError(
                "each entry of other_blocks must list the corners of blocks of its size, and each "
                "only once."
            )
        found.append(np.array([grid.index(corner) for corner in blocks.corners]))
    if (0, 0) not in left or set(left.values()) != {request.scope}:
        raise InputError("other_blocks must list every block that an edge cuts, and not the first.")
    return [np.array([grid.index(corner) for corner in left]), *found]


def _root_within(root: Point, request: Request) -> Point | None:
    """The root that was saved for some other blocks, if their request leaves it free."""
    if request.root not in (None, root) and request.kind.rooted:
        raise CheckError(f"the root of its {request.grid} blocks is {request.root}, not {root}.")
    return as_point("the root of other_blocks", root, request.grid)


def _forest(document: Document, grid: Grid) -> tuple[Ints, Ints | None] | None:
    """The parents and order of the whole grid, if the plan has any tree."""
    if "parents" not in document:
        return None
    parents = per_pe_array("parents", document["parents"], grid)
    order = per_pe_array("order", document["order"], grid) if document.get("order") else None
    return parents, order


def _outline(
    saved: _StoredChoice,
    forest: tuple[Ints, Ints | None] | None,
    grid: Grid,
    groups: Groups,
    root: Point | None,
    mixed: bool,
) -> Recipe:
    """The recipe without its stages. If parts are `mixed`, some may have no tree."""
    tree, request = None, groups.request
    if forest is not None:
        parents, order = forest
        if not mixed or np.any(parents[groups.pes] != -1):
            tree = tree_of_forest(grid, request.grid, groups.pes, parents, order)
            if (top := tree.grid.point(tree.root)) != root:
                raise CheckError(f"its root is {root}, but its parents lead to {top}.")
    if request.root is None and saved.split and (top := saved.split.free_root) != root:
        raise CheckError(f"its root is {root}, but its split leads to {top}.")
    return Recipe(request.grid, root or (0, 0), (), tree, split=saved.split)


def _choice(
    saved: _StoredChoice, document: Document, request: Request, costs: Costs, outline: Recipe
) -> Choice | None:
    """Rebuild a saved choice. It is None if a file of format 1 only names its algorithm."""
    name = _name(saved.algorithm, outline)
    with own.declining(name):
        if document.get("format") == 1:
            recipe = format_1_recipe(name, request, outline)
        else:
            stages = stages_from_list(_listed(document, "stages", required=True), outline)
            recipe = replace(outline, stages=stages)
        if recipe is not None:
            _check_parts(name, request, costs, recipe)
    if recipe is None:
        if name not in ALGORITHMS:
            raise InputError(f"format 1 cannot hold the steps of {name}. Save the plan again.")
        return None
    traits = own.OWN_STEPS if recipe.tree is None else own.OWN_TREE
    traits = ALGORITHMS[name].traits if name in ALGORITHMS else traits
    claim = printable(saved.optimality or "") if traits.exact else ""
    return Choice(name, traits, replace(recipe, optimality=claim))


def _name(saved: str, outline: Recipe) -> str:
    if own.is_own_name(saved):
        return printable(saved)
    if outline.tree is not None and saved not in ALGORITHMS:
        return own.CUSTOM
    return own.CUSTOM if saved == own.CUSTOM else choose("algorithm", saved, ALGORITHMS)


def _listed(document: Document, key: str, required: bool = False) -> list[Document]:
    items = document.get(key, None if required else [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        what = "the stages, each with its kind" if key == "stages" else "objects"
        raise InputError(f"the key {key!r} must list {what}.")
    return items


def _check_parts(name: str, request: Request, costs: Costs, recipe: Recipe) -> None:
    """Enough for the recipe to be timed. Steps and unusual stages are proved too."""
    listed = [stage.columns for stage in recipe.stages if isinstance(stage, ListedSteps)]
    for steps in listed:
        check_steps(Task(recipe.grid, request.words, steps), request.output_words)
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
    schedule = recipe.schedule(request.words, request.output_words)
    check_schedule(schedule, request.scope_contract(recipe.root))


def _is_as_saved(plan: Plan, document: Document, of_others: list[float | None]) -> bool:
    """Whether the costs that the file states all still hold. `of_others` are those of its parts."""
    others = [part.cycles for part in part_facts(plan)[1:]]
    if plan.cycles != document.get("cycles") or others != of_others:
        return False
    # If the algorithm was renamed, the saved table of rivals gives that name other cycles.
    own_row = {"algorithm": plan.algorithm, "cycles": plan.cycles}
    if isinstance(rivals := document.get("alternatives"), list) and not any(
        isinstance(row, dict) and row | own_row == row for row in rivals
    ):
        return False
    # A later release may prove a higher floor than the one that was saved.
    floor, terms = document.get("floor_cycles", 0), asdict(plan.five_term)
    floor_holds = isinstance(floor, int | float) and floor <= plan.floor_cycles
    return floor_holds and document.get("five_term", terms) == terms


def _edited(part: PartFacts) -> Choice:
    """An edited plan claims no optimality, and is custom unless its name still describes it."""
    request, recipe, name = part.request, part.recipe, part.choice.algorithm
    choice = Choice(name, part.choice.traits, replace(recipe, optimality=""))
    if recipe.tree is not None and not _gives_tree(name, part):
        own.own_tree(request, recipe.tree)  # refuses one whose streams crowd a link
        return replace(choice, algorithm=own.CUSTOM, traits=own.OWN_TREE)
    if recipe.tree is None and name in ALGORITHMS and not _is_usual(name, request, recipe):
        return replace(choice, algorithm=own.CUSTOM, traits=own.OWN_STEPS)
    return choice


def _gives_tree(name: str, part: PartFacts) -> bool:
    """Whether a fixed pattern has the part's tree. A search is not run again to find out."""
    if name not in ALGORITHMS or part.choice.traits.searched:
        return False
    try:
        rooted = replace(part.request, root=part.recipe.root, budget=None, starts=None, lengths=())
        return choose_algorithm(rooted, part.costs, name).recipe.tree == part.recipe.tree
    except NotApplicableError:
        return False
