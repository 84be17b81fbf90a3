"""A plan's report: first the answer, then its rivals, and then the command that emits it."""

from collections import defaultdict
from dataclasses import astuple

from waferfold.api.plan.chip_report import chip_facts, machine_facts
from waferfold.api.plan.emit_command import emit_command
from waferfold.api.plan.facts import PlanFacts, folded_time, is_best, parts_of
from waferfold.api.plan.groups_report import group_facts, group_name
from waferfold.api.plan.rivals_report import left_out_facts, rivals_table
from waferfold.api.plan.starts_report import start_facts
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.exports.sketch import sketch
from waferfold.autogen.spec.request import Request, slowest_op
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.vector import DTYPE_BYTES
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.vendor import overhead_basis
from waferfold.support.report import Block, Facts, Report, Table, Verbatim, number, plain, quantity

_CONSTANTS = {
    "hop": "hop_cycles",
    "ramp": "ramp_cycles",
    "gap": "gap_cycles",
    "launch": "launch_cycles",
}
# Shorter than a machine's own `timing_note`, so that the report's last line stays one line.
_TIMED_AS = {"simulator": "the vendor's simulator", "hardware": "real hardware"}


def plan_title(plan: PlanFacts) -> str:
    lines = f"each {group_name(plan.request)} of " if group_name(plan.request) else ""
    pes = "1 PE" if plan.grid.size == 1 else f"{plan.grid} PEs"
    return f"{_what(plan.request)} on {lines}{pes} of {plan.machine.name}"


def call_title(plan: PlanFacts, origin: Point, grid: Grid) -> str:
    """Describe a plan that lies at `origin` in a kernel's grid."""
    places = [f"each {group_name(plan.request)}"] * bool(group_name(plan.request))
    places += [f"{plan.grid} PEs at {origin}"] * (plan.grid != grid)
    return _what(plan.request) + f" on {' of '.join(places)}" * bool(places)


def _what(request: Request) -> str:
    ops = ", ".join(request.all_ops)
    op = f" ({ops})" if request.kind.reduces and ops != "sum" else ""
    vector = f"up to {request.vector}" if request.lengths else str(request.vector)
    return f"{request.collective}{op}{_reach(request)} of {vector}"


def plan_report(plan: PlanFacts, verbose: bool = False) -> Report:
    facts = [
        ("algorithm", _algorithm(plan)),
        ("time", _time(plan)),
        ("floor", _floor(plan)),
        *start_facts(plan),
        *group_facts(plan),
        *_folding(plan),
        *([("root", _root(plan))] if plan.has_root else []),
        *chip_facts(plan, verbose),
    ]
    blocks: list[Block] = [Facts(facts), *length_tables(plan), rivals_table(plan)]
    blocks += [left_out_facts(plan), *_how_to_emit(plan), _outline(plan)]
    return Report(plan_title(plan), [*blocks, _details(plan) if verbose else _basis(plan)])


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


def with_caveat(time: str, plan: PlanFacts) -> str:
    return f"{time}; {plan.timing_caveat}" if plan.timing_caveat else time


def _reach(request: Request) -> str:
    """How far a shift or a halo goes, for the title."""
    motion = request.motion
    if request.any_root:
        return " (any root)"
    if motion.listed is not None:
        return f" ({quantity(motion.listed.words.size, 'move')})"
    if motion.tile is not None:
        return f" ({motion.tile} tile, radius {motion.radius}{', corners' * motion.corners})"
    if request.collective == "halo":
        return f" (radius {motion.radius})"
    if request.collective != "shift":
        return ""
    ends = ", wrapping" if motion.wrap else ""
    return f" (by {motion.offset[0]},{motion.offset[1]}{', folded' if motion.folded else ends})"


def _algorithm(plan: PlanFacts) -> str:
    """Its name, what it does, and how good it is known to be."""
    entry = ALGORITHMS.get(plan.algorithm)
    about = ", ".join(filter(None, [entry.summary if entry else "", _claim(plan)]))
    return f"{plan.algorithm}: {about}" if about else plan.algorithm


def _claim(plan: PlanFacts) -> str:
    if plan.traits.costed_only:
        return ""
    if plan.request.lengths and is_best(plan):
        return "the best compromise between the lengths that was found"
    if claim := plan.recipe.optimality:
        if parts_of(plan)[0].groups.start_alike:
            return claim
        return f"{claim}, if every {group_name(plan.request)} runs the same"
    # A plan that ignores the given root has an unfair start on rivals that must use it.
    is_fair = plan.has_root or plan.request.root is None
    if is_best(plan) and is_fair and not plan.timing_caveat and plan.cycles > plan.floor_cycles:
        return "the fastest that was found"
    return ""


def _time(plan: PlanFacts) -> str:
    time = f"{quantity(plan.cycles, 'cycle')}, {plan.seconds * 1e6:,.3f} µs"
    if plan.request.lengths:
        time += f" at length {plan.length:,}"
    return with_caveat(f"{time} ({plan.basis}: {_model(plan)})", plan)


def _model(plan: PlanFacts) -> str:
    if plan.traits.costed_only:
        return f"exact timing of its streams; set-up {overhead_basis(plan.machine)}"
    if plan.basis == "simulated":
        return "word by word, since no model is exact for it"
    link = plan.busiest_link
    return "the busiest link" if link and link.cycles >= plan.cycles else "exact timing"


