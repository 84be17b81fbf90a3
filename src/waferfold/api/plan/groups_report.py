"""What a report says of a plan's blocks."""

from collections import defaultdict

from waferfold.api.plan.facts import PlanFacts, parts_of
from waferfold.api.plan.part import PartFacts
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.report import quantity


def group_name(request: Request) -> str:
    """The name of the PEs that work together, such as "row"; empty for the whole grid."""
    if request.block is not None:
        return f"{request.block} block"
    return {"both": "", "x": "row", "y": "column"}[request.axis]


def group_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    """A line for each shape of block. Lines that all run one recipe need none."""
    by_shape = defaultdict[Grid, list[PartFacts]](list)
    for part in parts_of(plan):
        by_shape[part.recipe.grid].append(part)
    if plan.request.block is None and len(parts_of(plan)) == 1:
        return []
    lines = []
    for shape, parts in by_shape.items():
        count = sum(len(part.pes) for part in parts)
        names = " or ".join(dict.fromkeys(part.choice.algorithm for part in parts))
        time = quantity(max(part.cycles for part in parts), "cycle")
        where = "" if shape == plan.request.scope else " at an edge"
        line = f"{count:,} of {shape}{where}: {time} by {names}"
        lines.append(f"{line}, in {len(parts)} plans for their own starts" if parts[1:] else line)
    label = "blocks" if plan.request.block else f"{group_name(plan.request)}s"
    return [("" if index else label, line) for index, line in enumerate(lines)]
