"""What late starts add to a floor: a PE can move none of its words before it starts."""

from collections.abc import Iterator

import numpy as np

from waferfold.autogen.analysis.bound import LATE_START, Bound, tightest
from waferfold.autogen.spec.collectives import holdings
from waferfold.autogen.spec.moves import Motion, MoveList, halo_senders, paired
from waferfold.autogen.spec.request import Request
from waferfold.support.arrays import Floats, Ints

# Two arrays by PE: the words that must pass one of its ports, and the least hops that they then go.
Duty = tuple[Ints, Ints]


def late_floor(request: Request, starts: Floats, latency: Floats, standing: Bound) -> Bound:
    """Return the floor when each PE begins at its cycle in `starts`, without the launch.

    `standing` is the floor if all start at once, and `latency` the least for each distance.
    """
    grid, root = request.scope, request.root or (0, 0)
    before, after = (
        np.diff(holdings(holders, grid, root, request.words)).ravel()
        for holders in (request.kind.before, request.kind.after)
    )
    duties = _moving(request) if request.kind.moves else _in_place(request, before, after)
    ends = np.max([np.where(n > 0, starts + n + latency[hops], 0) for n, hops in duties], axis=0)
    latest = Bound(ends.max(), LATE_START, f"the ports of PE {grid.point(ends.argmax())}")
    return tightest(standing.at(starts[before > 0].min() + standing.cycles), latest)


def words_at_ports(request: Request) -> tuple[Ints, Ints]:
    """Return the words that each PE must send, and take, in a collective that only moves them."""
    *sends, takes = (words for words, _ in _moving(request))
    return np.max(sends, axis=0), takes


def distinct_moves(moves: MoveList, merit: Ints) -> Ints:
    """Return moves of which no two send the same word, as one multicast could serve such a pair.

    Among moves of one slice, that with the highest `merit` is kept.
    """
    low = moves.sources << 32 | moves.offsets
    order = np.lexsort((-merit, low))
    ends = np.maximum.accumulate((low + (moves.words - 1) * moves.strides + 1)[order])
    return np.asarray(order[low[order] >= np.append(0, ends[:-1])])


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
    """Yield the duties where words only move. The last is what a PE takes in."""
    grid, words, motion = request.scope, request.words, request.motion
    zeros = np.zeros(grid.size, np.int64)
    if request.collective == "all-to-all":
        yield zeros + words // grid.size, grid.reaches()
        yield from [(zeros + words, zeros)] * 2
        return
    if (moves := motion.listed) is not None:
        own = distinct_moves(moves, moves.words)
        for pes, sizes in ((moves.sources[own], moves.words[own]), (moves.targets, moves.words)):
            yield np.bincount(pes, sizes, grid.size).astype(np.int64), zeros
        return
    ways = [(motion, words)]
    if request.collective == "halo":
        senders = halo_senders(grid, words, motion)
        ways = [(Motion((-east, -south)), size) for (east, south), size in senders]
    taken = zeros.copy()
    for way, words in ways:
        sources, targets = paired(grid, *way.targets(grid))
        sent, hops = zeros.copy(), zeros.copy()
        sent[sources], hops[sources] = words, grid.hops(sources, targets)
        taken[targets] += words
        yield sent, hops
    yield taken, zeros
