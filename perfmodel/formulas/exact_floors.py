"""The floor of each collective as a formula. docs/concepts/floors.md has the proofs.

A floor is the largest of several bounds. A bound that never exceeds another is left out here.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from sympy import Max, Mul, Symbol, ceiling, exp, floor, log

from waferfold.perfmodel.formulas.exact import (
    IN_A_CORNER,
    Condition,
    Exact,
    Setting,
    longest,
    m,
    root_with,
)
from waferfold.perfmodel.model.expressions import Expr
from waferfold.perfmodel.model.symbols import B, C, P, S, g, l, o

_RATE, _LAST_ADDS = Symbol("r", positive=True), Symbol("n", positive=True)
_MEANINGS = {
    _RATE: "the root of exp(-r*K) + exp(-r*(g + {w})) = 1, which has no closed form",
    C: "the largest of exp(-r*j*K)*(1 + exp(-r*l) + ... + exp(-r*l*j)), over j with "
    "j*(l + K) <= g + {w} and j < {pes}",
}
_TYPESET = {
    _RATE: r"\text{{the root of }} e^{{-r K}} + e^{{-r (g + {w})}} = 1",
    C: r"\text{{the largest }} e^{{-r j K}} \sum_{{i=0}}^{{j}} e^{{-r l i}} "
    r"\text{{ with }} j (l + K) \le g + {w},\ j < {pes}",
}


def floor_time(collective: str, setting: Setting, reach: int | None = None) -> Exact | None:
    """`reach` is a shift's offset, a halo's radius, or the hops from a broadcast's given root.

    An exchange has no formula, since its floor depends on its list of moves.
    """
    if collective not in _BOUNDS:
        return None
    found = _BOUNDS[collective](setting, reach)
    if not setting.word.is_Integer:  # a word that takes part of a cycle may begin in the one before
        return replace(found, time=o + floor(found.time))
    return replace(found, time=o + (ceiling(found.time) if found.values else found.time))


def _broadcast(setting: Setting, reach: int | None) -> Exact:
    return Exact(
        setting.word * B + m(setting.diameter if reach is None else reach), (root_with(reach),)
    )


def _reduce(setting: Setting, _: int | None) -> Exact:
    return _with_last_gap(_sum(setting, B, _broadcast(setting, None)), setting)


def _allreduce(setting: Setting, _: int | None) -> Exact:
    pes, word = setting.pes, setting.word
    bounds = [_broadcast(setting, None).time, m(1) + g + word * ceiling(2 * B * (pes - 1) / pes)]
    if not setting.machine.full_duplex:
        bounds.append(word * B * (2 * pes - 1) / pes)
    conditions = Condition(f"{pes} is at least 3", pes - 3), setting.duplex
    return _sum(setting, B, Exact(_largest(*bounds), conditions))


def _gather(setting: Setting, _: int | None) -> Exact:
    return _pieces(setting).given(IN_A_CORNER)


def _all_gather(setting: Setting, _: int | None) -> Exact:
    return _with_turns(_pieces(setting), setting, B)


def _reduce_scatter(setting: Setting, _: int | None) -> Exact:
    return _with_last_gap(_sum(setting, B / setting.pes, _all_gather(setting, None)), setting)


def _all_to_all(setting: Setting, _: int | None) -> Exact:
    word, pieces = setting.word, _pieces(setting)
    cuts = [word * B * floor(side**2 / 4) / side + m(1) for side in setting.sides]
    return _with_turns(replace(pieces, time=_largest(*cuts, pieces.time, word * B)), setting, 2 * B)


def _shift(setting: Setting, reach: int | None) -> Exact:
    offset, row, words = reach or 1, setting.sides[0], setting.word * B
    fits = Condition(f"{row} is over {2 * offset}", row - 2 * offset - 1)
    found = Exact(
        _largest(words + m(offset), offset * words + m(1)), (fits, Condition("it does not wrap"))
    )
    return _with_turns(found, setting, 2 * B)


def _halo(setting: Setting, reach: int | None) -> Exact:
    radius, ring = reach or 1, 2 * len(setting.sides) * B
    time = _largest(setting.word * radius * ring + m(1), setting.word * ring + m(radius))
    return _with_turns(Exact(time, (setting.at_least(2 * radius + 1),)), setting, radius * ring + B)


def _pieces(setting: Setting) -> Exact:
    """All the other PEs' pieces pass a corner's port. On a row the farthest may come later."""
    piece = setting.word * B / setting.pes
    nearest = setting.word * B - piece + m(1)
    if setting.is_line:
        return Exact(_largest(nearest, piece + m(P - 1)), (setting.even_pieces,))
    long = Condition("a hop takes no longer than two pieces", 2 * piece - l)
    return Exact(nearest, (setting.even_pieces, long))


def _with_turns(found: Exact, setting: Setting, words: Expr) -> Exact:
    """Without full duplex, so many `words` take turns at one PE's ports."""
    if not setting.machine.full_duplex:
        found = replace(found, time=_largest(found.time, setting.word * words))
    return found.given(setting.duplex)