def _floor(plan: PlanFacts) -> str:
    floor, above = quantity(plan.floor_cycles, "cycle"), plan.cycles - plan.floor_cycles
    if above <= 0:
        return f"{floor}; this plan meets it"
    ratio = f" ({plan.cycles / plan.floor_cycles:.2f}x)" if plan.floor_cycles else ""
    return f"{floor}; this plan is {number(above)} above it{ratio}"


def _folding(plan: PlanFacts) -> list[tuple[str, str]]:
    if (folded := folded_time(plan)) is None or plan.request.motion.folded:
        return []
    time = f"{quantity(plain(folded.cycles), 'cycle')} ({folded.basis})"
    return [("folded", f"{time} with --folded: a line counts 0, 2, 4, ..., 5, 3, 1")]


def _root(plan: PlanFacts) -> str:
    (x, y), request, parts = plan.root, plan.request, parts_of(plan)
    which = "the first" if len({part.recipe.root for part in parts}) > 1 else "each"
    where = {
        "both": f"({x}, {y})" if request.block is None else f"({x}, {y}) in {which} block",
        "x": f"x = {x} in {which} row",
        "y": f"y = {y} in {which} column",
    }[request.axis]
    if request.any_root:
        is_worst = plan.traits.costed_only or plan.recipe.with_cases(request.words)
        return "named by each call; " + (
            f"the time is for the worst, {where}" if is_worst else "all take as long"
        )
    searched = request.root is None and plan.traits.chooses_root
    left_the_corner = parts[0].outcome.root not in (None, (0, 0)) and plan.algorithm in ALGORITHMS
    return f"{where}, chosen by the search" if searched or left_the_corner else where


def _how_to_emit(plan: PlanFacts) -> list[Block]:
    if plan.not_emitted:
        return []
    if plan._emit_arguments:
        return [Verbatim(emit_command(plan._emit_arguments), "To write it as CSL:")]
    lead = "To write it as CSL, save it as plan.json and run:"
    return [Verbatim(emit_command(["--plan", "plan.json"]), lead)]


def _outline(plan: PlanFacts) -> Block:
    """A sketch of a small tree, or a table of the phases."""
    if plan.tree is not None and plan.recipe.stages and (drawn := sketch(plan.tree)):
        return Verbatim(drawn, "Who sends to whom:")
    rows = [(f"{n}. {label}", number(end)) for n, (label, end) in enumerate(plan.phases, 1)]
    return Table(("phase", "ends at cycle"), rows, "lr") if rows else ""


def _basis(plan: PlanFacts) -> str:
    """One line on what the numbers rest on."""
    *others, last = _constants_by_basis(plan)
    kinds = f"{', '.join(others)} and {last}" if others else last
    how = "Modelled from" if plan.basis == "modelled" else "Simulated with"
    model = " and your own cost model" if plan.costs.own_model else ""
    if (timed_on := plan.machine.timed_on) is not None:
        note = f"{plan.machine.name} is timed as {_TIMED_AS[timed_on]}"
        return f"{how} {kinds} constants{model} (see --verbose); {note}."
    return f"{how} {kinds} constants{model} (see --verbose)."


def _details(plan: PlanFacts) -> Facts:
    """What `--verbose` adds."""
    terms, own = plan.five_term, plan.costs.own_model
    shape = "; then ".join(stage.describe() for stage in plan.recipe.stages)
    is_usual = own is None or own.five_term == Costs(plan.machine).model.five_term
    whose = "the paper's" if is_usual else "your own"
    constants = [f"{', '.join(each)} ({b})" for b, each in _constants_by_basis(plan).items()]
    return Facts(
        [
            ("shape", shape or "nothing has to be sent"),
            (
                "five terms",
                f"depth {terms.depth:,}, distance {terms.distance:,}, energy {terms.energy:,}, "
                f"contention {terms.contention:,}, links {terms.links:,}",
            ),
            (
                "",
                f"{quantity(round(terms.cycles), 'cycle')} (modelled: {whose} five-term estimate)",
            ),
            ("constants", "; ".join([*constants, "your own cost model"] if own else constants)),
            *machine_facts(plan),
        ]
    )


def _constants_by_basis(plan: PlanFacts) -> dict[str, list[str]]:
    """The timing constants, as in {"published": ["hop 1", "ramp 2"], ...}."""
    by_basis = defaultdict(list)
    for name, key in _CONSTANTS.items():
        by_basis[plan.machine.basis(key)].append(f"{name} {getattr(plan.machine, key)}")
    machine, request = plan.machine, plan.request
    op, is_narrow = slowest_op(request, machine), DTYPE_BYTES[request.vector.dtype] < 4
    max_key = "max16_cycles" if is_narrow else "max_cycles"
    in_force = {
        "descriptor_cycles": parts_of(plan)[0].called_costs.machine.gap_cycles > machine.gap_cycles
        or request.any_root
        or request.finds_index,
        "word_cycles": machine.word_cycles != 1,
        "add_cycles" if op in ("sum", "prod") else max_key: plan.costs.op_cycles,
        "negate_cycles": request.kind.reduces and op in ("min", "argmin") and machine.negate_cycles,
    }
    for key in filter(in_force.get, in_force):
        by_basis[machine.basis(key)].append(
            f"{key.removesuffix('_cycles')} {getattr(machine, key):g}"
        )
    if not machine.full_duplex:
        by_basis[machine.basis("full_duplex")].append("no full duplex")
    return by_basis
