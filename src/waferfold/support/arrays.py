"""Names for the array types in use, and what NumPy lacks."""

from collections.abc import Callable, Sequence
from functools import cache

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
    return np.arange(ordered.size) - np.searchsorted(ordered, ordered)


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
