"""Programs whose root is named by each call. A PE then has several *cases*, and runs one of them.

Such a program lists the steps of all a PE's cases in turn, on routes that serve every root. The
program for one root follows from it, and from that a task, which is timed and proved as any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from waferfold.autogen.ir.program import (
    ANYWHERE,
    PE_STEP,
    RAMP,
    ROUTE,
    SHARED_COLUMNS,
    Case,
    Program,
    by_switch,
    switch_keys,
)
from waferfold.autogen.ir.steps import RECEIVES, SENDS, Buffers, Steps, in_sequence, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints, distinct_rows

Span = tuple[ArrayLike, ArrayLike]
Rewrite = tuple[int, ArrayLike, ArrayLike]  # a channel, its source, and its targets as bits


@dataclass
class CaseWriter:
    """Writes a program case by case. Its colours are channels, and it has no queues yet."""

    grid: Grid
    buffers: Buffers
    _cases: list[Case] = field(default_factory=list)
    _lists: list[Steps] = field(default_factory=list)
    _routes: list[Steps] = field(default_factory=list)
    _current: Ints = field(init=False)

    def route(
        self, pes: Ints, channel: ArrayLike, source: ArrayLike, targets: ArrayLike, ring: int = 0
    ) -> None:
        """Give some routers a route, or the next position of a switch."""
        rows = np.zeros(pes.size, ROUTE)
        rows["pe"], rows["color"], rows["ring"] = pes, channel, ring
        rows["source"], rows["targets"] = source, targets
        self._routes.append(rows)

    def case(
        self,
        pes: Ints,
        east: Span = ANYWHERE,
        south: Span = ANYWHERE,
        rewrites: Sequence[Rewrite] = (),
    ) -> None:
        """Begin a case of some PEs, for a root that lies within two spans of hops from each."""
        numbers = [*east, *south, *(number for each in rewrites for number in each)]
        rows = np.column_stack(np.broadcast_arrays(pes, *numbers))[:, 1:]
        firsts, which = distinct_rows(rows)
        self._current = np.zeros(self.grid.size, np.int64)
        self._current[pes] = len(self._cases) + 1 + which
        for west, far_east, north, far_south, *rest in rows[firsts].tolist():
            routes = tuple(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
            self._cases.append(Case((west, far_east), (north, far_south), routes))

    def step(
        self, pes: Ints, action: ArrayLike, beside: bool = False, **columns: ArrayLike
    ) -> None:
        """Add a step to the case. It waits for those before it, unless it runs `beside` them."""
        steps = np.zeros(pes.size, PE_STEP)
        unset = dict.fromkeys(("after", "in_color", "out_color", "in_queue", "out_queue"), -1)
        own = {"pe": pes, "action": action, "case": self._current[pes], "stride": 1}
        for name, column in (unset | own | {"words": self.buffers.input} | columns).items():
            steps[name] = column
        steps["in_color"][steps["action"] & RECEIVES == 0] = -1
        steps["out_color"][steps["action"] & SENDS == 0] = -1
        self._lists.append(np.append(self._lists.pop(), steps) if beside else steps)

    def program(self) -> Program:
        steps, routes = in_sequence(self.grid.size, self._lists), np.concatenate(self._routes)
        steps["rank"] = np.arange(steps.size)
        routes = by_switch(routes)
        hops = self.buffers.input * (self.grid.size - 1)  # at least: they depend on the root
        return Program(self.grid, self.buffers, routes, steps, hops, cases=tuple(self._cases))


def at_root(program: Program, root: Point) -> Program:
    """Return what the program of one group is for one root. Each PE takes its first case to fit."""
    if not program.cases:
        return program
    steps, grid, count = program.steps, program.grid, len(program.cases)
    spans = np.array([(*case.east, *case.south) for case in program.cases])[steps["case"] - 1].T
    east, south = root[0] - steps["pe"] % grid.width, root[1] - steps["pe"] // grid.width
    fits = (spans[0] <= east) & (east <= spans[1]) & (spans[2] <= south) & (south <= spans[3])
    taken = np.full(grid.size, count + 1)
    np.minimum.at(taken, steps["pe"][fits], steps["case"][fits])
    stays = steps["case"] == taken[steps["pe"]]
    steps = steps[stays]
    steps["after"] = np.append(np.where(stays, np.cumsum(stays) - 1, -1), -1)[steps["after"]]
    steps["case"] = 0

    routes = program.routes.copy()
    keys = switch_keys(routes)
    for number, case in enumerate(program.cases, 1):
        for color, source, targets in case.rewrites:
            first = np.searchsorted(keys, np.flatnonzero(taken == number) << 16 | color)
            routes["source"][first], routes["targets"][first] = source, targets
    return replace(program, steps=steps, routes=routes, cases=())


def task_of(program: Program) -> Task:
    """Return the task of a program for one root, by following each receive's route to its source.

    A PE has at most one send for each colour and buffer.
    """
    grid, own, routes = program.grid, program.steps, program.routes[program.first_routes]
    keys, strides = switch_keys(routes), np.array([1, -1, grid.width, -grid.width, 0])
    before = np.searchsorted(keys, keys + (strides[routes["source"]] << 16))
    before = np.where(routes["source"] == RAMP, np.arange(keys.size), before)
    for _ in range(grid.diameter.bit_length()):
        before = before[before]

    def key(steps: Ints, pes: Ints, side: str) -> Ints:
        return np.asarray(
            (pes.astype(np.int64) << 16 | own[side][steps]) << 2 | own["buffer"][steps]
        )

    sends, receives = (np.flatnonzero(own["action"] & port) for port in (SENDS, RECEIVES))
    sent = key(sends, own["pe"][sends], "out_color")
    switches = np.searchsorted(keys, key(receives, own["pe"][receives], "in_color") >> 2)
    wanted, order = key(receives, routes["pe"][before[switches]], "in_color"), np.argsort(sent)
    steps = make_steps(**{name: own[name] for name in SHARED_COLUMNS}, channel=own["out_color"])
    steps["sender"][receives] = sends[order[np.searchsorted(sent[order], wanted)]]
    return Task(grid, program.words, steps)
