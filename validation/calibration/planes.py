"""The modelled times of many timings, at each point that a fit tries.

A *point* is a value for each of the hop, ramp and gap cycles. It is *whole* if all are integers.

A time is the longest of some paths, each of which counts hops, ramps and gaps. So it is the
highest of a few planes. Timing every row of a long table at every point is slow. So the fit works
on the planes found so far, and rows are timed directly only to check its answers and to find more.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Floats, Ints
from waferfold.validation.calibration.timings import Timing, modelled_cycles

Point = tuple[float, float, float]
Progress = Callable[[int, int], None]

# A table of up to this many rows is timed directly at every point.
MOST_TIMED_DIRECTLY = 100

# Planes meet at whole points, so a slope is taken just beside one.
_BESIDE, _STEP = np.array([1.37e-4, 0.71e-4, 0.29e-4]), 2.0**-20
_ROWS_A_REPORT = 200


class Times:
    """Modelled cycles without the launch, which only adds a constant.

    `progress` is told how many runs have been timed.
    """

    def __init__(self, timings: Sequence[Timing], base: Wafer, progress: Progress | None) -> None:
        self._timings, self._base, self._progress = timings, base, progress
        self._direct = np.full(len(timings), len(timings) <= MOST_TIMED_DIRECTLY)
        self._planes = np.empty((0, len(timings), 4))  # a constant, then the three slopes
        self._known: dict[Point, Floats] = {}
        self._checked: set[Point] = set()
        self._done = 0

    def at(self, point: Point) -> Floats:
        if point not in self._known:
            cycles = (self._planes @ (1, *point)).max(axis=0, initial=0)
            direct = np.flatnonzero(self._direct)
            cycles[direct] = self._timed(direct, point)
            self._known[point] = cycles
        return self._known[point]

    def correct_at(self, point: Point) -> bool:
        """Make the times at a whole point exact, and say whether any had to change."""
        if point in self._checked:
            return False
        self._checked.add(point)
        rows = np.flatnonzero(~self._direct)
        exact = self._timed(rows, point)
        is_wrong = np.abs(exact - self.at(point)[rows]) > 0.5
        if not is_wrong.any():
            return False
        rows, exact = rows[is_wrong], exact[is_wrong]
        planes = np.zeros((1, len(self._timings), 4))
        planes[0, rows] = self._planes_beside(rows, point)
        self._planes = np.concatenate([self._planes, planes])
        # A time that is not the highest of its planes after all drops those that lie above it.
        self._planes[-1, rows, 0] += exact - self._planes[-1, rows] @ (1, *point)
        self._planes[:, rows] *= (self._planes[:, rows] @ (1, *point) <= exact + 0.5)[..., None]
        self._known.clear()
        return True

    def _planes_beside(self, rows: Ints, point: Point) -> Floats:
        near = point + _BESIDE
        here, *moved = (self._timed(rows, each) for each in (near, *(near + _STEP * np.eye(3))))
        slopes = np.rint((np.column_stack(moved) - here[:, None]) / _STEP)
        return np.column_stack([np.rint(here - slopes @ near), slopes])

    def _timed(self, rows: Ints, point: Point | Floats) -> Floats:
        hop, ramp, gap = point
        values: dict[str, Any] = {"hop_cycles": hop, "ramp_cycles": ramp, "gap_cycles": gap}
        machine, cycles = replace(self._base, launch_cycles=0, **values), np.empty(rows.size)
        for first in range(0, rows.size, _ROWS_A_REPORT):
            some = [self._timings[row] for row in rows[first : first + _ROWS_A_REPORT]]
            cycles[first : first + len(some)] = modelled_cycles(some, machine)
            self._report(len(some))
        return cycles

    def _report(self, runs: int) -> None:
        """Report progress against a typical total, as the number of points to try is not known."""
        self._done += runs
        usual = 12 * len(self._timings) + 60 * int(self._direct.sum())
        if self._progress is not None:
            self._progress(self._done, max(usual, self._done + len(self._timings)))
