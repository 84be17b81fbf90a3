"""What a report says of a plan's blocks, and of its starts."""

from collections import defaultdict

from waferfold.api.plan.facts import PlanFacts, part_facts
from waferfold.api.plan.part import PartFacts
from waferfold.autogen.request import Request
from waferfold.perfmodel.grid import Grid
from waferfold.support.report import counted, number


def group_name(request: Request) -> str:
    """What works alone; empty if that is the whole grid."""
    if request.block is not None:
        return f"{request.block} block"
    return {"both": "", "x": "row", "y": "column"}[request.axis]


def group_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    """A line for each shape of block. Lines that all run one recipe need none."""
    by_shape = defaultdict[Grid, list[PartFacts]](list)
    for part in part_facts(plan):
        by_shape[part.recipe.grid].append(part)
    if plan.request.block is None and len(part_facts(plan)) == 1:
        return []
    lines = []
    for shape, parts in by_shape.items():
        count = sum(len(part.groups.pes) for part in parts)
        names = " or ".join(dict.fromkeys(part.choice.algorithm for part in parts))
        time = counted(max(part.cycles for part in parts), "cycle")
        where = " at an edge" * (shape != plan.request.scope)
        line = f"{count:,} of {shape}{where}: {time} by {names}"
        lines.append(line + f", in {len(parts)} plans for their own starts" * (len(parts) > 1))
    label = "blocks" if plan.request.block else f"{group_name(plan.request)}s"
    return [("" if index else label, line) for index, line in enumerate(lines)]


def start_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    if (starts := plan.request.starts) is None:
        return []
    cycles = starts.cycles
    late = f"{counted(int((cycles > 0).sum()), 'PE')} after cycle 0"
    if starts.skew is not None:
        late = f"a skew of {starts.skew[0]},{starts.skew[1]}"
    facts = [("starts", f"{late}, the last at cycle {cycles.max():,}{_gain(plan)}")]
    if (pe := plan.held_up_by) is not None:
        start = int(cycles[plan.grid.index(pe)])
        spare = ": the late PEs have time to spare" * (not start)
        facts.append(("held up by", f"PE {pe}, which starts at cycle {start:,}{spare}"))
    return facts


def _gain(plan: PlanFacts) -> str:
    if not (ignoring := plan.cycles_ignoring_starts):
        return ""
    if ignoring == plan.cycles:
        return "; knowing them gains nothing here"
    if ignoring < plan.cycles:  # with several lengths, the gain may lie at the others
        return f"; a plan that ignores them takes {number(ignoring)} cycles at this length"
    gained = ignoring - plan.cycles
    return (
        f"; knowing them gains {counted(gained, 'cycle')} ({gained / ignoring:.1%}) on the "
        f"{number(ignoring)} of a plan that ignores them"
    )
