"""Choose a plan for each call of a kernel, so that together they fit the chip."""

from collections.abc import Sequence
from functools import partial

from waferfold.api.kernel.files import Asked, in_call
from waferfold.api.kernel.kin import list_kin, variant_of
from waferfold.api.plan.result import Plan
from waferfold.api.plan.run import find_plan
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.search import choose_variants
from waferfold.autogen.kernel.sharing import Shares, Shortage
from waferfold.support.activity import doing
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import number, quantity


def plan_calls(
    outline: Outline, asked: Sequence[Asked]
) -> tuple[list[Plan], tuple[Variant, ...], Shares]:
    """Return each call's best plan alone, its plan in the kernel, and the ids that those get."""
    best = _best_plans(outline, asked)
    origins = {plan: own.origin for plan, own in zip(best, asked, strict=True)}
    alone = {plan: variant_of(plan, origin) for plan, origin in origins.items()}
    with doing("sharing out the chip"):
        options = partial(list_kin, outline, asked, best)
        variants, shares = choose_variants(outline, tuple(map(alone.__getitem__, best)), options)
    if isinstance(shares, Shortage):
        raise refusal(outline, shares)
    return best, variants, shares


def _best_plans(outline: Outline, asked: Sequence[Asked]) -> list[Plan]:
    """Plan each call as if it had the chip to itself. Calls that are just alike share a plan."""
    plans = list[Plan]()
    for name, own in zip(outline.names, asked, strict=True):
        if (first := next(n for n, each in enumerate(asked) if each.is_like(own))) < len(plans):
            plans.append(plans[first])
            continue
        with in_call(name), doing(name):
            plans.append(find_plan(own.collective, own.grid, own.length, own.options))
            if reason := plans[-1].not_emitted:
                raise NotApplicableError(f"it cannot be emitted: {reason}.")
    return plans


def refusal(outline: Outline, shortage: Shortage) -> NotApplicableError:
    what, names = shortage.what, outline.names
    wants = ", ".join(f"{names[call]} ({number(count)})" for call, count in shortage.calls.items())
    where = "" if shortage.pe is None else f" at PE {outline.grid.point(shortage.pe)}"
    cure = "Reserve fewer, or " + "let fewer calls run at once, or " * bool(outline.at_once.any())
    cure += "leave a call out"
    if what == "byte":
        where, cure = " of a PE's memory", "Use shorter vectors, or fewer calls"
    return NotApplicableError(
        f"the calls do not fit {outline.machine.name}: on the leanest plans that were found "
        f"they need {quantity(shortage.needed, what)}{where}, and {number(shortage.free)} "
        f"{'is' if shortage.free == 1 else 'are'} free. The calls that want them are {wants}. "
        f"{cure}."
    )
