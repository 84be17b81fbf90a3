"""Where the cheaper of two costs changes as the length B grows, found by trying lengths.

A *lead* is -1 where the first cost is lower, 1 where the second is, and 0 where they tie.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise

import numpy as np

from waferfold.perfmodel.machine.vector import MAX_LENGTH
from waferfold.support.arrays import Floats

Curve = Callable[[Floats], Floats]

# Lengths to try: every one up to the first number, then the second number of them in each doubling.
FINE, COARSE = (65_536, 256), (64, 8)


@dataclass(frozen=True)
class Stretch:
    """Whole lengths from `first` to `last`, over which the lead stays the same."""

    first: int
    last: int
    lead: int


@dataclass(frozen=True)
class Effort:
    """How many lengths to try, when a cost is slow to compute.

    A scan tries each of the first `dense` lengths, then `per_doubling` lengths in each doubling,
    and up to `spare` more where the two costs are close.
    """

    dense: int
    per_doubling: int
    spare: int


def scanned_stretches(
    a: Callable[[int], float],
    b: Callable[[int], float],
    lengths: range,
    effort: Effort,
    progress: Callable[[int, int], None] | None = None,
) -> tuple[list[Stretch], int]:
    """Split `lengths` into stretches with one lead. Return them, and how many lengths were tried.

    A time never falls as the length grows. So where one side is faster at the end of a span than
    the other is at its start, it leads throughout the span. Other spans are bisected, the closest
    first, while the effort lasts. A span whose two ends have different leads is always bisected.
    """
    doublings = math.log2(max(len(lengths) / effort.dense, 1))
    far = np.geomspace(effort.dense, len(lengths), math.ceil(effort.per_doubling * doublings) + 1)
    samples = np.union1d(np.arange(effort.dense), far.round() - 1)
    samples = samples[samples < len(lengths)].astype(int).tolist()
    times: dict[int, tuple[float, float]] = {}  # by place in `lengths`

    def time(place: int) -> None:
        if progress is not None:
            progress(len(times), max(len(samples) + 10, len(times) + 5))
        times[place] = a(lengths[place]), b(lengths[place])

    def lead(place: int) -> int:
        first, second = times[place]
        return (first > second) - (first < second)

    def margin(low: int, high: int) -> float:
        """Return a score that is negative if the lead may change in a span; lower is likelier."""
        if lead(low) != lead(high):
            return -math.inf
        loser = int(lead(low) < 0)
        if not lead(low) or math.isinf(times[low][loser]):
            return 0
        return (times[low][loser] - 1) / max(times[high][1 - loser], 1) - 1  # a tie is a change

    for place in samples:
        time(place)
    spans = [(margin(*span), *span) for span in pairwise(samples)]
    heapq.heapify(spans)
    spare = effort.spare
    while spans and (spans[0][0] == -math.inf or (spans[0][0] < 0 and spare > 0)):
        closeness, low, high = heapq.heappop(spans)
        if high - low > 1:
            spare -= closeness > -math.inf
            time(middle := (low + high) // 2)
            for half in ((low, middle), (middle, high)):
                heapq.heappush(spans, (margin(*half), *half))
    runs = [list(places) for _, places in groupby(sorted(times), lead)]
    return [Stretch(lengths[run[0]], lengths[run[-1]], lead(run[0])) for run in runs], len(times)


def whole_changes(found: Sequence[Stretch]) -> tuple[int, ...]:
    """Return the first length of each new winner, and of each run of two or more ties."""
    return tuple(each.first for each in found[1:] if each.lead or each.first < each.last)


def interpolated(cost: Callable[[int], float]) -> Curve:
    """Return a piecewise linear curve through a cost that is defined only at whole lengths."""
    known = cache(cost)

    def at(length: float) -> float:
        low = known(math.floor(length))
        return low + (length % 1) * (known(math.ceil(length)) - low)

    return lambda lengths: np.array([at(length) for length in lengths], np.float64)


def stretches(a: Curve, b: Curve, scan: tuple[int, int] = FINE) -> list[Stretch]:
    """Return the stretches with one lead, by a scan and then bisection where samples differ.

    A lead that comes and goes between two samples is missed.
    """
    dense, per_doubling = scan
    count = round(per_doubling * math.log2(MAX_LENGTH / dense)) + 1
    lengths = np.union1d(np.arange(1, dense), np.geomspace(dense, MAX_LENGTH, count).round())
    leads = _leads(a, b, lengths)
    starts = [(1, int(leads[0]))]
    for at in np.flatnonzero(np.diff(leads)):
        low = int(lengths[at])
        while starts[-1][1] != leads[at + 1]:
            high, lead = int(lengths[at + 1]), int(leads[at + 1])
            while high - low > 1:
                middle = (low + high) // 2
                there = int(_leads(a, b, np.array([float(middle)]))[0])
                if there == starts[-1][1]:
                    low = middle
                else:
                    high, lead = middle, there
            starts.append((high, lead))
            low = high
    ends = [first - 1 for first, _ in starts[1:]] + [MAX_LENGTH]
    return [Stretch(first, last, lead) for (first, lead), last in zip(starts, ends, strict=True)]


def crossings(a: Curve, b: Curve, found: list[Stretch]) -> list[float]:
    """Return the length at each change of lead: where the curves cross, or the edge of a tie."""
    pairs = list(pairwise(found))
    lengths = {float(x.last if y.lead else y.first) for x, y in pairs if not x.lead * y.lead}
    swaps = [x for x, y in pairs if x.lead * y.lead]
    if swaps:
        low, leads = np.array([float(x.last) for x in swaps]), np.array([x.lead for x in swaps])
        for step in 0.5 ** np.arange(1, 41):
            low = low + step * (np.sign(a(low + step) - b(low + step)) == leads)
        lengths.update(round(float(length), 9) for length in low)
    return sorted(lengths)


def _leads(a: Curve, b: Curve, lengths: Floats) -> Floats:
    first, second = a(lengths), b(lengths)
    return np.where(np.isclose(first, second, rtol=1e-13, atol=0), 0.0, np.sign(first - second))
