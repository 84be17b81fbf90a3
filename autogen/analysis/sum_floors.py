"""The bounds that its adds put on a reduce, an allreduce or a reduce-scatter.

docs/concepts/floors.md has the proofs. Times are in cycles, and leave out the launch.
"""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from waferfold.autogen.analysis.bound import ALL_PORTS, DEPTH, LOAD, Bound, port_of, tightest
from waferfold.autogen.spec.collectives import piece_sizes
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.bounds import Delays, least_delays
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats


def sum_floor(request: Request, costs: Costs) -> Bound:
    """Return the larger of the bounds by a sum's depth, and by the load on the ports."""
    delays = least_delays(costs, request.words, request.scope.diameter)
    work, starts = _work_of_a_pe(request, costs), request.ready
    load = Bound(max(work, _busiest_port(request, costs, delays)), LOAD, ALL_PORTS)
    standing = tightest(_by_depth(request, costs, delays), load)
    if starts is None:
        return standing
    late = _by_depth(request, costs, delays, starts)
    return tightest(
        standing.at(starts.min() + standing.cycles), load.at(starts.mean() + work), late
    )


def corners(grid: Grid) -> set[Point]:
    return set(product((0, grid.width - 1), (0, grid.height - 1)))


def counts_turns(costs: Costs) -> bool:
    """Whether a send from memory is sure to take time from the PE's port in.

    The timer only nears the time of such turns, and under a user's model nothing rounds it up.
    """
    return not costs.machine.full_duplex and costs.own_model is None


def _by_depth(
    request: Request, costs: Costs, delays: Delays, starts: Floats | None = None
) -> Bound:
    """A PE's results pass its port in turn, and none before a whole sum can be made there."""
    if delays.through <= 0:  # under a user's model, adds may cost nothing
        return Bound()
    grid, ends = request.scope, []
    for pe, words in sorted(_results(request).items()):
        if starts is None:
            first = _earliest_sum(grid, pe, delays)
        else:
            first = _earliest_late_sum(grid, pe, delays, starts)
        if costs.own_model is not None:  # nothing else rounds such a floor
            first = math.floor(round(first, 6))
        ends.append(Bound(first + words * costs.machine.word_cycles, DEPTH, port_of(pe)))
    return tightest(*ends)


def _results(request: Request) -> dict[Point, int]:
    """Return the words of the result at the root, or else at each corner that has any."""
    grid, words = request.scope, request.words
    if request.kind.after == "root":
        return {request.root or (0, 0): words}
    if request.kind.after == "all":
        return dict.fromkeys(corners(grid), words)
    pieces = {pe: int(piece_sizes(grid, words)[grid.index(pe)]) for pe in corners(grid)}
    return {pe: size for pe, size in pieces.items() if size}


@lru_cache(maxsize=1024)  # a sweep asks again for each length
def _earliest_sum(grid: Grid, pe: Point, delays: Delays) -> float:
    """Return a time before which `pe` cannot hold a sum of one term from every PE.

    A term from x hops away weighs exp(r l x), and a value that `pe` makes at time t weighs at most
    C exp(r t). Only a chain, which pays no gap, raises C above 1.
    """
    rate = _growth_rate(delays)
    across, down = (rate * each for each in _travel(grid, pe, delays))
    links = np.arange(min(grid.size, int(delays.turn / (delays.through + delays.hop)) + 1))
    chains = np.cumsum(np.exp(-rate * delays.hop * links)) * np.exp(-rate * delays.through * links)
    return (_log_of_sum(across) + _log_of_sum(down) - math.log(chains.max())) / rate


def _earliest_late_sum(grid: Grid, pe: Point, delays: Delays, starts: Floats) -> float:
    """The same where PEs start late. A term's start adds to its weight as its travel does.

    A late PE can add its own term at once to a value that waits for it, so C is exp(r h).
    """
    rate, (across, down) = _growth_rate(delays), _travel(grid, pe, delays)
    arrivals = starts + np.add.outer(down, across).ravel()
    return _log_of_sum(rate * arrivals) / rate - delays.turn


@lru_cache(maxsize=64)
def _growth_rate(delays: Delays) -> float:
    """Return r, at which exp(-r K) + exp(-r h) is 1. The bisection errs upwards, which is safe."""
    low, high = 0.0, math.log(2) / min(delays.through, delays.turn)
    while low < (rate := (low + high) / 2) < high:
        is_enough = math.exp(-rate * delays.through) + math.exp(-rate * delays.turn) <= 1
        low, high = (low, rate) if is_enough else (rate, high)
    return high


def _travel(grid: Grid, pe: Point, delays: Delays) -> tuple[Floats, Floats]:
    """Return the cycles of the hops to `pe` from each column, and from each row."""
    across, down = np.arange(grid.width) - pe[0], np.arange(grid.height) - pe[1]
    return np.abs(across) * delays.hop, np.abs(down) * delays.hop


def _log_of_sum(powers: Floats) -> float:
    """Return log(sum(exp(powers))), whose terms would overflow."""
    largest = powers.max()
    # A term that is too small to count is dropped: an exp that underflows is slow.
    return float(largest + np.log(np.exp(powers[powers > largest - 50] - largest).sum()))


def _work_of_a_pe(request: Request, costs: Costs) -> float:
    """Return the mean time for which a PE's port is busy.

    Without full duplex, the send that begins each word's sum takes that port's time too.
    """
    pes, word = request.scope.size, costs.machine.word_cycles
    moved = (pes - 1) * (request.kind.after == "all") + counts_turns(costs)
    return request.words * (costs.word * (pes - 1) + word * moved) / pes


def _busiest_port(request: Request, costs: Costs, delays: Delays) -> float:
    """Bound the time by the PE that takes in the most, with a gap where one is forced."""
    pes, words, word = request.scope.size, request.words, costs.machine.word_cycles

    def share(receives_of_a_word: int) -> int:
        return -(-words * receives_of_a_word // pes)

    loads = [share(pes - 1) * costs.word]
    if request.kind.after == "all":
        # A step that takes in results fills the vector at most, so any more needs a second step.
        in_words, in_time = share(2 * (pes - 1)), words * (costs.word + word) * (pes - 1) / pes
        loads.append(in_words * word + delays.gap * (in_words > words))
        loads.append(in_time + delays.gap * (word * (pes - 1) > costs.word))
    if delays.nearest:
        # No step can follow an add that ends in the last gap, so a word's last adds are one chain.
        last_adds = math.ceil((delays.gap + costs.word) / delays.nearest)
        if last_adds < pes - 1:
            loads.append(share(pes - 1 - last_adds) * costs.word + delays.gap)
    return delays.nearest + max(loads)
