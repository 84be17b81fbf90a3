"""Planning every collective, and the growth in its time at ten times the PEs.

Each time is the CPU time of `plan` and its report, which has the rivals. The report may route a
rival, so it can cost more than the plan. Each size runs once, in a new process that has already
loaded the compiled loops, so that no earlier search is remembered.

    python benchmarks/bench_collectives.py
"""

import multiprocessing
import time

import waferfold as wf
from waferfold.autogen.spec.collectives import REGULAR
from waferfold.support import jit
from waferfold.support.report import Report, Table

LENGTH = 1500
ROWS = ("75", "750")
RECTANGLES = ("237x314", "750x994")
# An all-to-all needs a word for every PE, and no PE's memory holds one for each of a wafer's.
SMALL_RECTANGLES = ("15x10", "50x30")


def seconds(collective: str, grid: str) -> float:
    options = {"offset": 1} if collective == "shift" else {}
    jit.BREAK_EVEN = 0  # load the compiled loops on a small grid, before the clock starts
    wf.plan(collective, "5x4", 40, **options).report()
    began = time.process_time()
    wf.plan(collective, grid, LENGTH, **options).report()
    return time.process_time() - began


def main() -> None:
    rows = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for collective in REGULAR:
            row = [collective]
            for grids in (ROWS, SMALL_RECTANGLES if collective == "all-to-all" else RECTANGLES):
                small, large = (pool.apply(seconds, (collective, grid)) for grid in grids)
                row += [f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}x"]
            rows.append(tuple(row))
    header = "collective", *ROWS, "growth", *RECTANGLES, "growth"
    title = f"Seconds to plan and report on wse2, at length {LENGTH:,} (measured)"
    note = f"The all-to-all's rectangles are {' and '.join(SMALL_RECTANGLES)}."
    print(Report(title, [Table(header, rows, "lrrrrrr"), note]).text())


if __name__ == "__main__":
    main()
