"""How a PE runs a program's steps: as operations on two *threads*.

One thread has every operation that receives, and the other has the plain sends. Each runs its own
in order, and an operation may first wait for some of the other thread's to end.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from waferfold.autogen.ir.program import NO_ENDING
from waferfold.autogen.ir.steps import DRAIN, FILLS, RECEIVES, RELAY, SENDS, Steps, previous_on_port
from waferfold.support.arrays import Bools, Ints

# Assumed: what a module may take of a machine's `reserved_bytes`, beside a minimal kernel.
CODE_BYTES_IN_RESERVE = 4000


def code_beyond_reserve(code_bytes: int) -> int:
    """Return the bytes of a module's code that must fit beside the buffers."""
    return max(0, code_bytes - CODE_BYTES_IN_RESERVE)


def is_two_operations(steps: Steps) -> Bools:
    """Return, for each step, whether it both receives and sends through a FIFO.

    One operation then fills the FIFO, while a second drains it.
    """
    return np.asarray((steps["fifo"] > 0) & (steps["action"] & RELAY == RELAY))


def operations(steps: Steps) -> tuple[Steps, Ints]:
    """Return a program's steps as the chip's operations, and the step that each came from."""
    has_fifo = is_two_operations(steps)
    if not has_fifo.any():
        return steps, np.arange(steps.size)
    origin = np.arange(steps.size).repeat(1 + has_fifo)
    last = np.append(np.cumsum(1 + has_fifo) - 1, -1)  # the extra entry maps -1 to -1
    # A step with a FIFO holds both ports, so it waits for both, and the PE's next receive waits for
    # its drain.
    earlier_in, earlier_out = (previous_on_port(steps, port) for port in (RECEIVES, SENDS))
    after = np.maximum(steps["after"], np.where(has_fifo[earlier_in], earlier_in, -1))
    ops, drains = steps[origin], last[:-1][has_fifo]
    ops["after"] = last[np.where(has_fifo, np.maximum(after, earlier_out), after)][origin]
    ops["after"][drains] = last[earlier_in[has_fifo]]
    fills = drains - 1
    ops["action"][fills] ^= SENDS | FILLS
    ops["action"][drains], ops["ending"][fills] = DRAIN, NO_ENDING
    for side, half in (("out", fills), ("in", drains)):
        ops[f"{side}_color"][half] = ops[f"{side}_queue"][half] = -1
    return ops, origin


@dataclass(frozen=True, eq=False)
class Threads:
    """The two threads of every PE, and how they wait for each other.

    receiving, sending: the operations of each thread, PE after PE
    sends_before:    for each of `receiving`, how many of `sending` are sure to have ended first
    receives_before: for each of `sending`, how many of `receiving` are. Both counts include all
                     the operations of earlier PEs
    """

    receiving: Ints
    sending: Ints
    sends_before: Ints
    receives_before: Ints

    @classmethod
    def of(cls, ops: Steps) -> Self:
        by_pe = np.argsort(ops["pe"], kind="stable")
        receives = ops["action"][by_pe] & RECEIVES > 0
        receiving, sending = by_pe[receives], by_pe[~receives]
        waits = previous_on_port(ops, SENDS), ops["after"]

        def ended_before(own: Ints, other: Ints) -> Ints:
            count = np.zeros(ops.size + 1, np.int64)  # the extra entry serves an index of -1
            count[other] = np.arange(1, other.size + 1)
            of_earlier_pes = np.searchsorted(ops["pe"][other], ops["pe"][own])
            awaited = np.maximum(count[waits[0][own]], count[waits[1][own]])
            return np.asarray(np.maximum.accumulate(np.maximum(awaited, of_earlier_pes)))

        return cls(
            receiving, sending, ended_before(receiving, sending), ended_before(sending, receiving)
        )

    def run_beside(self, chosen: Bools) -> Bools:
        """For each of `sending`, whether it may run at the same time as a chosen receive."""
        so_far = np.append(0, np.cumsum(chosen[self.receiving]))
        first_later = np.searchsorted(self.sends_before, np.arange(self.sending.size), "right")
        return np.asarray(so_far[first_later] > so_far[self.receives_before])

    @property
    def overlap(self) -> bool:
        """Whether any PE ever has two operations in flight."""
        return bool(self.run_beside(np.ones(self.receiving.size + self.sending.size, bool)).any())


def thread_count(steps: Steps) -> int:
    return 1 + Threads.of(operations(steps)[0]).overlap
