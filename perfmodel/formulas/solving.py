"""Solving for the length B at which two times are equal, if both are linear between their kinks.

A *lead* is -1 where the first time is lower, 1 where the second is, and 0 where they tie.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product

import sympy

from waferfold.perfmodel.formulas.exact import Regime
from waferfold.perfmodel.model.expressions import Expr, substitute
from waferfold.perfmodel.model.printing import K_SYMBOL, in_k, in_ramps, lg, with_lg, without_lg
from waferfold.perfmodel.model.symbols import B, H, P, W, g, l

MAX_PIECES = 8
_OPAQUE = sympy.Max, sympy.Min, sympy.ceiling, sympy.floor, sympy.log, sympy.exp


@dataclass(frozen=True)
class Case:
    """The costs meet at `length` if `condition` holds.

    `lead_above` is the lead just past it. It is None where it depends on the symbols, and is then
    the sign of `slope`.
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


def solve(
    a: Sequence[Regime],
    b: Sequence[Regime],
    *,
    factor: bool,
    above: int,
    least: Mapping[str, int] | None = None,
) -> Solution | None:
    """Solve a = b for B, on lines of more than `above` PEs. Return None if either is not linear.

    Each pair of linear pieces meets once, and the meeting counts if both pieces apply there.
    `factor` tidies the answer, which can be very slow on arbitrary expressions. No symbol is
    negative, and `least` has any higher bounds, by name.
    """
    algebra = _Algebra(
        factor, above, {"K": 1, "l": 1, **(least or {})}, [time for time, _ in (*a, *b)]
    )
    ones, others = (
        [(algebra.inward(time), tuple(map(algebra.inward, needs))) for time, needs in side]
        for side in (a, b)
    )
    if ones == others:
        return Solution((), 0)
    if len(ones) == len(others) == 1 and not (gap := ones[0][0] - others[0][0]).has(B):
        return Solution((), algebra.sign(gap), algebra.outward(algebra.tidy(gap)))
    pieces = _linear_pieces(ones), _linear_pieces(others)
    if pieces[0] is None or pieces[1] is None:
        return None
    cases, leads, at_last = [], set(), None
    for (first, first_needs), (second, second_needs) in product(pieces[0], pieces[1]):
        slope, offset = map(algebra.tidy, _line(first - second))
        if offset.has(sympy.nan, sympy.zoo):
            return None
        rises, starts = algebra.sign(slope), algebra.sign(offset)
        if all(algebra.sign(_line(need)[0]) == 1 for need in (*first_needs, *second_needs)):
            at_last = starts if rises == 0 else rises  # both pieces apply to the longest vectors
        if rises == 0 or (rises is not None and starts in (0, rises)):
            leads.add(rises or starts)  # the lines are parallel, or diverge from B = 0
            continue
        leads.add(None)
        length = algebra.tidy(-offset / slope)
        margins = [algebra.tidy(substitute(n, {B: length})) for n in (*first_needs, *second_needs)]
        signs = [algebra.sign(margin) for margin in margins]
        if -1 in signs:
            continue
        needs = [algebra.relation(m) for m, s in zip(margins, signs, strict=True) if s is None]
        if algebra.sign(length) != 1:
            needs.append(algebra.relation(length, strictly=True))
        cases.append(
            Case(algebra.outward(length), sympy.And(*needs), algebra.outward(slope), rises)
        )
    if cases:
        return Solution(tuple(dict.fromkeys(cases)))
    return Solution((), leads.pop() if len(leads) == 1 and None not in leads else at_last or None)


