"""Exact formulas of the ring, and the conditions on those that the patterns hold themselves."""

from sympy import Add, Min

from waferfold.perfmodel.formulas.exact import (
    IN_A_CORNER,
    Condition,
    Exact,
    Setting,
    longest,
    m,
    whole,
)
from waferfold.perfmodel.formulas.patterns import Pattern
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.expressions import Expr
from waferfold.perfmodel.model.symbols import B, H, W, g, l, o


def ring_time(setting: Setting, laps: int) -> Exact:
    """Return the time of the folded ring: two laps for an allreduce, and one for either half.

    A round is a message to a neighbour, and a gap. One chunk is on the slowest path all the way,
    and all but two links of a lap are one hop longer. Without full duplex, a PE's send must end
    before its receive can.
    """
    order = setting.sides if laps == 2 or setting.is_line else (H, W)
    sizes, lines = [B / order[0], B / setting.pes], []
    for pes, size in zip(order, sizes, strict=False):
        words = setting.span(size)
        wait = m(1) if setting.machine.full_duplex else longest(words, m(1))
        long_links = pes - 2 if laps == 1 else 2 * pes - (4 if _is_tiny(setting, pes) else 5)
        lines.append(laps * (pes - 1) * (words + wait + g) + l * long_links)
    time = o + Add(*lines) - g
    conditions = [
        Condition("the ring is folded, as in a plan"),
        setting.even_pieces,
        setting.duplex,
    ]
    for pes in order if laps == 2 else ():
        tiny = Condition(f"{pes} is 2 or 3", 3 - pes)
        conditions.append(
            tiny if _is_tiny(setting, pes) else Condition(f"{pes} is at least 4", pes - 4)
        )
    if price := setting.machine.descriptor_cycles:
        code = laps * setting.diameter * (g + price)
        text = f"a chunk has {price} words, or the rounds take g + {price} cycles on average"
        conditions.append(Condition(text, longest(B / setting.pes - price, time - o - code)))
    return Exact(time, tuple(conditions), words=setting.span(sizes[0]) if setting.is_line else None)


def pattern_time(pattern: Pattern, setting: Setting, is_built_in: bool) -> Exact | None:
    """Return the time that a pattern states. A user's own comes with no conditions."""
    grid = None if setting.is_line else setting.grid or Grid(2, 2)  # any rectangle
    if (time := pattern.exact_time(grid, setting.machine, setting.group_size)) is None:
        return None
    if not is_built_in:
        return Exact(time)
    if pattern.collective in ("gather", "scatter"):
        return Exact(time, (setting.even_pieces, IN_A_CORNER, *setting.whole_cycles))
    if pattern.collective in ("shift", "halo"):
        move = _shift if pattern.collective == "shift" else _halo
        return move(time, int(pattern.distance), setting).given(
            setting.duplex, *setting.whole_cycles
        )
    if pattern.name == "block-ring" and setting.is_line and setting.machine.full_duplex:
        conditions = [setting.even_pieces, setting.at_least(6), setting.duplex]
        return Exact(time, (*conditions, *setting.whole_cycles))
    many = Condition(f"B is a few times {setting.pes}")
    conditions = [setting.even_pieces] + [many] * (pattern.collective != "all-to-all")
    return Exact(time, (*conditions, setting.duplex), is_estimate=True)


def _shift(time: Expr, offset: int, setting: Setting) -> Exact:
    row, least = setting.sides[0], 2 * offset + (not setting.machine.full_duplex)
    fits = Condition(f"{row} is at least {least}", row - least)
    return Exact(time, (fits, Condition("it does not wrap, and has the colours for one round")))


def _halo(time: Expr, radius: int, setting: Setting) -> Exact:
    """Without full duplex, a PE that sits out a swap is early for the next, and holds it up."""
    conditions = [setting.at_least(2 * radius + 1)]
    if radius > 1 and not setting.machine.full_duplex:
        conditions.append(Condition("the vector takes at least l + K", setting.span(B) - m(1)))
    for side in () if setting.machine.full_duplex else setting.sides:
        is_odd = (setting.size_of(side) or 0) % 2
        if radius % 2:
            parity = "odd" if is_odd else "even"
            conditions.append(whole(f"{side} is {parity}", (side + is_odd) / 2))
        if is_odd or radius % 2 == 0:
            time += Min(setting.span(B), m(1), evaluate=False)
    return Exact(time, tuple(conditions))


def _is_tiny(setting: Setting, side: object) -> bool:
    return setting.size_of(side) in (2, 3)
