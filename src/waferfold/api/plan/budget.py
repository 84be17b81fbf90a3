"""Planning within a budget of colours and queues."""

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from waferfold.autogen.algorithms.table import BEST, candidate_names
from waferfold.autogen.planner.parts import Chosen, choose_for_groups
from waferfold.autogen.planner.race import DeclinedError
from waferfold.autogen.spec.budget import COUNTED, ROUTINGS, SWITCHED, Budget, Usage, listed
from waferfold.autogen.spec.request import Request, narrowed_budget
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import InputError, NotApplicableError, choose, quoted
from waferfold.support.ranges import id_span

IdsLike = str | int | Iterable[int]


def with_budget(
    request: Request,
    machine: Wafer,
    routing: str | None,
    colors: IdsLike | None,
    queues: IdsLike | None,
) -> Request:
    """The request with its budget. What is not listed is all that the machine leaves free."""
    whole = Budget.whole(
        machine, SWITCHED if routing is None else choose("routing", routing, ROUTINGS)
    )
    if whole.routing == COUNTED and colors is None and queues is None:
        return request
    budget = replace(
        whole,
        colors=whole.colors if colors is None else listed_ids("colours", colors),
        queues=whole.queues if queues is None else listed_ids("queues", queues),
    )
    request = replace(request, budget=budget)
    if narrowed_budget(request, machine):
        budget.check_free(machine)
    return request


def moved_to(request: Request, old: Wafer, new: Wafer) -> Request:
    """The request on another machine. A default budget becomes that machine's default."""
    if (budget := request.budget) is None:
        return request
    if budget == Budget.whole(old, budget.routing):
        return replace(request, budget=Budget.whole(new, budget.routing))
    budget.check_free(new)
    return request


def choose_within_budget(
    request: Request, costs: Costs, algorithm: str
) -> tuple[Request, Costs, Chosen, str]:
    """Choose recipes, and return the arguments of `Plan.of`.

    A refusal names the nearest budget that would do. With the default budget, an algorithm that no
    real router can run gets counted routes.
    """
    try:
        return request, costs, choose_for_groups(request, costs, algorithm), ""
    except NotApplicableError as refusal:
        if request.budget is None:
            raise
        reason = refusal.reason if isinstance(refusal, DeclinedError) else ""
    # If it fails on idealised routers too, then the budget is not the cause.
    counted = replace(request, budget=None)
    choice = choose_for_groups(counted, costs, algorithm)
    if not narrowed_budget(request, costs.machine):
        return (
            counted,
            costs,
            choice,
            reason or f"{costs.machine.name} has too few colours or queues",
        )
    if (needed := _least_budget(request, costs, algorithm)) is None:
        raise NotApplicableError(
            f"{algorithm} does not fit {costs.machine.name} with {request.routing} routes, in any "
            f"budget{f': {reason}' if reason else ''}. Choose another algorithm or routing."
        )
    subject = "no plan fits: the leanest" if algorithm == BEST else algorithm
    raise over_budget(request, costs.machine, subject, needed)


def over_budget(request: Request, machine: Wafer, subject: str, needs: Usage) -> NotApplicableError:
    assert request.budget is not None
    budget, outputs = request.budget, len(request.budget.output_queues(machine))
    has = f"{len(budget.colors)} and {len(budget.queues)}"
    if outputs < len(budget.queues):
        has += f", {outputs} of them for output (only {listed(machine.output_queues)} can be)"
    return NotApplicableError(
        f"{subject} needs {needs} with {request.routing} routes, and the budget has {has}. "
        "--colors and --queues list the ids that can be spared: 2-5 is four."
    )


def _least_budget(request: Request, costs: Costs, algorithm: str) -> Usage | None:
    """The fewest queues that would do, and the fewest colours with those."""
    whole = Budget.whole(costs.machine, request.routing)
    queues = whole.outputs_first(costs.machine)
    names = candidate_names(request.job, request.scope) if algorithm == BEST else [algorithm]

    standing = replace(request, starts=None)

    def fits(color_count: int, queue_count: int) -> bool:
        budget = replace(whole, colors=whole.colors[:color_count], queues=queues[:queue_count])
        for name in names:
            with suppress(NotApplicableError):
                return bool(choose_for_groups(replace(standing, budget=budget), costs, name))
        return False

    most = len(whole.colors)
    queue_count = bisect_left(range(len(queues) + 1), True, lo=1, key=lambda n: fits(most, n))
    if queue_count > len(queues):
        return None
    return Usage(
        queue_count, bisect_left(range(most), True, lo=1, key=lambda n: fits(n, queue_count))
    )


def listed_ids(what: str, value: IdsLike) -> tuple[int, ...]:
    """Read ids from text such as `0,2,4-7`, or from numbers."""
    if not isinstance(value, str):
        items = value if isinstance(value, Iterable) else [value]
        value = ",".join(str(item) for item in items)
    ids: list[int] = []
    for part in value.split(","):
        span = id_span(part, digits=3)
        if not span or set(span) & set(ids):
            raise InputError(f"{what} must list ids once each, such as 2,4-7, not {quoted(value)}.")
        ids += span
    return tuple(ids)
