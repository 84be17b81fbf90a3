"""What late starts add to a floor: a PE can move none of its words before it starts."""

from collections.abc import Iterator

import numpy as np

from waferfold.autogen.spec.collectives import holdings
from waferfold.autogen.spec.moves import Motion, halo_slots, paired
from waferfold.autogen.spec.request import Request
from waferfold.support.arrays import Floats, Ints

# Two arrays by PE: the words that must pass one of its ports, and the least hops that they then go.
Duty = tuple[Ints, Ints]


def late_floor(request: Request, starts: Floats, latency: Floats, standing: float) -> float:
    """Return the floor when each PE begins at its cycle in `starts`, without the launch.

    `standing` is the floor if all start at once, and `latency` the least for each distance.
    """
    grid, root = request.scope, request.root or (0, 0)
    before, after = (
        np.diff(holdings(holders, grid, root, request.words)).ravel()
        for holders in (request.kind.before, request.kind.after)
    )
    duties = _moving(request) if request.kind.moves else _in_place(request, before, after)
    ends = (np.max(starts + n + latency[hops], where=n > 0, initial=0) for n, hops in duties)
    return float(max(starts[before > 0].min() + standing, _shared_work(request, starts), *ends))


def words_at_ports(request: Request) -> tuple[Ints, Ints]:
    """Return the words that each PE must send, and take, in an all-to-all, a shift or a halo."""
    *sends, takes = (words for words, _ in _moving(request))
    return np.max(sends, axis=0), takes


def _shared_work(request: Request, starts: Floats) -> float:
    """An allreduce's words are each received 2 (P - 1) times, by PEs that have started."""
    if request.collective != "allreduce":
        return 0
    return (float(starts.sum()) + 2 * request.words * (starts.size - 1)) / starts.size


def _in_place(request: Request, before: Ints, after: Ints) -> Iterator[Duty]:
    """Yield the duties in a collective whose words keep their places in the vector.

    `before` and `after` count the words that each PE holds.
    """
    grid, kind = request.scope, request.kind
    pes, zeros = np.arange(grid.size), np.zeros(grid.size, np.int64)
    yield after if kind.reduces else after - before, zeros  # what each PE takes in
    if kind.after == "all":
        yield before, grid.reaches()
    elif kind.after == "root":
        hops = grid.hops(pes, grid.index(request.root or (0, 0)))
        yield before * (hops > 0), hops
    else:
        yield before - after, zeros + 1
        yield np.minimum(before, after[0]) * (pes > 0), grid.hops(pes, 0)  # PE 0's piece


def _moving(request: Request) -> Iterator[Duty]:
    """Yield the duties in an all-to-all, a shift or a halo. The last is what a PE takes in."""
    grid, words, motion = request.scope, request.words, request.motion
    zeros = np.zeros(grid.size, np.int64)
    if request.collective == "all-to-all":
        yield zeros + words // grid.size, grid.reaches()
        yield from [(zeros + words, zeros)] * 2
        return
    ways = [motion]
    if request.collective == "halo":
        ways = [Motion((-east, -south)) for east, south in halo_slots(grid, motion)]
    taken = zeros.copy()
    for way in ways:
        sources, targets = paired(grid, *way.targets(grid))
        sent, hops = zeros.copy(), zeros.copy()
        sent[sources], hops[sources] = words, grid.hops(sources, targets)
        taken[targets] += words
        yield sent, hops
    yield taken, zeros
