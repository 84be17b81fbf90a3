"""The algorithms by name: which collectives each serves, and its recipe for a request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.recipe import Recipe, Stage
from waferfold.autogen.algorithms.ring import Ring
from waferfold.autogen.algorithms.split.search import best_split
from waferfold.autogen.algorithms.tree_pieces import TreePieces
from waferfold.autogen.algorithms.tree_reduce import TreeReduce
from waferfold.autogen.collectives import piece_sizes
from waferfold.autogen.request import Request
from waferfold.autogen.trees import patterns
from waferfold.autogen.trees.optimal import optimal_family, optimal_tree
from waferfold.autogen.trees.paper_search import autogen_row
from waferfold.autogen.trees.pinwheel import pinwheel_tree
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Grid, Point
from waferfold.support.errors import NotApplicableError


@dataclass(frozen=True)
class Algorithm:
    """`why_not` says why it serves no other collective."""

    build: Callable[[Request, Costs], Recipe]
    serves: tuple[str, ...]
    why_not: str


def tree_recipe(request: Request, tree: Tree, optimality: str = "") -> Recipe:
    """The collective on a tree: into the root if it starts elsewhere, and out if it ends so."""
    cap, kind, grid = request.cap, request.kind, tree.grid
    if (most := request.max_fan_in) is not None and (needed := tree.nested_fan_in) > most:
        raise NotApplicableError(f"it needs a nested fan-in of {needed:,}, above the cap of {most}")
    if request.budget is not None and (needed := tree.router_fan_in) > request.budget.cap(kind):
        raise NotApplicableError(f"{needed:,} streams meet at a router, above the budget's cap")
    root = grid.point(tree.root)
    # A vector of one word may be all the root's own piece.
    shared = kind.in_pieces and piece_sizes(grid, request.words)[tree.root] < request.words
    stages: list[Stage] = []
    if kind.before == "all":
        stages.append(TreeReduce(tree))
    if kind.before == "pieces" and shared:
        stages.append(TreePieces(tree, scatters=False))
    if kind.after == "all":
        stages.append(Flood(grid, root))
    if kind.after == "pieces" and shared:
        down = _scatter_tree(grid, root, cap) if kind.reduces else tree
        stages.append(TreePieces(down, scatters=True))
    return Recipe(grid, root, tuple(stages), tree, optimality)


def build_recipe(name: str, request: Request, costs: Costs) -> Recipe:
    """An algorithm's recipe. Where pieces meet at a free root, it tries a few roots."""
    build, kind, grid = ALGORITHMS[name].build, request.kind, request.scope
    if request.root is not None or name == "ring" or not kind.in_pieces:
        return build(request, costs)
    # A short vector's pieces lie to one side, and only a corner may fit a low cap.
    y, x = np.divmod(np.flatnonzero(piece_sizes(grid, request.words)), grid.width)
    owners = int(x.max()) // 2, int(y.max()) // 2
    roots = [None, *[owners] * (owners != grid.centre), *[(0, 0)] * bool(request.cap)]
    tries = [partial(build, replace(request, root=root), costs) for root in roots]
    return _fastest(tries, request, costs)


def _fastest(tries: Sequence[Callable[[], Recipe]], request: Request, costs: Costs) -> Recipe:
    recipes, refusals = [], []
    for build in tries:
        try:
            recipes.append(build())
        except NotApplicableError as refusal:
            refusals.append(refusal)
    if not recipes:
        raise refusals[0]
    if len(recipes) == 1:
        return recipes[0]
    return min(recipes, key=lambda recipe: recipe.cycles(costs, request.words))


def _scatter_tree(grid: Grid, root: Point, cap: int | None) -> Tree:
    """The shallowest within the cap: a tree for sums is deep, and would store pieces each level."""
    for pattern in (patterns.binomial, patterns.two_phase, patterns.chain):
        tree = patterns.x_y(pattern, grid, root)
        if cap is None or tree.nested_fan_in <= cap:
            return tree
    raise NotApplicableError(f"its scatter needs a nested fan-in above the cap of {cap}")


def _pattern_root(request: Request) -> Point:
    """The paper roots its allreduce in a corner, and the fixed patterns follow it there."""
    free = (0, 0) if request.collective == "allreduce" else request.scope.centre
    return request.root or free


