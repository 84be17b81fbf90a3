"""Collectives along one tree, and the algorithms whose tree follows a pattern."""

import math
from functools import partial

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.tree_pieces import TreePieces
from waferfold.autogen.algorithms.tree_reduce import TreeReduce
from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.paper_search import autogen_row
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.spec.collectives import piece_sizes
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.bounds import least_latencies
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError

NO_BROADCAST = "routers multicast for free, so a broadcast needs no tree"


def tree_recipe(request: Request, tree: Tree, optimality: str = "") -> Recipe:
    """Return the recipe for a collective on a tree.

    Words go in to the root unless they start there, and then out from it unless they end there.
    """
    cap, kind, grid = request.cap, request.kind, tree.grid
    check_caps(request, tree)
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
        stages.append(
            _scatter(grid, root, cap) if kind.reduces else TreePieces(tree, scatters=True)
        )
    return Recipe(grid, root, tuple(stages), tree, optimality)


def check_caps(request: Request, tree: Tree) -> None:
    """Decline a tree whose fan-in is above the request's cap, or its budget's."""
    if (most := request.max_fan_in) is not None and (needed := tree.nested_fan_in) > most:
        raise NotApplicableError(f"it needs a nested fan-in of {needed:,}, above the cap of {most}")
    most = request.static_cap
    if most is not None and tree.nested_fan_in > most and (needed := tree.router_fan_in) > most:
        raise NotApplicableError(f"{needed:,} streams meet at a router, above the budget's cap")


def x_y_recipe(pattern: patterns.RowPattern, request: Request, _: Costs) -> Recipe:
    return tree_recipe(request, patterns.x_y(pattern, request.scope, _pattern_root(request)))


def autogen_recipe(request: Request, costs: Costs) -> Recipe:
    return x_y_recipe(lambda pes: autogen_row(costs, pes, request.words), request, costs)


def two_phase_recipe(request: Request, costs: Costs) -> Recipe:
    return x_y_recipe(partial(patterns.two_phase, group_size=request.group_size), request, costs)


def snake_recipe(request: Request, _: Costs) -> Recipe:
    return tree_recipe(request, patterns.snake(request.scope, request.root or (0, 0)))


def tree_at_least(request: Request, costs: Costs) -> float:
    """Return a lower bound on the cycles of any tree.

    Unless the words start or end at the root, the root must take them in and then send them out.
    A sum must first come from the farthest PE, and a broadcast must go there.
    """
    if request.kind.rooted or request.scope.size == 1:
        return 0
    grid, words = request.scope, request.words
    own_piece = math.ceil(math.ceil(words / grid.height) / grid.width)
    trips = (request.kind.before == "all") + (request.kind.after == "all")
    far = least_latencies(costs, words, grid.reach(grid.centre))[-1]
    return costs.launch + float(costs.moving.span(2 * words - own_piece)) + trips * float(far)


def snake_at_least(request: Request, costs: Costs) -> float:
    """Return a lower bound for a snake, whose sum passes at least half of the PEs in turn."""
    return request.scope.size // 2 * float(costs.latency(request.words, 1))


def _scatter(grid: Grid, root: Point, cap: int | None) -> TreePieces:
    """Return a scatter along the shallowest pattern within the cap.

    A tree for sums is deep, and a scatter along it would store the pieces at every level.
    """
    for pattern in (patterns.binomial, patterns.two_phase, patterns.chain):
        tree = patterns.x_y(pattern, grid, root)
        if cap is None or tree.nested_fan_in <= cap:
            return TreePieces(tree, scatters=True)
    raise NotApplicableError(f"its scatter needs a nested fan-in above the cap of {cap}")


def _pattern_root(request: Request) -> Point:
    """Return the given root, or else the centre; for an allreduce, the corner, as in the paper."""
    free = (0, 0) if request.collective == "allreduce" else request.scope.centre
    return request.root or free
