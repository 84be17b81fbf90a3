"""A plan on one screen."""

from collections import defaultdict
from dataclasses import astuple

from waferfold.api.plan.facts import PlanFacts, is_best, is_lower_bound, part_facts
from waferfold.api.plan.groups_report import group_facts, group_name
from waferfold.api.plan.starts_report import start_facts
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.budget import COUNTED, STATIC, SWITCHED
from waferfold.autogen.choice import Alternative
from waferfold.autogen.csl.limits import is_packed_when_written
from waferfold.autogen.exports.sketch import sketch
from waferfold.autogen.request import Request
from waferfold.autogen.tailoring import FIXES_LENGTH
from waferfold.perfmodel.cost_model import DEFAULT_MODEL
from waferfold.perfmodel.grid import Point
from waferfold.perfmodel.vendor import overhead_basis
from waferfold.support.report import Block, Facts, Report, Table, Verbatim, counted, number

_ROUTINGS = {
    SWITCHED: "switched, as real routers can be",
    STATIC: "static: no route changes",
    COUNTED: "counted: an idealised router that switches after a count of words",
}
_CONSTANTS = {
    "hop": "hop_cycles",
    "ramp": "ramp_cycles",
    "gap": "gap_cycles",
    "launch": "launch_cycles",
}


def plan_title(plan: PlanFacts) -> str:
    request = plan.request
    ops = ", ".join(request.all_ops)
    op = f" ({ops})" if request.kind.reduces and ops != "sum" else ""
    lines = f"each {group_name(request)} of " if group_name(request) else ""
    pes = "1 PE" if plan.grid.size == 1 else f"{plan.grid} PEs"
    what = f"{plan.collective}{op}{_reach(request)}"
    vector = "up to " * bool(request.lengths) + str(request.vector)
    return f"{what} of {vector} on {lines}{pes} of {plan.machine.name}"


def _reach(request: Request) -> str:
    motion = request.motion
    if request.collective == "halo":
        return f" (radius {motion.radius})"
    if request.collective != "shift":
        return ""
    ends = ", folded" if motion.folded else ", wrapping" * motion.wrap
    return f" (by {motion.offset[0]},{motion.offset[1]}{ends})"


def plan_report(plan: PlanFacts) -> Report:
    terms = plan.five_term
    shape = "; then ".join(stage.describe() for stage in plan.recipe.stages)
    time = f"{counted(plan.cycles, 'cycle')}, {plan.seconds * 1e6:,.3f} µs"
    time += f" at length {plan.length:,}" * bool(plan.request.lengths)
    whose = "the paper's" if plan.cost_model.five_term == DEFAULT_MODEL.five_term else "your own"
    facts = [
        ("algorithm", _algorithm(plan)),
        ("time", with_caveat(f"{time} (modelled: {_model(plan)})", plan)),
        ("floor", _floor(plan)),
        *start_facts(plan),
        *group_facts(plan),
        *_folding(plan),
        ("root", _root(plan) if plan.has_root else "none: this algorithm has no use for one"),
        ("shape", shape or "nothing has to be sent"),
        (
            "five terms",
            f"depth {terms.depth:,}, distance {terms.distance:,}, energy {terms.energy:,}, "
            f"contention {terms.contention:,}, links {terms.links:,}",
        ),
        ("", f"{counted(round(terms.cycles), 'cycle')} (modelled: {whose} five-term estimate)"),
        *chip_facts(plan),
        ("constants", _constants(plan)),
        *machine_facts(plan),
    ]
    drawn = sketch(plan.tree) if plan.tree is not None and plan.recipe.stages else ""
    outline = Verbatim(drawn) if drawn else _phases(plan)
    tables: list[Block] = [*length_tables(plan), _alternatives(plan), *_left_out(plan)]
    return Report(plan_title(plan), [Facts(facts), outline, *tables])


def machine_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    """Whether the machine stands for hardware or for the vendor's simulator, if it says."""
    return [("machine", plan.machine.timing_note)] if plan.machine.timing_note else []


