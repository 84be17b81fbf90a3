"""What a report says of a plan's starts."""

from waferfold.api.plan.facts import PlanFacts, ignoring_starts
from waferfold.autogen.planner.lengths import worst_ratio
from waferfold.support.report import number, quantity


def start_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    if (starts := plan.request.starts) is None:
        return []
    cycles = starts.cycles
    late = f"{quantity(int((cycles > 0).sum()), 'PE')} after cycle 0"
    if starts.skew is not None:
        late = f"a skew of {starts.skew[0]},{starts.skew[1]}"
    facts = [("starts", f"{late}, the last at cycle {cycles.max():,}{_gain(plan)}")]
    if (pe := plan.held_up_by) is not None:
        start = int(cycles[plan.grid.index(pe)])
        spare = "" if start else ": the late PEs have time to spare"
        facts.append(("held up by", f"PE {pe}, which starts at cycle {start:,}{spare}"))
    return facts


def _gain(plan: PlanFacts) -> str:
    if (ignoring := ignoring_starts(plan)) is None or not ignoring.cycles:
        return ""
    if plan.request.lengths:
        before, after = _worst_ratio(ignoring), _worst_ratio(plan)
        if before != after:
            return f"; knowing them takes the worst ratio from {before} to {after}"
    elif gained := ignoring.cycles - plan.cycles:
        return (
            f"; knowing them gains {quantity(gained, 'cycle')} ({gained / ignoring.cycles:.1%}) on "
            f"the {number(ignoring.cycles)} of a plan that ignores them"
        )
    return "; knowing them gains nothing here"


def _worst_ratio(plan: PlanFacts) -> str:
    cycles, best = [n.cycles for n in plan.lengths], [n.best_cycles for n in plan.lengths]
    return f"{worst_ratio(cycles, best):.2f}x"
