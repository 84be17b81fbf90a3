"""The *floor* of each collective: a lower bound on any algorithm's cycles under exact timing."""

import math
from collections.abc import Callable

import numpy as np

from waferfold.autogen.analysis.bound import (
    ALL_PORTS,
    CUT,
    DISTANCE,
    PORT,
    TURNS,
    Bound,
    links_after,
    port_of,
    tightest,
)
from waferfold.autogen.analysis.late_floors import distinct_moves, late_floor, words_at_ports
from waferfold.autogen.analysis.sum_floors import corners, counts_turns, sum_floor
from waferfold.autogen.spec.collectives import piece_sizes
from waferfold.autogen.spec.moves import halo_senders, longest_trip
from waferfold.autogen.spec.request import Request, costs_as_called
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.bounds import least_latencies
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints


def floor_cycles(request: Request, costs: Costs) -> float:
    """Return the request's floor, with the launch."""
    return floor_of(request, costs).cycles


def floor_of(request: Request, costs: Costs) -> Bound:
    """Return the bound that sets the request's floor, with the launch.

    Each bound counts words that some PE or link must move, and adds the latency of the distance
    that those words must travel. These bounds are worked out in units of one word's time. A sum
    is also bound by its adds.
    """
    grid = request.scope
    if grid.size == 1 and not request.kind.moves:
        return Bound()
    word = costs.moving.word
    latency = least_latencies(costs, request.words, max(grid.diameter, 1)) / word
    bound = FLOORS[request.collective](request, latency)
    if bound.cycles:
        bound = tightest(bound, _turns_at_ports(request, costs))
        if (starts := request.ready) is not None:
            bound = late_floor(request, starts / word, latency, bound)
    bound, called = bound.at(bound.cycles * word), costs_as_called(request, costs)
    if request.kind.reduces:
        bound = tightest(bound, sum_floor(request, called))
    cycles = bound.cycles
    if costs.own_model is None:  # a word that takes part of a cycle may begin in the one before
        cycles = (math.floor if word % 1 or costs.word % 1 else math.ceil)(round(cycles, 6))
    return bound.at(called.launch + cycles) if cycles else Bound()


def _turns_at_ports(request: Request, costs: Costs) -> Bound:
    """Bound words that only move, where ports must take turns.

    A step that passes a word on uses both ports at once, but a PE's own words and its results take
    one each. In an all-gather those make up the whole vector.
    """
    if costs.machine.full_duplex:
        return Bound()
    if not request.kind.moves:
        counts = request.collective == "all-gather" and counts_turns(costs)
        return Bound(request.words * counts, TURNS, ALL_PORTS)
    words = np.add(*words_at_ports(request))
    busiest = request.scope.point(int(words.argmax()))
    return Bound(words.max(), TURNS, f"both ports of PE {busiest}")


def _whole_with_root(request: Request, latency: Floats) -> Bound:
    """Bound a reduce or a broadcast: a vector travels between the root and the farthest PE."""
    root = request.root or (0, 0)
    beats = request.words + latency[request.scope.reach(root)]
    return Bound(beats, DISTANCE, port_of(root, request.kind.reduces))


def _whole_everywhere(request: Request, latency: Floats) -> Bound:
    """Bound an allreduce: a corner hears from the opposite one."""
    return Bound(request.words + latency[-1], DISTANCE, port_of((0, 0)))


def _pieces_with_root(request: Request, latency: Floats) -> Bound:
    return _pieces_through(request.root or (0, 0), request, latency)


def _pieces_everywhere(request: Request, latency: Floats) -> Bound:
    """Every PE is the root of a gather, or sends its terms of the sums out as in a scatter.

    That bound is worked out for the corners, and for the PE with the smallest piece.
    """
    grid, pieces = request.scope, piece_sizes(request.scope, request.words)
    pes = {*corners(grid), grid.point(int(np.argmin(pieces)))}
    return tightest(*(_pieces_through(pe, request, latency) for pe in sorted(pes)))


def _pieces_through(pe: Point, request: Request, latency: Floats) -> Bound:
    """Bound a gather to `pe`, or a scatter from it: every other PE's piece passes its port."""
    grid, pieces = request.scope, piece_sizes(request.scope, request.words)
    owners, at_distance = np.flatnonzero(pieces), np.zeros(grid.reach(pe) + 1)
    np.add.at(at_distance, grid.hops(owners, grid.index(pe)), pieces[owners])
    where = port_of(pe, request.kind.after != "pieces")
    return Bound(_port_bound(at_distance, latency), PORT, where)