def length_tables(plan: PlanFacts) -> list[Table]:
    """With several lengths, a table of what each takes on the shared routes."""
    if not plan.request.lengths:
        return []
    rows = [
        (
            *map(number, astuple(each)),
            f"{each.cycles / each.best_cycles if each.cycles else 1:.2f}x",
        )
        for each in plan.lengths
    ]
    return [Table(("length", "cycles", "best alone", "ratio"), rows, "rrrr")]


def _folding(plan: PlanFacts) -> list[tuple[str, str]]:
    if plan.folded_cycles is None or plan.request.motion.folded:
        return []
    time = counted(plan.folded_cycles, "cycle")
    return [("folded", f"{time} (modelled) with --folded: a line counts 0, 2, 4, ..., 5, 3, 1")]


def _phases(plan: PlanFacts) -> Table | str:
    rows = [(f"{n}. {label}", number(end)) for n, (label, end) in enumerate(plan.phases, 1)]
    return Table(("phase", "ends at cycle"), rows, "lr") if rows else ""


def chip_facts(plan: PlanFacts) -> list[tuple[str, str]]:
    """How the plan is routed, what it takes of the chip, and what its code would be."""
    routing = _ROUTINGS[plan.routing]
    if plan.traits.costed_only:
        routing = "the library sets up its routes in every call"
    if plan.budget_cost:
        routing += f"; {plan.budget_cost.describe(plan.cycles)}"
    facts = {
        "routing": routing,
        "takes": str(plan.resources or ""),
        "16-bit": _packing(plan),
        "calls": call_text(plan),
        "code": f"cannot be emitted: {plan.not_emitted}" if plan.not_emitted else _negation(plan),
    }
    return [(name, text) for name, text in facts.items() if text]


def call_text(plan: PlanFacts) -> str:
    """What the module takes when it is called, if the user asked for any choice."""
    request = plan.request
    if not (request.lengths or request.ops) or plan.traits.costed_only:
        return ""
    ops = f", and {' or '.join(request.ops)}" * bool(request.ops)
    if all(part.recipe.any_length for part in part_facts(plan)):
        even = "even " * bool(request.kind.moves and request.vector.packed)
        return f"any {even}length up to {plan.length:,}{ops}"
    return f"only the length {plan.length:,}{ops}: {FIXES_LENGTH}"


def _packing(plan: PlanFacts) -> str:
    if plan.traits.costed_only and plan.request.kind.reduces and plan.request.vector.dtype != "f32":
        return "the library sums only f32, and the casts are not timed"
    if plan.request.vector.packed and plan.machine.always_packs:
        return "packed two to a word, since the SDK documents no unpacked mode for WSE-2"
    if is_packed_when_written(plan.request, plan.machine, plan.recipe):
        return "timed one to a word; WSE-2 sends two, so emit writes it packed"
    if (packed := plan.packed_cycles) is None or not plan.cycles:
        return ""
    if packed >= plan.cycles:
        return "one to a word; --packed would save nothing"
    saved = plan.cycles - packed
    return (
        f"one to a word; --packed would save {counted(saved, 'cycle')} ({saved / plan.cycles:.0%})"
    )


def _negation(plan: PlanFacts) -> str:
    if not (plan.request.kind.reduces and "min" in plan.request.all_ops):
        return ""
    return "the SDK has no min, so each PE negates its vector before and after; that is not timed"


def _model(plan: PlanFacts) -> str:
    if plan.traits.costed_only:
        return f"exact timing of its streams; set-up {overhead_basis(plan.machine)}"
    if plan.request.kind.moves and plan.recipe.stages and plan.algorithm in ALGORITHMS:
        return "exact timing, with its stalls and shared links"
    link = plan.busiest_link
    return "the busiest link" if link and link.cycles >= plan.cycles else "exact timing"


