"""What the studies of wafers share: their machines, and a timing's cycles from each source."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from waferfold.autogen.planner.race import choose_algorithm
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.files import load_wafer
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats
from waferfold.validation.calibration.timings import Timing, modelled_cycles

# Gives the simulated cycles of each timing's run. The API layer, above this one, supplies it.
Simulator = Callable[[Sequence[Timing], Wafer], Floats]

FIVE_TERM, EXACT, SIMULATED = "five-term (modelled)", "exact (modelled)", "simulated"
KEYS = ("measured", "modelled_five_term", "modelled", "simulated")

# What `wse2-reduce` fits to Luczynski's kernels. A built-in machine describes our emitted code.
FITTED_GAP, FITTED_LAUNCH = 39, 72


def studied_wafer(name: str) -> Wafer:
    """Return a built-in chip as it runs other people's code, with no cost that is due to ours."""
    return replace(
        load_wafer(name), gap_cycles=FITTED_GAP, launch_cycles=FITTED_LAUNCH, descriptor_cycles=0
    )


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
