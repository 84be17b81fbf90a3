"""A schedule: every step of every PE, for any algorithm.

A PE has one port in and one port out. A step waits for the PE's previous step on each port that it
uses, and for the step named in `after`. Steps that are joined by streams must all run at once when
the vector outgrows the fabric's buffers, and make up a *transfer*.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from waferfold.autogen.ir.steps import (
    ACTION_NAMES,
    ANY_CHANNEL,
    DRAINS,
    RECEIVES,
    SENDS,
    Buffers,
    Steps,
    has_windows,
    previous_on_port,
)
from waferfold.autogen.ir.transfers import order_matched, order_windowed
from waferfold.autogen.ir.windows import Cut, cut_by_places, cut_to_match, overlaps
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import CheckError
from waferfold.support.jit import kernel

# Given a step's index, names the line of code that made it. Given -1, names the function that made
# all the steps.
Origins = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Task:
    """The steps of all PEs on a grid.

    `steps` lists each PE's steps in their order. `words` is the length of a PE's vector. `cut` is
    set if this schedule is the `parts` of another.
    """

    grid: Grid
    words: int
    steps: Steps
    output_words: int = 0
    cut: Cut | None = None

    @cached_property
    def buffers(self) -> Buffers:
        return Buffers.of(self.steps, self.words, self.output_words)

    @cached_property
    def addresses(self) -> Ints:
        return self.buffers.addresses(self.steps)

    @cached_property
    def has_windows(self) -> bool:
        return self.cut is None and has_windows(self.steps)

    @cached_property
    def names_its_channels(self) -> bool:
        """Whether the schedule has an output buffer, and gives every stream a channel.

        Channels say which streams share a colour. Routing then keeps to them, so that PEs which do
        the same are routed alike.
        """
        channels = self.steps["channel"][self.steps["action"] & SENDS > 0]
        return bool(self.output_words and channels.size and np.all(channels != ANY_CHANNEL))

    @cached_property
    def parts(self) -> "Task":
        """The same schedule, cut so that each receive matches one send (see `windows.py`).

        Timing and proofs work on these parts.
        """
        if not self.has_windows:
            return self
        if self.output_words:
            steps, cut = cut_by_places(self.steps)
        else:
            steps, cut = cut_to_match(self.steps, self.addresses, self.transfers[1])
        return Task(self.grid, self.words, steps, self.output_words, cut)

    @cached_property
    def receivers(self) -> Ints:
        """The steps that take a stream."""
        return np.flatnonzero((self.steps["sender"] >= 0) & (self.steps["action"] & RECEIVES > 0))

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The sends and receives that share any words, as two arrays in the receives' order."""
        if self.has_windows:
            return overlaps(self.steps, self.receivers)
        return self.steps["sender"][self.receivers].astype(np.int64), self.receivers

    @cached_property
    def moves_words(self) -> bool:
        """Whether any slice is strided, or any stream lands at another address than it left."""
        if self.has_windows:
            return bool(self.output_words)  # with no output, `parts` refuses to move words
        left = self.addresses[self.steps["sender"][self.receivers]]
        return bool(
            np.any(left != self.addresses[self.receivers]) or np.any(self.steps["stride"] != 1)
        )

    @cached_property
    def hops(self) -> Ints:
        """For each step, the hops from its sender; 0 if it has none, or one on its own PE."""
        pe, senders = self.steps["pe"].astype(np.int64), self.steps["sender"]
        return np.where(senders < 0, 0, self.grid.hops(pe[senders], pe))

    @cached_property
    def waits(self) -> Ints:
        """[step, 3]: the steps that must end first, or -1."""
        ports = (previous_on_port(self.steps, port) for port in (RECEIVES, SENDS))
        return np.column_stack([*ports, self.steps["after"]])

    @cached_property
    def transfers(self) -> tuple[Ints, Ints]:
        """The steps in an order that can run, a transfer at a time; and each step's transfer.

        If there is such an order, the schedule cannot deadlock however small the buffers are.
        With windows, a transfer's steps may wait for each other, so only the schedule's `parts`
        prove that it cannot deadlock.
        """
        senders, waits = self.steps["sender"].astype(np.int64), self.waits
        if self.cut is not None:
            # A FIFO separates two transfers: the one that drains waits for the one that fills.
            senders = np.where(self.steps["action"] & DRAINS, -1, senders)
            waits = np.column_stack([waits, self.cut.waits])
        if self.has_windows:
            order, transfer, stuck = order_windowed(senders, self.steps["joins"], waits)
        else:
            order, transfer, stuck = order_matched(senders, waits)
        if stuck.size:
            waiting = ", which waits for ".join(map(self.name, stuck[:4]))
            more = ", and so on" if stuck.size > 4 else ""
            raise CheckError(f"a cyclic wait: {waiting}{more}, which waits for the first.")
        return order, transfer

    def name(self, step: int) -> str:
        """Describe a step, for an error message."""
        action, pe = ACTION_NAMES[self.steps["action"][step]], self.steps["pe"][step]
        return f"step {self.whole_step(step)} ({action}) of PE {self.grid.point(pe)}"

    def whole_step(self, step: int) -> int:
        """Return the step that a part was cut from, or `step` itself if nothing was cut."""
        return step if self.cut is None else int(self.cut.origin[step])

    def latencies(self, costs: Costs) -> Floats:
        """For each step, the cycles from the start of its sender to its own earliest start."""
        latency, receivers = np.zeros(self.steps.size), self.receivers
        words = self.steps["words"][receivers].astype(np.int64)
        latency[receivers] = costs.latency(words, self.hops[receivers])
        return latency

    def step_cycles(self, costs: Costs) -> Floats:
        """Return the cycles from the start of each step to the start of the next.

        Where a step is cut into parts, only the last part is followed by a gap.
        """
        words = self.steps["words"].astype(np.int64)
        if self.cut is None:
            return costs.step(words)
        gaps = costs.step(self.cut.whole_words) - self.cut.whole_words
        is_last = np.diff(self.cut.origin, append=-1) != 0
        return np.asarray(words + gaps[self.cut.origin] * is_last)

    def times(self, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        """Time several runs exactly. `ready` is [run, PE]: the cycle at which each PE may start.

        Returns when each PE is ready for more, and when each run ends.
        """
        parts = self.parts
        pe, words, senders = (parts.steps[n].astype(np.int64) for n in ("pe", "words", "sender"))
        graph = parts.transfers[0], senders, parts.waits, parts.latencies(costs)
        step, free, ends = parts.step_cycles(costs), ready.copy(), np.zeros(len(ready))
        for run in range(len(ready)):
            start = _longest_paths.sized(pe.size)(*graph, step, ready[run, pe])
            np.maximum.at(free[run], pe, start + step)
            ends[run] = np.max(start + words, initial=0)
        return free, ends

    def start_cycles(self, costs: Costs) -> Floats:
        """When each step starts under exact timing: the longest path to it, with the launch."""
        if (parts := self.parts).cut is not None and self.has_windows:
            return parts.start_cycles(costs).compress(np.diff(parts.cut.origin, prepend=-1) != 0)
        senders, start = self.steps["sender"].astype(np.int64), np.zeros(self.steps.size)
        graph = self.transfers[0], senders, self.waits, self.latencies(costs)
        timed = _longest_paths.sized(start.size)
        return costs.launch + timed(*graph, self.step_cycles(costs), start)

    def cycles(self, costs: Costs) -> float:
        """Return the cycle at which the last step ends, under exact timing."""
        return float(np.max(self.parts.start_cycles(costs) + self.parts.steps["words"], initial=0))


@kernel
def _longest_paths(
    order: Ints, senders: Ints, waits: Ints, latency: Floats, step: Floats, start: Floats
) -> Floats:
    """Raise each step's `start` from its earliest allowed cycle to its longest path's length."""
    for at in order:
        if senders[at] >= 0:
            start[at] = max(start[at], start[senders[at]] + latency[at])
        for awaited in waits[at]:
            if awaited >= 0:
                start[at] = max(start[at], start[awaited] + step[awaited])
    return start
