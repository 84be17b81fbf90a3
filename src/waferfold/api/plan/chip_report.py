"""What the reports of `plan` and `emit` say about how a plan runs on the chip."""

from waferfold.api.plan.facts import PlanFacts, parts_of
from waferfold.autogen.csl.limits import is_packed_when_written
from waferfold.autogen.planner.lengths import FIXES_LENGTH
from waferfold.autogen.spec.budget import COUNTED, STATIC, SWITCHED
from waferfold.support.report import quantity

_ROUTINGS = {
    SWITCHED: "switched, as real routers can be",
    STATIC: "static: no route changes",
    COUNTED: "counted: an idealised router that switches after a count of words",
}


def chip_facts(
    plan: PlanFacts, verbose: bool = True, compares: bool = True
) -> list[tuple[str, str]]:
    """What the plan takes of the chip, how it is routed, and what its code would be.

    The default routing goes without saying, unless `verbose`. Only if it `compares` are other plans
    made, to say what its budget costs and what packing would save.
    """
    routing = _routing(plan, compares)
    facts = {
        "takes": str(plan.resources or ""),
        "routing": routing if verbose or routing != _ROUTINGS[SWITCHED] else "",
        "16-bit": _packing(plan, compares),
        "calls": call_text(plan),
        "code": f"cannot be emitted: {plan.not_emitted}" if plan.not_emitted else _own_work(plan),
    }
    return [(name, text) for name, text in facts.items() if text]


def machine_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    """Whether the machine stands for hardware or for the vendor's simulator, if it says."""
    return [("machine", plan.machine.timing_note)] if plan.machine.timing_note else []


def call_text(plan: PlanFacts) -> str:
    """The lengths and ops that the module can be called with, if the user asked for a choice."""
    request = plan.request
    if not (request.lengths or request.ops) or plan.traits.costed_only:
        return ""
    ops = f", and {' or '.join(request.ops)}" if request.ops else ""
    if all(part.recipe.any_length for part in parts_of(plan)):
        even = "even " if request.kind.moves and request.vector.packed else ""
        return f"any {even}length up to {plan.length:,}{ops}"
    return f"only the length {plan.length:,}{ops}: {FIXES_LENGTH}"


def _routing(plan: PlanFacts, compares: bool) -> str:
    if plan.traits.costed_only:
        return "the library sets up its routes in every call"
    if not compares or plan.budget_cost is None:
        return _ROUTINGS[plan.routing]
    return f"{_ROUTINGS[plan.routing]}; {plan.budget_cost.describe(plan.cycles)}"


def _packing(plan: PlanFacts, compares: bool) -> str:
    if plan.traits.costed_only and plan.request.kind.reduces and plan.request.vector.dtype != "f32":
        return "the library sums only f32, and the casts are not timed"
    if plan.request.vector.packed and plan.machine.always_packs:
        return "packed two to a word, since the SDK documents no unpacked mode for WSE-2"
    if (
        is_packed_when_written(plan.request, plan.machine, plan.recipe)
        and not plan.traits.costed_only
    ):
        return "timed one to a word; WSE-2 sends two, so emit writes it packed"
    if not compares or (packed := plan.packed_cycles) is None or not plan.cycles:
        return ""
    if packed >= plan.cycles:
        return "one to a word; --packed would save nothing"
    saved = plan.cycles - packed
    return (
        f"one to a word; --packed would save {quantity(saved, 'cycle')} ({saved / plan.cycles:.0%})"
    )


def _own_work(plan: PlanFacts) -> str:
    """What a PE does beside its steps."""
    if plan.request.finds_index:
        return (
            "one call finds the value, and a second the least index that has it, both in this time"
        )
    if not (plan.request.kind.reduces and "min" in plan.request.all_ops):
        return ""
    return "the SDK has no min, so each PE negates its vector before and after, in this time"
