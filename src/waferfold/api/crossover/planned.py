"""One side of a crossover, planned at whichever lengths are asked for, just as `plan` would."""

import math
from dataclasses import replace

from waferfold.api.crossover.entrants import Entrant
from waferfold.api.formula.subjects import FLOOR
from waferfold.api.plan.facts import PlanFacts, is_from_corner, parts_of
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.run import find_plan
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST
from waferfold.autogen.analysis.floors import floor_cycles
from waferfold.autogen.planner.timing import time_of
from waferfold.perfmodel.formulas.crossover import Effort
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import MAX_LENGTH
from waferfold.support.errors import InputError

_MOST_PES_SCANNED_CLOSELY = 4096
_PATTERNS, _SEARCHES, _LARGE_GRIDS = Effort(64, 8, 1000), Effort(16, 2, 40), Effort(1, 1, 0)


class Planned:
    """One side's times, planned on demand. `notes` gathers caveats about the plans so far."""

    def __init__(self, entrant: Entrant, grid: Grid, options: PlanOptions) -> None:
        assert entrant.algorithm is not None
        offset = 1 if entrant.collective == "shift" else None  # the offset of shift's formula
        algorithm = BEST if entrant.algorithm == FLOOR else entrant.algorithm
        self.entrant, self.grid = entrant, grid
        self.notes: dict[str, None] = {}
        self.is_simulated = False
        self.refusal: InputError | None = None
        self._options = replace(options, algorithm=algorithm, offset=offset)
        self._times: dict[int, tuple[float, float]] = {}
        self._fixed: PlanFacts | None = None
        request, costs = self._options.request(entrant.collective, grid, 1)
        self.unit = request.message_count or 1
        self.longest = costs.machine.memory_bytes // request.least_bytes

    @property
    def is_searched(self) -> bool:
        name = self.entrant.algorithm
        return (
            not isinstance(name, str) or name not in ALGORITHMS or ALGORITHMS[name].traits.searched
        )

    @property
    def ever_applies(self) -> bool:
        return any(math.isfinite(exact) for exact, _ in self._times.values())

    def cycles(self, length: int) -> float:
        """Return the cycles that `plan` prints, or infinity if this length cannot be planned."""
        if self._fixed is not None:
            request = parts_of(self._fixed)[0].request.at_length(length)
            time = time_of(request, self._fixed.recipe, self._fixed.costs)
            self.is_simulated |= time.basis == "simulated"
            return float(time.cycles)
        return self._planned(length)[0]

    def five_term_cycles(self, length: int) -> float:
        """Return the five-term cycles, with the terms counted on the plan for this length."""
        if self._fixed is not None:
            return float(self._fixed.recipe.terms(self._fixed.costs, length).cycles)
        return self._planned(length)[1]

    def _planned(self, length: int) -> tuple[float, float]:
        if length not in self._times:
            try:
                plan = find_plan(self.entrant.collective, self.grid, length, self._options)
            except InputError as refusal:
                self.refusal = self.refusal or refusal
                self._times[length] = math.inf, math.inf
            else:
                self._take_notes(plan)
                five_term = math.nan if self.entrant.has_curve else plan.five_term.cycles
                self._times[length] = plan.cycles, five_term
                is_whole = plan.request.kind.on_whole_vectors
                if is_whole and plan.recipe.any_length and not self.is_searched:
                    self._fixed = plan  # a pattern on whole vectors is the same at every length
        return self._times[length]

    def _take_notes(self, plan: PlanFacts) -> None:
        name = self.entrant.called
        if is_from_corner(plan) and plan.grid.size > 2:
            self.notes[f"{name} has its root in a corner, as in the paper; --root moves it."] = None
        if plan.why_counted:
            self.notes[f"At some lengths, real routers cannot run {name}."] = None
        self.is_simulated |= plan.basis == "simulated"
        if plan.timing_caveat:
            self.notes[f"At some lengths, the time of {name} is only a lower bound."] = None


class Floor(Planned):
    """A side that takes the collective's floor at each length."""

    @property
    def is_searched(self) -> bool:
        return False

    def cycles(self, length: int) -> float:
        return floor_cycles(*self._options.request(self.entrant.collective, self.grid, length))


def lengths_and_effort(sides: list[Planned]) -> tuple[range, Effort]:
    """Return the lengths that every side can be planned at, and how many are worth planning."""
    unit = math.lcm(*(side.unit for side in sides))
    lengths = range(unit, min(MAX_LENGTH, *(side.longest for side in sides)) + 1, unit)
    if not lengths:
        raise InputError(f"a PE has no room for a message to each of {unit:,} PEs. Choose fewer.")
    if sides[0].grid.size > _MOST_PES_SCANNED_CLOSELY:
        return lengths, _LARGE_GRIDS
    return lengths, _SEARCHES if any(side.is_searched for side in sides) else _PATTERNS
