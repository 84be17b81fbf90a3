"""What a report says of the other algorithms that could serve a plan's request."""

from collections import defaultdict

from waferfold.api.plan.facts import PlanFacts
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.planner.race import Alternative
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.vendor import overhead_basis
from waferfold.support.report import Facts, Table, number


def rivals_table(plan: PlanFacts) -> Table:
    """Every algorithm that applies, from the fastest."""
    rows = []
    for other in plan.alternatives:
        ratio = other.worst_ratio or (other.cycles / plan.cycles if plan.cycles else 1)
        shown = "-" if other.cycles and not plan.cycles else f"{ratio:,.2f}x"
        rows.append((other.algorithm, number(other.cycles), shown, "; ".join(_notes(plan, other))))
    if plan.request.lengths:
        return Table(("algorithm", f"cycles at {plan.length:,}", "worst ratio", ""), rows, "lrrl")
    return Table(("algorithm", "cycles", "ratio", ""), rows, "lrrl")


def left_out_facts(plan: PlanFacts) -> Facts | str:
    """The algorithms that do not apply, with a line for each reason."""
    by_reason = defaultdict(list)
    for name, reason in plan.left_out.items():
        by_reason[reason].append(name)
    lines = [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]
    rows = [("" if index else "left out", line) for index, line in enumerate(lines)]
    return Facts(rows) if rows else ""


def _notes(plan: PlanFacts, other: Alternative) -> list[str]:
    notes, is_own = [], other.algorithm == plan.algorithm
    if is_own:
        notes += ["this plan", "a lower bound"] if plan.timing_caveat else ["this plan"]
    if other.basis == "simulated":
        notes.append(other.basis)
    if (entry := ALGORITHMS.get(other.algorithm)) is None:
        return notes
    if plan.collective in entry.notes:
        notes.append(entry.notes[plan.collective])
    if other.costed_only:
        notes.append(f"set-up {overhead_basis(plan.machine)}")
    if other.root is not None and entry.best_root is not None:
        notes.append(f"root {_root_as_typed(plan, other.root)}")
    if is_own and (better := plan.from_best_root) and better.root:
        notes.append(f"{number(better.cycles)} with --root {_root_as_typed(plan, better.root)}")
    return notes


def _root_as_typed(plan: PlanFacts, root: Point) -> str:
    scope, (x, y) = plan.request.scope, root
    return str(x + y) if scope.is_line else f"{x},{y}"
