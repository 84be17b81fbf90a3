"""Exact formulas of the fixed trees, of the flood, and of a gather or a scatter by a star.

A reduce ends one vector's words after its root begins its last step, so each formula finds that
*start*. On a rectangle the rows go first. The PEs of the root's column then still have a step to
finish, all but those that only pass their row's sum on as it forms.
"""

from collections.abc import Callable
from dataclasses import replace

from sympy import Add, Integer, Min, Rational, Symbol, ceiling, floor, log, sqrt

from waferfold.perfmodel.formulas.exact import (
    IN_A_CORNER,
    Condition,
    Exact,
    Setting,
    longest,
    m,
    root_with,
    then_flood,
    whole,
)
from waferfold.perfmodel.model.expressions import Expr, substitute
from waferfold.perfmodel.model.symbols import B, H, K, P, S, g, l, o

# A line's start, given its PEs, a step with its gap, and when a PE can take in its neighbour's sum.
_Line = Callable[[Setting, Expr, Expr, Expr], Exact]


def _chain(_: Setting, pes: Expr, step: Expr, first: Expr) -> Exact:
    return Exact((pes - 1) * m(1) if first == m(1) else first + (pes - 2) * m(1))


def _star(_: Setting, pes: Expr, step: Expr, first: Expr) -> Exact:
    """The root is either never idle after its first stream, or waits for its last."""
    return Exact(longest(first + (pes - 2) * step, m(pes - 1)))


def _binomial(_: Setting, pes: Expr, step: Expr, first: Expr) -> Exact:
    """Level j takes the longer of a step and 2^j hops. The step is the longer on J levels."""
    levels, slow = log(pes, 2) - 1, _indexed("J", pes)
    late, nearest = (0, 1) if first == m(1) else (first, 0)  # so that like terms are one term
    hops = pes + nearest - 2 ** (slow + 1)
    start = late + slow * step + (levels + nearest - slow) * K + l * hops
    count = Min(levels, floor(log(longest(1, (step - K) / l), 2)), evaluate=False)
    regimes = (
        (first + levels * step, (step - m(pes / 2),)),
        (substitute(start, {slow: 0}), (m(2) - step,)),
        (start, (step - m(2**slow), m(2 ** (slow + 1)) - step, levels - 1 - slow)),
    )
    power = whole(f"{pes} is a power of two", log(pes, 2))
    return Exact(start, (power,), {slow: count}, regimes=regimes)


def _two_phase(setting: Setting, pes: Expr, step: Expr, first: Expr) -> Exact:
    """The second leader waits for its own section or for the first. The others wait for no step."""
    size, known = _indexed("S", pes), setting.size_of(pes)
    if setting.group_size:
        size, where = S, {S: Integer(setting.group_size)}
    elif known is None or (known**0.5).is_integer():
        size, where = sqrt(pes), {}
    else:
        where = {size: floor(sqrt(pes) + Rational(1, 2))}
    sections = ceiling(pes / size) if where else size
    section = _chain(setting, size, step, first).time
    start = section + longest(step, m(size)) + (sections - 2) * K + l * (pes - 2 * size)
    fits = Condition(f"{size} is from 2 to {pes}/2", -longest(2 - size, 2 * size - pes))
    return Exact(start, (fits,) if where else (whole(f"{pes} is a square", size),), where)


_LINES: dict[str, _Line] = {
    "chain": _chain,
    "star": _star,
    "tree": _binomial,
    "two-phase": _two_phase,
}
TREES = (*_LINES, "snake", "best-snake")


def tree_time(name: str, setting: Setting, floods: bool) -> Exact:
    """Return the time of a reduce by one of `TREES`, and of the flood after it if it `floods`."""
    words, reach = setting.span(B), setting.diameter
    step = words + g
    if name == "best-snake":
        odd = [whole(f"{side} is odd", (side + 1) / 2) for side in setting.sides]
        centre = Condition("the root is the PE in the centre")
        found, reach = Exact((setting.pes - 1) * m(1) / 2 + step, (*odd, centre)), reach / 2
    elif name == "snake":
        found = Exact((setting.pes - 1) * m(1), (IN_A_CORNER,))
    else:
        found = _x_y(_LINES[name], setting, step).given(IN_A_CORNER)
    regimes = tuple((o + words + start, margins) for start, margins in found.regimes)
    reduce = replace(found, time=o + words + found.time, words=words, regimes=regimes)
    return then_flood(reduce, setting, reach) if floods else reduce


def flood_time(setting: Setting, reach: int | None = None) -> Exact:
    """`reach` is the hops to the farthest PE, if a root was given."""
    words, hops = setting.span(B), setting.diameter if reach is None else reach
    return Exact(o + words + m(hops), (root_with(reach),), words=words)


def star_of_pieces_time(setting: Setting) -> Exact:
    """A gather is a star on each row's pieces, a gap, and a star on the rows' shares."""
    sizes = [setting.span(B / setting.pes), setting.span(B / H)]
    lines = [
        words + _star(setting, pes, words + g, m(1)).time
        for pes, words in zip(setting.sides, sizes, strict=False)
    ]
    time = o + Add(*lines) + g * (len(lines) - 1)
    conditions = setting.even_pieces, IN_A_CORNER
    return Exact(time, conditions, words=sizes[0] if setting.is_line else None)


def _x_y(line: _Line, setting: Setting, step: Expr) -> Exact:
    rows = line(setting, setting.sides[0], step, m(1))
    if setting.is_line:
        return rows
    column = line(setting, H, step, longest(step, m(1)))
    where = {**rows.where, **column.where}
    return Exact(rows.time + column.time, rows.conditions + column.conditions, where)


def _indexed(name: str, side: Expr) -> Expr:
    return (
        S
        if (name, side) == ("S", P)
        else Symbol(name if side == P else f"{name}_{side}", nonnegative=True)
    )
