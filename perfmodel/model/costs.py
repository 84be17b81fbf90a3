"""The cycles that a cost model gives on a machine. Every search gets its costs from here.

The default model is written out in NumPy, so a plan does not wait for sympy to load. A test holds
it to the expressions in `cost_model.py`, which are imported only for a user's own model.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats

if TYPE_CHECKING:
    from waferfold.perfmodel.model.cost_model import CostModel


@dataclass(frozen=True)
class Costs:
    """A cost model bound to a machine. `own_model` is None for the default one.

    op_cycles: the cycles to combine a word. It counts only where that is slower than to move one
    """

    machine: Wafer
    own_model: CostModel | None = None
    op_cycles: float = 0

    def __post_init__(self) -> None:
        if self.op_cycles <= self.machine.word_cycles:
            object.__setattr__(self, "op_cycles", 0)
        if self.own_model is not None:
            from waferfold.perfmodel.model.cost_model import (
                DEFAULT_MODEL,
                as_cost_model,
                check_values,
            )

            check_values(as_cost_model(self.own_model))
            if self.own_model == DEFAULT_MODEL:
                object.__setattr__(self, "own_model", None)

    @property
    def model(self) -> CostModel:
        """The model as sympy expressions."""
        from waferfold.perfmodel.model.cost_model import as_cost_model

        return as_cost_model(self.own_model)

    @property
    def launch(self) -> float:
        if self.own_model is None:
            return float(self.machine.launch_cycles)
        return float(self._own("launch", least=0))

    @property
    def word(self) -> float:
        """The cycles that a word takes in a stream that is combined."""
        return self.op_cycles or self.machine.word_cycles

    @property
    def moving(self) -> Costs:
        """The costs of streams that no PE combines."""
        return replace(self, op_cycles=0) if self.op_cycles else self

    def span(self, words: ArrayLike) -> Floats:
        """Return the cycles that a stream's words take to pass a port. Steps last whole cycles."""
        # In floating point, 10 words of 1.1 cycles would take 12.
        return np.asarray(np.ceil(np.multiply(words, float(self.word)) - 1e-7) + 0.0)

    def gap(self, words: ArrayLike) -> Floats:
        """Return the cycles for which a PE idles after a step."""
        return self.step(words) - self.span(words)

    def latency(self, words: ArrayLike, hops: ArrayLike) -> Floats:
        """Return the cycles from the start of a send until the step that receives it can start."""
        if self.own_model is None:
            fixed = np.full(np.shape(words), self._through_a_pe)
            return np.asarray(fixed + np.multiply(hops, self.machine.hop_cycles), np.float64)
        span = self.span(words)
        return self._own("message", least=span, B=span, d=hops) - span

    def step(self, words: ArrayLike) -> Floats:
        """Return the cycles from the start of a PE's step to the start of its next."""
        span = self.span(words)
        if self.own_model is None:
            return span + self.machine.gap_cycles
        return self._own("step", least=span, B=span)

    def five_term(
        self,
        words: int,
        depth: ArrayLike,
        distance: ArrayLike,
        energy: ArrayLike,
        contention: ArrayLike,
        links: ArrayLike,
    ) -> Floats:
        """Return the five-term model's cycles."""
        terms = depth, distance, energy, contention, links
        D, L, E, C, N = (np.asarray(term, np.float64) for term in terms)
        E, C = E * self.word, C * self.word
        if self.own_model is None:
            busiest = np.maximum(C, E / N + self.machine.hop_cycles * L)
            return np.asarray(busiest + self._through_a_pe * D)
        return self._own("five_term", least=0, B=words * self.word, D=D, L=L, E=E, C=C, N=N)

    def terms(
        self, words: int, depth: int, distance: int, energy: int, contention: int, links: int
    ) -> FiveTerms:
        """Return the counted terms with their cost. All are zero if no link is used."""
        if not links:
            return FiveTerms()
        counts = int(depth), int(distance), int(energy), int(contention), int(links)
        return FiveTerms(*counts, float(self.five_term(words, *counts)))

    @property
    def _through_a_pe(self) -> float:
        """K in the formulas: down the ramp, one cycle in the PE, and up again."""
        return 2 * self.machine.ramp_cycles + 1.0

    def _own(self, name: str, least: ArrayLike, **values: ArrayLike) -> Floats:
        from waferfold.perfmodel.model.cost_model import model_cycles

        return model_cycles(self.model, name, self.machine, values, least)