def _sum(setting: Setting, results: Expr, others: Exact) -> Exact:
    """Add the bound by depth: a corner takes in its `results` from S on, and no sooner."""
    weights = (((1 - exp(-_RATE * l * side)) / (1 - exp(-_RATE * l))) for side in setting.sides)
    first = l * setting.diameter + log(Mul(*weights) / C) / _RATE
    names = {"w": f"{setting.machine.word_cycles:g}", "pes": setting.pes}
    return replace(
        others,
        time=_largest(others.time, S + setting.word * results),
        where={S: first},
        parameters={symbol: text.format(**names) for symbol, text in _MEANINGS.items()},
        typeset={s: text.format(**names).replace("*", " ") for s, text in _TYPESET.items()},
        values=_rate_and_head_start(setting),
    )


def _with_last_gap(found: Exact, setting: Setting) -> Exact:
    """All but the last n adds of each word end a gap early, if there are more than n."""
    machine, pes = setting.machine, setting.pes
    where = {**found.where, _LAST_ADDS: ceiling((g + setting.word) / m(1))}
    last = math.ceil(
        (machine.gap_cycles + machine.word_cycles)
        / (machine.hop_cycles + 2 * machine.ramp_cycles + 1)
    )
    found = replace(found, where=where)
    if setting.grid and setting.grid.size <= last + 1:
        return found.given(Condition(f"{pes} is at most n + 1", _LAST_ADDS + 1 - pes))
    bound = m(1) + g + setting.word * ceiling(B * (pes - 1 - _LAST_ADDS) / pes)
    found = replace(found, time=_largest(found.time, bound))
    return found.given(Condition(f"{pes} is over n + 1", pes - _LAST_ADDS - 2))


def _rate_and_head_start(setting: Setting) -> dict[Expr, float]:
    """Return r and C on the machine."""
    from scipy.optimize import brentq

    machine = setting.machine
    hop, through = machine.hop_cycles, 2 * machine.ramp_cycles + 1
    turn = machine.gap_cycles + machine.word_cycles

    def excess(rate: float) -> float:
        return math.exp(-rate * through) + math.exp(-rate * turn) - 1

    rate = float(brentq(excess, 0, 1 / min(through, turn), xtol=1e-18, rtol=1e-15))
    most = int(turn / (hop + through)) + 1
    chains = (
        math.exp(-rate * through * j) * math.expm1(-rate * hop * (j + 1)) / math.expm1(-rate * hop)
        for j in range(min(most, setting.grid.size) if setting.grid else most)
    )
    return {_RATE: rate, C: max(chains)}


def _largest(*bounds: Expr) -> Expr:
    """Return one max of all the bounds, some of which may be maxima themselves."""
    parts = (each.args if isinstance(each, Max) else (each,) for each in bounds)
    return longest(*(bound for part in parts for bound in part))


_BOUNDS: dict[str, Callable[[Setting, int | None], Exact]] = {
    "reduce": _reduce,
    "broadcast": _broadcast,
    "allreduce": _allreduce,
    "reduce-scatter": _reduce_scatter,
    "all-gather": _all_gather,
    "scatter": _gather,
    "gather": _gather,
    "all-to-all": _all_to_all,
    "shift": _shift,
    "halo": _halo,
}
