"""Opening a saved plan. Its request and its recipe are read, and every cost is worked out again.

Nothing is searched, and no code of the user's is run.
"""

import os
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from waferfold.api.plan import own
from waferfold.api.plan.budget import choose_within_budget
from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.options import ANY_ROOT, PlanOptions
from waferfold.api.plan.part import PartFacts
from waferfold.api.plan.result import Plan, routed_plan
from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.on_a_tree import check_caps
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.tree_reduce import TreeReduce
from waferfold.autogen.algorithms.written import Listed
from waferfold.autogen.planner.lengths import for_lengths
from waferfold.autogen.planner.race import Choice, choose_algorithm
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.autogen.spec.groups import groups_at
from waferfold.autogen.spec.request import Request
from waferfold.formats.plan_files import (
    TIMER,
    SavedChoice,
    SavedPlan,
    bare_recipe,
    objects_at,
    read_corners,
    read_forest,
    read_other_blocks,
    read_plan,
    root_within,
)
from waferfold.formats.plan_format_1 import format_1_recipe
from waferfold.formats.plan_stages import stages_from_list
from waferfold.perfmodel.machine.files import machine_from_dict
from waferfold.perfmodel.machine.grid import as_point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.documents import Document
from waferfold.support.errors import (
    CheckError,
    InputError,
    NotApplicableError,
    choose,
    located,
)
from waferfold.support.files import PathLike
from waferfold.support.report import number, printable
from waferfold.validation.check.schedule import check_schedule
from waferfold.validation.check.task import check_steps

if TYPE_CHECKING:
    from waferfold.perfmodel.model.cost_model import CostModel


_OPTIONS = (
    *("root", "axis", "op", "dtype", "packed"),
    *("max_fan_in", "group_size", "routing", "colors", "queues"),
    *("offset", "wrap", "folded", "radius", "block", "skew", "tile", "corners"),
)


