"""Planning within a budget of colours and queues, and saying what the budget cost."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from waferfold.autogen.algorithms.exact_search import optimal_recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST
from waferfold.autogen.budget import STATIC_COLLECTIVES, Budget
from waferfold.autogen.choice import Choice, choose_algorithm
from waferfold.autogen.lowering import replicate
from waferfold.autogen.lowering.resources import Usage, usage
from waferfold.autogen.lowering.routing import route
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.errors import InputError, NotApplicableError, choose, quoted
from waferfold.support.report import plain

IdsLike = str | int | Iterable[int]

ROUTINGS = ("switched", "static")

# A budget that costs more than this share of the time gets a warning.
CLIFF = 0.10

_MOST_CAP = 6  # of a chip's six free queues
_ANY_COLORS = tuple(range(256))


@dataclass(frozen=True)
class BudgetCost:
    """`used` is counted on the routed plan. The cycles are modelled.

    free_cycles:    the exact search with no budget, or this plan if it is a fixed pattern
    tighter_cycles: the exact search with a cap of one less, if it has an answer
    """

    used: Usage
    cap: int | None
    free_cycles: float
    tighter_cycles: float | None

    def describe(self, cycles: float) -> str:
        text = f"static, on {self.used}"
        if self.cap is None or not self.free_cycles:
            return text
        text += f"; the cap of {self.cap} costs {cycles / self.free_cycles - 1:.1%} more time"
        if self.tighter_cycles is not None:
            tighter = self.tighter_cycles / self.free_cycles - 1
            text += f", and a cap of {self.cap - 1} would cost {tighter:.1%}"
        return text

    def warn_of_cliff(self, cycles: float) -> None:
        if cycles > (1 + CLIFF) * self.free_cycles:
            warnings.warn(
                f"this budget caps the fan-in at {self.cap}, which takes "
                f"{cycles / self.free_cycles:.2f} times as long. "
                "Each further colour and queue raises the cap by one.",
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


def with_budget(
    request: Request,
    costs: Costs,
    routing: str | None,
    colors: IdsLike | None,
    queues: IdsLike | None,
) -> Request:
    """The request with its budget. Colours or queues imply static routes."""
    listed, machine = colors is not None or queues is not None, costs.machine
    default = "static" if listed else "switched"
    if choose("routing", routing or default, ROUTINGS) == "switched":
        if listed:
            raise InputError("colours and queues are a budget for static routing. Choose that.")
        return request
    if request.collective not in STATIC_COLLECTIVES:
        raise NotApplicableError(
            f"static routes are planned for {', '.join(STATIC_COLLECTIVES)}, not "
            f"{request.collective}."
        )
    budget = Budget(
        machine.colors if colors is None else _ids("colours", colors),
        machine.input_queues if queues is None else _ids("queues", queues),
    )
    budget.check_free(machine)
    return replace(request, budget=budget)


def choose_within_budget(request: Request, costs: Costs, algorithm: str) -> Choice:
    """As `choose_algorithm`, but a refusal names the nearest budget that would do."""
    try:
        return choose_algorithm(request, costs, algorithm)
    except NotApplicableError:
        never_static = algorithm in ALGORITHMS and not ALGORITHMS[algorithm].traits.static
        if request.budget is None or request.cap == request.max_fan_in or never_static:
            raise
    # The search goes by the cap, so find the least cap that has an answer.
    for cap in range((request.cap or 0) + 1, _MOST_CAP + 1):
        try:
            choose_algorithm(_with_cap(request, cap), costs, algorithm)
        except NotApplicableError:
            continue
        break
    else:
        tree = choose_algorithm(replace(request, budget=None), costs, algorithm).recipe.tree
        cap = 0 if tree is None else tree.router_fan_in
    fan_in = cap + (request.kind.after == "all")
    raise _over_budget(request, algorithm, Usage(fan_in + 1, max(2, fan_in)))


def _with_cap(request: Request, cap: int) -> Request:
    """The request with the least budget that gives this cap."""
    queues = cap + (request.kind.after == "all")
    return replace(request, budget=Budget(_ANY_COLORS[: queues + 1], _ANY_COLORS[:queues]))


def used_within_budget(request: Request, costs: Costs, choice: Choice) -> Usage:
    """Count what a recipe uses, and refuse it if that is over its budget."""
    assert request.budget is not None
    one_line = replace(request, grid=request.scope, axis="both")  # the others are its copies
    used = usage(route(replicate.schedule(one_line, choice.recipe), costs.machine, _ANY_COLORS))
    if not used.fits(request.budget):
        raise _over_budget(request, choice.algorithm, used)
    return used


def budget_cost(request: Request, costs: Costs, choice: Choice, used: Usage) -> BudgetCost:
    """Run the exact search with other budgets, to say what this one cost."""
    cycles, cap = choice.recipe.cycles(costs, request.words), request.cap
    if not (choice.traits.exact or choice.traits.last_resort):
        return BudgetCost(used, None, plain(cycles), None)

    def searched(other: Request) -> float | None:
        try:
            found = optimal_recipe(other, costs)
        except NotApplicableError:
            return None
        return plain(found.cycles(costs, request.words))

    free = min(searched(replace(request, budget=None)) or cycles, cycles)
    tighter = None
    if cap and cap > 1 and choice.traits.exact:
        tighter = searched(_with_cap(request, cap - 1))
    return BudgetCost(used, cap, plain(free), tighter)


def _over_budget(request: Request, algorithm: str, needed: Usage) -> NotApplicableError:
    assert request.budget is not None
    has = f"{len(request.budget.colors)} and {len(request.budget.queues)}"
    subject = "no plan fits: the leanest" if algorithm == BEST else algorithm
    cure = "Spare that many with --colors and --queues, which list ids: 2-5 is four."
    if needed.queues > _MOST_CAP:
        cure = f"A PE has only {_MOST_CAP} queues to spare, so choose another algorithm."
    return NotApplicableError(
        f"{subject} needs {needed} with static routes, and the budget has {has}. {cure}"
    )


def _ids(what: str, value: IdsLike) -> tuple[int, ...]:
    """From `0,2,4-7`, or from numbers."""
    if not isinstance(value, str):
        items = value if isinstance(value, Iterable) else [value]
        value = ",".join(str(item) for item in items)
    ids: list[int] = []
    for part in value.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})\s*(?:(?:-|\.\.)\s*([0-9]{1,3})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or set(span) & set(ids):
            raise InputError(f"{what} must list ids once each, such as 2,4-7, not {quoted(value)}.")
        ids += span
    return tuple(ids)
