"""Gather, scatter and all-gather on one line of PEs, through one of them, the *hub*.

A *run* is some PEs on one side of the hub, nearest first, whose chunks lie next to each other in
memory. In a gather each router passes its own PE's chunk, and then switches to pass on those from
farther out. So a whole run is one stream, which the hub takes in one step. Where the nearest PE has
the last chunk, that stream runs backwards through memory.
"""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.algorithms.phases.rings import Chunks
from waferfold.autogen.ir.steps import RECEIVE, SEND, Steps, make_steps, one_after_another
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.collectives import share
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints

_GATHER, _FLOOD = range(2)  # the channels


@dataclass(frozen=True, eq=False)
class _Run:
    """`pes` own `sizes` words each, in the order of the stream, which starts at word `first`."""

    pes: Ints
    sizes: Ints
    first: int
    stride: int

    @property
    def words(self) -> int:
        return int(self.sizes.sum())

    @property
    def starts(self) -> Ints:
        """Where each PE's words begin in the stream."""
        return np.cumsum(self.sizes) - self.sizes

    def slices(self, starts: Ints, words: Ints) -> dict[str, Ints | int]:
        """Return the offset, stride and words of steps that each take some of the stream."""
        return {"offset": self.first + self.stride * starts, "stride": self.stride, "words": words}

    def without(self, pe: int) -> "_Run":
        """Return the run without `pe` if that PE comes first in it, and otherwise unchanged."""
        skips = int(self.pes[0] == pe)
        first = self.first + self.stride * skips * int(self.sizes[0])
        return _Run(self.pes[skips:], self.sizes[skips:], first, self.stride)

    def split_if_back_from(self, word: int) -> list["_Run"]:
        """Split the first PE off as a run by itself, if this run goes backwards from `word`."""
        if self.stride > 0 or self.first != word:
            return [self]
        alone = _Run(self.pes[:1], self.sizes[:1], self.first, self.stride)
        return [alone.turned(), self.without(self.pes[0]).ascending_if_alone()]

    def turned(self) -> "_Run":
        last = self.first + self.stride * (self.words - 1)
        return _Run(self.pes[::-1], self.sizes[::-1], last, -self.stride)

    def ascending_if_alone(self) -> "_Run":
        return self.turned() if self.pes.size == 1 and self.stride < 0 else self


def gather(chunks: Chunks, hub: int, last_alone: bool = False) -> Task:
    """Return a gather to the hub.

    With `last_alone`, no run starts backwards from the last chunk, which is then sent apart.
    """
    runs = _runs_of_others(chunks, hub)
    if last_alone:
        runs = [each for run in runs for each in run.split_if_back_from(chunks.words - 1)]
    steps = [_gathered(run, hub, np.array([run.words])) for run in runs]
    return _task(chunks, steps)


def scatter(chunks: Chunks, hub: int, one_send: bool) -> Task:
    """Each run is a multicast, farthest chunk first, from which each PE's filter keeps its own.

    With `one_send`, one multicast has all the words in order. That saves a gap, and may cost hops.
    """
    runs = [run.turned().ascending_if_alone() for run in _runs_of_others(chunks, hub)[::-1]]
    if one_send and runs:
        others = np.flatnonzero((chunks.sizes > 0) & (chunks.owners != hub))
        span = slice(others[0], others[-1] + 1)
        runs = [_Run(chunks.owners[span], chunks.sizes[span], int(chunks.edges[span.start]), 1)]
    steps = []
    for run in runs:
        takes = (run.pes != hub) & (run.sizes > 0)
        starts = run.starts[takes]
        whole = run.slices(np.zeros(1, np.int64), np.array([run.words]))
        own = run.slices(starts, run.sizes[takes])
        send = make_steps([hub], action=SEND, channel=_FLOOD, **whole)
        steps.append(
            np.append(
                send, make_steps(run.pes[takes], action=RECEIVE, sender=0, skip=starts, **own)
            )
        )
    return _task(chunks, steps)


def all_gather(chunks: Chunks, hub: int, batch_words: int) -> Task:
    """Return a gather to the hub, which floods the words back.

    No PE can both keep a word and send it on in one step, so the hub works in *batches*: it floods
    one while it receives the next.
    """
    steps, others = [], np.delete(np.arange(chunks.sizes.size), hub)
    for run in _runs(chunks, hub):
        batches = share(run.words, -(-run.words // batch_words))
        ends, coming = np.cumsum(batches), run.without(hub)
        received = np.diff(np.maximum(ends - (run.words - coming.words), 0), prepend=0)
        taken = _gathered(coming, hub, received[received > 0])
        floods = make_steps(
            np.full(batches.size, hub),
            action=SEND,
            after=np.where(received > 0, coming.pes.size + np.cumsum(received > 0) - 1, -1),
            joins=np.where(ends > batches, taken.size, -1),
            channel=_FLOOD,
            **run.slices(ends - batches, batches),
        )
        whole = run.slices(np.zeros(1, np.int64), ends[-1])
        copies = make_steps(others, action=RECEIVE, sender=taken.size, **whole)
        steps.append(np.concatenate([taken, floods, copies]))
    return _task(chunks, steps)


def _gathered(run: _Run, hub: int, batches: Ints) -> Steps:
    """Each PE's send, and then the hub's steps, which take `batches` of words."""
    joins, starts = np.minimum(np.arange(run.pes.size) - 1, 0), np.cumsum(batches) - batches
    own = run.slices(run.starts, run.sizes)
    sends = make_steps(run.pes, action=SEND, joins=joins, channel=_GATHER, **own)
    at_hub, taken = np.full(batches.size, hub), run.slices(starts, batches)
    return np.append(sends, make_steps(at_hub, action=RECEIVE, sender=0, skip=starts, **taken))


def _runs(chunks: Chunks, hub: int) -> list[_Run]:
    """Cut the line into runs, with those that end nearer to the hub first.

    The hub's own chunk leads one of the runs.
    """
    owned = np.flatnonzero(chunks.sizes)
    away = (chunks.owners[owned] - hub).tolist()
    runs, start = [], 0
    while start < len(away):
        # In memory, a run either leads out from the hub, or in towards it.
        out, back = (_run_end(away, start, outwards) for outwards in (True, False))
        if not away[back - 1] and _run_end(away, back - 1, True) > back:
            back -= 1  # the hub leads the next run
        own = owned[start : max(out, back)]
        run = _Run(chunks.owners[own], chunks.sizes[own], int(chunks.edges[own[0]]), 1)
        runs.append(run if out >= back else run.turned())
        start += own.size
    return sorted(runs, key=lambda run: abs(int(run.pes[-1]) - hub))


def _runs_of_others(chunks: Chunks, hub: int) -> list[_Run]:
    runs = (run.without(hub) for run in _runs(chunks, hub))
    return [run.ascending_if_alone() for run in runs if run.words]


def _run_end(away: list[int], start: int, outwards: bool) -> int:
    """Return the index at which the PEs from `start` stop going one way on one side of the hub.

    `away` has each PE's signed distance from the hub.
    """
    end = start + 1
    while end < len(away):
        here, there = away[end - 1], away[end]
        if here * there < 0 or (abs(there) > abs(here)) != outwards:
            break
        end += 1
    return end


def _task(chunks: Chunks, runs: list[Steps]) -> Task:
    return Task(Grid(chunks.sizes.size), chunks.words, one_after_another(runs))
