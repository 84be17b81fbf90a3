"""Plans for a kernel's calls that take less of the chip than their best ones."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.result import Plan
from waferfold.autogen.algorithms.table import BEST, as_allreduce
from waferfold.autogen.ir.threads import thread_count
from waferfold.autogen.kernel.calls import Outline
from waferfold.autogen.kernel.search import Effort
from waferfold.autogen.planner.parts import choose_for_groups
from waferfold.autogen.planner.race import Entrants
from waferfold.autogen.spec.budget import STATIC, Budget
from waferfold.autogen.spec.request import ANY_ROOT_REDUCE, Request
from waferfold.support.errors import NotApplicableError

_QUICK_PES = 4096  # a larger group takes seconds to plan within each budget


def leaner_plans(
    outline: Outline, kin: list[Plan], algorithm: str, effort: Effort
) -> Iterator[Plan]:
    """Yield plans on fewer and fewer queues, and those that need no FIFO or second thread.

    As a last resort, also yield plans on fewer colours, and on static routes, which need no filter.
    """
    machine, free = outline.machine, outline.free.budget
    for request, like in _requests(kin, algorithm):
        among = Entrants(effort.slack * (1 if request.lengths else like.cycles))
        budget = replace(free, queues=free.outputs_first(machine), routing=request.routing)
        if effort.fewer_queues is None:
            whole = Budget.whole(machine)
            for routing in dict.fromkeys([request.routing, STATIC]):
                budget = Budget(whole.colors, whole.outputs_first(machine), routing)
                for ids in ("queues", "colors"):
                    yield from _on_fewer(
                        ids, replace(request, budget=budget), like, algorithm, among
                    )
        elif request.scope.size <= _QUICK_PES:
            yield from _on_fewer("queues", replace(request, budget=budget), like, algorithm, among)
        else:
            count = max(_taken("queues", like) - effort.fewer_queues, 1)
            asked = replace(request, budget=replace(budget, queues=budget.queues[:count]))
            is_same_way = request.job == like.request.job and not _is_heavy(like)
            yield from _lighter(asked, like, like.algorithm if is_same_way else algorithm, among)


def _requests(kin: list[Plan], algorithm: str) -> Iterator[tuple[Request, Plan]]:
    """Yield the requests for the shortest, middle and longest vector, each with its best plan."""
    by_words = {(plan.request.words, plan.request.job): plan for plan in kin}
    own = [by_words[key] for key in sorted(by_words)]
    for plan in dict.fromkeys([own[0], own[len(own) // 2], own[-1]]):
        yield plan.request, plan
        if plan.request.job == ANY_ROOT_REDUCE and algorithm == BEST and own[1:]:
            yield as_allreduce(plan.request), plan


def _on_fewer(
    ids: str, request: Request, like: Plan, algorithm: str, among: Entrants
) -> Iterator[Plan]:
    """Plan again and again, each time with fewer of the budget's `ids` than a plan last took."""
    while request.budget and (plans := list(_lighter(request, like, algorithm, among))):
        yield from plans
        has = getattr(request.budget, ids)
        count = min(max(_taken(ids, plan) for plan in plans), len(has)) - 1
        request = replace(request, budget=replace(request.budget, **{ids: has[:count]}))


def _lighter(request: Request, like: Plan, algorithm: str, among: Entrants) -> Iterator[Plan]:
    """Yield the fastest plan, and while that is heavy the fastest by any other algorithm."""
    with suppress(NotApplicableError):
        while request.budget and request.budget.colors and request.budget.queues:
            chosen = choose_for_groups(request, like.costs, algorithm, among)
            yield (plan := Plan.of(request, like.costs, chosen))
            if algorithm != BEST or not _is_heavy(plan):
                return
            among = replace(among, left_out=among.left_out | {plan.algorithm})


def _is_heavy(plan: Plan) -> bool:
    """Whether it needs a FIFO, or a second task and second registers."""
    steps = [part.program.steps for part in parts_of(plan)]
    return any(own["fifo"].any() or thread_count(own) > 1 for own in steps)


def _taken(ids: str, plan: Plan) -> int:
    return max(len(getattr(part.program, ids)) for part in parts_of(plan))
