"""The one selector: it chooses among algorithms, and costs a plan's rivals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from waferfold.autogen.algorithms.entry import Traits
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST, applying, meant_by, serving
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.errors import NotApplicableError

Outcome = float | str  # an algorithm's cycles, or the reason that it does not apply


@dataclass(frozen=True)
class Alternative:
    """An algorithm that serves the request, and its cycles under exact timing."""

    algorithm: str
    cycles: float


@dataclass(frozen=True)
class Choice:
    """An algorithm's recipe. `tried` has the outcomes that were found on the way to it."""

    algorithm: str
    traits: Traits
    recipe: Recipe
    tried: Mapping[str, Outcome] = field(default_factory=dict)


def choose_algorithm(request: Request, costs: Costs, algorithm: str = BEST) -> Choice:
    """The named algorithm's recipe, or the fastest of all that apply."""
    if algorithm == BEST:
        return choose_fastest(request, costs, applying(request.collective, request.scope))
    name, serve = meant_by(algorithm, request.collective), serving(request.collective)
    if name not in serve:
        raise NotApplicableError(
            f"{name} does not apply to {request.collective}: {ALGORITHMS[name].why_not}. "
            f"Choose from: {', '.join([BEST, *serve])}."
        )
    recipe, outcome = _try(name, request, costs)
    if recipe is None:
        raise NotApplicableError(f"{name} does not apply: {outcome}. Try best.")
    return Choice(name, ALGORITHMS[name].traits, recipe, {name: outcome})


def choose_fastest(request: Request, costs: Costs, names: Iterable[str]) -> Choice:
    """Of two that tie, the earlier. One that is sure to lose is not built."""
    tried: dict[str, Outcome] = {}
    best, least = None, float("inf")
    for name in names:
        entry = ALGORITHMS[name]
        if entry.at_least is None or entry.at_least(request, costs) < least:
            recipe, outcome = _try(name, request, costs)
            tried[name] = outcome
            if recipe is not None and float(outcome) < least:
                best, least = Choice(name, entry.traits, recipe, tried), float(outcome)
    if best is None:
        raise NotApplicableError(
            f"no algorithm has a nested fan-in of {request.cap} here. Raise the cap."
        )
    return best


def cost_rivals(
    request: Request, costs: Costs, known: Mapping[str, Outcome]
) -> tuple[tuple[Alternative, ...], dict[str, str]]:
    """The algorithms that apply, from the fastest, and the reasons that the others do not.

    Those in `known` are not costed again, and are listed whether or not they are in the table.
    """
    wanted = {*applying(request.collective, request.scope), *known}
    names = [name for name in dict.fromkeys([*ALGORITHMS, *known]) if name in wanted]
    found = {n: known[n] if n in known else _try(n, request, costs)[1] for n in names}
    alternatives = (Alternative(n, float(c)) for n, c in found.items() if not isinstance(c, str))
    left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
    return tuple(sorted(alternatives, key=lambda alternative: alternative.cycles)), left_out


def _try(name: str, request: Request, costs: Costs) -> tuple[Recipe | None, Outcome]:
    try:
        recipe = ALGORITHMS[name].recipe(request, costs)
        return recipe, float(recipe.cycles(costs, request.words))
    except NotApplicableError as reason:
        return None, str(reason).removesuffix(".")
