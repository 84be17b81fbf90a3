"""An exchange whose words go straight to their targets, in *rounds*.

In a round each PE sends at most one move, and takes at most one. With `direct`, each move is a
stream of its own. With `merged`, moves that share a link of their line take turns in one multicast,
from which each target's filter keeps its own words. That takes one colour for them all.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from waferfold.autogen.algorithms.exchange.stage import exchange_recipe, sends_and_receives
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.program import MAX_FILTER_PERIOD
from waferfold.autogen.ir.steps import Steps, in_sequence
from waferfold.autogen.spec.moves import MoveList
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints
from waferfold.support.errors import NotApplicableError


def direct_recipe(request: Request, costs: Costs) -> Recipe:
    moves = request.motion.move_list
    alone = np.arange(moves.words.size)
    steps = _steps(request.scope, moves, alone, alone, _fewest_rounds(request.scope, moves))
    return exchange_recipe(request, costs, steps)


def merged_recipe(request: Request, costs: Costs) -> Recipe:
    moves = request.motion.move_list
    streams = _merged_streams(request.scope, moves)
    if len(streams) == moves.words.size:
        raise NotApplicableError("no two moves along a line can share a stream")
    stream = np.arange(len(streams)).repeat(list(map(len, streams)))
    rounds = _first_free_rounds(moves, streams)[stream]
    steps = _steps(request.scope, moves, np.concatenate(streams), stream, rounds)
    return exchange_recipe(request, costs, steps)


def _steps(grid: Grid, moves: MoveList, order: Ints, stream: Ints, rounds: Ints) -> Steps:
    """List the steps. The moves in `order` have a `stream` and one of the `rounds` each."""
    by_round, lists = np.argsort(rounds, kind="stable"), []
    for own in np.split(by_round, np.flatnonzero(np.diff(rounds[by_round])) + 1):
        sends, receives = sends_and_receives(moves, order[own])
        place, before = np.arange(own.size), np.cumsum(sends["words"]) - sends["words"]
        head = np.searchsorted(stream[own], stream[own])
        sends["joins"] = np.where(head < place, head, -1)
        receives["sender"], receives["skip"] = head, before - before[head]
        lists.append(np.append(sends, receives))
    return in_sequence(grid.size, lists)


def _fewest_rounds(grid: Grid, moves: MoveList) -> Ints:
    """Give each move a round, in as few rounds as the busiest port has moves.

    That is to colour the edges of a bipartite graph, which König's method does. If no round suits
    both ends of a move, two rounds are swapped along a path of moves, which frees one.
    """
    ends = np.column_stack([moves.sources, moves.targets + grid.size]).tolist()
    in_round: dict[int, dict[int, int]] = defaultdict(dict)  # by port: the move of each round
    rounds, most = [0] * len(ends), int(np.bincount(np.ravel(ends)).max())
    for move in np.argsort(-moves.words, kind="stable").tolist():  # so that long ones run together
        source, target = ends[move]
        ours, theirs = (next(n for n in range(most) if n not in in_round[p]) for p in ends[move])
        path, port, wanted = [], target, ours
        while wanted in in_round[port]:
            path.append(other := in_round[port][wanted])
            port, wanted = sum(ends[other]) - port, ours + theirs - wanted
        for other in path:
            for port in ends[other]:
                del in_round[port][rounds[other]]
        for other in path:
            rounds[other] = ours + theirs - rounds[other]
            for port in ends[other]:
                in_round[port][rounds[other]] = other
        rounds[move], in_round[source][ours], in_round[target][ours] = ours, move, move
    return np.array(rounds)


@dataclass
class _Stream:
    """Moves along one line. Places count downstream, and every source is before every target."""

    moves: list[int] = field(default_factory=list)
    places: set[int] = field(default_factory=set)
    first_target: float = np.inf
    words: int = 0


def _merged_streams(grid: Grid, moves: MoveList) -> list[list[int]]:
    """Return the moves of each stream, in their turns: the source farthest downstream is first."""
    (y0, x0), (y1, x1) = np.divmod(moves.sources, grid.width), np.divmod(moves.targets, grid.width)
    in_row, way = y0 == y1, np.sign(x1 - x0 + y1 - y0)
    starts, ends = way * np.where(in_row, x0, y0), way * np.where(in_row, x1, y1)
    lines = zip(in_row.tolist(), np.where(in_row, y0, x0).tolist(), way.tolist(), strict=True)
    is_straight = (in_row != (x0 == x1)).tolist()
    rows = zip(starts.tolist(), ends.tolist(), moves.words.tolist(), lines, strict=True)
    streams, open_on = list[_Stream](), defaultdict[object, list[_Stream]](list)
    for move, (start, end, words, line) in sorted(enumerate(rows), key=lambda row: row[1][:2]):
        line = line if is_straight[move] else (False, move, 0)
        open_on[line] = [each for each in open_on[line] if start < each.first_target]
        for stream in open_on[line]:
            if stream.places.isdisjoint((start, end)) and stream.words + words <= MAX_FILTER_PERIOD:
                break
        else:
            streams.append(stream := _Stream())
            open_on[line].append(stream)
        stream.moves.append(move)
        stream.places |= {start, end}
        stream.first_target, stream.words = min(stream.first_target, end), stream.words + words
    return [stream.moves[::-1] for stream in streams]


def _first_free_rounds(moves: MoveList, streams: list[list[int]]) -> Ints:
    sources, targets = moves.sources.tolist(), (~moves.targets).tolist()
    return first_free(
        [[ends[move] for move in own for ends in (sources, targets)] for own in streams]
    )


def first_free(needs: list[list[int]]) -> Ints:
    """Give each job the first round in which none of the things that it needs is taken."""
    taken, rounds = defaultdict[int, int](int), []  # a bit for each round
    for things in needs:
        busy = 0
        for thing in things:
            busy |= taken[thing]
        free = ~busy & (busy + 1)
        for thing in things:
            taken[thing] |= free
        rounds.append(free.bit_length() - 1)
    return np.array(rounds)