class _Algebra:
    """Tidies expressions and finds their signs, with K and lg P each in one piece."""

    def __init__(
        self, factor: bool, above: int, least: Mapping[str, int], times: Sequence[Expr]
    ) -> None:
        self._factor, self._above, self._least = factor, above, least
        symbols = sorted({s for time in times for s in time.free_symbols}, key=sympy.srepr)
        # Two sides may each have their own symbol of one name.
        by_name = {symbol.name: symbol for symbol in symbols}
        self._merged = {s: by_name[s.name] for s in symbols if s != by_name[s.name]}

    def inward(self, expression: Expr) -> Expr:
        return with_lg(in_k(substitute(sympy.sympify(expression, strict=True), self._merged)))

    def outward(self, expression: Expr) -> Expr:
        return in_ramps(without_lg(self._by_constant(expression)))

    def _by_constant(self, expression: Expr) -> Expr:
        """Write each sum with one term for each of K, l and g, as in K (P - 2) + l P - g."""
        if not self._factor:
            return expression
        return sympy.Mul(
            *(
                sympy.collect(part, (K_SYMBOL, l, g)) if part.is_Add else part
                for part in sympy.Mul.make_args(expression)
            )
        )

    def tidy(self, expression: Expr) -> Expr:
        """Factor an expression, in sqrt P too, so that P - 1 cancels against sqrt P - 1."""
        if not self._factor:
            return expression
        hidden = {part: sympy.Dummy() for part in expression.atoms(lg, *_OPAQUE)}
        roots = {s: sympy.Dummy(positive=True) for s in (P, W, H) if expression.has(sympy.sqrt(s))}
        plain = substitute(expression, hidden | {size: root**2 for size, root in roots.items()})
        back = {dummy: part for part, dummy in hidden.items()}
        back |= {root: sympy.sqrt(size) for size, root in roots.items()}
        return _without_minus(substitute(sympy.factor(plain), back))

    def sign(self, expression: Expr) -> int | None:
        """Return the sign that an expression always has, or None if sympy cannot tell."""
        shift = {s: sympy.Dummy(nonnegative=True) for s in expression.free_symbols}
        for symbol in expression.free_symbols:
            if symbol.name in self._least:
                shift[symbol] += self._least[symbol.name]
            elif symbol in (P, W, H):
                shift[symbol] += self._above + 1
                if expression.has(sympy.sqrt(symbol)):
                    shift[symbol] = (math.isqrt(self._above) + sympy.Dummy(positive=True)) ** 2
                shift[lg(symbol)] = self._above.bit_length() - 1 + sympy.Dummy(positive=True)
            elif symbol.is_positive:
                shift[symbol] = sympy.Dummy(positive=True)
        for part in expression.atoms(lg, *_OPAQUE) - set(shift):
            shift[part] = sympy.Dummy(positive=part.is_positive or None)
        signs = []
        for part in sympy.Mul.make_args(substitute(expression, shift)):
            own = sympy.factor(part) if self._factor else part
            signs.append(
                0 if own.is_zero else 1 if own.is_positive else -1 if own.is_negative else None
            )
        return 0 if 0 in signs else None if None in signs else (-1) ** signs.count(-1)

    def relation(self, margin: Expr, strictly: bool = False) -> Expr:
        """Return `margin >= 0`, without the factors whose sign is known, and with no minus."""
        signs = {part: self.sign(part) for part in sympy.Mul.make_args(margin)}
        rest = sympy.Mul(*(part for part, sign in signs.items() if sign is None))
        rest *= (-1) ** list(signs.values()).count(-1)
        terms = sympy.Add.make_args(self._by_constant(rest))
        # A term whose own sign is known goes to the side on which it is positive.
        is_less = [self.sign(t) == -1 or t.could_extract_minus_sign() for t in terms]
        more = sympy.Add(*(t for t, minus in zip(terms, is_less, strict=True) if not minus))
        less = sympy.Add(*(_without_minus(-t) for t in compress(terms, is_less)))
        relation = sympy.Gt if strictly else sympy.Ge
        return relation(self.outward(more), self.outward(less), evaluate=False)


def _without_minus(product: Expr) -> Expr:
    """Return -a (b - c) as a (c - b)."""
    coefficient, factors = product.as_coeff_mul()
    sums = [part for part in factors if part.is_Add]
    mixed = [s for s in sums if any(term.could_extract_minus_sign() for term in s.args)]
    if coefficient > 0 or not mixed:
        return product
    turned = max(mixed, key=sympy.count_ops)
    return sympy.Mul(-coefficient, -turned, *(part for part in factors if part != turned))


def _line(time: Expr) -> tuple[Expr, Expr]:
    """Return the slope of a time that is linear in B, and its value at 0."""
    return time.diff(B), substitute(time, {B: 0})


def _linear_pieces(regimes: Sequence[Regime]) -> list[Regime] | None:
    """Return the linear pieces of a time, or None if it is not linear or has too many pieces."""
    lines, todo = list[Regime](), list(regimes)
    while todo:
        piece, needs = todo.pop()
        kinks = [
            k for part in (piece, *needs) for k in part.atoms(sympy.Max, sympy.Min) if k.has(B)
        ]
        if not kinks:
            if not all(_is_linear(part) for part in (piece, *needs)):
                return None
            lines.append((piece, needs))
            continue
        kink = min(kinks, key=sympy.default_sort_key)
        side = 1 if kink.func is sympy.Max else -1
        for winner in kink.args:
            margins = [side * (winner - rival) for rival in kink.args if rival != winner]
            kept = (substitute(need, {kink: winner}) for need in needs)
            todo.append((substitute(piece, {kink: winner}), (*kept, *margins)))
        if len(lines) + len(todo) > MAX_PIECES:
            return None
    return lines


def _is_linear(part: Expr) -> bool:
    if part == B or not part.has(B):
        return True
    varying = [inner for inner in part.args if inner.has(B)]
    return (part.is_Add or (part.is_Mul and len(varying) == 1)) and all(map(_is_linear, varying))
