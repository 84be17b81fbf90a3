"""The one selector: it chooses among algorithms, and costs a plan's rivals.

An algorithm counts only with a recipe that the routers can run within the request's budget.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from waferfold.autogen.algorithms.entry import Algorithm, Traits
from waferfold.autogen.algorithms.recipe import Recipe, fastest_recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST, applying, meant_by, serving
from waferfold.autogen.budget import STATIC, UnroutableError
from waferfold.autogen.ir.program import FabricProgram
from waferfold.autogen.lowering.resources import (
    resources_of,
    sample_program,
    surely_fits,
    thinning_is_exact,
)
from waferfold.autogen.lowering.samples import is_thinned
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.errors import NotApplicableError

Outcome = float | str  # an algorithm's cycles, or the reason that it does not apply


class DeclinedError(NotApplicableError):
    """A named algorithm has no recipe for a request."""

    def __init__(self, algorithm: str, reason: str) -> None:
        super().__init__(algorithm, reason)
        self.algorithm, self.reason = algorithm, reason

    def __str__(self) -> str:
        return f"{self.algorithm} does not apply: {self.reason}. Try best."


@dataclass(frozen=True)
class Alternative:
    """An algorithm that serves the request, and its cycles under exact timing."""

    algorithm: str
    cycles: float


@dataclass(frozen=True)
class Choice:
    """An algorithm's recipe. `tried` has the outcomes that were found on the way to it, and
    `sample` its program, if that had to be routed."""

    algorithm: str
    traits: Traits
    recipe: Recipe
    tried: Mapping[str, Outcome] = field(default_factory=dict)
    sample: FabricProgram | None = None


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
    tried: dict[str, Outcome] = {}
    if (choice := _fastest(request, costs, [name], tried)) is None:
        raise DeclinedError(name, str(tried[name]))
    return choice


def choose_fastest(request: Request, costs: Costs, names: Iterable[str]) -> Choice:
    """Of two that tie, the leaner, and then the earlier. One that is sure to lose is not built."""
    if (choice := _fastest(request, costs, list(names), {})) is None:
        raise NotApplicableError(
            f"no algorithm has a nested fan-in of {request.cap} here. Raise the cap."
        )
    return choice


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


def _fastest(
    request: Request, costs: Costs, names: list[str], tried: dict[str, Outcome]
) -> Choice | None:
    """The race is judged on samples of the PEs. Where those may mislead, the winner is then routed
    on every PE, and if it does not fit after all, the race is run again on every PE."""
    choice = _race(request, costs, names, tried, thin=True)
    if (
        choice is None
        or thinning_is_exact(request, choice.recipe, costs.machine)
        or not is_thinned(choice.recipe, request.words)
    ):
        return choice
    try:
        return replace(choice, sample=sample_program(request, choice.recipe, costs.machine, False))
    except UnroutableError:
        return _race(request, costs, names, tried, thin=False)


def _race(
    request: Request, costs: Costs, names: list[str], tried: dict[str, Outcome], thin: bool
) -> Choice | None:
    fastest, least = list[Choice](), float("inf")
    for name in names:
        entry = ALGORITHMS[name]
        if entry.at_least is not None and entry.at_least(request, costs) > least:
            continue
        recipe, tried[name] = _try(name, request, costs, thin)
        if recipe is None or float(tried[name]) > least:
            continue
        if float(tried[name]) < least:
            fastest, least = [], float(tried[name])
        if all(recipe.stages != other.recipe.stages for other in fastest):
            fastest.append(Choice(name, entry.traits, recipe, tried))
    if len(fastest) < 2 or request.budget is None:
        return next(iter(fastest), None)
    programs = [sample_program(request, each.recipe, costs.machine, thin) for each in fastest]
    takes = [resources_of(program, request.vector).scarcest_first for program in programs]
    return fastest[takes.index(min(takes))]


def _try(
    name: str, request: Request, costs: Costs, thin: bool = True
) -> tuple[Recipe | None, Outcome]:
    try:
        recipe = _routable_recipe(name, request, costs, thin)
        return recipe, float(recipe.cycles(costs, request.words))
    except NotApplicableError as reason:
        return None, str(reason).removesuffix(".")


def _routable_recipe(name: str, request: Request, costs: Costs, thin: bool) -> Recipe:
    """The algorithm's own recipe if it fits the budget, and else the fastest plainer one."""
    entry, refused = ALGORITHMS[name], dict[object, str]()

    def built(build: Callable[[], Recipe]) -> Recipe:
        recipe = build()
        if surely_fits(request, recipe, costs.machine):
            return recipe
        if recipe.stages not in refused:
            try:
                sample_program(request, recipe, costs.machine, thin)
                return recipe
            except UnroutableError as reason:
                refused[recipe.stages] = str(reason)
        raise UnroutableError(refused[recipe.stages])

    try:
        return built(partial(entry.recipe, request, costs))
    except UnroutableError as reason:
        try:
            tries = [partial(built, build) for build in _plainer_builds(entry, request, costs)]
            return fastest_recipe(tries, costs, request.words)
        except NotApplicableError:
            raise reason from None


def _plainer_builds(entry: Algorithm, request: Request, costs: Costs) -> list[Callable[[], Recipe]]:
    """A root in a corner has fewer sides, and a tree for static routes fits any routing."""
    plainer = [replace(request, root=(0, 0))] if request.root is None else []
    if request.budget is not None:
        plainer.insert(0, replace(request, budget=replace(request.budget, routing=STATIC)))
    if entry.variants is None:
        return [partial(entry.recipe, asked, costs) for asked in plainer]
    return [build for asked in (request, *plainer) for build in entry.variants(asked, costs)]
