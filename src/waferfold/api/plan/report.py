"""A plan on one screen."""

from collections import defaultdict

from waferfold.api.plan.facts import PlanFacts
from waferfold.autogen.exports.sketch import sketch
from waferfold.perfmodel.cost_model import DEFAULT_MODEL
from waferfold.support.report import Facts, Report, Table, Verbatim, counted, number

_CONSTANTS = {
    "hop": "hop_cycles",
    "ramp": "ramp_cycles",
    "gap": "gap_cycles",
    "launch": "launch_cycles",
}
_CHOOSE_ROOTS = ("optimal", "split")


def plan_title(plan: PlanFacts) -> str:
    request = plan.request
    op = f" ({request.op})" if request.kind.reduces and request.op != "sum" else ""
    lines = {"both": "", "x": "each row of ", "y": "each column of "}[request.axis]
    pes = "1 PE" if plan.grid.size == 1 else f"{plan.grid} PEs"
    return f"{plan.collective}{op} of {request.vector} on {lines}{pes} of {plan.machine.name}"


def plan_report(plan: PlanFacts) -> Report:
    terms = plan.five_term
    shape = "; then ".join(stage.describe() for stage in plan.recipe.stages)
    time = f"{counted(plan.cycles, 'cycle')}, {plan.seconds * 1e6:,.3f} µs"
    whose = "the paper's" if plan.cost_model.five_term == DEFAULT_MODEL.five_term else "your own"
    facts = [
        ("algorithm", _algorithm(plan)),
        ("time", f"{time} (modelled: exact timing){timing_doubt(plan)}"),
        ("floor", _floor(plan)),
        ("root", _root(plan) if plan.has_root else "none: a ring has no use for one"),
        ("shape", shape or "nothing has to be sent"),
        (
            "five terms",
            f"depth {terms.depth:,}, distance {terms.distance:,}, energy {terms.energy:,}, "
            f"contention {terms.contention:,}, links {terms.links:,}",
        ),
        ("", f"{counted(round(terms.cycles), 'cycle')} (modelled: {whose} five-term estimate)"),
        *([("routing", plan.budget_cost.describe(plan.cycles))] if plan.budget_cost else []),
        ("constants", _constants(plan)),
    ]
    drawn = sketch(plan.tree) if plan.tree is not None and plan.recipe.stages else ""
    blocks = [Facts(facts), Verbatim(drawn) if drawn else "", _alternatives(plan), *_left_out(plan)]
    return Report(plan_title(plan), blocks)


def _algorithm(plan: PlanFacts) -> str:
    claim = plan.recipe.optimality
    fastest = all(plan.cycles <= other.cycles for other in plan.alternatives)
    if not claim and fastest and plan.cycles > plan.floor_cycles:
        claim = "the fastest of those below, but not proved optimal"
    return f"{plan.algorithm}: {claim}" if claim else plan.algorithm


def timing_doubt(plan: PlanFacts) -> str:
    """Why a run may outlast exact timing, which gives each stream its links to itself.

    Built-in trees take turns on a link, and a user's own may not. Static routes hold no stream
    back, so an early one takes slots from the one that is needed. The optimal tree's streams come
    just in time, and a gap of a few cycles absorbs what they lose.
    """
    machine, static = plan.machine, plan.request.budget is not None
    absorbed = machine.gap_cycles >= 2 * (machine.ramp_cycles + machine.buffer_words)
    early = static and not (plan.algorithm == "optimal" and absorbed)
    if plan.tree is None or not (early or plan.algorithm == "custom"):
        return ""
    if (shared := int(plan.tree.link_streams().max())) < 2:
        return ""
    return (
        f"; a lower bound if the {shared} streams on its busiest link run at once, so simulate it"
    )


def _root(plan: PlanFacts) -> str:
    (x, y), request = plan.root, plan.request
    where = {"both": f"({x}, {y})", "x": f"x = {x} in each row", "y": f"y = {y} in each column"}
    chosen = request.root is None and plan.algorithm in _CHOOSE_ROOTS
    return where[request.axis] + ", chosen by the search" * chosen


def _floor(plan: PlanFacts) -> str:
    floor, above = counted(plan.floor_cycles, "cycle"), plan.cycles - plan.floor_cycles
    if above <= 0:
        return f"{floor}; this plan meets it"
    return (
        f"{floor}; this plan is {number(above)} above it ({plan.cycles / plan.floor_cycles:.2f}x)"
    )


def _constants(plan: PlanFacts) -> str:
    by_basis = defaultdict(list)
    for name, key in _CONSTANTS.items():
        by_basis[plan.machine.basis(key)].append(f"{name} {getattr(plan.machine, key)}")
    parts = [f"{', '.join(constants)} ({basis})" for basis, constants in by_basis.items()]
    if plan.cost_model != DEFAULT_MODEL:
        parts.append("your own cost model")
    return "; ".join(parts)


def _alternatives(plan: PlanFacts) -> Table:
    rows = []
    for other in plan.alternatives:
        notes = ["this plan"] if other.algorithm == plan.algorithm else []
        notes += _notes(plan, other.algorithm)
        ratio = other.cycles / plan.cycles if plan.cycles else 1
        rows.append((other.algorithm, number(other.cycles), f"{ratio:,.2f}x", "; ".join(notes)))
    return Table(("algorithm", "cycles", "ratio", ""), rows, "lrrl")


def _notes(plan: PlanFacts, algorithm: str) -> list[str]:
    notes = []
    if algorithm == "autogen":
        notes.append("the paper's search")
    if algorithm == "chain" and plan.collective in ("reduce", "allreduce"):
        notes.append(f"the vendor's {'library' if plan.collective == 'reduce' else 'reduce'}")
    free = plan.collective == "allreduce" and plan.request.root is None
    if free and algorithm not in (*_CHOOSE_ROOTS, "ring", "custom"):
        notes.append("from a corner")
    return notes


def _left_out(plan: PlanFacts) -> list[Facts]:
    by_reason = defaultdict(list)
    for name, reason in plan.left_out.items():
        by_reason[reason].append(name)
    lines = [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]
    rows = [("" if index else "left out", line) for index, line in enumerate(lines)]
    return [Facts(rows)] if rows else []
