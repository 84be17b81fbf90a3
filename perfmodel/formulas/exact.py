"""An *exact formula*: a time under exact timing, with the conditions under which it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import sympy
from sympy import Max, Rational, ceiling, floor, sympify

from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.cost_model import CostModel
from waferfold.perfmodel.model.expressions import Expr, ExprLike, substitute
from waferfold.perfmodel.model.printing import K_SYMBOL, in_k, in_ramps
from waferfold.perfmodel.model.symbols import B, H, K, P, W, d, g, l, o

# A time, and the margins that are all at least 0 where it applies.
Regime = tuple[Expr, tuple[Expr, ...]]


@dataclass(frozen=True)
class Condition:
    """It holds where `margin` is at least 0, and so always if it only says what was asked."""

    text: str
    margin: ExprLike = 0


@dataclass(frozen=True)
class Exact:
    """A time in cycles, with the launch.

    where:       symbols that shorten `time`, each with what it stands for
    parameters:  what each further symbol means, such as a count of chunks
    typeset:     the LaTeX of those meanings that are mathematics
    values:      the values of those that are known, as numbers or in other symbols
    words:       the cycles of the words of a step, if all steps are of one length
    regimes:     forms of `time` that are linear in B between their kinks, if it is not itself
    is_estimate: whether it only comes near to exact timing, even under its conditions
    """

    time: Expr
    conditions: tuple[Condition, ...] = ()
    where: Mapping[Expr, Expr] = field(default_factory=dict)
    parameters: Mapping[Expr, str] = field(default_factory=dict)
    typeset: Mapping[Expr, str] = field(default_factory=dict)
    values: Mapping[Expr, ExprLike] = field(default_factory=dict)
    words: Expr | None = None
    regimes: tuple[Regime, ...] = ()
    is_estimate: bool = False

    @property
    def expression(self) -> Expr:
        """The time, with all of `where` written out."""
        return self.written_out(self.time)

    @property
    def open_names(self) -> list[str]:
        """The parameters that are the user's to choose."""
        return [str(each) for each in self.parameters if each not in self.values]

    def written_out(self, expression: ExprLike) -> Expr:
        return substitute(sympify(expression, strict=True), self.where)

    def given(self, *conditions: Condition) -> "Exact":
        return replace(self, conditions=tuple(dict.fromkeys((*self.conditions, *conditions))))


@dataclass(frozen=True)
class Setting:
    """What decides the form of a formula. Without a grid it is for a row, or else a rectangle."""

    machine: Wafer
    grid: Grid | None = None
    is_line: bool = True
    group_size: int | None = None

    @property
    def sides(self) -> tuple[Expr, ...]:
        return (P,) if self.is_line else (W, H)

    @property
    def pes(self) -> Expr:
        return sympy.Mul(*self.sides)

    @property
    def diameter(self) -> Expr:
        return sympy.Add(*(side - 1 for side in self.sides))

    @property
    def word(self) -> Expr:
        return Rational(str(self.machine.word_cycles))

    def size_of(self, side: Expr) -> int | None:
        grid = self.grid
        return {P: grid.size, W: grid.width, H: grid.height}[side] if grid else None

    def span(self, words: Expr) -> Expr:
        """Return the cycles that a step's words take. A step lasts whole cycles."""
        return self.word * words if self.word.is_Integer else ceiling(self.word * words)

    def at_least(self, pes: int) -> Condition:
        names = " and ".join(map(str, self.sides))
        margin = -longest(*(pes - side for side in self.sides))
        return Condition(f"{names} {'is' if self.is_line else 'are'} at least {pes}", margin)

    @property
    def even_pieces(self) -> Condition:
        return divides(self.pes, B)

    @property
    def duplex(self) -> Condition:
        return Condition(
            f"the machine {'has' if self.machine.full_duplex else 'lacks'} full duplex"
        )

    @property
    def whole_cycles(self) -> tuple[Condition, ...]:
        """A condition that is worth stating only where it fails."""
        return () if self.word.is_Integer else (Condition("a word takes whole cycles", -1),)


IN_A_CORNER = Condition("the root is in a corner")


def root_with(reach: int | None) -> Condition:
    """A broadcast's root is in a corner, unless the hops to its farthest PE are given."""
    return IN_A_CORNER if reach is None else Condition(f"the farthest PE is {reach} from the root")


def m(hops: ExprLike) -> Expr:
    """Return the cycles from a PE to one that is so many hops away."""
    return hops * l + K


def longest(*times: ExprLike) -> Expr:
    return Max(*times, evaluate=False)


def whole(text: str, number: Expr) -> Condition:
    return Condition(text, floor(number) - number)


def divides(part: ExprLike, number: Expr) -> Condition:
    return whole(f"{part} divides {number}", number / part)


def then_flood(reduce: Exact, setting: Setting, hops: Expr) -> Exact:
    """Return the allreduce in which the root floods its sum over `hops` hops."""
    words = setting.span(B)
    flood = g + words + m(hops)
    return replace(
        reduce,
        time=reduce.time + flood,
        words=words if reduce.words == words else None,
        regimes=tuple((time + flood, margins) for time, margins in reduce.regimes),
    )


def delays_of(model: CostModel, words: Expr | None) -> dict[Expr, Expr] | None:
    """Return what l, K, g and o stand for under a model, or None if it has no such constants.

    A message must cost a fixed time for each hop. Unless all steps have the same `words`, neither
    that nor the rest may depend on the length.
    """
    latency, gap = (sympy.expand_mul(each - B) for each in (model.message, model.step))
    through, hop = latency.as_independent(d, as_Add=True)
    delays = {l: sympy.expand_mul(hop / d), K_SYMBOL: through, g: gap, o: model.launch}
    if delays[l].has(d) or (words is None and any(each.has(B) for each in delays.values())):
        return None
    return (
        {symbol: substitute(delay, {B: words}) for symbol, delay in delays.items()}
        if words
        else delays
    )


def with_delays(exact: Exact, delays: Mapping[Expr, Expr]) -> Exact:
    """Return the formula with other expressions for l, K, g and o."""

    def changed(expression: ExprLike) -> Expr:
        return in_ramps(substitute(in_k(sympify(expression, strict=True)), delays))

    return replace(
        exact,
        time=changed(exact.time),
        conditions=tuple(replace(each, margin=changed(each.margin)) for each in exact.conditions),
        where={symbol: changed(meaning) for symbol, meaning in exact.where.items()},
        regimes=tuple((changed(t), tuple(map(changed, margins))) for t, margins in exact.regimes),
    )
