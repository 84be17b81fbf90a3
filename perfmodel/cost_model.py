"""The two cost models, as sympy expressions, and their binding to a machine.

The *five-term model* (Luczynski et al., HPDC 2024) costs a pattern from its depth, distance,
energy, contention and links. *Exact timing* follows each stream, from the cost of one message and
of one step. Every search gets its costs from `Costs`, which gives these expressions' values.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike
from sympy import Max

from waferfold.perfmodel.expressions import Expr, ExprLike, as_expression, evaluate
from waferfold.perfmodel.symbols import T_R, B, C, D, E, K, L, N, d, g, l, o
from waferfold.perfmodel.wafer import Wafer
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

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.CostModel(message="B + 3*d + K").message
    B + 2*T_R + 3*d + 1
    """

    five_term: ExprLike = Max(C, E / N + l * L, evaluate=False) + K * D
    message: ExprLike = B + d * l + K
    step: ExprLike = B + g
    launch: ExprLike = o

    def __post_init__(self) -> None:
        for name, own in _SYMBOLS_BY_FIELD.items():
            allowed = (*own, *MACHINE_SYMBOLS)
            checked = as_expression(f"the cost model's {name}", getattr(self, name), allowed)
            object.__setattr__(self, name, checked)

    def to_dict(self) -> dict[str, str]:
        """Return each formula as text, by its name."""
        return {field.name: str(getattr(self, field.name)) for field in fields(self)}


DEFAULT_MODEL = CostModel()


@dataclass(frozen=True)
class FiveTerms:
    """The five terms counted on an algorithm, and the cycles that the model gives for them."""

    depth: int = 0
    distance: int = 0
    energy: int = 0
    contention: int = 0
    links: int = 0
    cycles: float = 0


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


@dataclass(frozen=True)
class Costs:
    """A cost model bound to a machine.

    The default model's exact timing is also written out in NumPy, which is faster than evaluating
    its expressions.
    """

    machine: Wafer
    model: CostModel = DEFAULT_MODEL

    @property
    def launch(self) -> float:
        if self.model is DEFAULT_MODEL:
            return float(self.machine.launch_cycles)
        return float(self._value("launch", {}, least=0))

    def latency(self, words: ArrayLike, hops: ArrayLike) -> Floats:
        """Return the cycles from the start of a send until the step that receives it can start."""
        if self.model is DEFAULT_MODEL:
            fixed = np.full(np.shape(words), 2 * self.machine.ramp_cycles + 1.0)
            return np.asarray(fixed + np.multiply(hops, self.machine.hop_cycles), np.float64)
        whole = self._value("message", {B: words, d: hops}, least=words)
        return np.asarray(whole - np.asarray(words), np.float64)

    def step(self, words: ArrayLike) -> Floats:
        if self.model is DEFAULT_MODEL:
            return np.asarray(np.add(words, self.machine.gap_cycles), np.float64)
        return self._value("step", {B: words}, least=words)

    def five_term(
        self,
        words: int,
        depth: ArrayLike,
        distance: ArrayLike,
        energy: ArrayLike,
        contention: ArrayLike,
        links: ArrayLike,
    ) -> Floats:
        values = {B: words, D: depth, L: distance, E: energy, C: contention, N: links}
        return self._value("five_term", values, least=0)

    def terms(
        self, words: int, depth: int, distance: int, energy: int, contention: int, links: int
    ) -> FiveTerms:
        """Return the counted terms with their cost. All are zero if no link is used."""
        if not links:
            return FiveTerms()
        counts = int(depth), int(distance), int(energy), int(contention), int(links)
        return FiveTerms(*counts, float(self.five_term(words, *counts)))

    def _value(self, name: str, values: dict[Expr, ArrayLike], least: ArrayLike) -> Floats:
        expression = getattr(self.model, name)
        cycles = evaluate(expression, {**machine_values(self.machine), **values})
        if not np.all(np.isfinite(cycles) & (cycles >= np.asarray(least))):
            bound = "B, since a PE moves one word a cycle" if name in ("message", "step") else "0"
            raise InputError(
                f"the cost model's {name}, {expression}, must be finite and at least {bound}."
            )
        return cycles
