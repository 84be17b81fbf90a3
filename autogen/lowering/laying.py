"""Laying streams over the routers, one after another, in time linear in their total hops.

The result is a table of *runs*. A run is the streams that take one route through one switch, with
no other route between them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.program import EAST, NORTH, RAMP, SOUTH, WEST
from waferfold.autogen.ir.steps import ANY_CHANNEL, SENDS
from waferfold.autogen.ir.task import Task
from waferfold.autogen.ir.windows import heads
from waferfold.autogen.spec.budget import UnroutableError
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Bools, Ints, spread
from waferfold.support.jit import inline, kernel

MAX_STREAM_HOPS = 2_000_000_000
MAX_BUNDLED_HOPS = 100_000_000  # solving their switches takes some 50 bytes for each
_ROOM_FOR_RUNS = 4_000_000  # at first

# The columns of a run. GROUP is a bundle or a colour, and ROUTE is source << 5 | targets. LAST is
# its last stream. FIRST and NEXT are runs of the same switch, and the last run's NEXT is the first.
ROUTER, GROUP, ROUTE, WORDS, LAST, FIRST, NEXT, RUN_SIZE = range(8)


class Laid(NamedTuple):
    """Streams that have been laid.

    clashes: for each bundle, whether two streams that must run at once meet at a router
    visits:  for each stream in turn, its run at each router. `lengths` says how many those are
    """

    runs: Ints
    clashes: Bools
    visits: NDArray[np.int32]
    lengths: Ints


@dataclass(frozen=True, eq=False)
class Streams:
    """A task's streams, in an order in which their transfers can run.

    step:    the step that sends each. A send that joins a stream counts as one by itself here
    head:    the first send of the stream that each joins, or itself if it joins none
    targets: the PEs that receive them. Those of stream i run from `first[i]` to `first[i + 1]`
    hops:    the most routers that each can pass
    """

    grid: Grid
    step: Ints
    head: Ints
    origin: Ints
    words: Ints
    column_first: Ints
    transfer: Ints
    first: Ints
    targets: Ints
    hops: Ints

    @classmethod
    def of(cls, task: Task) -> Self:
        steps, (order, transfer) = task.steps, task.transfers
        step = order[steps["action"][order] & SENDS > 0]
        number = np.zeros(steps.size, np.int64)
        number[step] = np.arange(step.size)
        pe, words, turns = (steps[n].astype(np.int64) for n in ("pe", "words", "column_first"))
        (senders, receivers), size = _reached(task), task.grid.size
        keys = np.sort(number[senders] * size + pe[receivers])
        taken, targets = np.divmod(keys[np.diff(keys, prepend=-1) != 0], size)
        first = np.append(0, np.cumsum(np.bincount(taken, minlength=step.size)))
        # A multicast passes each router at most once.
        hops = np.append(0, np.cumsum(task.grid.hops(pe[step][taken], targets)))
        hops = 1 + np.minimum(
            np.diff(hops[first]), _most_links(task.grid, pe[step], first, targets)
        )
        _check_hops(int(hops.sum()), MAX_STREAM_HOPS)
        own = pe[step], words[step], turns[step], transfer[step]
        return cls(task.grid, step, number[heads(steps)[step]], *own, first, targets, hops)

    @property
    def count(self) -> int:
        return self.step.size

    def lay(self, which: Ints, bundles: Ints) -> Laid:
        """Lay the streams `which`, each on its bundle's switches. Both must be sorted by bundle."""
        hops = int(self.hops[which].sum())
        _check_hops(hops, MAX_BUNDLED_HOPS)
        lay = _lay_bundles.sized(4 * hops)
        return Laid(*lay(which, bundles, hops, self.head, self.transfer, self.words, *self._paths))

    def lay_on_colors(
        self, preferred: Ints, due: Ints, hop_cycles: int, colors: int
    ) -> tuple[Ints, Ints, bool]:
        """The runs of all streams, the colour that each took, and whether the colours sufficed.

        A stream takes its `preferred` colour, or if it has none, one that is idle when it is `due`.
        """
        lay = _lay_on_colors.sized(4 * int(self.hops.sum()))
        return lay(preferred, due, hop_cycles, colors, self.transfer, self.words, *self._paths)

    @property
    def _paths(self) -> tuple[Ints, Ints, Ints, Ints, int, int]:
        grid = self.grid
        return self.origin, self.column_first, self.first, self.targets, grid.width, grid.size


