"""Published timings of reduces on a row of WSE-2, beside both models and the simulator."""

from collections.abc import Sequence
from dataclasses import replace

from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.report import Table, number, plain
from waferfold.validation.calibration.fitting import fit_machine
from waferfold.validation.calibration.timings import (
    Timing,
    modelled_cycles,
    relative_errors,
)
from waferfold.validation.calibration.wafers import GAP, LAUNCH
from waferfold.validation.studies.study import ErrorSummary, Study, published
from waferfold.validation.studies.wafer_studies import (
    EXACT,
    FIVE_TERM,
    KEYS,
    SIMULATED,
    Simulator,
    cycles_by_source,
    pattern_timing,
    studied_wafer,
)

WSE2_BOUND = 0.01


def wse2_reduce(simulator: Simulator) -> Study:
    """Three reduce patterns on a row of 512 PEs, which the studies' gap and launch come from."""
    machine = studied_wafer("wse2")
    timings = _timings(machine)
    columns = cycles_by_source(timings, machine, simulator)
    five_term, exact, simulated = (relative_errors(timings, cycles) for cycles in columns[1:])
    table, rows = [], []
    for timing, cycles, error in zip(timings, columns.T.tolist(), exact.tolist(), strict=True):
        length = number(timing.request.vector.length)
        table.append((timing.algorithm, length, *map(number, map(round, cycles)), f"{error:+.2%}"))
        named = {f"{key}_cycles": plain(value) for key, value in zip(KEYS, cycles, strict=True)}
        rows.append(timing.to_dict() | named | {"error": error})
    series = dict.fromkeys(timing.algorithm for timing in timings)
    header = ("algorithm", "length", "measured", FIVE_TERM, EXACT, SIMULATED, "error of exact")
    return Study(
        "wse2 against reduces on a row of 512 PEs, in cycles",
        "Piotr Luczynski, April 2023: github.com/pr0f3ss/SpMM_Cerebras, commit 2892da6, "
        "src/mpi_collectives/final.",
        (
            "'Measured' here means on Cerebras's fabric simulator, not on a wafer.",
            "The source lists bare numbers. Grid, length and group size (32) are inferred from its "
            "sweep scripts. It names no chip: one cycle a hop suits both WSE-1 and WSE-2.",
            "Its author took 48 cycles off every time, so the launch cost is uncertain.",
            "The kernels are prototypes, a year older than the paper.",
            f"The gap of {machine.gap_cycles} and the launch of {machine.launch_cycles} are fitted "
            "to these kernels. A plan has the launch of the emitted code instead.",
        ),
        Table(header, table, "lrrrrrr"),
        rows,
        (
            ErrorSummary.of(EXACT, "fitted", exact, WSE2_BOUND),
            ErrorSummary.of(SIMULATED, "fitted", simulated),
            *(_held_out(timings, name, machine) for name in series),
            ErrorSummary.of(FIVE_TERM, "unfitted", five_term),
        ),
    )


def _timings(machine: Wafer) -> list[Timing]:
    timings = []
    for row in published("reduce-timings.csv"):
        grid, vector = Grid(row.whole("grid")), Vector(row.whole("length"))
        size = row.whole("group_size") if row.has("group_size") else None
        request = Request("reduce", grid, vector, group_size=size)
        timings.append(
            pattern_timing(request, row.text("algorithm"), row.number("cycles"), machine)
        )
    return timings


def _held_out(timings: Sequence[Timing], series: str, machine: Wafer) -> ErrorSummary:
    """Fit to the other series, and predict this one."""
    # The machine's own gap and launch have seen every series, so they must not be the fallback.
    blank = replace(machine, gap_cycles=0, launch_cycles=0)
    fit = fit_machine([t for t in timings if t.algorithm != series], blank, (GAP, LAUNCH))
    left_out = [timing for timing in timings if timing.algorithm == series]
    errors = relative_errors(left_out, modelled_cycles(left_out, fit.machine))
    note = f"the rest give gap {fit.machine.gap_cycles} and launch {fit.machine.launch_cycles}"
    if GAP not in fit.fitted:
        note += ", but do not determine the gap, which stays at 0"
    return ErrorSummary.of(f"{series} (modelled)", "held-out", errors, note=note)
