"""What a program takes of the chip."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.steps import Buffers, memory_bytes
from waferfold.perfmodel.machine.vector import Vector
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Resources:
    """What a plan takes of the chip.

    colors, input_queues, output_queues: how many ids the plan uses, on any PE
    switch_positions: the most routes that one colour has at one router; 1 if none switches
    filters:          the most at one router
    memory_bytes:     a PE's buffers and FIFO, without the code
    queue_ids:        the ids of both kinds of queue together, which is what `--queues` must give
    """

    colors: int
    input_queues: int
    output_queues: int
    switch_positions: int
    filters: int
    memory_bytes: int
    queue_ids: int

    def __str__(self) -> str:
        queues = f"{self.input_queues} in, {self.output_queues} out"
        parts = [
            quantity(self.colors, "colour"),
            f"{quantity(self.queue_ids, 'queue id')} ({queues})",
            f"{self.switch_positions} switch positions" if self.switch_positions > 1 else "",
            quantity(self.filters, "filter") if self.filters > 0 else "",
            quantity(self.memory_bytes, "byte") + " a PE",
        ]
        return ", ".join(filter(None, parts))

    @property
    def scarcest_first(self) -> tuple[int, ...]:
        """A sort key for plans: the smaller key leaves more of the chip to the user's kernel."""
        queues = self.input_queues + self.output_queues
        return queues, self.colors, self.filters, self.memory_bytes, self.switch_positions


def resources_of(programs: Sequence[Program], vector: Vector) -> Resources:
    """Return what programs take if they run side by side as one module, each on its own PEs."""
    buffers = Buffers.largest(each.buffers for each in programs)
    return Resources(
        len({color for each in programs for color in each.colors}),
        len({queue for each in programs for queue in each.input_queues}),
        len({queue for each in programs for queue in each.output_queues}),
        max(each.route_positions for each in programs),
        max(int(np.bincount(each.filters["pe"]).max(initial=0)) for each in programs),
        max(memory_bytes(vector, buffers, each.steps) for each in programs),
        len({queue for each in programs for queue in each.queues}),
    )
