"""Finding the exact formula of a pattern, of a layout of `split` or `twins`, or of a floor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sympy import Dummy

from waferfold.api.formula.exact_result import ExactTime, NoFormula
from waferfold.api.formula.subjects import EXACT_ONLY, FLOOR, Given, Search, collective_of
from waferfold.api.plan.facts import PlanFacts
from waferfold.autogen.algorithms.split.stage import SplitStage
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.twins.middle import MiddlePair
from waferfold.autogen.algorithms.twins.spines import TwinSpines
from waferfold.autogen.algorithms.twins.spiral import Spiral
from waferfold.autogen.analysis.pace import pace_of
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.autogen.spec.request import Request, costs_as_called
from waferfold.perfmodel.formulas import exact_chunks as chunks
from waferfold.perfmodel.formulas.exact import (
    Condition,
    Exact,
    Setting,
    delays_of,
    then_flood,
    with_delays,
)
from waferfold.perfmodel.formulas.exact_floors import floor_time
from waferfold.perfmodel.formulas.exact_streams import pattern_time, ring_time
from waferfold.perfmodel.formulas.exact_trees import (
    TREES,
    flood_time,
    star_of_pieces_time,
    tree_time,
)
from waferfold.perfmodel.formulas.move_patterns import MOVE_PATTERNS, halo_pattern, shift_pattern
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.formulas.patterns import Pattern, values_of
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.cost_model import DEFAULT_MODEL
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.expressions import Expr, substitute
from waferfold.perfmodel.model.own_symbols import check_known
from waferfold.perfmodel.model.printing import as_text, in_k
from waferfold.support.errors import InputError, whole_number

ON_RECTANGLES = ("split", "one-spine", "two-spines", "twin-spines", "spiral")
_ON_LINES = ("sliding-joints", "middle-pair")
_LAPS = {"ring": 2, "folded-ring": 2, "reduce-scatter": 1, "all-gather": 1}
_NOT_AFFINE = (
    "An exact formula needs a cost model in which each hop of a message costs the same. If the "
    "algorithm's steps differ in length, the length may not change a latency or a gap either."
)


def exact_time(
    subject: Pattern | Search,
    given: Given,
    words: int | None = None,
    reach: int | None = None,
    plan: PlanFacts | None = None,
    is_line: bool | None = None,
) -> ExactTime | NoFormula:
    """Return a subject's exact formula, with the values of its symbols.

    reach:   a shift's offset, a halo's radius, or the hops from a broadcast's given root
    plan:    its plan, if it was planned
    is_line: whether it is for a row, if there is no grid
    """
    if given.grid or is_line is None:
        is_line = given.grid.is_line if given.grid else not needs_rectangle(subject)
    setting, collective = (
        Setting(given.machine, given.grid, is_line, given.group_size),
        collective_of(subject),
    )
    if isinstance(subject, Pattern):
        found: Exact | str = _of_pattern(subject, setting, reach) or ""
    else:
        found = _of_search(subject, setting, given, reach, plan)
    notes = list[str]()
    if isinstance(found, Exact):
        found, notes = _under_model(found, given)
    if isinstance(found, str):
        return NoFormula(found)
    machine = given.machine
    if COLLECTIVES[collective].reduces and machine.add_cycles > machine.word_cycles:
        found = found.given(Condition("an add keeps up with a stream", -1))
    called = costs_as_called(Request(collective, Grid(1), Vector(1)), Costs(machine)).machine
    if (extra := called.gap_cycles - machine.gap_cycles) and subject.name != FLOOR:
        parts = f"the gap of {machine.gap_cycles}, and {extra} for descriptors"
        notes.append(f"Here g = {called.gap_cycles} ({parts}).")
    if plan and plan.basis == "simulated":
        notes.append(f"Here `plan` runs the simulator instead, and gives {plan.cycles:,} cycles.")
    values = values_of(called, given.grid, given.own) | ({"B": words} if words else {})
    values |= {n: whole_number(n, v) for n, v in given.chosen.items() if n in found.open_names}
    return ExactTime(found, given.grid, values, tuple(notes))


def check_chosen(given: Given, times: Sequence[ExactTime | NoFormula], whose: str) -> None:
    """Refuse a value that is neither for a symbol of the user's nor for a free parameter."""
    names = (n for each in times if isinstance(each, ExactTime) for n in each.formula.open_names)
    check_known(given.chosen, {*given.own, *names}, whose)


def needs_rectangle(subject: Pattern | Search) -> bool:
    return isinstance(subject, Search) and subject.name in ON_RECTANGLES


def is_built_in(pattern: Pattern) -> bool:
    if pattern.name in ("shift", "halo") and pattern.distance.is_Integer:
        make = shift_pattern if pattern.name == "shift" else halo_pattern
        return pattern == make(int(pattern.distance))
    known = {**PATTERNS, **MOVE_PATTERNS}.get(pattern.name)
    return known in (pattern, replace(pattern, broadcasts=False))


def _of_pattern(pattern: Pattern, setting: Setting, reach: int | None) -> Exact | None:
    if not is_built_in(pattern):
        stated = pattern_time(replace(pattern, broadcasts=False), setting, is_built_in=False)
        return (
            then_flood(stated, setting, setting.diameter)
            if stated and pattern.broadcasts
            else stated
        )
    name = "chain" if pattern.name in ("reduce", "allreduce") else pattern.name
    if name in TREES:
        return tree_time(name, setting, pattern.broadcasts)
    if name in _LAPS:
        return ring_time(setting, _LAPS[name])
    if name == "broadcast":
        return flood_time(setting, reach)
    if name in ("gather", "scatter"):
        return star_of_pieces_time(setting)
    return pattern_time(pattern, setting, is_built_in=True)


