"""Names for the array types in use, and what NumPy lacks."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


def pooled(values: Ints, axis: int, cells: int) -> Ints:
    """At most `cells` along an axis, each the largest of its share: sampling would lose a peak."""
    size = values.shape[axis]
    cells = min(cells, size)
    return np.maximum.reduceat(values, np.arange(cells) * size // cells, axis=axis)


def places_among_equals(ordered: Ints) -> Ints:
    """For each of some sorted values, how many equal ones come before it.

    >>> places_among_equals(np.array([3, 3, 3, 7, 9, 9])).tolist()
    [0, 1, 2, 0, 0, 1]
    """
    index = np.arange(ordered.size)
    return index - np.maximum.accumulate(index * (ordered != np.roll(ordered, 1)))


def occurring(values: Ints) -> Ints:
    """The distinct values, in order. None may be negative. For small ones it beats `np.unique`.

    >>> occurring(np.array([4, 0, 4, 2])).tolist()
    [0, 2, 4]
    """
    return np.flatnonzero(np.bincount(values))


def distinct_rows(rows: NDArray[Any]) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, in that order, and which of those each row is.

    >>> [each.tolist() for each in distinct_rows(np.array([[7, 1], [2, 2], [7, 1]]))]
    [[0, 1], [0, 1, 0]]
    """
    known: dict[bytes, int] = {}
    which = np.array([known.setdefault(row.tobytes(), len(known)) for row in rows], np.int64)
    return np.searchsorted(np.maximum.accumulate(which), np.arange(len(known))), which


def numbered_by_first_use(values: NDArray[Any]) -> tuple[Ints, Ints]:
    """Number the distinct values in the order in which they occur, and find where each first does.

    >>> [each.tolist() for each in numbered_by_first_use(np.array([9, 4, 9, 1]))]
    [[0, 1, 0, 2], [0, 1, 3]]
    """
    ordered = np.sort(values)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    which, first = np.searchsorted(distinct, values), np.full(distinct.size, values.size)
    np.minimum.at(first, which, np.arange(values.size))
    return np.argsort(np.argsort(first))[which], np.sort(first)


def least_by_zooming(values: Sequence[int], score: Callable[[int], float], tries: int) -> int:
    """A value with a low score, found without scoring them all.

    It scores `tries` evenly spaced values, and then does the same between the neighbours of the
    best. The answer is sure to be the least only if there are no more values than `tries`.

    >>> least_by_zooming(range(1000), lambda value: abs(value - 371), tries=5)
    371
    """
    score, low, high, best = cache(score), 0, len(values) - 1, 0
    while True:
        places = sorted({best, *np.linspace(low, high, tries).round().astype(int).tolist()})
        best = min(places, key=lambda place: score(values[place]))
        if high - low < tries:
            return values[best]
        at = places.index(best)
        low, high = places[max(at - 1, 0)] + (at > 0), places[min(at + 1, len(places) - 1)]


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """Each index as often as its count says, and which of its repeats each is.

    >>> [each.tolist() for each in spread(np.array([2, 0, 3]))]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    index = np.arange(counts.size).repeat(counts)
    return index, np.arange(index.size) - (np.cumsum(counts) - counts)[index]
