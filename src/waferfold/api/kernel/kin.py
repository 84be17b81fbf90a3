"""The other ways to make a kernel's calls, for when their best plans do not all fit the chip.

Calls are *kin* if they differ only in their vectors and ops, so that one set of routes may serve
them all. Each plan that is found for one is offered to the rest.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from waferfold.api.kernel.files import Asked
from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.result import Plan
from waferfold.autogen.algorithms.table import (
    ALGORITHMS,
    BEST,
    VIA_ALLREDUCE,
    as_allreduce,
    choices,
)
from waferfold.autogen.csl.limits import bytes_of_buffers
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.search import Effort, Option
from waferfold.autogen.planner.parts import choose_for_groups
from waferfold.autogen.planner.race import Choice, best_cycles, score
from waferfold.autogen.spec.request import ANY_ROOT_REDUCE, Request
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.machine.vector import Vector
from waferfold.support.errors import NotApplicableError, choose

_QUICK_PES = 4096  # a larger group takes seconds to plan within each budget


def variant_of(plan: Plan, origin: Point) -> Variant:
    request, parts, cost = plan.request, parts_of(plan), plan.cycles
    if request.lengths:
        cost = max(score(p.outcome) * best_cycles(p.request, plan.costs)[-1] for p in parts)
    vector, programs = request.vector, [part.program for part in parts]
    passed = vector.bytes * (1 + request.finds_index) + request.output_words * vector.word_bytes
    own = bytes_of_buffers(request, programs, [part.recipe for part in parts]) - passed
    return Variant(request, plan.costs, parts, origin, plan.cycles, cost, passed, own)


def plan_of(variant: Variant) -> Plan:
    chosen = [(part.groups.corners, part.choice) for part in variant.parts]
    return Plan.of(variant.request, variant.costs, chosen)


def list_kin(
    outline: Outline, asked: Sequence[Asked], best: Sequence[Plan], effort: Effort
) -> list[list[Option]]:
    """Return the options of each set of kin."""
    sets, found = defaultdict[object, list[int]](list), []
    for call, own in enumerate(asked):
        sets[call if _algorithm(own) is None else _kin_key(own)].append(call)
    for calls in sets.values():
        first, plans = asked[calls[0]], list(dict.fromkeys(best[call] for call in calls))
        if algorithm := _algorithm(first):
            for plan in list(_leaner_plans(outline, plans, algorithm, effort)):
                plans += [plan] * (not any(_is_repeat(plan, other) for other in plans))
        kin = {call: best[call] for call in calls}
        found.append(list(filter(None, (_offered(plan, kin, first.origin) for plan in plans))))
    return found


def _algorithm(asked: Asked) -> str | None:
    """The name that was asked for, or None for the user's own algorithm or tree."""
    if callable(asked.options.algorithm) or asked.options.tree is not None:
        return None
    return choose("algorithm", asked.options.algorithm, choices())


def _kin_key(asked: Asked) -> object:
    """A reduce to any root is kin to an allreduce, which can do its job."""
    request, algorithm = asked.request, _algorithm(asked)
    if request.job == ANY_ROOT_REDUCE and algorithm == BEST:
        request = as_allreduce(request)
    bare = replace(request, vector=Vector(1), op="sum", ops=(), lengths=())
    return bare, request.job, asked.origin, algorithm


def _is_repeat(plan: Plan, other: Plan) -> bool:
    """Whether another plan has the same recipes, takes as much of the chip, and serves as many."""
    mine, theirs = (
        [(p.recipe.stages, p.program.queues) for p in parts_of(x)] for x in (plan, other)
    )
    return mine == theirs and plan.routing == other.routing and _serves(other, plan.request)


def _leaner_plans(
    outline: Outline, kin: list[Plan], algorithm: str, effort: Effort
) -> Iterator[Plan]:
    """Yield plans within the free colours, on fewer and fewer queues."""
    machine, free = outline.machine, outline.free.budget
    queues = sorted(free.queues, key=lambda queue: queue not in machine.output_queues)
    for request, like in _requests(kin, algorithm):
        count, most = len(queues), effort.slack * (1 if request.lengths else like.cycles)
        is_hurried = effort.fewer_queues is not None and request.scope.size > _QUICK_PES
        if is_hurried:
            count = max(min(count, _queues_of(like) - (effort.fewer_queues or 0)), 1)
        name = like.algorithm if is_hurried and request.job == like.request.job else algorithm
        with suppress(NotApplicableError):
            while count and free.colors:
                budget = replace(free, queues=tuple(queues[:count]), routing=request.routing)
                asked = replace(request, budget=budget)
                yield (
                    plan := Plan.of(
                        asked, like.costs, choose_for_groups(asked, like.costs, name, most)
                    )
                )
                count = 0 if is_hurried else _queues_of(plan) - 1


def _queues_of(plan: Plan) -> int:
    return max(len(part.program.queues) for part in parts_of(plan))


def _requests(kin: list[Plan], algorithm: str) -> Iterator[tuple[Request, Plan]]:
    """Yield the requests for the shortest, middle and longest vector, each with its best plan."""
    by_words = {(plan.request.words, plan.request.job): plan for plan in kin}
    own = [by_words[key] for key in sorted(by_words)]
    for plan in dict.fromkeys([own[0], own[len(own) // 2], own[-1]]):
        yield plan.request, plan
        if plan.request.job == ANY_ROOT_REDUCE and algorithm == BEST and own[1:]:
            yield as_allreduce(plan.request), plan


def _offered(source: Plan, kin: dict[int, Plan], origin: Point) -> Option:
    """Return the variant of each call that can take a plan's recipes."""
    variants = dict[Plan, Variant]()
    for own in dict.fromkeys(kin.values()):
        if _serves(source, own.request):
            plan = own if own is source else _adopted(source, own)
            if not plan.not_emitted:
                variants[own] = variant_of(plan, origin)
    return {call: variants[own] for call, own in kin.items() if own in variants}


def _adopted(source: Plan, own: Plan) -> Plan:
    """Return a call's plan by another's recipes. For a like call, their times still hold."""
    request, chosen = replace(own.request, budget=source.request.budget), []
    is_like = (request.vector, own.costs) == (source.request.vector, source.costs)
    for part in parts_of(source):
        name = part.choice.algorithm if request.job == source.request.job else VIA_ALLREDUCE
        recipe = part.recipe if is_like else replace(part.recipe, optimality="")
        chosen.append((part.groups.corners, Choice(name, ALGORITHMS[name].traits, recipe)))
    return Plan.of(request, own.costs, chosen)


def _serves(source: Plan, request: Request) -> bool:
    if source.request.job not in (request.job, "allreduce"):
        return False
    is_same = (source.request.vector, source.request.lengths) == (request.vector, request.lengths)
    return is_same or all(part.recipe.moves_whole_vectors for part in parts_of(source))
