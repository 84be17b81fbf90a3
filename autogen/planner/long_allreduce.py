"""Allreduce of any size on a wafer. What a PE's memory cannot hold goes in several buckets."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from waferfold.autogen.algorithms.table import ALGORITHMS, candidate_names
from waferfold.autogen.planner.race import choose_fastest
from waferfold.autogen.spec.budget import Budget
from waferfold.autogen.spec.request import Request, with_op
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import DTYPE_BYTES, Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import InputError

_WORD_BYTES = DTYPE_BYTES["f32"]
# A bucket that fills the memory leaves no room for a FIFO, so smaller ones may be faster.
_SHARES_OF_MEMORY = 1, 0.95, 0.8
# Each size costs a search. Equal buckets can gain only if they are few, and among many the last
# may as well be padded.
_FEW_BUCKETS, _MANY_BUCKETS = 5, 200


@dataclass(frozen=True)
class Buckets:
    """Modelled seconds for `count` buckets in a row. Refilling memory between them is free."""

    seconds: float
    algorithm: str
    count: int


def squarest_grid(wafer: Wafer, pes: int) -> Grid:
    """The squarest rectangle of exactly this many PEs that fits the wafer."""
    Grid(pes, 1)  # refuses a count past the limit, before it is factored
    width, height = wafer.width or pes, wafer.height or pes
    for short in range(math.isqrt(pes), 0, -1):
        long, left = divmod(pes, short)
        for x, y in ((long, short), (short, long)):
            if not left and x <= width and y <= height:
                return Grid(x, y)
    raise InputError(f"no rectangle of {pes:,} PEs fits {wafer.name}, which has {width}x{height}.")


def allreduce_buckets(wafer: Wafer, grid: Grid, size: int) -> Buckets:
    """Time an allreduce of `size` bytes a PE, in the buckets that are fastest."""

    def cycles(buckets: Counter[int]) -> float:
        return sum(count * _fastest(wafer, grid, words)[0] for words, count in buckets.items())

    best = min(_ways(wafer, grid, -(-size // _WORD_BYTES)), key=cycles)
    names = dict.fromkeys(_fastest(wafer, grid, words)[1] for words in best)
    return Buckets(wafer.seconds(cycles(best)), ", then ".join(names), best.total())


def _ways(wafer: Wafer, grid: Grid, words: int) -> Iterator[Counter[int]]:
    """Yield the ways worth trying to cut a vector up, each as a count for each size of bucket."""
    most = max(1, (max(wafer.unreserved_bytes, 0) or wafer.memory_bytes) // _WORD_BYTES)
    sizes = [max(1, int(share * most)) for share in _SHARES_OF_MEMORY]
    if words <= most:
        yield Counter([words])
    if words <= min(sizes):
        return
    best = min(sizes, key=lambda size: _fastest(wafer, grid, size)[0] / size)
    full, rest = divmod(words, best)
    yield Counter({best: full}) + Counter([best if full >= _MANY_BUCKETS else rest] * (rest > 0))
    fewest = -(-words // most)
    for count in range(fewest, -(-words // min(sizes)) + 1) if fewest <= _FEW_BUCKETS else ():
        yield Counter({-(-words // count): count})


@lru_cache(maxsize=1024)
def _fastest(wafer: Wafer, grid: Grid, words: int) -> tuple[float, str]:
    """Return the cycles and the name of the fastest allreduce.

    The result is cached, since a search of a whole wafer takes a second or two.
    """
    request = Request("allreduce", grid, Vector(words), budget=Budget.whole(wafer))
    costs = with_op(request, Costs(wafer))
    wafer.check_fits(grid, request.vector)
    # A pattern of rows cannot beat the exact search here, and on a wafer it is slow to cost.
    names = [n for n in candidate_names("allreduce", grid) if not ALGORITHMS[n].traits.row_pattern]
    choice = choose_fastest(request, costs, names)
    name = choice.algorithm
    return choice.cycles(request, costs), ALGORITHMS[name].title or name
