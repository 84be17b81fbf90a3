"""The sizes that the figures range over, and the times that several of them share."""

from functools import cache, partial

import numpy as np

from waferfold.api.formula.run import formula
from waferfold.api.plan.options import PlanOptions
from waferfold.autogen.algorithms.table import ALGORITHMS, rivals
from waferfold.paper_figures.drawn import Rows
from waferfold.perfmodel.formulas.patterns import Pattern, value_at, values_of
from waferfold.perfmodel.machine.files import load_wafer
from waferfold.perfmodel.machine.grid import Grid, Point, as_grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import plain

SIDES = (4, 8, 16, 32, 64, 128, 256, 512)
LENGTHS = tuple(2**power for power in range(14))
FEW_LENGTHS = LENGTHS[::2]  # for figures that plan a whole rectangle at each point

PAPERS_PATTERNS = ("star", "chain", "tree", "two-phase", "snake", "ring")
_USUAL = tuple(name for name, entry in ALGORITHMS.items() if not entry.traits.seldom_wins)
SHAPES = {"row": "a row of P PEs", "square": "P x P PEs"}
ROOTS = (
    "In an allreduce, the fixed patterns keep the paper's root in a corner, which can double "
    "their time. Optimal, split, twins and phases choose their own, which is part of their lead."
)
LENGTH_LABEL = "length B (32-bit words)"


def grid_of(shape: str, side: int) -> Grid:
    return Grid(side, side if shape == "square" else 1)


def of_shape(rows: Rows, shape: str) -> Rows:
    return [row for row in rows if as_grid(row["grid"]).is_line == (shape == "row")]


@cache
def cycles(
    collective: str,
    grid: Grid,
    length: int,
    algorithm: str,
    machine: str | Wafer = "wse2",
    root: Point | None = None,
    best_root: bool = False,
) -> float | None:
    """Exact timing, as `plan` gives it, or None where the algorithm does not apply.

    With `best_root`, a fixed pattern's allreduce is rooted as in a plan's table of rivals.
    """
    request, costs = PlanOptions(machine=machine, root=root).request(collective, grid, length)
    try:
        entry = ALGORITHMS[algorithm]
        entries = entry.as_rival(request, costs) if best_root else [entry]
        return plain(min(each.recipe(request, costs).cycles(costs, length) for each in entries))
    except NotApplicableError:
        return None


def times(
    collective: str,
    grid: Grid,
    length: int,
    among: tuple[str, ...] = _USUAL,
    machine: str | Wafer = "wse2",
    root: Point | None = None,
    best_root: bool = False,
) -> dict[str, float]:
    """The cycles of each algorithm that applies."""
    names = [name for name in rivals(collective, grid) if name in among]
    found = {
        name: cycles(collective, grid, length, name, machine, root, best_root) for name in names
    }
    return {name: time for name, time in found.items() if time is not None}


@cache
def five_term(pattern: str | Pattern) -> Floats:
    """[length, P]: a reduce on a row of the paper's machine, from the pattern's formula."""
    costs, columns = Costs(load_wafer("wse2-ideal")), []
    for pes in SIDES:
        found = partial(formula, pattern, pes, machine=costs.machine)
        if (time := found().expression) is None:
            columns.append(np.array([found(length).value for length in LENGTHS]))
        else:
            known = values_of(costs.machine, Grid(pes), {})
            columns.append(value_at("the time", time, known, Grid(pes), np.array(LENGTHS)))
    return np.column_stack(columns)
