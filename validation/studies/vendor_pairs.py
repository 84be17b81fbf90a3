"""Two calls of the SDK's library in a row, which is how `vendor` does what has no call."""

import numpy as np

from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.vendor import BETWEEN_CALLS_ON_A_LINE, vendor_cycles
from waferfold.support.arrays import Bools, Floats
from waferfold.support.report import Table, number, plain
from waferfold.support.tables import Row
from waferfold.validation.studies.study import ErrorSummary, Study, published
from waferfold.validation.studies.vendor_library import BOUND, CREDIT, ON_THE_SIMULATOR
from waferfold.validation.studies.wafer_studies import studied_wafer

_CALLS = "first_call", "second_call"


def vendor_pairs() -> Study:
    """Compare pairs of calls on a row. The time between the two is fitted to the shorter row."""
    runs, measured, calls = pair_runs()
    modelled, is_fitted = calls + BETWEEN_CALLS_ON_A_LINE, _is_fitted(runs)
    errors, table, rows = modelled / measured - 1, [], []
    for run, *times, error in zip(runs, measured, modelled, errors.tolist(), strict=True):
        names, sizes = [run.text(key) for key in _CALLS], (run.whole("pes"), run.whole("count"))
        table.append((", ".join(names), *map(number, (*sizes, *times)), f"{error:+.2%}"))
        keys = "calls", "pes", "count", "measured_cycles", "modelled_cycles", "error"
        rows.append(dict(zip(keys, (names, *sizes, *map(plain, times), error), strict=True)))
    return Study(
        "vendor against two calls of the SDK's library on rows of 8 and 16 PEs of wse3, in cycles",
        f"{CREDIT}, chain.jsonl.",
        (
            ON_THE_SIMULATOR,
            "The source gives both calls one count: the words of a piece in a gather or a scatter, "
            "and of the whole vector otherwise. They are modelled as they were run. A true "
            "all-gather or reduce-scatter has a longer broadcast or reduce.",
            "The PEs' timers drift apart, so the times with the root first and last are averaged. "
            "A run with only the first is corrected by the drift of the shorter run beside it.",
        ),
        Table(("calls", "PEs", "count", "measured", "modelled", "error"), table, "lrrrrr"),
        rows,
        (
            ErrorSummary.of("8 PEs", "fitted", errors[is_fitted], BOUND),
            ErrorSummary.of("16 PEs", "held-out", errors[~is_fitted], BOUND),
        ),
    )


def pair_runs() -> tuple[list[Row], Floats, Floats]:
    """Return the runs, their measured cycles, and the modelled sum of each one's two calls."""
    runs, costs = published("vendor-library-wse3-pairs.csv"), Costs(studied_wafer("wse3"))
    measured, calls, drift = [], [], 0.0
    for run in runs:
        if run.has("root_last"):
            drift = (run.number("root_last") - run.number("root_first")) / 2
        measured.append(run.number("root_first") + drift)
        calls.append(sum(_call_cycles(run.text(key), run, costs) for key in _CALLS))
    return runs, np.array(measured), np.array(calls)


def fitted_time_between() -> float:
    """Return the cycles between two calls that give the least squared relative error."""
    runs, measured, calls = pair_runs()
    return float(np.average(measured - calls, weights=_is_fitted(runs) / measured**2))


def _is_fitted(runs: list[Row]) -> Bools:
    return np.array([run.whole("pes") == 8 for run in runs])


def _call_cycles(call: str, run: Row, costs: Costs) -> float:
    grid = Grid(run.whole("pes"))
    words = run.whole("count") * (grid.size if call in ("gather", "scatter") else 1)
    return vendor_cycles(call, grid, (0, 0), words, costs)
