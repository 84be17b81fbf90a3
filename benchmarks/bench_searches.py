"""Each search against its plain recurrence, and its growth at ten times the PEs.

The plain recurrences are compiled by numba, as the searches' own loops are, and give only the
cost. The searches also build their tree. Each time is the least CPU time of a few warm runs.

    python benchmarks/bench_searches.py
"""

import math
import time
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from waferfold import Grid, Tree, load_machine
from waferfold.autogen.algorithms.trees.costs import start_cycles
from waferfold.autogen.algorithms.trees.cut_table import corner_table
from waferfold.autogen.algorithms.trees.optimal import optimal_tree
from waferfold.autogen.algorithms.trees.paper_search import autogen_row, autogen_terms
from waferfold.perfmodel.model.costs import Costs
from waferfold.support import jit
from waferfold.support.report import Report, Table

WORDS = 256
COSTS = Costs(load_machine("wse2-ideal"))
K = 5  # of that machine, where a hop takes one cycle and there is no gap or launch


@numba.njit
def full_scan(width: int, height: int) -> float:
    """The exact search, trying every cut. O(WH(W + H))."""
    start, free = np.zeros((width + 1, height + 1)), np.zeros((width + 1, height + 1))
    for w in range(1, width + 1):
        for h in range(2 if w == 1 else 1, height + 1):
            best = np.inf
            for i in range(1, w):
                best = min(best, max(free[i, h], start[w - i, h] + i + K))
            for j in range(1, h):
                best = min(best, max(free[w, j], start[w, h - j] + j + K))
            start[w, h], free[w, h] = best, best + WORDS
    return float(start[width, height] + WORDS)


@numba.njit
def full_table(pes: int, _height: int) -> float:
    """Auto-Gen's table, written out. O(P^4)."""
    energy = np.full((pes, pes, pes + 1), 2**29, np.int32)  # [D, c, n]; the fill is infinity
    energy[:, :, 1] = 0
    best = np.inf
    for depth in range(1, pes):
        for c in range(1, pes):
            near, far = energy[depth, c - 1], energy[depth - 1, c]
            for n in range(2, pes + 1):
                least = 2**29
                for i in range(1, n):
                    least = min(least, near[i] + far[n - i] + i)
                energy[depth, c, n] = least
            load = WORDS * int(energy[depth, c, pes]) / (pes - 1)
            best = min(best, max(c * WORDS, load + pes - 1) + K * depth)
    return best


def exact(grid: Grid) -> Tree:
    optimal_tree.cache_clear()
    corner_table.cache_clear()
    return optimal_tree(COSTS, grid, WORDS)


def autogen(grid: Grid) -> Tree:
    return Tree(grid, autogen_row(COSTS, grid.width, WORDS))


def agrees(search: Callable[[Grid], Tree], plain: Callable[[int, int], float], grid: Grid) -> bool:
    """A ratio means nothing unless the two find the same cost."""
    cycles = start_cycles(search(grid), COSTS, WORDS)[0] + WORDS
    if search is autogen:
        cycles = autogen_terms(COSTS, grid.width, WORDS).cycles
    return math.isclose(cycles, plain(grid.width, grid.height))


def seconds(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        run()
        times.append(time.process_time() - began)
    return min(times)


def main() -> None:
    jit.BREAK_EVEN = 0  # time the compiled kernels at every size
    rows = []
    for name, search, plain, grid, larger in (
        ("optimal, row", exact, full_scan, Grid(1000), Grid(10_000)),
        ("optimal, row", exact, full_scan, Grid(20_000), Grid(200_000)),
        ("optimal, rectangle", exact, full_scan, Grid(237, 314), Grid(750, 994)),
        ("Auto-Gen", autogen, full_table, Grid(200), Grid(2000)),
    ):
        if not agrees(search, plain, grid):  # which also warms both
            raise SystemExit(f"{name} on {grid} differs from its plain recurrence")
        fast, grown = seconds(partial(search, grid), 5), seconds(partial(search, larger), 3)
        slow = seconds(partial(plain, grid.width, grid.height), 2)
        times = f"{fast * 1e3:,.2f}", f"{slow * 1e3:,.1f}", f"{slow / fast:,.1f}x"
        rows.append(
            (name, str(grid), *times, str(larger), f"{grown * 1e3:,.2f}", f"{grown / fast:.1f}x")
        )
    header = "search", "grid", "ms", "plain ms", "speed-up", "10x the PEs", "ms", "growth"
    title = f"Searches on wse2-ideal, B = {WORDS}, against plain recurrences compiled by numba"
    print(Report(title, [Table(header, rows, "lrrrrrrr")]).text())


if __name__ == "__main__":
    main()
