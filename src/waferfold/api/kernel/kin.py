"""The other ways to make a kernel's calls, for when their best plans do not all fit the chip.

Calls are *kin* if they differ only in their vectors and ops, so that one set of routes may serve
them all. Each plan that is found for one is offered to the rest.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from waferfold.api.kernel.files import Asked
from waferfold.api.kernel.leaner import leaner_plans
from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.result import Plan
from waferfold.autogen.algorithms.table import (
    ALGORITHMS,
    BEST,
    VIA_ALLREDUCE,
    as_allreduce,
)
from waferfold.autogen.csl.limits import bytes_of_buffers
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.search import Effort, Option
from waferfold.autogen.planner.race import Choice, best_cycles, score
from waferfold.autogen.spec.request import ANY_ROOT_REDUCE, Request
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.machine.vector import Vector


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
            for plan in list(leaner_plans(outline, plans, algorithm, effort)):
                if not any(_is_repeat(plan, other) for other in plans):
                    plans.append(plan)
        kin = {call: best[call] for call in calls}
        found.append(list(filter(None, (_offered(plan, kin, first.origin) for plan in plans))))
    return found


def _algorithm(asked: Asked) -> str | None:
    """The name that was asked for, or None for the user's own algorithm or tree."""
    if callable(asked.options.algorithm) or asked.options.tree is not None:
        return None
    return asked.options.algorithm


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
        [(p.recipe.stages, p.program.queues, len(p.program.colors)) for p in parts_of(x)]
        for x in (plan, other)
    )
    return mine == theirs and plan.routing == other.routing and _serves(other, plan.request)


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
