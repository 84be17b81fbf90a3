"""Fitting the overheads of the vendor's library, by least squares on relative error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.vendor import OVERHEADS, Overhead, Overheads, vendor_cycles
from waferfold.support.arrays import Floats


@dataclass(frozen=True)
class LibraryRun:
    """One collective on one row, column or rectangle. `cycles` is the mean over its `roots`."""

    collective: str
    grid: Grid
    roots: tuple[Point, ...]
    words: int
    cycles: float


def library_cycles(
    runs: Sequence[LibraryRun], costs: Costs, overheads: Overheads = OVERHEADS
) -> Floats:
    """Return the modelled cycles of each run, averaged over its roots."""

    def cycles(run: LibraryRun, root: Point) -> float:
        return vendor_cycles(run.collective, run.grid, root, run.words, costs, None, overheads)

    return np.array([np.mean([cycles(run, root) for root in run.roots]) for run in runs])


def library_errors(
    runs: Sequence[LibraryRun], costs: Costs, overheads: Overheads = OVERHEADS
) -> Floats:
    """Return each run's relative error, positive where the model is above the measurement."""
    measured = np.array([run.cycles for run in runs], np.float64)
    return library_cycles(runs, costs, overheads) / measured - 1


def fit_overhead(runs: Sequence[LibraryRun], costs: Costs) -> Overhead:
    """Fit the overhead of one collective to its runs.

    The local cost is fitted only if the collective's root has local work to do.
    """
    (collective,) = {run.collective for run in runs}

    def errors(overhead: Overhead) -> Floats:
        return library_errors(runs, costs, {**OVERHEADS, collective: overhead})

    # The time is linear in both constants.
    units = [Overhead(1, 0), Overhead(0, 1)][: 2 if OVERHEADS[collective].local else 1]
    bare = errors(Overhead(0))
    slopes = np.column_stack([errors(unit) - bare for unit in units])
    return Overhead(*np.linalg.lstsq(slopes, -bare, rcond=None)[0].tolist())


def errors_with_each_size_left_out(runs: Sequence[LibraryRun], costs: Costs) -> Floats:
    """Return each run's error when its collective is fitted only to the runs on other grids."""
    errors = np.empty(len(runs))
    for collective, grid in dict.fromkeys((run.collective, run.grid) for run in runs):
        own = [run for run in runs if run.collective == collective]
        fitted = fit_overhead([run for run in own if run.grid != grid], costs)
        left_out = [(run.collective, run.grid) == (collective, grid) for run in runs]
        errors[left_out] = library_errors(runs, costs, {**OVERHEADS, collective: fitted})[left_out]
    return errors