def _reached(task: Task) -> tuple[Ints, Ints]:
    """Pair each send with the receives whose routers it must reach.

    A filter that keeps one window counts all the words of its stream, even those of other sends.
    """
    steps, (senders, receivers) = task.steps, task.pairs
    if not task.has_windows:
        return senders, receivers
    takers = task.receivers[steps["period"][task.receivers] == 0]
    keys = steps["sender"][takers].astype(np.int64) * task.grid.size + steps["pe"][takers]
    takers, sends = takers[np.unique(keys, return_index=True)[1]], steps["action"] & SENDS > 0
    head = heads(steps)[sends]
    by_head, counts = np.argsort(head, kind="stable"), np.bincount(head, minlength=steps.size)
    which, nth = spread(counts[steps["sender"][takers]])
    first = (np.cumsum(counts) - counts)[steps["sender"][takers]][which]
    more = np.flatnonzero(sends)[by_head[first + nth]]
    return np.append(senders, more), np.append(receivers, takers[which])


def _check_hops(hops: int, most: int) -> None:
    if hops > most:
        raise UnroutableError(
            f"its streams make {hops:,} hops, past the limit of {most:,} for routing"
        )


def _most_links(grid: Grid, origin: Ints, first: Ints, targets: Ints) -> Ints:
    """Return, for each stream, the number of PEs in the smallest rectangle that holds it."""
    area = np.ones(origin.size, np.int64)
    for own, theirs in zip(
        np.divmod(origin, grid.width), np.divmod(targets, grid.width), strict=True
    ):
        low, high = (end.reduceat(theirs, first[:-1]) for end in (np.minimum, np.maximum))
        area *= 1 + np.maximum(high, own) - np.minimum(low, own)
    return area


def link_hops(runs: Ints) -> int:
    return int(runs[:, WORDS] @ np.bitwise_count(runs[:, ROUTE] & (1 << RAMP) - 1))


@inline
def _walk(origin: int, column_first: int, ends: Ints, width: int, path: Ints, routes: Ints) -> int:
    """List a stream's routers in `path`, mark their `routes`, and return how many there are.

    It walks back from each receiver until it meets the part already marked.
    """
    row_start = origin - origin % width
    path[0], routes[origin], length = origin, RAMP << 5, 1
    for router in ends:
        port = RAMP
        while routes[router] == 0:
            if column_first and router % width != origin % width:
                back, stride = (WEST, -1) if router % width > origin % width else (EAST, 1)
            elif router < row_start or router >= row_start + width:
                back, stride = (NORTH, -width) if router > origin else (SOUTH, width)
            else:
                back, stride = (WEST, -1) if router > origin else (EAST, 1)
            path[length], routes[router] = router, back << 5 | 1 << port
            router, port, length = router + stride, back ^ 1, length + 1
        routes[router] |= 1 << port
    return length


@inline
def _join(runs: Ints, count: int, latest: int, router: int, group: int, route: int) -> int:
    """Return the run that a stream joins: the switch's `latest`, or a new one at index `count`."""
    if latest >= 0 and runs[latest, ROUTE] == route:
        return latest
    runs[count, ROUTER], runs[count, GROUP], runs[count, ROUTE] = router, group, route
    runs[count, WORDS] = 0
    runs[count, FIRST] = runs[count, NEXT] = count if latest < 0 else runs[latest, FIRST]
    if latest >= 0:
        runs[latest, NEXT] = count
    return count


