"""An all-to-all by a ring, which needs one queue each way, and no switch or filter.

Each PE sends to its western neighbour, and the first to the last. In each round a PE passes on the
messages that it was just sent, except the one that is meant for that neighbour. It keeps those
messages in a *pile*, which it hands over in the last round. So all rounds but the first and last
are alike on every PE.
"""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.analysis.pace import LineTimes
from waferfold.autogen.ir.steps import INPUT, OUTPUT, RECEIVE, SCRATCH, SEND, Steps, make_steps
from waferfold.support.arrays import Ints

CHANNELS = 3
STEPS_A_ROUND = 3

# A buffer, a first message and a count of messages, which may be 0. They may differ from PE to PE.
_Slice = tuple[int, Ints | int, Ints | int]


def scratch_messages(pes: int) -> int:
    """Return the messages of scratch that a ring of `pes` needs.

    Rounds alternate between two buffers, of `pes` messages and of 3 fewer. Each round has fewer
    messages to pass on, so the pile can grow into the first buffer.
    """
    return max(2 * pes - 3, 0)


@dataclass(frozen=True)
class BlockRing:
    """An all-to-all by a ring, on a `section` of two PEs or more."""

    section: range

    @property
    def links(self) -> tuple[Ints, Ints]:
        """Each PE, and the one that it sends to."""
        pes = np.array(self.section)
        return pes, np.roll(pes, 1)

    def rounds(self, message: int, channel: int) -> list[Steps]:
        return [self._round(number, message, channel) for number in range(1, len(self.section) + 1)]

    def time(self, message: int, line: LineTimes) -> None:
        """Note in `line` when each of its PEs ends."""
        pes, targets = self.links
        for number in range(1, pes.size + 1):
            sends, receives = self._slices(number)
            words = int(np.max(sends[0][2] + sends[1][2])) * message
            first_send, first_receive = (own[0][2] * message % words for own in (sends, receives))
            line.run_round(pes, targets, words, first_send, first_receive)

    def _slices(self, number: int) -> tuple[list[_Slice], list[_Slice]]:
        """The two slices that each PE sends in a round, and the two that its target fills."""
        count, first = len(self.section), self.section[0]
        place, nothing = np.arange(count), (SCRATCH, 0, 0)

        def passed_on(number: int) -> _Slice:
            return SCRATCH, number + 1 if number % 2 else count, count - 1 - number

        if number == count:
            for_target = (INPUT, first + (place - 1) % count, 1)
            in_order: list[_Slice] = [
                (OUTPUT, first + place, count - place),
                (OUTPUT, first, place),
            ]
            return [for_target, (SCRATCH, 0, count - 1)], in_order
        receives = [passed_on(number), (SCRATCH, number - 1, 1)]
        if number > 1:
            return [passed_on(number - 1), nothing], receives
        # A PE's own message goes furthest, and so leads.
        to_end = np.minimum(count - place, count - 1)
        return [(INPUT, first + place, to_end), (INPUT, first, count - 1 - to_end)], receives

    def _round(self, number: int, message: int, channel: int) -> Steps:
        (pes, targets), (sends, receives) = self.links, self._slices(number)
        # Neighbouring streams meet at a router, so they alternate. The long one meets them all.
        channels = channel + np.where(targets > pes, 2, pes % 2)
        opener = np.arange(pes.size)  # a PE's first send always has words
        skip = receives[0][2] * message

        def made(on: Ints, own: _Slice, **columns: Ints | int) -> Steps:
            buffer, offset, messages = own
            steps = make_steps(
                on, buffer=buffer, offset=offset * message, words=messages * message, **columns
            )
            return steps[steps["words"] > 0]

        return np.concatenate(
            [
                made(pes, sends[0], action=SEND, channel=channels),
                made(pes, sends[1], action=SEND, channel=channels, joins=opener),
                made(targets, receives[0], action=RECEIVE, sender=opener),
                made(targets, receives[1], action=RECEIVE, sender=opener, skip=skip),
            ]
        )
