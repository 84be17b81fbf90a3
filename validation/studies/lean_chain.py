"""A chain reduce in minimal code, which shows how much of the launch cost is due to the code."""

from collections.abc import Sequence

from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.report import Table, number, plain
from waferfold.validation.calibration.fitting import fit_machine
from waferfold.validation.calibration.timings import Timing, modelled_cycles, relative_errors
from waferfold.validation.calibration.wafers import LAUNCH
from waferfold.validation.studies.study import ErrorSummary, Study, published
from waferfold.validation.studies.wafer_studies import FITTED_LAUNCH, pattern_timing, studied_wafer

BOUND = 0.05

_USUAL = f"with a launch of {FITTED_LAUNCH}"


def lean_chain() -> Study:
    """Compare both chips with the timings, using wse2-reduce's launch and then their own."""
    table, rows, errors = [], [], list[ErrorSummary]()
    for name in ("wse2", "wse3"):
        machine = studied_wafer(name)
        timings = _timings(machine)
        fit, usual = fit_machine(timings, machine, [LAUNCH]), modelled_cycles(timings, machine)
        lean = modelled_cycles(timings, fit.machine)
        for timing, *cycles, error in zip(timings, usual, lean, fit.errors, strict=True):
            cells = timing.request.grid.size, timing.request.words, timing.cycles, *cycles
            table.append((name, *map(number, cells), f"{error:+.2%}"))
            named = zip(("modelled_cycles", "lean_cycles"), map(plain, cycles), strict=True)
            rows.append({"machine": name, **timing.to_dict(), **dict(named), "error": float(error)})
        note = f"a launch of {fit.machine.launch_cycles}"
        errors += [
            ErrorSummary.of(f"{name}, with its own launch", "fitted", fit.errors, BOUND, note),
            ErrorSummary.of(f"{name}, each row left out", "held-out", _held_out(timings, machine)),
            ErrorSummary.of(f"{name}, {_USUAL}", "held-out", relative_errors(timings, usual)),
        ]
    header = "machine", "PEs", "length", "measured", _USUAL, "with its own launch", "error"
    return Study(
        "wse2 and wse3 against a lean chain reduce on rows of 2 to 32 PEs, in cycles",
        "GitHub user ozzyozbourne: github.com/ozzyozbourne/cerebrus, commit 1cefe0f, "
        "course/12-lab-neighbours.html.",
        (
            "'Measured' here means on Cerebras's fabric simulator (SDK 2.10.1), not on a wafer. "
            "The figures were transcribed from a course's prose.",
            "The source times the last PE, so a hop for each PE is added for its late start.",
            f"The code has static routes and one operation a PE. The launch of {FITTED_LAUNCH} is "
            "that of wse2-reduce's kernels. Neither is that of the emitted code, which a plan has.",
        ),
        Table(header, table, "lrrrrrr"),
        rows,
        errors,
    )


def _timings(machine: Wafer) -> list[Timing]:
    timings = []
    for row in published("lean-chain.csv"):
        if row.text("machine") == machine.name:
            grid, root = Grid(row.whole("width")), (row.whole("root"), 0)
            request = Request("reduce", grid, Vector(row.whole("length")), root=root)
            timings.append(pattern_timing(request, "chain", row.number("cycles"), machine))
    return timings


def _held_out(timings: Sequence[Timing], machine: Wafer) -> list[float]:
    errors = []
    for timing in timings:
        fit = fit_machine([other for other in timings if other is not timing], machine, [LAUNCH])
        errors += relative_errors([timing], modelled_cycles([timing], fit.machine)).tolist()
    return errors