def load_plan(path: PathLike) -> Plan:
    """Open a saved plan. Nothing is searched, and every cost is worked out again.

    A broken tree or broken steps raise `CheckError`. If the file was edited so that its cycles no
    longer hold, a warning says so. A time that a later release has corrected is no edit.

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
    saved, document = read_plan(path)
    with located(path):
        loaded = _rebuild(saved, document)
    if saved.cycles not in (None, loaded.cycles) and not _may_be_corrected(saved, loaded):
        warnings.warn(
            f"{path} says {number(saved.cycles)} cycles, and its recipe takes "
            f"{number(loaded.cycles)} ({loaded.basis}). It was edited; going by the recipe.",
            stacklevel=2,
        )
    return replace(loaded, _emit_arguments=("--plan", os.fspath(path)))


def _rebuild(saved: SavedPlan, document: Document) -> Plan:
    request, costs = _request(saved, document)
    others = [
        read_other_blocks(each, n) for n, each in enumerate(objects_at(document, "other_blocks"), 1)
    ]
    corners = read_corners(request, [blocks for blocks, _ in others])
    told_root = (
        as_point("the root", saved.root, request.scope) if request.any_root else request.root
    )
    if saved.root_is_free and not request.kind.rooted:
        request = replace(request, root=None)

    chosen, forest = [], read_forest(document, request.grid)
    for at, (part, keys) in zip(corners, [(saved, document), *others], strict=True):
        groups = groups_at(request, at)
        root = told_root if part is saved else root_within(part.root, groups.request)
        bare = bare_recipe(part, forest, request.grid, groups, root, bool(others))
        if (choice := _choice(part, keys, groups.request, costs, bare)) is None:
            return Plan.of(*choose_within_budget(request, costs, _name(part.algorithm, bare)))
        chosen.append((at, choice))
    plan = routed_plan(request, costs, chosen)
    if _is_as_saved(plan, saved, document, [part.cycles for part, _ in others]):
        return plan
    return routed_plan(request, costs, [(p.groups.corners, _edited(p)) for p in parts_of(plan)])


def _cost_model(saved: SavedPlan) -> "CostModel | None":
    if saved.cost_model is None:
        return None
    from waferfold.perfmodel.model.cost_model import CostModel  # sympy is slow to load

    return CostModel(**vars(saved.cost_model))


def _request(saved: SavedPlan, document: Document) -> tuple[Request, Costs]:
    machine, options = saved.machine, {key: getattr(saved, key) for key in _OPTIONS}
    if COLLECTIVES[choose("collective", saved.collective, COLLECTIVES)].moves:
        options["root"] = None
    if saved.any_root:
        options["root"] = ANY_ROOT
    # A list of one says no more than the key beside it, which may have been edited.
    lengths = [each.length for each in saved.lengths] if saved.lengths[1:] else [saved.length]
    if saved.ops[1:]:
        options["op"] = saved.op, *saved.ops
    if max(lengths) != saved.length:
        raise InputError(f"its length, {saved.length:,}, must be the longest of its lengths.")
    if not isinstance(starts := document.get("starts"), list | None):
        raise InputError("the key 'starts' must list the cycles of each row of PEs, or be null.")
    if not isinstance(moves := document.get("moves"), list | None):
        raise InputError("the key 'moves' must list the moves of an exchange.")
    request, costs = PlanOptions(
        machine=machine if isinstance(machine, str) else machine_from_dict(machine, "machine"),
        cost_model=_cost_model(saved),
        starts=starts,
        moves=moves,
        **options,
    ).request(saved.collective, saved.grid, lengths, as_given=True)
    check_moves_fit(request, costs.machine)
    return request, costs


def _choice(
    saved: SavedChoice, document: Document, request: Request, costs: Costs, bare: Recipe
) -> Choice | None:
    """Rebuild a saved choice. It is None if a file of format 1 only names its algorithm."""
    name = _name(saved.algorithm, bare)
    with own.declining(name):
        if document.get("format") == 1:
            recipe = format_1_recipe(name, request, bare)
        else:
            stages = stages_from_list(objects_at(document, "stages", required=True), bare)
            recipe = replace(bare, stages=stages)
        if recipe is not None:
            _check_parts(name, request, costs, recipe)
            recipe = for_lengths(request, recipe, costs.machine)
    if recipe is None:
        if name not in ALGORITHMS:
            raise InputError(f"format 1 cannot hold the steps of {name}. Save the plan again.")
        return None
    traits = own.OWN_STEPS if recipe.tree is None else own.OWN_TREE
    traits = ALGORITHMS[name].traits if name in ALGORITHMS else traits
    claim = printable(saved.optimality or "") if traits.exact else ""
    return Choice(name, traits, replace(recipe, optimality=claim))


def _name(saved: str, bare: Recipe) -> str:
    if own.is_own_name(saved):
        return printable(saved)
    if bare.tree is not None and saved not in ALGORITHMS:
        return own.CUSTOM
    return own.CUSTOM if saved == own.CUSTOM else choose("algorithm", saved, ALGORITHMS)


def _check_parts(name: str, request: Request, costs: Costs, recipe: Recipe) -> None:
    """Enough for the recipe to be timed. Steps and unusual stages are proved too."""
    listed = [stage for stage in recipe.stages if isinstance(stage, Listed)]
    for task in (task for stage in listed for task in stage.schedule(request.words).tasks):
        check_steps(task, request.output_words)
    for stage in recipe.stages:
        stage.check(request, costs)
    if request.job != request.collective and not _serves_job(request, recipe):
        raise NotApplicableError(f"its stages do not serve {request.job}")
    if recipe.tree is not None:
        check_caps(request, recipe.tree)
    if listed:
        _prove(request, recipe)
    elif not _is_usual(name, request, recipe):
        with suppress(NotApplicableError):  # too large to check
            _prove(request, recipe)


def _serves_job(request: Request, recipe: Recipe) -> bool:
    """Whether a recipe has a case for every root, or else leaves its result on every PE."""
    if recipe.with_cases(request.words) or not all(stage.has_steps for stage in recipe.stages):
        return True
    with suppress(CheckError):
        _prove(replace(request, collective="allreduce"), recipe)
        return request.kind.reduces or not recipe.stages
    return False


def _is_usual(name: str, request: Request, recipe: Recipe) -> bool:
    """Whether the stages follow from the tree, the split or the name, and so are right."""
    with suppress(NotApplicableError):
        usual = format_1_recipe(name, request, recipe)
        return usual is not None and usual.stages == recipe.stages
    return False


def _prove(request: Request, recipe: Recipe) -> None:
    schedule = recipe.schedule(request.words, request.output_words)
    check_schedule(schedule, request.scope_contract(recipe.root))


def _may_be_corrected(saved: SavedPlan, plan: Plan) -> bool:
    """Whether an earlier timer may have given other cycles.

    All revisions agree on a modelled tree or flood, except in an argmax, which runs it twice.
    """
    is_plain = all(
        part.time.basis == "modelled" and isinstance(stage, TreeReduce | Flood)
        for part in parts_of(plan)
        for stage in part.recipe.stages
    )
    return saved.timer < TIMER and (plan.request.finds_index or not is_plain)


def _is_as_saved(
    plan: Plan, saved: SavedPlan, document: Document, of_others: list[float | None]
) -> bool:
    """Whether the costs that the file states all still hold. `of_others` are those of its parts."""
    others = [part.cycles for part in parts_of(plan)[1:]]
    if (plan.cycles, others) != (saved.cycles, of_others) and not _may_be_corrected(saved, plan):
        return False
    # If the algorithm was renamed, the saved table of rivals gives that name other cycles.
    own_row = {"algorithm": plan.algorithm, "cycles": saved.cycles}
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
