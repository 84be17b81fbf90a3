"""The built-in patterns for sums, gathers and scatters, by the names that `formula` takes."""

from dataclasses import replace

from sympy import Max, Min, log, sqrt

from waferfold.perfmodel.formulas.patterns import BROADCAST, Pattern
from waferfold.perfmodel.model.expressions import Expr, ExprLike
from waferfold.perfmodel.model.symbols import B, K, P, S, g, l


def _row(
    name: str, depth: Expr, energy: Expr, contention: Expr, shape: str, layout: str = "x-y"
) -> Pattern:
    """A pattern that uses each link of the row one way."""
    return Pattern(name, depth, P - 1, energy, contention, P - 1, shape=shape, layout=layout)


def _ring(
    name: str, collective: str, laps: int, distance: Expr, shape: str, layout: str
) -> Pattern:
    """Return a ring pattern, in which pieces of B/P words make `laps` laps of P - 1 steps."""
    rounds, links = laps * (P - 1), 2 * (P - 1)
    words = rounds * B / P
    terms = rounds, distance, words * links, words, links
    return Pattern(name, *terms, shape=shape, layout=layout, collective=collective)


def _star_of_pieces(name: str, shape: str) -> Pattern:
    pattern = _row(name, 1, B * (P - 1) / 2, B * (P - 1) / P, shape, "column-rows")
    return replace(pattern, collective=name)


def _unevaluated_max(*times: Expr) -> Expr:
    return Max(*times, evaluate=False)


def _ring_time(longest_hops: ExprLike, in_turns: bool = False) -> Expr:
    """Return the exact time of a streaming ring, which is the longer of two times.

    Either a PE waits for the longest stream and then takes in all the words, or one chunk goes all
    the way round. If its ports work `in_turns`, all those words pass each of them.
    """
    lap = 2 * B / P + l * (2 * P - 3) + K * (P - 1) + g
    times = B - B / P + l * longest_hops + K + 2 * g, lap + (P - 2) * int(in_turns)
    return _unevaluated_max(*times, *[2 * (B - B / P + g) + l * longest_hops] * in_turns)


# Without full duplex, `streaming` takes two chains in place of the ring where they are faster.
_CHAINS_TIME = B + B / P + (P - 2) * (g + 2 * l + 2 * K) + 2 * g

# A stream is held up either by the words ahead of it or by the distance that it travels.
_STREAMING_GATHER = replace(
    _star_of_pieces("gather", "a gather as one stream, which each router joins in turn"),
    name="streaming-gather",
    exact=K + _unevaluated_max(B - B / P + l, B / P + l * (P - 1)),
)
_STREAMING_SCATTER = replace(
    _STREAMING_GATHER,
    name="streaming-scatter",
    collective="scatter",
    shape="a scatter as one multicast, of which each PE's filter keeps its piece",
    energy=B * (P - 1) ** 2 / P,
)
_STREAMING_RING = replace(
    _ring(
        "streaming-reduce-scatter",
        "reduce-scatter",
        1,
        2 * P - 3,
        "a reduce-scatter by a ring that streams through FIFOs",
        "columns-rows",
    ),
    exact=_ring_time(P - 1),
    exact_in_turns=Min(_ring_time(P - 1, in_turns=True), _CHAINS_TIME, evaluate=False),
)
# The flood trails the gather by a batch, and each batch costs a gap: sqrt(B g) words is the best.
_STREAMING_ALL_GATHER = Pattern(
    "streaming-all-gather",
    *(2, P - 1, B * (P**2 - 1) / (4 * P) + B * (P - 1), B, 2 * (P - 1)),
    shape="an all-gather through a hub in the middle, which floods in batches",
    layout="columns-rows",
    collective="all-gather",
    exact=B + 2 * sqrt(B * g) + l * (P + 1) / 2 + 2 * K,
    exact_in_turns=2 * B - B / P + g + l * (P + 1) / 2 + 2 * K,
)
_PHASES = replace(
    _STREAMING_RING,
    name="phases",
    depth=_STREAMING_RING.depth + _STREAMING_ALL_GATHER.depth,
    distance=_STREAMING_RING.distance + _STREAMING_ALL_GATHER.distance,
    energy=_STREAMING_RING.energy + _STREAMING_ALL_GATHER.energy,
    contention=_STREAMING_RING.contention + _STREAMING_ALL_GATHER.contention,
    shape="an allreduce by a folded ring that streams, and then an all-gather",
    collective="allreduce",
    exact=_ring_time(2) + g + _STREAMING_ALL_GATHER.exact,
    exact_in_turns=_ring_time(2, in_turns=True) + g + _STREAMING_ALL_GATHER.exact_in_turns,
)
_CHAIN = _row("chain", P - 1, B * (P - 1), B, "a pipelined reduce from neighbour to neighbour")

PATTERNS = {
    pattern.name: pattern
    for pattern in (
        BROADCAST,
        _row(
            "star",
            1,
            B * P * (P - 1) / 2,
            B * (P - 1),
            "a reduce in which every PE sends to the root",
        ),
        _CHAIN,
        _row(
            "tree", log(P, 2), B * P * log(P, 2) / 2, B * log(P, 2), "a reduce by a binomial tree"
        ),
        _row(
            "two-phase",
            S + P / S - 2,
            B * (2 * P - P / S - S),
            2 * B,
            "a reduce by chains in sections, then a chain of their leaders",
        ),
        _row("snake", P - 1, B * (P - 1), B, "a reduce by one chain over all PEs", "snake"),
        Pattern(
            "ring",
            depth=2 * (P - 1),
            distance=4 * P - 6,
            energy=4 * B * (P - 1) ** 2 / P,
            contention=2 * B * (P - 1) / P,
            links=2 * (P - 1),
            shape="an allreduce by the paper's ring, with one long link (plan runs folded-ring)",
            collective="allreduce",
        ),
        _ring(
            "folded-ring",
            "allreduce",
            2,
            4 * P - 7,
            "an allreduce by a ring with no step over two hops",
            "rows-columns",
        ),
        _ring(
            "reduce-scatter",
            "reduce-scatter",
            1,
            2 * P - 3,
            "the first half of the folded ring",
            "columns-rows",
        ),
        _ring(
            "all-gather",
            "all-gather",
            1,
            2 * P - 3,
            "the second half of the folded ring",
            "columns-rows",
        ),
        _star_of_pieces("gather", "a star, in which every PE sends its piece to the root"),
        _star_of_pieces("scatter", "a star, in which the root sends every PE its piece"),
        *(_STREAMING_GATHER, _STREAMING_SCATTER, _STREAMING_RING, _STREAMING_ALL_GATHER, _PHASES),
        Pattern(
            "best-snake",
            *((P - 1) / 2, (P - 1) / 2, B * (P - 1), 2 * B, P - 1),
            shape="a reduce by two chains, from both ends of the snake to its middle",
            layout="snake",
        ),
        replace(_CHAIN, name="reduce", shape="a chain"),
        replace(_CHAIN, name="allreduce", shape="a chain", broadcasts=True),
    )
}
