"""A *pass* is one run through a schedule's steps, timed so that its critical path can be found.

A plan is one pass, or two for an argmax. A kernel has some for each call in its order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from waferfold.autogen.analysis.timer import TimedCopies, free_after, segment_times
from waferfold.autogen.ir.schedule import Schedule
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Bools, Floats, Ints, spread

# For each of some steps: its PE, its action, and the cycles at which it starts and ends.
TimedSteps = tuple[Ints, Ints, Floats, Floats]


@dataclass(frozen=True, eq=False)
class Pass:
    """The arrays have an entry for each PE of the schedule.

    pes:   where it lies in the whole grid
    ready: the cycle at which its launch is over
    call:  the name of a kernel's call
    free:  in a kernel, the cycle at which it began the launches that end at `ready`

    Unless it is `for_all`, only the PE that ends last is sure to have all its steps timed.
    """

    schedule: Schedule
    costs: Costs
    pes: Ints
    ready: Floats
    call: str = ""
    free: Floats | None = None
    for_all: bool = True

    @property
    def timed(self) -> list[TimedCopies]:
        return self._run[0]

    @property
    def is_busy(self) -> Bools:
        """Whether each PE has any step."""
        return self._run[1] > self.ready

    @cached_property
    def ended(self) -> Floats:
        """When each busy PE ends its last step."""
        return self._run[1] - float(self.costs.moving.gap(self.schedule.words))

    def steps_on(self, is_wanted: Bools) -> Iterator[TimedSteps]:
        """Yield the steps of the PEs of the whole grid that are wanted."""
        for timed in self.timed:
            task, pes = timed.copies.task, self.pes[timed.copies.pes(self.schedule.grid)]
            copy, member = np.nonzero(is_wanted[pes])
            by_pe = np.argsort(task.steps["pe"], kind="stable")
            counts = np.bincount(task.steps["pe"], minlength=task.grid.size)
            for pattern in np.unique(timed.which[copy]).tolist():
                own = np.flatnonzero(timed.which[copy] == pattern)
                which, nth = spread(counts[member[own]])
                at = own[which]
                steps = by_pe[(np.cumsum(counts) - counts)[member[at]] + nth]
                start, end = (
                    each[steps] + timed.delays[copy[at]] for each in self._times(timed, pattern)
                )
                yield pes[copy[at], member[at]], task.steps["action"][steps], start, end

    def _times(self, timed: TimedCopies, pattern: int) -> tuple[Floats, Floats]:
        """When each whole step starts and ends."""
        segments = timed.copies.task.segments
        start, end = segment_times(segments, self.costs, timed.ready[pattern])
        if segments.cut is None:
            return start, end
        firsts = np.flatnonzero(np.diff(segments.cut.origin, prepend=-1))
        return np.minimum.reduceat(start, firsts), np.maximum.reduceat(end, firsts)

    @cached_property
    def _run(self) -> tuple[list[TimedCopies], Floats]:
        log: list[TimedCopies] = []
        return log, free_after(self.schedule, self.costs, self.ready, log, self.for_all)
