"""What the studies of wafers share: a timing's cycles as measured, modelled and simulated."""

from collections.abc import Callable, Sequence

import numpy as np

from waferfold.autogen.choice import choose_algorithm
from waferfold.autogen.request import Request
from waferfold.perfmodel.costs import Costs
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Floats
from waferfold.validation.calibration.timings import Timing, modelled_cycles

# Gives the simulated cycles of each timing's run. The API layer, above this one, supplies it.
Simulator = Callable[[Sequence[Timing], Wafer], Floats]

FIVE_TERM, EXACT, SIMULATED = "five-term (modelled)", "exact (modelled)", "simulated"
KEYS = ("measured", "modelled_five_term", "modelled", "simulated")


def pattern_timing(request: Request, algorithm: str, cycles: float, machine: Wafer) -> Timing:
    choice = choose_algorithm(request, Costs(machine), algorithm)
    return Timing(request, choice.algorithm, choice.recipe, cycles)


def cycles_by_source(timings: Sequence[Timing], machine: Wafer, simulator: Simulator) -> Floats:
    """Return cycles as [source, timing], with the sources in the order of `KEYS`."""
    costs = Costs(machine)
    measured = [timing.cycles for timing in timings]
    five_term = [timing.recipe.terms(costs, timing.request.words).cycles for timing in timings]
    exact = modelled_cycles(timings, machine)
    return np.array([measured, five_term, exact, simulator(timings, machine)], np.float64)
