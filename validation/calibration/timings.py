"""Measured times of collectives, each with the recipe that models it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, is_costed_only
from waferfold.autogen.planner.timing import time_of
from waferfold.autogen.spec.request import Request, costs_as_called, with_op
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Timing:
    """One measured run, which took `cycles`, and the recipe that models it.

    `group` is the request of its slowest line or block, if that is not the whole grid.
    """

    request: Request
    algorithm: str
    recipe: Recipe
    cycles: float
    group: Request | None = None

    @property
    def pays_launch(self) -> bool:
        """Whether the time includes the launch. The vendor's library has its own set-up instead."""
        return not is_costed_only(self.algorithm)

    def to_dict(self) -> dict[str, Any]:
        request = self.request
        return {
            "collective": request.collective,
            "algorithm": self.algorithm,
            "grid": [request.grid.width, request.grid.height],
            "length": request.vector.length,
            "axis": request.axis,
            "root": list(self.recipe.root),
            "group_size": request.group_size,
            "measured_cycles": self.cycles,
        }


def modelled_cycles(timings: Sequence[Timing], machine: Wafer) -> Floats:
    """Return the cycles of each timing's recipe on `machine`, under exact timing."""
    cycles = []
    for timing in timings:
        request = timing.group or timing.request
        costs = costs_as_called(request, with_op(request, Costs(machine)))
        cycles.append(timing.recipe.cycles(costs, request.words, request.ready))
    return np.array(cycles, np.float64)


def printed_cycles(timings: Sequence[Timing], machine: Wafer) -> Floats:
    """Return the cycles that `plan` would print, which are simulated where no model is exact."""
    cycles = []
    for timing in timings:
        request, is_own = timing.group or timing.request, timing.algorithm not in ALGORITHMS
        cycles.append(
            time_of(request, timing.recipe, with_op(request, Costs(machine)), is_own).cycles
        )
    return np.array(cycles, np.float64)


def relative_errors(timings: Sequence[Timing], cycles: Floats) -> Floats:
    """Return each timing's relative error, positive where `cycles` is above the measurement."""
    return cycles / np.array([timing.cycles for timing in timings], np.float64) - 1