def _of_search(
    search: Search,
    setting: Setting,
    given: Given,
    reach: int | None,
    plan: PlanFacts | None,
) -> Exact | str:
    """Return the formula, or why there is none."""
    if search.name not in EXACT_ONLY:
        return ""
    if search.name == FLOOR:
        if given.model != DEFAULT_MODEL:
            return (
                "Under a cost model of your own the floor has no formula. `plan` gives its value."
            )
        found = floor_time(search.collective, setting, reach)
        return found or "An exchange's floor depends on its moves. `plan` gives its value."
    if plan:
        found = _of_stage(plan.recipe.stages[0], setting)
    else:
        found = _of_layout(search.name, search.collective, setting)
    if found is None:
        return (
            "This plan takes twin spines with sections, or without full duplex, and those have no "
            "exact formula. The layouts twin-spines and spiral have one."
        )
    floods = search.collective == "allreduce" and not setting.is_line
    return then_flood(found, setting, setting.diameter) if floods else found


def _of_layout(name: str, collective: str, setting: Setting) -> Exact:
    """Return a layout's formula with its parameters as symbols. Each algorithm has a usual one."""
    is_line_only = name in _ON_LINES or collective == "reduce-scatter"
    if name in ON_RECTANGLES if setting.is_line else is_line_only:
        shape = "a rectangle" if setting.is_line else "one row or column"
        raise InputError(f"the {collective} of {name} needs {shape}. Choose another grid.")
    if name == "one-spine":
        return chunks.one_spine_time(setting)
    if name in ("split", "two-spines"):
        return chunks.two_spines_time(setting)
    if name == "twin-spines":
        return chunks.twin_spines_time(setting, partial(_slack, setting.machine))
    if not setting.is_line:
        return chunks.spiral_time(setting)
    if collective == "reduce":
        return chunks.sliding_joints_time(setting)
    return chunks.middle_pair_time(setting, collective == "reduce-scatter")


def _of_stage(stage: Stage, setting: Setting) -> Exact | None:
    """Return the formula of a plan's layout, with the parameters that its search chose."""
    if isinstance(stage, SplitStage):
        shape, count = stage.shape, stage.shape.pieces
        found = (
            chunks.two_spines_time(setting, shape.turned)
            if shape.spines == 2
            else chunks.one_spine_time(
                setting, shape.turned, shape.column_groups, shape.spine_groups
            )
        )
    elif isinstance(stage, Spiral):
        found, count = (
            chunks.spiral_time(setting, stage.turned, stage.column, stage.row),
            stage.chunks,
        )
    elif isinstance(stage, MiddlePair):
        found, count = chunks.middle_pair_time(setting, stage.scatters, stage.arms[1]), stage.chunks
        found = found.given(
            Condition("the two arms are alike", -int(stage.arms[0] != stage.arms[1]))
        )
    elif isinstance(stage, TwinSpines) and setting.is_line:
        found, count = chunks.sliding_joints_time(setting, stage.spine[1]), stage.chunks
    elif isinstance(stage, TwinSpines) and stage.overlaps and not any(stage.column + stage.spine):
        slack, count = partial(_slack, setting.machine), stage.chunks
        found = chunks.twin_spines_time(setting, slack, stage.turned)
    else:
        return None
    return replace(found, values={chunks.k: count, **found.values})


def _slack(machine: Wafer, hops: int) -> int:
    """Return how late a stream's receiver may be before its sender is held up."""
    pace, path = pace_of(Costs(machine), 1), np.array(hops)
    return round(float(pace.room_in_chain(path) - pace.back(path) - pace.latency(path)))


def _under_model(found: Exact, given: Given) -> tuple[Exact | str, list[str]]:
    """Return the formula under the user's cost model, or why there is none, and a note on it."""
    if clash := sorted(set(given.own) & {str(each) for each in (*found.parameters, *found.where)}):
        return f"The exact formula has a symbol {clash[0]} too. To see it, rename yours.", []
    if given.model == DEFAULT_MODEL:
        return found, []
    if (delays := delays_of(given.model, found.words)) is None:
        return _NOT_AFFINE, []
    changed = {symbol: delay for symbol, delay in delays.items() if in_k(delay) != symbol}
    try:
        found = with_delays(found, delays)
    except ValueError:  # such as a division by a hop that costs nothing
        return "The exact formula has no value under this cost model.", []
    unsure = [delay for symbol, delay in changed.items() if not _is_nonnegative(delay)]
    found = found.given(*(Condition(f"{as_text(each)} is not negative", each) for each in unsure))
    listed = ", ".join(f"{as_text(delay)} for {symbol}" for symbol, delay in changed.items())
    return found, [f"Your cost model puts {listed}, in the conditions too."] if changed else []


def _is_nonnegative(delay: Expr) -> bool:
    """No symbol's value is negative, whatever sympy was told of it."""
    return bool(
        substitute(delay, {s: Dummy(nonnegative=True) for s in delay.free_symbols}).is_nonnegative
    )
