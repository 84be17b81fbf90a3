"""The algorithm `vendor` against published timings of the SDK's library."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.vendor import OVERHEADS, Overhead
from waferfold.support.report import Table, number, plain
from waferfold.validation.calibration.vendor import (
    LibraryRun,
    errors_with_each_size_left_out,
    library_cycles,
    library_errors,
)
from waferfold.validation.studies.study import ErrorSummary, Study, published
from waferfold.validation.studies.wafer_studies import studied_wafer

BOUND = 0.05
# What the source's allreduce spends before its first call, by its own account.
START_UP = 236

CREDIT = "github.com/luozoupi/WaferSim-CS-3-alike-C--Simulation, commit a3991c6"
ON_THE_SIMULATOR = (
    "'Measured' here means on Cerebras's fabric simulator (SDK 2.10.1), not on a wafer. "
    "The figures were transcribed, not read by a program."
)
_SKEWED = (
    "The PEs' timers drift apart by about 2 cycles a PE, so the times with the root first and "
    "last are averaged."
)


def vendor_rows() -> Study:
    """Compare each collective on one row, which the overheads are fitted to, and on one column."""
    costs, runs = Costs(studied_wafer("wse3")), line_runs()
    rows = [run for run in runs if run.grid.height == 1]
    columns = [run for run in runs if run.grid.height > 1]
    left_out, summaries = errors_with_each_size_left_out(rows, costs), []
    for collective in dict.fromkeys(run.collective for run in rows):
        own = left_out[[run.collective == collective for run in rows]]
        summaries.append(
            ErrorSummary.of(f"{collective}, each size left out", "held-out", own, BOUND)
        )
    return Study(
        "vendor against the SDK's library on rows and columns of 4 to 64 PEs of wse3, in cycles",
        f"{CREDIT}, collbench.jsonl.",
        (
            ON_THE_SIMULATOR,
            _SKEWED,
            "Each collective has a set-up. All but the broadcast also have a cost for each word "
            "that the root copies or adds by itself. No vector to sum is longer than 64 words.",
            "No run to sum has its root inside the line.",
            "wse3's hop and ramp were chosen from these rows, and are not left out.",
        ),
        *_table_and_rows(runs, costs),
        (
            ErrorSummary.of("rows", "fitted", library_errors(rows, costs), BOUND),
            *summaries,
            ErrorSummary.of("columns", "held-out", library_errors(columns, costs), BOUND),
        ),
    )


def vendor_grids() -> Study:
    """Compare broadcasts on every line of a square, and allreduces over the whole square."""
    costs, sums = Costs(studied_wafer("wse3")), allreduce_runs()
    each_root = list(_runs("vendor-library-wse3-broadcast-2d.csv"))
    copies = _averaged(each_root)
    back_to_back = library_errors(sums, costs, {**OVERHEADS, "allreduce": Overhead(0)})
    left_out = errors_with_each_size_left_out(sums, costs)
    return Study(
        "vendor against the SDK's library on squares of 4x4 to 64x64 PEs of wse3, in cycles",
        f"{CREDIT}, coll2d.jsonl and s0c_truth.jsonl.",
        (
            ON_THE_SIMULATOR,
            f"{_SKEWED} Only broadcasts of 196 words have both. The others keep the drift, and are "
            "summed up below but not listed.",
            "A broadcast runs on every row or column at once, and is listed as one of them.",
            f"An allreduce is a reduce and a broadcast on the rows, and then on the columns. Its "
            f"times are less about {START_UP} cycles of start-up. One constant is fitted to them: "
            "the time between its calls.",
        ),
        *_table_and_rows([*copies, *sums], costs),
        (
            ErrorSummary.of("allreduce", "fitted", library_errors(sums, costs), BOUND),
            ErrorSummary.of("allreduce, each size left out", "held-out", left_out, BOUND),
            ErrorSummary.of("allreduce, with no time between calls", "held-out", back_to_back),
            ErrorSummary.of("broadcast", "held-out", library_errors(copies, costs), BOUND),
            ErrorSummary.of(
                "broadcast, root by root", "held-out", library_errors(each_root, costs)
            ),
        ),
    )


def line_runs() -> list[LibraryRun]:
    """Return the runs on one row or one column, with the two roots averaged."""
    return [*whole_vector_runs(), *_averaged(_runs("vendor-library-wse3-pieces.csv"))]


def whole_vector_runs() -> list[LibraryRun]:
    """The broadcasts and reduces on one row, with the two roots averaged."""
    runs = []
    for row in published("vendor-library-wse3.csv"):
        pes = row.whole("grid")
        root = 0 if row.text("root") == "first" else pes - 1, 0
        run = row.text("collective"), Grid(pes), (root,), row.whole("length"), row.number("cycles")
        runs.append(LibraryRun(*run))
    return _averaged(runs)


def allreduce_runs() -> list[LibraryRun]:
    runs = _runs("vendor-library-wse3-allreduce-2d.csv")
    return [replace(run, cycles=run.cycles - START_UP) for run in runs]


def _runs(name: str) -> Iterable[LibraryRun]:
    """Read a file of runs. A run along an axis counts as one line of its grid."""
    for row in published(name):
        across, down = (not row.has("axis") or row.text("axis") == axis for axis in "xy")
        grid = Grid(row.whole("width") if across else 1, row.whole("height") if down else 1)
        root = row.whole("root") if across else 0, row.whole("root") if down else 0
        words, cycles = row.whole("length"), row.number("cycles")
        yield LibraryRun(row.text("collective"), grid, (root,), words, cycles)


def _averaged(runs: Iterable[LibraryRun]) -> list[LibraryRun]:
    """Average the runs with the root first and last, and drop those that lack either."""
    by_root: dict[tuple[str, Grid, int], dict[Point, float]] = defaultdict(dict)
    for run in runs:
        by_root[run.collective, run.grid, run.words][run.roots[0]] = run.cycles
    found = []
    for (collective, grid, words), times in by_root.items():
        ends = (0, 0), grid.point(grid.size - 1)
        if all(end in times for end in ends):
            mean = float(np.mean([times[end] for end in ends]))
            found.append(LibraryRun(collective, grid, ends, words, mean))
    return found


def _table_and_rows(runs: Sequence[LibraryRun], costs: Costs) -> tuple[Table, list[dict[str, Any]]]:
    table, rows = [], []
    for run, cycles in zip(runs, library_cycles(runs, costs).tolist(), strict=True):
        error = cycles / run.cycles - 1
        times = number(run.cycles), number(round(cycles))
        table.append((run.collective, str(run.grid), number(run.words), *times, f"{error:+.2%}"))
        rows.append(
            {
                "collective": run.collective,
                "grid": [run.grid.width, run.grid.height],
                "length": run.words,
                "measured_cycles": plain(run.cycles),
                "modelled_cycles": round(cycles),
                "error": error,
            }
        )
    header = "collective", "grid", "length", "measured", "modelled", "error"
    return Table(header, table, "lrrrrr"), rows