def _algorithm(plan: PlanFacts) -> str:
    if plan.traits.costed_only:
        return f"{plan.algorithm}: the SDK's library, collectives_2d"
    claim, fastest = plan.recipe.optimality, is_best(plan)
    if plan.request.lengths and fastest:
        claim = "of all that were tried, it has the least worst ratio to each length's own best"
    elif claim and not part_facts(plan)[0].groups.start_alike:
        claim += f", if every {group_name(plan.request)} runs the same"
    # A plan that ignores the given root has an unfair start on rivals that must use it.
    fair = plan.has_root or plan.request.root is None
    if (
        not claim
        and fastest
        and fair
        and not is_lower_bound(plan)
        and plan.cycles > plan.floor_cycles
    ):
        leads = len(plan.alternatives) > 1 and not plan.alternatives[0].costed_only
        rivals = "the fastest of those below, but " * leads
        claim = f"{rivals}not proved optimal"
    return f"{plan.algorithm}: {claim}" if claim else plan.algorithm


def with_caveat(time: str, plan: PlanFacts) -> str:
    return f"{time}; {plan.timing_caveat}" if plan.timing_caveat else time


def _root(plan: PlanFacts) -> str:
    (x, y), request = plan.root, plan.request
    where = {"both": f"({x}, {y})", "x": f"x = {x} in each row", "y": f"y = {y} in each column"}
    where["both"] += " in each block" * (request.block is not None)
    if len({part.recipe.root for part in part_facts(plan)}) > 1:
        where[request.axis] = where[request.axis].replace("each", "the first")
    chosen = request.root is None and plan.traits.chooses_root
    chosen |= (
        part_facts(plan)[0].outcome.root not in (None, (0, 0)) and plan.algorithm in ALGORITHMS
    )
    return where[request.axis] + ", chosen by the search" * chosen


def _floor(plan: PlanFacts) -> str:
    floor, above = counted(plan.floor_cycles, "cycle"), plan.cycles - plan.floor_cycles
    if above <= 0:
        return f"{floor}; this plan meets it"
    ratio = f" ({plan.cycles / plan.floor_cycles:.2f}x)" if plan.floor_cycles else ""
    return f"{floor}; this plan is {number(above)} above it{ratio}"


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
        if notes and is_lower_bound(plan):
            notes.append("a lower bound")
        notes += _notes(plan, other)
        ratio = other.worst_ratio or (other.cycles / plan.cycles if plan.cycles else 1)
        shown = "-" if other.cycles and not plan.cycles else f"{ratio:,.2f}x"
        rows.append((other.algorithm, number(other.cycles), shown, "; ".join(notes)))
    if plan.request.lengths:
        return Table(("algorithm", f"cycles at {plan.length:,}", "worst ratio", ""), rows, "lrrl")
    return Table(("algorithm", "cycles", "ratio", ""), rows, "lrrl")


def _notes(plan: PlanFacts, other: Alternative) -> list[str]:
    if (entry := ALGORITHMS.get(other.algorithm)) is None:
        return []
    notes = [entry.notes[plan.collective]] if plan.collective in entry.notes else []
    if other.costed_only:
        notes.append(f"set-up {overhead_basis(plan.machine)}")
    if other.root is not None and entry.best_root is not None:
        notes.append(f"root {_place(plan, other.root)}")
    if other.algorithm == plan.algorithm and (better := plan.from_best_root) and better.root:
        notes.append(f"{number(better.cycles)} with --root {_place(plan, better.root)}")
    return notes


def _place(plan: PlanFacts, root: Point) -> str:
    """As `--root` takes it."""
    scope, (x, y) = plan.request.scope, root
    return str(x + y) if scope.is_line else f"{x},{y}"


def _left_out(plan: PlanFacts) -> list[Facts]:
    by_reason = defaultdict(list)
    for name, reason in plan.left_out.items():
        by_reason[reason].append(name)
    lines = [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]
    rows = [("" if index else "left out", line) for index, line in enumerate(lines)]
    return [Facts(rows)] if rows else []
