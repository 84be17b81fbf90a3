"""A schedule in *phases*: in each, some rows or columns work side by side, each by itself.

A PE ends one phase before it begins the next. Most lines of a phase do just the same, so one
line stands for them all, and a whole wafer is timed and proved without listing its steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.analysis import views
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.program import EAST, WEST
from waferfold.autogen.ir.steps import Steps, one_after_another, tiled
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.starts import start_patterns
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class LineTask:
    """What the PEs of one line do, as if they were a row by themselves.

    before, after: [PE, 2], where the slice that each holds begins and ends, as in a contract
    """

    schedule: Task
    before: Ints
    after: Ints

    def times(self, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        """Time several runs of the task. See `Task.times`."""
        return self.schedule.times(costs, ready)

    def longest_chain(self) -> tuple[int, int]:
        """Return the task's depth and distance. See `views.longest_chain`."""
        return views.longest_chain(self.schedule)


@dataclass(frozen=True, eq=False)
class Lines:
    """Lines that do the same task. `pes` is [line, PE], and `offsets` shifts each line's slices."""

    task: LineTask
    pes: Ints
    offsets: Ints

    def steps(self) -> Steps:
        one = self.task.schedule.steps
        steps = tiled(one, self.pes)
        steps["offset"] += self.offsets.repeat(one.size)
        return steps


@dataclass(frozen=True, eq=False)
class Phase:
    """Lines that work side by side, with no PE in two of them.

    `label` says what they do, for reports and pictures.
    """

    label: str
    lines: tuple[Lines, ...]

    @property
    def step_count(self) -> int:
        return sum(len(each.pes) * each.task.schedule.steps.size for each in self.lines)

    def steps(self) -> Steps:
        return one_after_another([each.steps() for each in self.lines])

    def terms(self, costs: Costs) -> FiveTerms:
        terms = [
            views.terms_with_chain(each.task.schedule, costs, each.task.longest_chain())
            for each in self.lines
        ]
        counts = [len(each.pes) for each in self.lines]
        return costs.terms(
            max(each.task.schedule.words for each in self.lines),
            depth=max(own.depth for own in terms),
            distance=max(own.distance for own in terms),
            energy=int(np.dot(counts, [own.energy for own in terms])),
            contention=max(own.contention for own in terms),
            links=int(np.dot(counts, [own.links for own in terms])),
        )

    def layers(self) -> list[Layer]:
        """Return the phase's streams as layers, with its multicasts in a layer of their own."""
        found: dict[str, list[Ints]] = {}
        for each in self.lines:
            for layer in views.schedule_layers(each.task.schedule, None):
                order = np.broadcast_to(layer.order, (len(each.pes), layer.order.size))
                ends = np.stack([each.pes[:, layer.sources], each.pes[:, layer.targets], order])
                found.setdefault(layer.label, []).append(ends.reshape(3, -1))
        return [
            Layer(
                f"{self.label}: {label}" if len(found) > 1 else self.label,
                *np.concatenate(parts, axis=1),
            )
            for label, parts in found.items()
        ]

    def within(self, kept: Bools) -> "Phase":
        """Return the phase with only the lines whose PEs are all `kept`."""
        lines = []
        for each in self.lines:
            whole = kept[each.pes].all(axis=1)
            lines.append(replace(each, pes=each.pes[whole], offsets=each.offsets[whole]))
        return replace(self, lines=tuple(lines))


def links_in_use(phases: Sequence[Phase], grid: Grid) -> int:
    """Count the directed links that any stream of the phases crosses."""
    used = np.zeros((2, 2, grid.size), bool)  # [along a column, backwards, PE]
    for lines in (each for phase in phases for each in phase.lines):
        crossed = views.words_on_links(lines.task.schedule)[[EAST, WEST], 0] > 0
        is_column = lines.pes[0, 1] - lines.pes[0, 0] == grid.width
        for way, senders in zip(used[int(is_column)], crossed, strict=True):
            way[lines.pes[:, senders]] = True
    return int(used.sum())


def phase_ends(
    phases: Sequence[Phase], grid: Grid, costs: Costs, starts: Floats | None = None
) -> list[float]:
    """Return the cycle by which each phase has ended on every PE, by exact timing.

    The launch is not included.
    """
    ready, ends = np.zeros(grid.size) if starts is None else starts.copy(), []
    for phase in phases:
        end = 0.0
        for each in phase.lines:
            own = ready[each.pes]
            if phase is phases[-1]:
                # In the last phase only the latest end matters, and each position's latest start on
                # any line gives that.
                own = own.max(axis=0, keepdims=True)
            # Lines whose starts differ only by a constant delay run alike, so time them once.
            patterns, which, delays = start_patterns(own)
            free, done = each.task.times(costs, patterns)
            ready[each.pes] = free[which] + delays[:, None]
            end = max(end, float(np.max(done[which] + delays)))
        ends.append(end)
    return ends
