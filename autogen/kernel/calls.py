"""A *kernel* is some calls on one grid, and the order in which its PEs make them.

The order is a list of *stages*. The calls of a stage run at once, and a PE begins a stage when its
own part in the one before has ended. A *run* is one call in one stage.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.schedule import spread_over
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.whole_grid import whole_program
from waferfold.autogen.spec.budget import Budget
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Bools, Ints

Order = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to make a call: a plan on the call's rectangle, which lies at `origin`.

    cycles: its time alone
    cost:   what the search minimises. With several lengths it follows the worst ratio
    passed_bytes, own_bytes: of the buffers that its user passes, and of those that its code keeps
    """

    request: Request
    costs: Costs
    parts: Sequence[Part]
    origin: Point
    cycles: float
    cost: float
    passed_bytes: int
    own_bytes: int

    @cached_property
    def programs(self) -> list[Program]:
        """That of one group of each part, on colours and queues that the kernel will replace."""
        return [
            routed(part.request, part.recipe, self.costs.machine).program for part in self.parts
        ]

    @cached_property
    def program(self) -> Program:
        return whole_program(self.request.grid, self.parts, self.programs)

    def pes(self, grid: Grid) -> Ints:
        """Where its PEs lie in the kernel's grid."""
        return grid.index(self.origin) + spread_over(self.request.grid, grid)


@dataclass(frozen=True)
class Free:
    """What the user's own code leaves to the calls. `filters` is a count at each router."""

    budget: Budget
    task_ids: tuple[int, ...]
    dsr_ids: tuple[int, ...]
    filters: int


class Run(NamedTuple):
    """`place` counts the calls that its stage makes before it."""

    stage: int
    place: int
    call: int


@dataclass(frozen=True, eq=False)
class Outline:
    """A kernel apart from its plans. `order` has each stage's calls, as indices of `names`.

    at_once: [call, call], whether two calls ever run at once
    meet:    [call, call], whether their rectangles have a PE in common
    strands: each call's *strand*. No PE runs two of one at once, so they share tasks and registers
    has_outside: whether any call leaves out some PEs
    """

    grid: Grid
    machine: Wafer
    free: Free
    names: tuple[str, ...]
    order: Order
    at_once: Bools
    meet: Bools
    strands: list[int]
    has_outside: bool

    @classmethod
    def of(
        cls,
        grid: Grid,
        machine: Wafer,
        free: Free,
        places: Mapping[str, tuple[Point, Grid]],
        order: Order,
    ) -> Self:
        """`places` has each call's origin and grid, by its name."""
        at_once, strands = np.zeros((len(places), len(places)), bool), [0] * len(places)
        for calls in order:
            at_once[np.ix_(calls, calls)] = True
        np.fill_diagonal(at_once, False)
        firsts = np.array([origin for origin, _ in places.values()])
        stops = firsts + [(own.width, own.height) for _, own in places.values()]
        meet = np.all((firsts[:, None] < stops) & (firsts < stops[:, None]), axis=2)
        if np.any(at_once & meet):
            import networkx as nx  # it is slow to load

            colors = nx.greedy_color(nx.from_numpy_array(at_once & meet), "DSATUR")
            strands = [colors[call] for call in range(len(places))]
        has_outside = any(own != grid for _, own in places.values())
        return cls(grid, machine, free, tuple(places), order, at_once, meet, strands, has_outside)

    def runs(self) -> Iterator[Run]:
        for stage, calls in enumerate(self.order):
            yield from (Run(stage, place, call) for place, call in enumerate(calls))
