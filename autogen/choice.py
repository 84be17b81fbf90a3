"""The choice among the algorithms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, applying, build_recipe, serving
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.errors import NotApplicableError


@dataclass(frozen=True)
class Alternative:
    """An algorithm that serves the request, and its cycles under exact timing."""

    algorithm: str
    cycles: float


@dataclass(frozen=True)
class Choice:
    """`alternatives` run from the fastest, and hold the chosen one. `left_out` gives reasons."""

    algorithm: str
    recipe: Recipe
    alternatives: tuple[Alternative, ...]
    left_out: dict[str, str]


def choose_algorithm(
    request: Request,
    costs: Costs,
    algorithm: str = "best",
    own: Recipe | None = None,
    *,
    alone: bool = False,
) -> Choice:
    """Cost every algorithm, and keep the one that was asked for: `own`, if it is given.

    `alone` spares the cost of a named algorithm's rivals.
    """
    if request.collective == "broadcast" and algorithm == "optimal":
        algorithm = "flood"  # it meets the floor
    builders: dict[str, Callable[[], Recipe]] = {
        name: partial(build_recipe, name, request, costs) for name in serving(request.collective)
    }
    if own is not None:
        builders[algorithm] = lambda: own
    if algorithm not in ("best", *builders):
        raise NotApplicableError(
            f"{algorithm} does not apply to {request.collective}: {ALGORITHMS[algorithm].why_not}. "
            f"Choose from: best, {', '.join(builders)}."
        )
    rivals = [] if alone and algorithm != "best" else applying(request.collective, request.scope)
    builders = {name: build for name, build in builders.items() if name in (algorithm, *rivals)}
    alternatives: list[Alternative] = []
    left_out: dict[str, str] = {}
    chosen: tuple[str, Recipe] | None = None
    for name, build in builders.items():
        try:
            recipe = build()
            cycles = recipe.cycles(costs, request.words)
        except NotApplicableError as reason:
            if name == algorithm:
                cure = " Try best." if own is None else ""
                raise NotApplicableError(f"{name} does not apply: {reason}.{cure}") from None
            left_out[name] = str(reason)
            continue
        fastest = all(cycles < other.cycles for other in alternatives)
        if name == algorithm or (algorithm == "best" and fastest):
            chosen = name, recipe
        alternatives.append(Alternative(name, float(cycles)))
    if chosen is None:
        raise NotApplicableError(
            f"no algorithm has a nested fan-in of {request.cap} here. Raise the cap."
        )
    alternatives.sort(key=lambda alternative: alternative.cycles)
    return Choice(*chosen, tuple(alternatives), left_out)