def _all_to_all(request: Request, latency: Floats) -> Bound:
    """The links across the middle of the grid carry a message for each pair of PEs on either side.

    A corner also takes in all the blocks for it, and copies its own.
    """
    grid, block = request.scope, request.words // request.scope.size
    cuts = [
        _cut(block * (pes // 2) * (pes - pes // 2) * lines, pes // 2 - 1, is_across, latency)
        for pes, lines, is_across in (
            (grid.width, grid.height, True),
            (grid.height, grid.width, False),
        )
    ]
    at_distance = block * np.bincount(grid.hops(np.arange(grid.size), 0))
    at_corner = max(_port_bound(at_distance, latency), request.words)
    return tightest(*cuts, Bound(at_corner, PORT, port_of((0, 0))))


def _shift(request: Request, latency: Floats) -> Bound:
    """Some vector makes the longest trip, and the links across any cut carry all that cross it."""
    words, targets = request.words, request.motion.targets(request.scope)
    movers = [np.count_nonzero(ends >= 0) / ends.size for ends in targets]
    if not all(movers):
        return Bound()
    cuts = []
    # If some lines send nothing, the others could borrow their links.
    for ends, share, is_across in zip(targets, movers[::-1], (True, False), strict=True):
        starts = np.flatnonzero(ends >= 0)
        for way in (1, -1):
            own = starts[way * (ends[starts] - starts) > 0]
            streams, place = _busiest_cut(own, ends[own], np.ones(own.size), ends.size)
            cuts.append(_cut(round(streams * share * words, 6), place, is_across, latency))
    trips = (np.where(ends >= 0, np.abs(ends - np.arange(ends.size)), -1) for ends in targets)
    x, y = (int(ends[own.argmax()]) for ends, own in zip(targets, trips, strict=True))
    farthest = words + latency[sum(map(longest_trip, targets))]
    return tightest(Bound(farthest, DISTANCE, port_of((x, y))), *cuts)


def _halo(request: Request, latency: Floats) -> Bound:
    """Bound a halo by what the PE in the middle takes in, since it has the most neighbours."""
    grid, (x, y) = request.scope, request.scope.centre
    at_distance = np.zeros(grid.diameter + 1)
    for (east, south), words in halo_senders(grid, request.words, request.motion):
        if grid.holds((x + east, y + south)):
            at_distance[abs(east + south)] += words
    return Bound(_port_bound(at_distance, latency), PORT, port_of((x, y)))


def _exchange(request: Request, latency: Floats) -> Bound:
    """Bound an exchange by its longest move, its busiest port, and the links across each cut.

    On a line a cut has one link each way. Words that go to several PEs need cross it only once.
    """
    grid, moves = request.scope, request.motion.move_list
    hops = grid.hops(moves.sources, moves.targets)
    trips = np.where(hops > 0, moves.words + latency[hops], 0)
    bounds = [Bound(trips.max(), DISTANCE, port_of(grid.point(moves.targets[trips.argmax()])))]
    # If no PE sends to itself, even the first word into a port has come over a link.
    first_word = latency[1] if hops.all() else 0
    for words, is_in in zip(words_at_ports(request), (False, True), strict=True):
        where = port_of(grid.point(int(words.argmax())), is_in)
        bounds.append(Bound(words.max() + first_word, PORT, where))
    (y0, x0), (y1, x1) = np.divmod(moves.sources, grid.width), np.divmod(moves.targets, grid.width)
    for start, end, links, is_across in ((x0, x1, grid.height, True), (y0, y1, grid.width, False)):
        for way in (1, -1):
            own = distinct_moves(moves, way * (end - start))
            own = own[way * (end - start)[own] > 0]
            most, place = _busiest_cut(start[own], end[own], moves.words[own], grid.size // links)
            bounds.append(_cut(most / links, place, is_across, latency))
    return tightest(*bounds)


def _busiest_cut(starts: Ints, ends: Ints, words: Ints | Floats, pes: int) -> tuple[float, int]:
    """Return the most words that cross a cut of a line, and the PE after which it lies."""
    low, high = np.sort([starts, ends], axis=0)
    across = np.cumsum(np.bincount(low, words, pes) - np.bincount(high, words, pes))
    return float(across.max()), int(across.argmax())


def _cut(words_a_link: float, place: int, is_across: bool, latency: Floats) -> Bound:
    beats = math.ceil(words_a_link) + latency[1] if words_a_link else 0
    return Bound(beats, CUT, links_after(place, is_across))


def _port_bound(at_distance: Ints | Floats, latency: Floats) -> float:
    """Bound the time for one PE to take in `at_distance[d]` words from d hops away, for every d.

    The words from d hops or more pass its port in turn, and none before it has come d hops.
    """
    this_far = np.cumsum(at_distance[::-1])[::-1]
    return float((this_far + latency[: this_far.size])[this_far > 0][1:].max(initial=0))


# Each function is given the least latency over 0, 1, 2 and more hops, and leaves out the launch.
FLOORS: dict[str, Callable[[Request, Floats], Bound]] = {
    "reduce": _whole_with_root,
    "broadcast": _whole_with_root,
    "allreduce": _whole_everywhere,
    "reduce-scatter": _pieces_everywhere,
    "all-gather": _pieces_everywhere,
    "scatter": _pieces_with_root,
    "gather": _pieces_with_root,
    "all-to-all": _all_to_all,
    "shift": _shift,
    "halo": _halo,
    "exchange": _exchange,
}
