"""When each PE starts: the cycle at which it has its vector, and calls the collective."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from waferfold.perfmodel.machine.grid import Point
from waferfold.support.arrays import Floats, Ints, distinct_rows

# Up to this start, a float still has the precision for the fractions that `critical_pe` adds.
MAX_START = 100_000_000
_FRACTION = 2.0**-25


@dataclass(frozen=True, eq=False)
class Starts:
    """The start cycle of each PE.

    If `cycles` came from a `skew`, that is how much they grow with each PE eastward and southward.
    """

    cycles: Ints
    skew: Point | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Starts) and np.array_equal(self.cycles, other.cycles)

    def __hash__(self) -> int:
        return hash(self.cycles.tobytes())


def start_patterns(starts: Floats) -> tuple[Floats, Ints, Floats]:
    """Sort groups of PEs by their pattern of starts, ignoring a delay of the whole group.

    `starts` is [group, PE]. Return the distinct patterns, and each group's pattern and delay.

    >>> patterns, which, delays = start_patterns(np.array([[0.0, 5], [2, 7], [3, 3]]))
    >>> patterns.tolist(), which.tolist(), delays.tolist()
    ([[0.0, 5.0], [0.0, 0.0]], [0, 0, 1], [0.0, 2.0, 3.0])
    """
    if len(starts) == 1:
        return starts, np.zeros(1, np.int64), np.zeros(1)
    delays = starts.min(axis=1)
    patterns = starts - delays[:, None]
    if np.all(patterns == patterns[0]):
        return patterns[:1], np.zeros(len(starts), np.int64), delays
    firsts, which = distinct_rows(patterns)
    return patterns[firsts], which, delays


def critical_pe(cycles: Callable[[Floats], float], starts: Floats) -> int:
    """Return the PE that holds up the result: the one whose start begins the critical path.

    If several tie, a late one is returned. Each start gets a tiny fraction of a cycle that
    identifies its PE. The time is one start plus the path from there, so it grows by just that PE's
    fraction.
    """
    plain = cycles(starts)
    unit = min(_FRACTION, 4096 * float(np.spacing(plain)))
    tags = np.arange(starts.size) + starts.size * (starts > starts.min())
    grown = cycles(starts + unit * tags) - plain
    return round((grown - round(grown)) / unit) % starts.size