def _optimal(request: Request, costs: Costs) -> Recipe:
    """Under a budget, a pinwheel may beat every tree within the nested cap."""
    builders = [_exact_search]
    if request.budget is not None and request.root != (0, 0) and request.scope.size > 1:
        builders.append(_pinwheel)
    return _fastest([partial(build, request, costs) for build in builders], request, costs)


def _pinwheel(request: Request, costs: Costs) -> Recipe:
    tree = pinwheel_tree(costs, request.scope, request.words, request.cap or 1, request.root)
    return tree_recipe(request, tree)


def _exact_search(request: Request, costs: Costs) -> Recipe:
    cap = request.cap
    tree = optimal_tree(costs, request.scope, request.words, cap, request.root)
    family = optimal_family(request.scope, request.root)
    if family and cap is not None:
        # Under a cap, a free root on a rectangle is picked from a few, not from all.
        exact = request.root is not None or request.scope.is_line
        family = f"{family}, within a nested fan-in of {cap}" if exact else ""
    claim = {
        "reduce": f"the fastest of all {family}",
        "allreduce": f"the fastest reduce then broadcast, of all {family}",
    }.get(request.collective, "")
    return tree_recipe(request, tree, claim if family else "")


def _x_y(pattern: patterns.RowPattern, request: Request, _: Costs) -> Recipe:
    return tree_recipe(request, patterns.x_y(pattern, request.scope, _pattern_root(request)))


def _autogen(request: Request, costs: Costs) -> Recipe:
    return _x_y(lambda pes: autogen_row(costs, pes, request.words), request, costs)


def _two_phase(request: Request, costs: Costs) -> Recipe:
    return _x_y(partial(patterns.two_phase, group_size=request.group_size), request, costs)


def _snake(request: Request, _: Costs) -> Recipe:
    return tree_recipe(request, patterns.snake(request.scope, request.root or (0, 0)))


def _flood(request: Request, _: Costs) -> Recipe:
    grid, root = request.scope, _pattern_root(request)
    return Recipe(grid, root, (Flood(grid, root),))


def _ring(request: Request, _: Costs) -> Recipe:
    if request.budget is not None:
        raise NotApplicableError("static routes are planned for single trees only")
    ring = Ring(request.scope, request.kind.reduces, request.kind.after == "all")
    return Recipe(request.scope, request.root or (0, 0), (ring,))


def _split(request: Request, costs: Costs) -> Recipe:
    reduce = best_split(request, costs)
    grid, root = reduce.grid, reduce.root
    floods = [Flood(grid, root)] if request.kind.after == "all" else []
    return Recipe(grid, root, (reduce, *floods), split=reduce.shape)


_SUMS = ("reduce", "allreduce", "reduce-scatter")
_ALL_BUT_BROADCAST = (*_SUMS, "all-gather", "gather", "scatter")
_MULTICAST = "routers multicast for free, so a broadcast needs no tree"
_WHOLE_VECTORS = "it makes a tree for summing whole vectors"

# Of two that tie, `best` takes the earlier.
ALGORITHMS = {
    "optimal": Algorithm(_optimal, _SUMS, _WHOLE_VECTORS),
    "autogen": Algorithm(_autogen, _SUMS, _WHOLE_VECTORS),
    "chain": Algorithm(partial(_x_y, patterns.chain), _ALL_BUT_BROADCAST, _MULTICAST),
    "two-phase": Algorithm(_two_phase, _ALL_BUT_BROADCAST, _MULTICAST),
    "tree": Algorithm(partial(_x_y, patterns.binomial), _ALL_BUT_BROADCAST, _MULTICAST),
    "star": Algorithm(partial(_x_y, patterns.star), _ALL_BUT_BROADCAST, _MULTICAST),
    "snake": Algorithm(_snake, _SUMS, _WHOLE_VECTORS),
    "ring": Algorithm(_ring, ("allreduce", "reduce-scatter", "all-gather"), "a ring has no root"),
    "split": Algorithm(_split, ("reduce", "allreduce"), "it only speeds up a sum of whole vectors"),
    "flood": Algorithm(_flood, ("broadcast",), "it only copies one vector to every PE"),
}
CHOICES = ("best", *ALGORITHMS)


def serving(collective: str) -> list[str]:
    return [name for name, entry in ALGORITHMS.items() if collective in entry.serves]


def applying(collective: str, scope: Grid) -> list[str]:
    """The algorithms worth trying. On a line the snake is the chain, and split has no room."""
    needless = ("snake", "split") if scope.is_line else ()
    return [name for name in serving(collective) if name not in needless]
