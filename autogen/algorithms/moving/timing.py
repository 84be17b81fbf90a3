"""The time of an all-to-all on one line, with its stalls and its shared links.

A stream moves at one word a cycle, but for its *stalls*: until a source is ready for its turn, and
until a target is ready for more words than its queue holds. A source does not know that its targets
are busy. So its first words set out early, and share the links with the stream before them.
Each pass counts the cycles that every stream loses that way, and the next pass adds them.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from waferfold.autogen.algorithms.moving.block_ring import BlockRing
from waferfold.autogen.algorithms.moving.form import Form
from waferfold.autogen.algorithms.moving.turns import Turns
from waferfold.autogen.analysis.pace import LineTimes, Pace
from waferfold.support.arrays import Floats, Ints

_PASSES = 3


@lru_cache(maxsize=256)
def form_times(
    form: Form, pace: Pace, message: int, ready: tuple[float, ...]
) -> tuple[float, tuple[float, ...]]:
    """Return when a form's last PE ends, and when each of its exchanges starts, without the launch.

    `ready` has each PE's start, and is empty if all are 0.
    """
    lost = Counter[Turns]()
    for _ in range(_PASSES):
        timed = _Pass(pace, message, LineTimes(pace, np.array(ready or [0.0] * form.pes)), lost)
        starts = timed.run(form)
        if timed.lost <= lost:
            break
        lost |= timed.lost
    return float(timed.line.ended.max()), starts


@dataclass
class _Pass:
    """One pass that times all the streams of a form.

    known_lost: the cycles that each stream loses, by an earlier pass
    lost:       the same, as this pass finds them
    timed:      for each stream so far, when its last word would have passed x = 0
    """

    pace: Pace
    message: int
    line: LineTimes
    known_lost: Counter[Turns]
    lost: Counter[Turns] = field(default_factory=Counter)
    timed: dict[Turns, float] = field(default_factory=dict)

    def run(self, form: Form) -> tuple[float, ...]:
        starts = []
        for exchange in form.exchanges():
            if isinstance(exchange, BlockRing):
                starts.append(float(self.line.ready[exchange.section].max()))
                self._start_ring(exchange)
                exchange.time(self.message, self.line)
            else:
                starts.append(max(self._time(stream) for stream in exchange))
                self.line.next_round()
        return tuple(starts)

    def _start_ring(self, ring: BlockRing) -> None:
        """Count the cycles that a ring's first round takes from earlier streams."""
        pes, targets = ring.links
        flows = np.maximum(self.line.ready[pes], self.line.ready[targets])
        for earlier, ended in self.timed.items():
            way, (first, last) = earlier.way, earlier.ends
            shares = (np.sign(targets - pes) == way) & (way * first < way * targets)
            shares &= way * pes < way * last
            left = (ended + self.pace.hop * way * pes - flows).max(where=shares, initial=0)
            self.lost[earlier] += int(min(left, (pes.size - 1) * self.message))

    def _time(self, stream: Turns) -> float:
        """Note when the stream's PEs end, and return when it sets out."""
        pace, message, line = self.pace, self.message, self.line
        sources, targets = np.array(stream.sources), np.array(stream.targets)
        turn, skips = targets.size * message, stream.skips(message)
        turns, words = np.arange(sources.size) * turn, sources.size * turn
        # A word leaves a source, and reaches a target, this long after its time at x = 0.
        leaves, arrives = pace.hop * stream.way * sources, pace.latency(stream.way * targets)
        stalls = np.append(turns, self._overflows(stream, pace.input_queue))
        resumes = np.append(
            line.ready[sources] - leaves, line.ready[targets] + pace.ramp + 1 - arrives
        )
        order = np.argsort(stalls, kind="stable")
        delays = np.maximum.accumulate((resumes - stalls)[order])

        def passed(count: Ints) -> Floats:
            """Return when `count` words of the stream would have gone by x = 0."""
            return np.asarray(count + delays[np.searchsorted(stalls[order], count) - 1])

        delay = float(passed(np.array(words))) - words
        delays = np.maximum(delays, self._share_links(stream, resumes[0], delay))
        self.timed[stream] = float(passed(np.array(words)))
        lost = self.known_lost[stream]
        sent = passed(turns + turn) + leaves - pace.output_queue + lost * (turns == turns[-1])
        line.end(sources, np.maximum(sent, line.ready[sources] + turn))
        taken = passed(turns[-1] + skips % turn + message) + arrives + lost
        own_words = (sources.size - skips // turn) * message
        line.end(targets, np.maximum(taken, line.ready[targets] + own_words))
        return float(passed(np.array(turn)) - turn + leaves[0])

    def _overflows(self, stream: Turns, queue: int) -> Ints:
        """For each target, the first word of the stream that its queue has no room for."""
        turn = len(stream.targets) * self.message
        whole, rest = divmod(int(self.pace.ramp) + queue, self.message)
        return np.minimum(
            stream.skips(self.message) + whole * turn + rest, len(stream.sources) * turn
        )

    def _share_links(self, stream: Turns, sets_out: float, delay: float) -> float:
        """Count the cycles that a stream takes from earlier ones, and return when those end.

        The stream leaves x = 0 at the cycle `sets_out`, and stalls by `delay` in all.
        """
        pace, way, free = self.pace, stream.way, -np.inf
        targets = way * np.array(stream.targets)
        words = len(stream.sources) * targets.size * self.message
        overflows = self._overflows(stream, pace.deepest_input)
        for earlier, ended in self.timed.items():
            first = max(way * stream.sources[0], way * earlier.ends[0])
            if earlier.way != way or first >= min(way * stream.ends[1], way * earlier.ends[1]):
                continue
            # A stalled stream fills the routers from the first shared link to a target.
            held = np.min(overflows + (pace.hop + pace.buffer) * (targets - first).clip(0))
            taken = min(ended - sets_out, max(held, ended - delay), words)
            self.lost[earlier] += max(int(taken), 0)
            free = max(free, ended)
        return free
