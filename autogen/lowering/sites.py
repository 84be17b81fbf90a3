"""A schedule as the router sees it: by *sites*, which are the rectangles that tasks are copied to.

All the tasks of one site are joined into one, so that the streams of different phases can take
turns on a switch.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from waferfold.autogen.ir.schedule import Copies, Schedule
from waferfold.autogen.ir.steps import in_sequence
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.laying import Streams
from waferfold.support.arrays import Ints, places_among_equals


@dataclass(frozen=True, eq=False)
class Site:
    """`visits` are the copies that lie here, each with its phase. `task` has all their steps."""

    task: Task
    corners: Ints
    visits: list[tuple[int, Copies]]

    @cached_property
    def streams(self) -> Streams:
        return Streams.of(self.task)

    @cached_property
    def turns(self) -> tuple[Ints, Ints]:
        """For each stream, its phase, and how many of its own task's streams come before it."""
        sizes = [copies.task.steps.size for _, copies in self.visits]
        visit = np.arange(len(sizes)).repeat(sizes)[self.streams.step]
        by_visit, places = np.argsort(visit, kind="stable"), np.empty_like(visit)
        places[by_visit] = places_among_equals(visit[by_visit])
        return np.array([phase for phase, _ in self.visits])[visit], places


def sites_of(schedule: Schedule) -> list[Site]:
    by_place: dict[object, list[tuple[int, Copies]]] = {}
    for phase, copies in schedule:
        # A fused send runs at once with the stream that feeds it, so the two cannot take turns.
        place = copies.task.grid, copies.corners.tobytes(), copies.fused.tobytes()
        by_place.setdefault(place, []).append((phase, copies))
    sites = []
    for visits in by_place.values():
        first, lists = visits[0][1], [schedule.steps_of(*visit) for visit in visits]
        steps = in_sequence(first.task.grid.size, lists) if lists[1:] else lists[0]
        task = Task(first.task.grid, schedule.words, steps, schedule.output_words)
        sites.append(Site(task, first.corners, visits))
    return sites
