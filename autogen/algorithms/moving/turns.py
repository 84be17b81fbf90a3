"""The stream from which an all-to-all is built: some PEs of a line send in turn to some others.

Each source sends the messages for all the targets, and its router then switches to pass on those of
the sources behind it. The stream is a multicast, of which each target's filter keeps one message in
every turn. So a PE takes one step, however many others it hears from.
"""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.steps import OUTPUT, RECEIVE, SEND, Steps, make_steps
from waferfold.support.arrays import Ints


@dataclass(frozen=True)
class Turns:
    """One multicast stream, on which the `sources` send in turn to the `targets`.

    `sources` is in the order of the turns: the PE farthest downstream sends first.

    A PE that is both a source and a target takes its own message back from its router.
    """

    sources: range
    targets: range

    @property
    def way(self) -> int:
        """1 if the stream runs east, and -1 if west."""
        return -self.sources.step

    @property
    def ends(self) -> tuple[int, int]:
        """The PEs where the stream's path begins and ends."""
        return self.sources[-1], self.targets[-1 if self.way > 0 else 0]

    def steps(self, message: int, channel: int) -> Steps:
        sources, targets = np.array(self.sources), np.array(self.targets)
        turn, skip = targets.size * message, self.skips(message)
        heard = sources.size - skip // turn
        # The first message that a target takes: its sender's place in the output.
        first = sources[skip // turn] * message
        sent_from, stride = targets[0] * message, 1
        if self._runs_backwards:
            sent_from, first, stride = sent_from + turn - 1, first + message - 1, -1
        sends = make_steps(
            sources,
            action=SEND,
            offset=sent_from,
            words=turn,
            stride=stride,
            joins=np.minimum(np.arange(sources.size) - 1, 0),
            channel=channel,
        )
        receives = make_steps(
            targets,
            action=RECEIVE,
            sender=0,
            buffer=OUTPUT,
            offset=first,
            words=heard * message,
            stride=stride,
            skip=skip,
            period=turn if targets.size > 1 else 0,
        )
        return np.append(sends, receives)

    @property
    def _runs_backwards(self) -> bool:
        """Whether senders and receivers go backwards through memory.

        They do on an eastward stream, where the sender with the highest index comes first.
        """
        return self.way > 0 and len(self.sources) > 1

    def skips(self, message: int) -> Ints:
        """Return for each target how many words of the stream pass before it keeps one."""
        targets = np.array(self.targets)
        missed = np.maximum(self.way * (self.sources[0] - targets), 0)
        within = targets[-1] - targets if self._runs_backwards else targets - targets[0]
        return np.asarray((missed * targets.size + within) * message)


def swap(west: range, east: range) -> tuple[Turns, Turns]:
    """Two sections send each other their messages, at the same time."""
    return Turns(west[::-1], east), Turns(east, west)


def sweeps(section: range) -> tuple[Turns, Turns]:
    """Every PE of a section multicasts all its messages: first each eastward, then each westward.

    One multicast both ways would halve the time, but a real router can hand the turn on only to
    the routers behind it.
    """
    return Turns(section[-2::-1], section), Turns(section[1:], section)
