"""Published timings of the vendor's library on WSE-3, beside both models and the simulator."""

from collections import defaultdict

import numpy as np

from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.report import Table
from waferfold.validation.calibration.timings import (
    Timing,
)
from waferfold.validation.studies.study import ErrorSummary, Study
from waferfold.validation.studies.vendor_library import CREDIT, ON_THE_SIMULATOR, whole_vector_runs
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

WSE3_BOUND = 0.10


def wse3_library(simulator: Simulator) -> Study:
    """The cycles that each further PE adds to the library's broadcast and chain reduce."""
    machine = studied_wafer("wse3")
    table, rows, errors = [], [], []
    for (collective, length), timings in _vendor_series(machine).items():
        pes = [timing.request.grid.size for timing in timings]
        slopes = np.polyfit(pes, cycles_by_source(timings, machine, simulator).T, 1)[0]
        errors.append(slopes[1:] / slopes[0] - 1)
        error = float(errors[-1][1])
        table.append((collective, str(length), *(f"{s:.2f}" for s in slopes), f"{error:+.2%}"))
        named = {f"{key}_slope": value for key, value in zip(KEYS, slopes.tolist(), strict=True)}
        rows.append({"collective": collective, "length": length, **named, "error": error})
    five_term, exact, simulated = np.transpose(errors)
    header = ("collective", "length", "measured", FIVE_TERM, EXACT, SIMULATED, "error of exact")
    return Study(
        "wse3 against the vendor's library on rows of 4 to 64 PEs, in cycles for each further PE",
        f"{CREDIT}, collbench.jsonl.",
        (
            ON_THE_SIMULATOR,
            "Each time holds several hundred cycles of the library's set-up, and the PEs' timers "
            "drift apart by about 2 cycles a PE. So the times with the root first and last are "
            "averaged, and only their slope in the number of PEs is used.",
            "wse3's hop and ramp were chosen from these slopes, and nothing is left out: this "
            "shows agreement, not prediction. A slope tests neither the gap nor the launch.",
        ),
        Table(header, table, "lrrrrrr"),
        rows,
        (
            ErrorSummary.of(EXACT, "fitted", exact, WSE3_BOUND),
            ErrorSummary.of(SIMULATED, "fitted", simulated),
            ErrorSummary.of(FIVE_TERM, "fitted", five_term),
        ),
    )


def _vendor_series(machine: Wafer) -> dict[tuple[str, int], list[Timing]]:
    """The timings of each collective and length, with the two roots averaged."""
    series: dict[tuple[str, int], list[Timing]] = defaultdict(list)
    for run in whole_vector_runs():
        request = Request(run.collective, run.grid, Vector(run.words))
        algorithm = "chain" if run.collective == "reduce" else "best"
        timing = pattern_timing(request, algorithm, run.cycles, machine)
        series[run.collective, run.words].append(timing)
    return series