@kernel
def _lay_bundles(
    streams: Ints,
    bundles: Ints,
    hops: int,
    head: Ints,
    transfer: Ints,
    words: Ints,
    origin: Ints,
    column_first: Ints,
    first: Ints,
    targets: Ints,
    width: int,
    size: int,
) -> tuple[Ints, Bools, NDArray[np.int32], Ints]:
    # Memory that is never written costs nothing, and growing a table costs a copy.
    runs, count = np.empty((min(hops, _ROOM_FOR_RUNS) + size, RUN_SIZE), np.int64), 0
    visits, lengths, visited = np.empty(hops, np.int32), np.empty(streams.size, np.int64), 0
    latest, clashes = np.full(size, -1), np.zeros(bundles[-1] + 1 if bundles.size else 0, np.bool_)
    path, routes = np.empty(size, np.int64), np.zeros(size, np.int64)
    for index in range(streams.size):
        stream, bundle = streams[index], bundles[index]
        ends = targets[first[stream] : first[stream + 1]]
        length = _walk(origin[stream], column_first[stream], ends, width, path, routes)
        if count + length > len(runs):
            runs = np.concatenate((runs, np.empty_like(runs)))
        for router in path[:length]:
            run = latest[router]
            if run >= 0 and runs[run, GROUP] != bundle:
                run = -1
            if run >= 0 and transfer[runs[run, LAST]] == transfer[stream]:
                clashes[bundle] |= head[runs[run, LAST]] != head[stream]
            if run < 0 or runs[run, ROUTE] != routes[router]:
                run = latest[router] = _join(runs, count, run, router, bundle, routes[router])
                count += 1
            runs[run, WORDS] += words[stream]
            runs[run, LAST], routes[router], visits[visited] = stream, 0, run
            visited += 1
        lengths[index] = length
    return runs[:count], clashes, visits[:visited], lengths


@inline
def _least_busy_color(
    busy_until: Ints, latest: NDArray[np.int32], path: Ints, reached: Ints
) -> int:
    """The first colour that would not hold a stream up, or else the one that would do so least."""
    best, least = latest.shape[1], 2**61
    for color in range(latest.shape[1]):
        wait = 0
        for router in path:
            if latest[router, color] >= 0:
                wait = max(wait, busy_until[latest[router, color]] - reached[router])
                if wait >= least:
                    break
        if wait < least:
            best, least = color, wait
        if not least:
            break
    return int(best)


@kernel
def _lay_on_colors(
    preferred: Ints,
    due: Ints,
    hop_cycles: int,
    colors: int,
    transfer: Ints,
    words: Ints,
    origin: Ints,
    column_first: Ints,
    first: Ints,
    targets: Ints,
    width: int,
    size: int,
) -> tuple[Ints, Ints, bool]:
    runs, count = np.empty((2 * size + 16, RUN_SIZE), np.int64), 0
    latest: NDArray[np.int32] = np.full((size, colors), -1, np.int32)
    color, busy_until = np.full(origin.size, -1), np.empty(len(runs), np.int64)
    path, routes, reached = np.empty(size, np.int64), np.zeros(size, np.int64), np.full(size, 0)
    for stream in range(origin.size):
        start, ends = origin[stream], targets[first[stream] : first[stream + 1]]
        length = _walk(start, column_first[stream], ends, width, path, routes)
        choice, at = preferred[stream], 0
        if choice == ANY_CHANNEL:
            for router in path[:length]:
                hops = abs(router % width - start % width) + abs(router // width - start // width)
                reached[router] = due[stream, 0] + hop_cycles * hops
            choice = _least_busy_color(busy_until, latest, path[:length], reached)
        # Streams of one transfer run at once, so two of them cannot share a colour at a router.
        first_choice = choice
        while at < length and choice < first_choice + colors:
            run = latest[path[at], choice % colors]
            if run >= 0 and transfer[runs[run, LAST]] == transfer[stream]:
                choice, at = choice + 1, 0
            else:
                at += 1
        if at < length or preferred[stream] >= colors:
            return runs[:0], color, False
        choice = color[stream] = choice % colors

        if count + length > len(runs):
            runs = np.concatenate((runs, np.empty_like(runs)))
            busy_until = np.concatenate((busy_until, np.empty_like(busy_until)))
        for router in path[:length]:
            run = _join(runs, count, latest[router, choice], router, choice, routes[router])
            count, latest[router, choice] = max(count, run + 1), run
            runs[run, WORDS] += words[stream]
            runs[run, LAST], routes[router] = stream, 0
            busy_until[run] = reached[router] + due[stream, 1] - due[stream, 0]
    return runs[:count], color, True
