"""Explain a plan's time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from waferfold.api.explanation.facts import Floor, changes_to_try
from waferfold.api.explanation.result import Explanation
from waferfold.api.plan.budget_cost import cycles_of
from waferfold.api.plan.facts import PlanFacts, binding_floor, parts_of, slowest_part
from waferfold.api.plan.report import plan_title
from waferfold.autogen.analysis.bound import ALL_PORTS, ARGUMENTS
from waferfold.autogen.analysis.critical_path import GAPS, LAUNCH, Leg, critical_path, ending_at
from waferfold.autogen.analysis.traffic import SharedLink
from waferfold.autogen.planner.causes import (
    Parts,
    has_path,
    parts_by_slopes,
    parts_of_path,
    passes_of,
    summing_to,
)
from waferfold.autogen.planner.doubts import SHORT_CYCLES
from waferfold.autogen.planner.race import Entrants
from waferfold.autogen.planner.timing import agree, costs_of_passes
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.activity import doing
from waferfold.support.report import plain, quantity

_NO_PATH = (
    "It has no list of steps to follow, so its parts come from how its time grows with each "
    "constant."
)
_MANY_PES = 10_000
_SET_UP = "The launch is the set-up of the library's calls."
_OWN_MODEL = (
    "Under your cost model, ramps hold all that a message takes beyond its words and its hops, and "
    "gaps all that a step takes beyond its words."
)
_SAME_STEPS = "The steps are your own, so each change times those again, with no search."


@doing("following the critical path")
def explain_plan(plan: PlanFacts) -> Explanation:
    part, starts, passes, path = slowest_part(plan), plan.request.ready, [], []
    if has_path(part):
        passes = passes_of(part, plan.costs, starts)
        path = critical_path([(each, 0) for each in passes], starts)
        notes = beyond_the_timer(plan.cycles, path, plan.busiest_link)
        path = ending_at(path, plan.cycles)
        parts = parts_of_path(path)
    else:
        parts, notes = parts_by_slopes(part, plan.costs, plan.cycles), [_NO_PATH]
        notes += [_SET_UP] if plan.traits.costed_only else []
    if not plan.traits.costed_only:
        paid = costs_of_passes(part.request, part.recipe, plan.costs)
        notes += what_parts_hold(plan.machine, paid, parts)
    return Explanation(
        title=f"{plan_title(plan)}, by {plan.algorithm}",
        machine=plan.machine,
        cycles=plan.cycles,
        basis=plan.basis,
        parts=summing_to(plan.cycles, parts),
        floor=floor_of_plan(plan),
        changes=changes_to_try(plan.machine, partial(pays_otherwise, plan)),
        calls={},
        _grid=plan.grid,
        _passes=passes,
        _legs=path,
        _cycles_on=partial(_cycles_on, plan),
        _notes=notes if _algorithm(plan) else [*notes, _SAME_STEPS],
        _is_fresh=bool(plan._named),
    )


def floor_of_plan(plan: PlanFacts, call: str = "", origin: Point = (0, 0)) -> Floor:
    """`call` and `origin` are the plan's name and place in a kernel."""
    cycles, bound, where = binding_floor(plan)
    if where and where != ALL_PORTS:
        if plan.request.scope != plan.grid:
            where += ", counting within a line or block"
        elif origin != (0, 0):
            where += f", counting from the call's corner at {origin}"
    return Floor(plain(cycles), bound, ARGUMENTS[bound], where, call)


def pays_otherwise(plan: PlanFacts, machine: Wafer) -> bool:
    """Whether the plan's steps would have other costs on this machine."""

    def prices(machine: Wafer) -> list[tuple[float, float, float]]:
        return [
            (costs.launch, costs.word, costs.machine.gap_cycles)
            for part in parts_of(plan)
            for costs in costs_of_passes(
                part.request, part.recipe, replace(plan.costs, machine=machine)
            )
        ]

    return machine != plan.machine and prices(machine) != prices(plan.machine)


def what_parts_hold(machine: Wafer, paid: Sequence[Costs], parts: Parts) -> list[str]:
    """Return a note on the parts that hold more than the constants that they are named for."""
    if any(costs.own_model for costs in paid):
        return [_OWN_MODEL]
    longer = []
    for cause, name in ((LAUNCH, "launch"), (GAPS, "gap")):
        usual = getattr(machine, f"{name}_cycles")
        own = {getattr(costs.machine, f"{name}_cycles") for costs in paid}
        if parts[cause] and max(own) > usual:
            most = "up to " * (len(own) > 1) + quantity(max(own), "cycle")
            longer.append(f"a {name} takes {most}, not the machine's {usual}")
    return [f"With the work of the code, {', and '.join(longer)}."] if longer else []


def beyond_the_timer(cycles: float, path: Sequence[Leg], link: SharedLink | None) -> list[str]:
    """Return a note on the cycles that the timer's path does not reach, if they are many."""
    by_timer = path[-1].ended if path else 0
    if cycles < by_timer or agree(cycles, by_timer):
        return []
    note = (
        f"Streams get in each other's way for {quantity(round(cycles - by_timer), 'cycle')}. That "
        "counts as waiting, and is put at the path's end."
    )
    if link:
        note += f" The busiest link, from {link.source} to {link.target}, carries "
        note += f"{quantity(link.words, 'word')} of {quantity(link.senders, 'sender')}."
    return [note]


def _algorithm(plan: PlanFacts) -> str | None:
    """What to plan again. A saved plan does not say what was asked for, so that is inferred."""
    return plan._named or plan._asked_for


def _cycles_on(plan: PlanFacts, machine: Wafer) -> float | None:
    """Return the cycles of the same request, planned for another machine."""
    if (algorithm := _algorithm(plan)) is None:
        return replace(plan, machine=machine).cycles
    request, costs = plan.request, replace(plan.costs, machine=machine)
    if request.lengths:  # the choice goes by ratios, which no time bounds
        return cycles_of(request, costs, algorithm)
    if _only_launch_tells(plan, machine):
        return plan.cycles - request.passes * (plan.machine.launch_cycles - machine.launch_cycles)
    # A better machine is nearly always faster, so the search first skips what is slower than now.
    faster = cycles_of(request, costs, algorithm, Entrants(plan.cycles))
    return faster or cycles_of(request, costs, algorithm)


def _only_launch_tells(plan: PlanFacts, machine: Wafer) -> bool:
    """Whether a search would find this plan again, since the change moves all plans alike.

    A short plan is searched for anyway: there the launch also decides which rivals are simulated.
    """
    is_alike = replace(machine, launch_cycles=plan.machine.launch_cycles) == plan.machine
    is_searched = bool(plan._named) and not plan.traits.costed_only and not plan.costs.own_model
    return (
        is_alike
        and is_searched
        and plan.request.scope.size > _MANY_PES
        and plan.cycles > SHORT_CYCLES
    )
