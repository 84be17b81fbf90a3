"""The five-term model in seconds, for networks between chips."""

from collections.abc import Callable
from functools import cache

import sympy

from waferfold.perfmodel.model.cost_model import DEFAULT_MODEL
from waferfold.perfmodel.model.symbols import T_R, C, D, E, L, N, l


def five_term_seconds(
    *,
    depth: float,
    distance: float,
    energy: float,
    contention: float,
    links: float,
    bytes_per_second: float,
    hop_seconds: float,
    step_seconds: float,
) -> float:
    """Evaluate the wafer's five-term expression in seconds, with energy and contention in bytes.

    `hop_seconds` stands for l, and `step_seconds` for K: the cost of passing through a node.
    """
    sent = energy / bytes_per_second, contention / bytes_per_second
    return _compiled()(depth, distance, *sent, links, hop_seconds, step_seconds) if links else 0.0


@cache
def _compiled() -> Callable[..., float]:
    step = sympy.Symbol("step")
    with_step = DEFAULT_MODEL.five_term.xreplace({T_R: (step - 1) / 2})
    compiled: Callable[..., float] = sympy.lambdify((D, L, E, C, N, l, step), with_step, "math")
    return compiled
