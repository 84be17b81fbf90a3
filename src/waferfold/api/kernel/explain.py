"""Explain the time of a kernel's order."""

from dataclasses import replace
from functools import partial
from itertools import zip_longest

from waferfold.api.explanation.facts import changes_to_try
from waferfold.api.explanation.result import Explanation
from waferfold.api.kernel.facts import KernelFacts
from waferfold.api.kernel.kin import plan_of
from waferfold.api.kernel.planning import plan_calls
from waferfold.api.kernel.report import kernel_title
from waferfold.api.plan.explain import (
    beyond_the_timer,
    floor_of_plan,
    pays_otherwise,
    what_parts_hold,
)
from waferfold.autogen.analysis.critical_path import critical_path, ending_at
from waferfold.autogen.kernel.timeline import timed_runs, timeline_of
from waferfold.autogen.planner.causes import parts_of_path, summing_to
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.activity import doing
from waferfold.support.errors import NotApplicableError

_AT_ONCE = (
    "A PE launches calls that run at once in turn, with a little work to keep count of them. Those "
    "launches all go to the call that the path then follows."
)


@doing("following the critical path")
def explain_kernel(kernel: KernelFacts) -> Explanation:
    outline, variants = kernel._compiled.outline, kernel._compiled.variants
    passes = [
        # A run loses its cycles once, so not between the two passes of an argmax.
        (each, 0 if then and then.schedule is each.schedule else lost)
        for own, lost in timed_runs(outline, variants)
        for each, then in zip_longest(own, own[1:])
    ]
    path = critical_path(passes)
    notes, path = beyond_the_timer(kernel.cycles, path, None), ending_at(path, kernel.cycles)
    calls = dict.fromkeys(outline.names, 0.0)
    for leg in path:
        calls[leg.call] += leg.ended - leg.began
    parts = parts_of_path(path)
    paid = [each.costs for each, _ in passes if calls[each.call]]
    notes += what_parts_hold(kernel.machine, paid, parts)
    notes += [_AT_ONCE] if any(stage[1:] for stage in outline.order) else []
    longest = max(calls, key=calls.__getitem__)
    plans = dict(zip(outline.names, map(plan_of, variants), strict=True))
    return Explanation(
        title=kernel_title(kernel),
        machine=kernel.machine,
        cycles=kernel.cycles,
        basis=kernel.basis,
        parts=summing_to(kernel.cycles, parts),
        floor=floor_of_plan(plans[longest], longest, variants[outline.names.index(longest)].origin),
        changes=changes_to_try(
            kernel.machine, lambda other: any(pays_otherwise(own, other) for own in plans.values())
        ),
        calls=summing_to(kernel.cycles, calls),
        _grid=kernel.grid,
        _passes=[each for each, _ in passes],
        _legs=path,
        _cycles_on=partial(_cycles_on, kernel),
        _notes=notes,
    )


def _cycles_on(kernel: KernelFacts, machine: Wafer) -> float | None:
    """Return the cycles of the same kernel, planned for another machine."""
    outline = replace(kernel._compiled.outline, machine=machine)
    asked = [replace(own, options=replace(own.options, machine=machine)) for own in kernel._asked]
    try:
        _, variants, shares = plan_calls(outline, asked)
    except NotApplicableError:
        return None
    return timeline_of(outline, variants, shares).cycles
