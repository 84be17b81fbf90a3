"""What static routes, or a narrow budget of colours and queues, cost a plan."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from waferfold.api.plan.part import PartFacts
from waferfold.autogen.lowering.resources import resources_of
from waferfold.autogen.planner.parts import choose_for_groups
from waferfold.autogen.planner.race import EVERYONE, Entrants
from waferfold.autogen.planner.timing import Time
from waferfold.autogen.spec.budget import COUNTED, STATIC, Budget, Usage
from waferfold.autogen.spec.groups import groups_at
from waferfold.autogen.spec.request import Request, with_op
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import number, plain, quantity

# A budget that costs more than this share of the time gets a warning.
CLIFF = 0.10


@dataclass(frozen=True)
class BudgetCost:
    """What a budget costs. `used` is counted on the routed plan, and the cycles as by `plan`.

    cap:            with static routes, the nested fan-in that the exact search had
    free_cycles:    the same request with switches, and all the colours and queues that are free
    tighter_cycles: the exact search with a cap of one less, if it has an answer
    tighter_queues: the number of queues that would allow only that cap
    """

    used: Usage
    cap: int | None
    free_cycles: float
    tighter_cycles: float | None
    tighter_queues: int = 0

    def describe(self, cycles: float) -> str:
        text = "the budget costs no time"
        if cycles > self.free_cycles:
            text = (
                f"the budget costs {quantity(cycles - self.free_cycles, 'cycle')} more than the "
                f"{number(self.free_cycles)} of the default"
            )
        if self.tighter_cycles and self.tighter_cycles > cycles:
            text += (
                f"; with {quantity(self.tighter_queues, 'queue')}, this search would take "
                f"{quantity(self.tighter_cycles, 'cycle')}"
            )
        return text

    def warn_of_cliff(self, cycles: float) -> None:
        if cycles > (1 + CLIFF) * self.free_cycles:
            capping = f" caps the fan-in at {self.cap}, which" if self.cap else ""
            warnings.warn(
                f"this budget{capping} takes {cycles / self.free_cycles:.2f} times as long as "
                "switched routes on all the free colours and queues.",
                stacklevel=4,
            )

    def to_dict(self) -> dict[str, Any]:
        return {
            "colors_used": self.used.colors,
            "queues_used": self.used.queues,
            "cap": self.cap,
            "free_cycles": self.free_cycles,
            "tighter_cycles": self.tighter_cycles,
        }


def budget_cost(
    request: Request, costs: Costs, parts: Sequence[PartFacts], algorithm: str | None
) -> BudgetCost:
    """Plan `algorithm` again with other budgets. It is None for a user's own, which is fixed."""
    assert request.budget is not None
    choice, programs = parts[0].choice, [part.program for part in parts]
    queues = {queue for each in programs for queue in each.queues}
    takes = resources_of(programs, request.vector)
    used = Usage(len(queues), takes.colors, takes.output_queues)
    cycles = max(part.cycles for part in parts)
    whole = None if request.routing == COUNTED else Budget.whole(costs.machine)
    free = cycles_of(replace(request, budget=whole), costs, algorithm) if algorithm else None
    is_capped = request.routing == STATIC and (choice.traits.exact or choice.traits.last_resort)
    cap, tighter, fewer = request.cap if is_capped else None, None, 0
    if cap and cap > 1 and choice.traits.exact:
        narrower = request.budget.capped(request.kind, cap - 1)
        tighter = cycles_of(replace(request, budget=narrower), costs, choice.algorithm)
        fewer = len(narrower.colors) - 1  # static routes take one colour more than queues
    return BudgetCost(used, cap, plain(min(free or cycles, cycles)), tighter, fewer)


def cycles_of(
    request: Request, costs: Costs, algorithm: str, among: Entrants = EVERYONE
) -> float | None:
    """Return the cycles of an algorithm's plan, or None if it does not apply."""
    time = planned_time(request, costs, algorithm, among)
    return None if time is None else plain(time.cycles)


def planned_time(
    request: Request, costs: Costs, algorithm: str, among: Entrants = EVERYONE
) -> Time | None:
    costs = with_op(request, costs)  # packing changes what a word holds
    try:
        chosen = choose_for_groups(request, costs, algorithm, among)
    except NotApplicableError:
        return None
    times = (own.time(groups_at(request, at).request, costs) for at, own in chosen)
    return max(times, key=lambda time: time.cycles)
