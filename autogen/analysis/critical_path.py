"""The *critical path*: the chain of waits that leads to the last step's end.

It is followed backwards. At each step it goes to whatever that step waited for last: the stream
that it takes, the step before it on its PE, or the PE's start. Only the copies of tasks that it
enters are timed step by step, so a wafer costs little more than one of its lines.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from waferfold.autogen.analysis.passes import Pass
from waferfold.autogen.analysis.timer import (
    TimedCopies,
    gaps_after,
    latencies,
    segment_times,
    spans_of,
)
from waferfold.autogen.ir.schedule import spread_over
from waferfold.autogen.ir.steps import RECEIVES
from waferfold.support.arrays import Floats

LAUNCH, GAPS, HOPS, RAMPS, WORDS, WAITING = CAUSES = (
    *("launch", "gaps", "hops", "ramps", "words", "waiting"),
)
_TIE = 1e-6  # cycles


class Leg(NamedTuple):
    """A stretch of the path, from one PE to the same or another. `cause` is one of CAUSES."""

    cause: str
    began: float
    ended: float
    source: int
    target: int
    call: str = ""


def critical_path(passes: Sequence[tuple[Pass, float]], starts: Floats | None = None) -> list[Leg]:
    """Return the legs in order of time, from cycle 0 until the timer ends the last pass.

    Each pass comes with the cycles that it loses beyond its steps, as to a call that runs at once.
    `starts` has any late starts of the whole grid's PEs.
    """
    legs, wanted, cycle, after = list[Leg](), None, np.inf, ""
    free = cycle
    while found := _last_to_end(passes, wanted, free):
        number, pe = found
        (own, lost), passes = passes[number], passes[:number]
        place, ended = int(own.pes[pe]), float(own.ended[pe])
        if wanted is not None:
            legs.append(Leg(LAUNCH, ended + lost, cycle, place, place, after))
        legs.append(Leg(WAITING, ended, ended + lost, place, place, own.call))
        legs += _through_pass(own, pe)
        wanted, cycle, after = legs[-1].source, legs[-1].began, own.call
        free = _before_launches([*(each for each, _ in passes), own], wanted, cycle)
    if wanted is not None:
        start = 0.0 if starts is None else float(starts[wanted])
        legs.append(Leg(LAUNCH, start, cycle, wanted, wanted, after))
        legs.append(Leg(WAITING, 0.0, start, wanted, wanted, after))
    return _cut_at(legs[::-1], legs[0].ended if legs else 0)


def ending_at(path: Sequence[Leg], cycles: float) -> list[Leg]:
    """Return the path for a time that is not the timer's, as where streams share a link.

    The timer gives each stream its links to itself, so any more time was spent waiting.
    """
    if not path:
        return []
    last = path[-1]
    return _cut_at(
        [*path, Leg(WAITING, last.ended, cycles, last.target, last.target, last.call)], cycles
    )


def _cut_at(path: Sequence[Leg], cycle: float) -> list[Leg]:
    """End each leg by the next one's start, and the last by `cycle`. Drop those left empty."""
    legs = []
    for leg in reversed(path):
        if cycle - leg.began > _TIE:
            legs.append(leg._replace(ended=cycle))
            cycle = leg.began
    return legs[::-1]


def _before_launches(passes: Sequence[Pass], place: int, cycle: float) -> float:
    """Return when a PE began the unbroken run of launches that ends at some cycle.

    Steps that it took meanwhile, for a call that runs at once, did not hold it up.
    """
    for own in reversed(passes):
        if own.free is not None:
            is_over = (own.pes == place) & (np.abs(own.ready - cycle) <= _TIE)
            cycle = float(own.free[is_over].min(initial=cycle))
    return cycle


def _last_to_end(
    passes: Sequence[tuple[Pass, float]], wanted: int | None, by: float
) -> tuple[int, int] | None:
    """Return the pass and its PE that end last by some cycle: on the `wanted` PE, or any."""
    found = []
    for number, (own, lost) in enumerate(passes):
        counts = own.is_busy & (own.ended + lost <= by + _TIE)
        if wanted is not None:
            counts &= own.pes == wanted
        if counts.any():
            pe = int(np.argmax(np.where(counts, own.ended, -np.inf)))
            found.append((own.ended[pe] + lost, number, pe))
    return max(found)[1:] if found else None


def _through_pass(own: Pass, pe: int) -> Iterator[Leg]:
    """Yield the legs, last first, from where a PE ends the pass back to where some PE begins it."""
    cycle, free_by, is_fused, is_last = float(own.ended[pe]), np.inf, False, True
    timed = own.timed
    while (found := _last_to_free(own, timed, pe, free_by)) and (
        is_last or found[0] >= own.ready[pe] - _TIE
    ):
        _, number, copy, member = found
        walk, timed = _Walk(own, timed[number], copy), timed[:number]
        step = walk.last_step(member)
        # A fused send goes out as its sum is made, so it waits only for that step's start.
        left = float((walk.start if is_fused else walk.end)[step])
        gap = 0.0 if is_fused or is_last else float(walk.gaps[step])
        yield walk.leg(WAITING, left + gap, cycle, step)
        yield walk.leg(GAPS, left, left + gap, step)
        first = yield from walk.back_from(step, is_at_end=not is_fused)
        pe, cycle, is_last = int(walk.pes[first]), float(walk.start[first]), False
        is_fused = walk.is_fused(first)
        free_by = cycle + is_fused * float(own.costs.step(walk.task.steps["words"][first]))
    place = int(own.pes[pe])
    yield Leg(WAITING, float(own.ready[pe]), cycle, place, place, own.call)


