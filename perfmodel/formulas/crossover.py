"""Where the cheaper of two costs changes, as the length B grows.

A *lead* is -1 where the first cost is lower, 1 where the second is, and 0 where they tie.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise, product

import numpy as np
import sympy

from waferfold.perfmodel.machine.vector import MAX_LENGTH
from waferfold.perfmodel.model.expressions import Expr
from waferfold.perfmodel.model.symbols import B, P
from waferfold.support.arrays import Floats

Curve = Callable[[Floats], Floats]

MAX_PIECES = 8
# Lengths to try: every one up to the first number, then the second number of them in each doubling.
FINE, COARSE = (65_536, 256), (64, 8)


@dataclass(frozen=True)
class Stretch:
    """Whole lengths from `first` to `last`, over which the lead stays the same."""

    first: int
    last: int
    lead: int


@dataclass(frozen=True)
class Case:
    """The costs meet at `length` if `condition` holds.

    `lead_above` is the lead just past it. It is None where it depends on P, and is then the sign
    of `slope`.
    """

    length: Expr
    condition: Expr
    slope: Expr
    lead_above: int | None


@dataclass(frozen=True)
class Solution:
    """Every length at which two costs are equal.

    If there is none, `lead` is the lead at every length, where that is known. `gap` is the first
    cost minus the second, if that does not depend on B.
    """

    cases: tuple[Case, ...]
    lead: int | None = None
    gap: Expr | None = None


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


def solve(a: Expr, b: Expr, *, factor: bool) -> Solution | None:
    """Solve a = b for B. Return None unless both are piecewise linear in B.

    Each pair of linear pieces meets once, and the meeting counts if both pieces apply there.
    `factor` tidies the answer, which can be very slow on arbitrary expressions.
    """
    pieces = _linear_pieces(a), _linear_pieces(b)
    if pieces[0] is None or pieces[1] is None:
        return None
    if a == b:
        return Solution((), 0)
    tidy = _factored if factor else lambda expression: expression
    if not (a - b).has(B):
        return Solution((), _sign(tidy(a - b), factor), tidy(a - b))
    cases, leads = [], set()
    for (first, first_needs), (second, second_needs) in product(pieces[0], pieces[1]):
        slope, offset = tidy((first - second).diff(B)), tidy((first - second).xreplace({B: 0}))
        if offset.has(sympy.nan, sympy.zoo):
            return None
        rises, starts = _sign(slope, factor), _sign(offset, factor)
        if rises == 0 or (rises is not None and starts in (0, rises)):
            leads.add(rises or starts)  # the lines are parallel, or diverge from B = 0
            continue
        leads.add(None)
        length = tidy(-offset / slope)
        margins = [tidy(need.xreplace({B: length})) for need in (*first_needs, *second_needs)]
        signs = [_sign(margin, factor) for margin in margins]
        if -1 in signs:
            continue
        needs = [_non_negative(m, factor) for m, s in zip(margins, signs, strict=True) if s is None]
        if _sign(length, factor) != 1:
            needs.append(sympy.Gt(length, 0, evaluate=False))
        cases.append(Case(length, sympy.And(*needs), slope, rises))
    return Solution(tuple(cases), leads.pop() if len(leads) == 1 else None)


def _leads(a: Curve, b: Curve, lengths: Floats) -> Floats:
    first, second = a(lengths), b(lengths)
    return np.where(np.isclose(first, second, rtol=1e-13, atol=0), 0.0, np.sign(first - second))


def _linear_pieces(time: Expr) -> list[tuple[Expr, list[Expr]]] | None:
    """Return the linear pieces of a time, or None if it is not linear or has too many pieces.

    Each piece comes with its margins: expressions that are all non-negative where it applies.
    """
    lines: list[tuple[Expr, list[Expr]]] = []
    todo: list[tuple[Expr, list[Expr]]] = [(time, [])]
    while todo:
        piece, needs = todo.pop()
        kinks = [k for k in piece.atoms(sympy.Max, sympy.Min) if k.has(B)]
        if not kinks:
            if not all(_is_linear(part) for part in (piece, *needs)):
                return None
            lines.append((piece, needs))
            continue
        kink = min(kinks, key=sympy.default_sort_key)
        side = 1 if kink.func is sympy.Max else -1
        for winner in kink.args:
            margins = [side * (winner - rival) for rival in kink.args if rival != winner]
            todo.append((piece.xreplace({kink: winner}), needs + margins))
        if len(lines) + len(todo) > MAX_PIECES:
            return None
    return lines


def _is_linear(part: Expr) -> bool:
    if part == B or not part.has(B):
        return True
    varying = [inner for inner in part.args if inner.has(B)]
    return (part.is_Add or (part.is_Mul and len(varying) == 1)) and all(map(_is_linear, varying))


def _factored(expression: Expr) -> Expr:
    """Factor an expression, in sqrt P too, so that P - 1 cancels against sqrt P - 1."""
    if not expression.has(sympy.sqrt(P)):
        return sympy.factor(expression)
    root, ln = sympy.Dummy(positive=True), sympy.Dummy(positive=True)
    factored = sympy.factor(expression.xreplace({sympy.log(P): ln, P: root**2}))
    return factored.xreplace({ln: sympy.log(P), root: sympy.sqrt(P)})


def _sign(expression: Expr, factor: bool) -> int | None:
    """Return the sign that an expression has for every P above 1, or None if sympy cannot tell."""
    ln, excess = sympy.Dummy(positive=True), sympy.Dummy(positive=True)
    shifted = expression.xreplace({sympy.log(P): ln, P: (1 + excess) ** 2})
    if factor:
        shifted = sympy.factor(shifted)
    return (
        0 if shifted.is_zero else 1 if shifted.is_positive else -1 if shifted.is_negative else None
    )


def _non_negative(margin: Expr, factor: bool) -> Expr:
    """Return the condition `margin >= 0`, without the factors whose sign is known."""
    signs = {part: _sign(part, factor) for part in sympy.Mul.make_args(margin)}
    rest = sympy.Mul(*(part for part, sign in signs.items() if sign is None))
    relation = sympy.Le if list(signs.values()).count(-1) % 2 else sympy.Ge
    return relation(rest, 0, evaluate=False)
