"""One multicast along a row of a real CS-3, which gives the time of a word."""

from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.support.arrays import Floats
from waferfold.support.report import Table, number, plain
from waferfold.validation.calibration.timings import Timing, modelled_cycles
from waferfold.validation.studies.study import ErrorSummary, Study, published
from waferfold.validation.studies.wafer_studies import pattern_timing, studied_wafer

BOUND = 0.02


def cs3_multicast() -> Study:
    """Compare the time that more words add, since the source's clocks say nothing of the rest."""
    hardware, shortest, pairs = studied_wafer("wse3-hardware"), dict[int, Timing](), []
    for row in published("cs3-multicast.csv"):
        request = Request("broadcast", Grid(row.whole("grid")), Vector(row.whole("length")))
        timing = pattern_timing(request, "flood", row.number("cycles"), hardware)
        if (first := shortest.setdefault(request.grid.size, timing)) is not timing:
            pairs += [] if row.has("note") else [(first, timing)]
    firsts, longer = zip(*pairs, strict=True)

    def growth(name: str) -> Floats:
        machine = studied_wafer(name)
        return modelled_cycles(longer, machine) - modelled_cycles(firsts, machine)

    measured = [second.cycles - first.cycles for first, second in pairs]
    modelled, table, rows = growth("wse3-hardware"), [], []
    errors = modelled / measured - 1
    for timing, *times, error in zip(longer, measured, modelled, errors.tolist(), strict=True):
        sizes = timing.request.grid.size, timing.request.words
        table.append((*map(number, (*sizes, *times)), f"{error:+.2%}"))
        keys = "pes", "length", "measured_growth", "modelled_growth", "error"
        rows.append(dict(zip(keys, (*sizes, *map(plain, times), error), strict=True)))
    least = firsts[0].request.words
    return Study(
        f"wse3-hardware against a multicast on a CS-3: the cycles more than for {least} words",
        "GitHub user happyandslow: github.com/happyandslow/agent-memory, commit 42b8493, "
        "2026-08-04-meshjit-line-multicast-cost.md.",
        (
            "These are from real hardware, but from one author's notes, with no raw log. Each is "
            "the shortest of 50 to 200 runs. One row, whose fastest mode the source says it did "
            "not sample, is left out.",
            "The source aligned its clocks by assuming a cycle a hop. So only the growth with the "
            "length is judged, and one constant is fitted to it: word_cycles.",
        ),
        Table(("PEs", "length", "measured", "modelled", "error"), table, "rrrrr"),
        rows,
        (
            ErrorSummary.of("growth with the length", "fitted", errors, BOUND),
            ErrorSummary.of("the same, on wse3", "held-out", growth("wse3") / measured - 1),
        ),
    )