def _last_to_free(
    own: Pass, timed: Sequence[TimedCopies], pe: int, by: float
) -> tuple[float, int, int, int] | None:
    """Find the copy that kept a PE busy longest, up to some cycle.

    Return when it let the PE go, its place in `timed`, its number, and the PE's place in it.
    """
    grid, found = own.schedule.grid, []
    for number, each in enumerate(timed):
        task, (y, x) = each.copies.task, np.divmod(each.copies.corners, grid.width)
        x, y = pe % grid.width - x, pe // grid.width - y
        is_inside = (x >= 0) & (x < task.grid.width) & (y >= 0) & (y < task.grid.height)
        for copy in np.flatnonzero(is_inside).tolist():
            at = each.which[copy], int(y[copy] * task.grid.width + x[copy])
            free = float(each.free[at] + each.delays[copy])
            if each.free[at] > each.ready[at] and free <= by + _TIE:
                found.append((free, number, copy, at[1]))
    return max(found, default=None)


class _Walk:
    """The segments of one copy of a task, with their times."""

    def __init__(self, own: Pass, timed: TimedCopies, copy: int) -> None:
        costs, self.copies, self.call = own.costs, timed.copies, own.call
        self.task = task = timed.copies.task.segments
        delay, ready = timed.delays[copy], timed.ready[timed.which[copy]]
        self.start, self.end = (each + delay for each in segment_times(task, costs, ready))
        members = task.steps["pe"].astype(np.int64)
        self.ready = ready[members] + delay
        self.pes = timed.copies.corners[copy] + spread_over(task.grid, own.schedule.grid, members)
        self.places = own.pes[self.pes]
        self.spans, self.gaps = spans_of(task.steps, costs), gaps_after(task, costs)
        self.latency, self.senders = latencies(task, costs), task.steps["sender"].astype(np.int64)
        # What a stream takes beyond its hops. Under a user's model that is the line's intercept.
        one, two = costs.latency(task.words, [1, 2]).tolist()
        self.ramps = max(2 * one - two, 0.0)

    def last_step(self, member: int) -> int:
        own = np.flatnonzero(self.task.steps["pe"] == member)
        return int(own[np.argmax((self.end + self.gaps)[own])])

    def is_fused(self, step: int) -> bool:
        return self.task.steps["pe"][step] in self.copies.fused

    def leg(self, cause: str, began: float, ended: float, step: int, to: int | None = None) -> Leg:
        source, target = (int(self.places[at]) for at in (step, step if to is None else to))
        return Leg(cause, float(began), float(ended), source, target, self.call)

    def back_from(self, step: int, is_at_end: bool) -> Generator[Leg, None, int]:
        """Yield the legs that lead to a step's end or start. Return the step that they begin at."""
        start, end, seen = self.start, self.end, set[int]()
        while True:
            sender, latency = int(self.senders[step]), self.latency[step]
            if is_at_end:
                is_slow = end[step] > start[step] + self.spans[step] + _TIE
                if is_slow and sender >= 0 and end[sender] + latency >= end[step] - _TIE:
                    yield from self._stream(sender, step, end[step])
                    step = sender
                    continue
                first = self._late_receiver(step, seen) if is_slow else step
                moving = max(start[first], end[step] - self.spans[step])
                yield self.leg(WORDS, moving, end[step], first, step)
                yield self.leg(WAITING, start[first], moving, first)
                step, is_at_end = first, False
                continue
            seen.add(step)
            if sender >= 0 and start[sender] + latency >= start[step] - _TIE:
                yield from self._stream(sender, step, start[step])
                step = sender
                continue
            awaited = [each for each in self.task.waits[step].tolist() if each >= 0]
            before = max(awaited, key=lambda at: end[at] + self.gaps[at], default=None)
            if before is None or end[before] + self.gaps[before] < start[step] - _TIE:
                return step
            yield self.leg(GAPS, end[before], start[step], step)
            step, is_at_end = before, True

    def _stream(self, sender: int, step: int, arrives: float) -> Iterator[Leg]:
        ramps = min(self.ramps, self.latency[step])
        yield self.leg(RAMPS, arrives - ramps, arrives, step)
        yield self.leg(HOPS, arrives - self.latency[step], arrives - ramps, sender, step)

    def _late_receiver(self, step: int, seen: set[int]) -> int:
        """Return the step downstream whose late start stalled this one, or else this one."""
        (order, transfer), action = self.task.transfers, self.task.steps["action"]
        due, latest = {step: float(self.start[step])}, (_TIE, step)
        for at in order[transfer[order] == transfer[step]].tolist():
            if (sender := int(self.senders[at])) in due and action[at] & RECEIVES:
                due[at] = due[sender] + self.latency[at]
                is_late = self.start[at] > self.start[sender] + self.latency[at] + _TIE
                if is_late and self.start[at] < self.end[step] and at not in seen:
                    latest = max(latest, (self.start[at] - due[at], at))
        return latest[1]
