"""A queue for each colour that a PE sends or receives.

The deepest queues go to the colours that carry the most words. An operation runs on the microthread
with its queue's id, so an input and an output queue that are in use at once have different ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from waferfold.autogen.ir.steps import Steps
from waferfold.autogen.ir.threads import Threads, operations
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Ints, places_among_equals
from waferfold.support.jit import inline, kernel


@dataclass(frozen=True, eq=False)
class Ends:
    """The (PE, colour) pairs in use for input, or for output. Each pair needs a queue.

    They are sorted by PE, and within a PE from the busiest colour down.

    of_step: for each step, which pair it uses, or -1
    place:   each pair's index among those of its PE
    """

    pe: Ints
    place: Ints
    of_step: Ints

    @classmethod
    def of(cls, steps: Steps, colors: Ints) -> Self:
        using = np.flatnonzero(colors >= 0)
        keys = steps["pe"][using].astype(np.int64) << 8 | colors[using]
        keys, end = np.unique(keys, return_inverse=True)
        words = np.bincount(end, steps["words"][using]).astype(np.int64)
        order = np.argsort((keys >> 8 << 36) - words, kind="stable")
        of_step, pe = np.full(steps.size, -1), keys >> 8
        of_step[using] = np.argsort(order, kind="stable")[end]
        return cls(pe, places_among_equals(pe), of_step)

    @property
    def most(self) -> int:
        return int(self.place.max(initial=-1)) + 1


@dataclass(frozen=True, eq=False)
class QueueDemand:
    """The queues that a program needs.

    `beside` has a bit set for each input: bit p means that its PE's output with `place` p is in use
    at the same time.
    """

    inputs: Ends
    outputs: Ends
    beside: Ints

    @classmethod
    def of(cls, steps: Steps) -> Self:
        """Work out the demand of a program's steps, once they have their colours."""
        inputs, outputs = (Ends.of(steps, steps[name]) for name in ("in_color", "out_color"))
        ops, origin = operations(steps)
        threads, beside = Threads.of(ops), np.zeros(inputs.pe.size, np.int64)
        taken, given = inputs.of_step[origin], np.append(outputs.place, -1)[outputs.of_step[origin]]
        both = (taken >= 0) & (given >= 0)
        np.bitwise_or.at(beside, taken[both], 1 << given[both])
        if threads.overlap:
            first_input = np.searchsorted(inputs.pe, ops["pe"][threads.sending])
            for place in range(inputs.most):
                meets = threads.run_beside(inputs.place[taken] == place)
                bits = 1 << given[threads.sending[meets]]
                np.bitwise_or.at(beside, first_input[meets] + place, bits)
        return cls(inputs, outputs, beside)

    def least_ids(self, machine: Wafer) -> int:
        """Return how many ids suffice, if each may be an input queue and an output queue."""
        return next(n for n in count(1) if self.met_by(range(n), range(n), machine) is not None)

    def met_by(
        self, input_ids: Sequence[int], output_ids: Sequence[int], machine: Wafer
    ) -> tuple[Ints, Ints] | None:
        """Each step's input and output queue, or -1; None if these ids do not suffice."""
        if self.outputs.most > len(output_ids) or self.inputs.most > len(input_ids):
            return None
        outs = sorted(output_ids, key=lambda queue: -machine.queue_words(queue, output=True))
        outs = outs[: self.outputs.most]
        # Ids that no output has come first, since they suit any input.
        ins = sorted(input_ids, key=lambda q: (q in outs, -machine.queue_words(q, output=False)))
        bits = np.array([1 << outs.index(queue) if queue in outs else 0 for queue in ins])
        bounds = np.append(np.flatnonzero(self.inputs.place == 0), self.beside.size)
        chosen = _choose_inputs.sized(4 * self.beside.size)(bounds, self.beside, bits)
        if np.any(chosen < 0):
            return None
        in_queues, out_queues = np.array(ins)[chosen], np.array(outs, int)[self.outputs.place]
        return (
            np.append(in_queues, -1)[self.inputs.of_step],
            np.append(out_queues, -1)[self.outputs.of_step],
        )


@inline
def _trade(
    end: int, others: range, pe: int, chosen: Ints, holder: Ints, beside: Ints, output_bits: Ints
) -> None:
    """Give the input `end`, which no free id suits, the id of another that can take a free one."""
    for other in others:
        if chosen[other] >= 0 and not beside[end] & output_bits[chosen[other]]:
            for queue in range(output_bits.size):
                if holder[queue] != pe and not beside[other] & output_bits[queue]:
                    chosen[end], chosen[other], holder[queue] = chosen[other], queue, pe
                    return


@kernel
def _choose_inputs(bounds: Ints, beside: Ints, output_bits: Ints) -> Ints:
    """For each input, the first id that suits it, or -1. Inputs that any id suits choose last."""
    chosen, holder = np.full(beside.size, -1), np.full(output_bits.size, -1)
    for pe in range(bounds.size - 1):
        for constrained in (True, False):
            for end in range(bounds[pe], bounds[pe + 1]):
                for queue in range(output_bits.size if (beside[end] != 0) == constrained else 0):
                    if holder[queue] != pe and not beside[end] & output_bits[queue]:
                        chosen[end], holder[queue] = queue, pe
                        break
            for end in range(bounds[pe], bounds[pe + 1]):
                if constrained and beside[end] and chosen[end] < 0:
                    _trade(end, range(bounds[pe], end), pe, chosen, holder, beside, output_bits)
    return chosen
