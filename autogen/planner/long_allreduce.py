"""Allreduce of any size on a wafer. What a PE's memory cannot hold goes in several buckets."""

import math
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
    """Time an allreduce of `size` bytes a PE: buckets that fill memory, then one for the rest."""
    most = max(1, wafer.memory_bytes // _WORD_BYTES)
    full, rest = divmod(-(-size // _WORD_BYTES), most)
    runs = [
        (n, *_fastest(wafer, grid, words)) for n, words in ((full, most), (1, rest)) if n * words
    ]
    return Buckets(
        wafer.seconds(sum(n * cycles for n, cycles, _ in runs)),
        ", then ".join(dict.fromkeys(name for _, _, name in runs)),
        full + bool(rest),
    )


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
