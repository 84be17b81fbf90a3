"""A kernel's report."""

from collections.abc import Callable
from typing import Any

from waferfold.api.emit import ID_LABELS
from waferfold.api.kernel.facts import KernelCall, KernelFacts
from waferfold.api.plan.chip_report import machine_facts
from waferfold.api.plan.report import call_title
from waferfold.support.report import (
    Facts,
    Report,
    Table,
    Verbatim,
    id_ranges,
    number,
    quantity,
)

_SKETCH_WIDTH = 72
_ONE_NUMBERING = "On this chip, a number that is left may be a colour or a task id, but not both."


def kernel_title(kernel: KernelFacts) -> str:
    calls = quantity(len(kernel._compiled.variants), "call")
    return f"kernel {kernel.name}: {calls} on {kernel.grid} PEs of {kernel.machine.name}"


def kernel_report(kernel: KernelFacts) -> Report:
    time = f"{quantity(kernel.cycles, 'cycle')} ({kernel.basis})"
    facts = [("time", f"{time}, for {quantity(len(kernel.order), 'stage')} with no barrier")]
    if (run := kernel.simulation) is not None:
        result = "equal to NumPy's" if run.correct else "WRONG"
        facts.append(("simulated", f"{quantity(run.cycles, 'cycle')}; the results are {result}"))
    facts += machine_facts(kernel.calls[0].plan)
    facts += [("risk", risk) for risk in kernel.risks]
    return Report(
        kernel_title(kernel),
        [
            Facts(facts),
            _table_of_calls(kernel),
            "A call's cycles are for a start on all its PEs together. In the order, each PE goes "
            "on as soon as it can, so the stages overlap.",
            _sketch(kernel),
            _table_of_ids(kernel.resources),
            _ONE_NUMBERING * (kernel.machine.architecture != "wse3"),
        ],
    )


def _table_of_calls(kernel: KernelFacts) -> Table:
    calls = {call.name: call for call in kernel.calls}
    times: list[Callable[[KernelCall], float | None]] = [
        lambda call: call.cycles,
        lambda call: call.best_cycles,
        lambda call: call.vendor_cycles,
    ]

    def total(time: Callable[[KernelCall], float | None]) -> str:
        if any(time(call) is None for call in kernel.calls):
            return "-"
        return number(sum(max(time(calls[name]) or 0 for name in each) for each in kernel.order))

    rows = []
    for call in kernel.calls:
        cycles = ("-" if (own := time(call)) is None else number(own) for time in times)
        runs = sum(call.name in stage for stage in kernel.order)
        what = call_title(call.plan, call.origin, kernel.grid)
        rows.append((call.name, number(runs), *cycles, f"{what}, by {call.plan.algorithm}"))
    if kernel.order[1:]:
        rows.append(("(sum)", "", *map(total, times), "of each stage's slowest call"))
    return Table(("call", "runs", "cycles here", "best alone", "vendor alone", ""), rows, "lrrrrl")


def _sketch(kernel: KernelFacts) -> Verbatim:
    """Draw the timeline in characters. A call's runs take two marks in turn, to tell them apart."""
    rows = {call.name: [" "] * _SKETCH_WIDTH for call in kernel.calls}
    made = dict.fromkeys(rows, 0)
    for run in kernel.timeline:
        first, last = (
            run[key] * (_SKETCH_WIDTH - 1) // kernel.cycles for key in ("begins", "ends")
        )
        rows[run["name"]][first : last + 1] = "#="[made[run["name"]] % 2] * (last + 1 - first)
        made[run["name"]] += 1
    width = max(map(len, rows))
    lines = [f"{name:<{width}}  |{''.join(row)}|" for name, row in rows.items()]
    lines.append(f"{'':<{width}}  0{number(kernel.cycles):>{_SKETCH_WIDTH + 1}}")
    return Verbatim(
        "\n".join(lines), "From the first PE to begin each call until the last ends it:"
    )


def _table_of_ids(taken: dict[str, Any]) -> Table:
    def column(own: dict[str, Any]) -> list[str]:
        ids = [id_ranges(own[key], shortest=3) or "none" for key in ID_LABELS]
        return [*ids, number(own["filters"]), f"{own['memory_bytes']:,} bytes"]

    labels = [*ID_LABELS.values(), "filters at a router", "memory (estimated)"]
    rows = list(zip(labels, column(taken), column(taken["left"]), strict=True))
    return Table(("", "the module takes", "left for you"), rows, "lll")
