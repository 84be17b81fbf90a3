"""The two cost models, as sympy expressions.

The *five-term model* (Luczynski et al., HPDC 2024) costs a pattern from its depth, distance,
energy, contention and links. *Exact timing* follows each stream, from the cost of one message and
of one step. `costs.py` gives these expressions' values on a machine.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Max

from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.expressions import Expr, ExprLike, as_expression, evaluate
from waferfold.perfmodel.model.own_symbols import SymbolsLike, declare, revalued
from waferfold.perfmodel.model.symbols import T_R, B, C, D, E, K, L, N, d, g, l, o
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError, quoted

MACHINE_SYMBOLS = (l, T_R, g, o)
_SYMBOLS_BY_FIELD = {"five_term": (D, L, E, C, N, B), "message": (B, d), "step": (B,), "launch": ()}


@dataclass(frozen=True)
class CostModel:
    """The formulas that cost a collective in cycles, for use in place of the default ones.

    Each is a sympy expression or its text. Besides its own symbols, each may use the machine's:
    `l`, `T_R`, `K`, `g` and `o` (see `symbols`).

    Parameters
    ----------
    five_term
        The time of a whole pattern, in `D`, `L`, `E`, `C`, `N` and `B`. Auto-Gen minimises it.
    message
        The time from the start of a send of `B` words to the end of their receipt, `d` hops away.
    step
        The time from the start of a PE's step on `B` words to the start of its next step.
    launch
        The time that is paid once for each collective.
    symbols
        Symbols of your own that the formulas use: their names, or a dict of their values. A sympy
        symbol need not be listed. They stay symbols in `formula` and `crossover`, and a plan needs
        a value for each, of 0 or more.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.CostModel(message="B + 3*d + K").message
    B + 2*T_R + 3*d + 1
    >>> turns = wf.CostModel(step="B + g + tau", symbols="tau")
    >>> wf.plan("reduce", 3, 60, algorithm="star", cost_model=turns.with_values(tau=10)).cycles
    220
    """

    five_term: ExprLike = Max(C, E / N + l * L, evaluate=False) + K * D
    message: ExprLike = B + d * l + K
    step: ExprLike = B + g
    launch: ExprLike = o
    symbols: SymbolsLike = ()

    def __post_init__(self) -> None:
        values, own = declare(self.symbols, (getattr(self, name) for name in _SYMBOLS_BY_FIELD))
        object.__setattr__(self, "symbols", values)
        for name, usual in _SYMBOLS_BY_FIELD.items():
            allowed = (*usual, *MACHINE_SYMBOLS, *own)
            checked = as_expression(f"the cost model's {name}", getattr(self, name), allowed)
            object.__setattr__(self, name, checked)

    def with_values(self, /, **values: float) -> "CostModel":
        """Return the same model, with values for symbols of your own.

        Parameters
        ----------
        **values
            Each symbol's value, by its name.
        """
        return replace(self, symbols=revalued(self.symbols, values, "the cost model"))

    def to_dict(self) -> dict[str, Any]:
        """Return each formula as text, by its name, and any `symbols` with their values."""
        formulas = {name: str(getattr(self, name)) for name in _SYMBOLS_BY_FIELD}
        return formulas | ({"symbols": dict(self.symbols)} if self.symbols else {})


DEFAULT_MODEL = CostModel()


def machine_values(machine: Wafer) -> dict[Expr, int]:
    """Return a machine's values for the symbols l, T_R, g and o."""
    return {
        l: machine.hop_cycles,
        T_R: machine.ramp_cycles,
        g: machine.gap_cycles,
        o: machine.launch_cycles,
    }


def as_cost_model(model: CostModel | None) -> CostModel:
    if not isinstance(model, CostModel | None):
        raise InputError(f"cost_model must be a CostModel, not {quoted(model)}.")
    return model or DEFAULT_MODEL


def check_values(model: CostModel) -> None:
    """Refuse a model that cannot give numbers, since a symbol of its own has no value."""
    if missing := [name for name, value in model.symbols if value is None]:
        example = ", ".join(f"{name}=1" for name in missing)
        raise InputError(
            f"the cost model has no value for {' or '.join(missing)}. "
            f"Give it as in model.with_values({example})."
        )


def model_cycles(
    model: CostModel, name: str, machine: Wafer, values: Mapping[str, ArrayLike], least: ArrayLike
) -> Floats:
    """Evaluate one of a model's formulas, given the `values` of its symbols by their names."""
    expression = getattr(model, name)
    own = {symbol: values[symbol.name] for symbol in _SYMBOLS_BY_FIELD[name]}
    cycles = evaluate(expression, {**machine_values(machine), **dict(model.symbols), **own})
    if not np.all(np.isfinite(cycles) & (cycles >= np.asarray(least))):
        bound = "B, the time of the words themselves" if name in ("message", "step") else "0"
        raise InputError(
            f"the cost model's {name}, {expression}, must be finite and at least {bound}."
        )
    return cycles
