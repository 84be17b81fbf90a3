"""From a recipe on a request's scope to the whole grid: the same again on every row or column."""

from dataclasses import replace

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.collectives import Contract
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.steps import check_size, tiled
from waferfold.autogen.request import Request
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import Costs, FiveTerms
from waferfold.perfmodel.grid import Point
from waferfold.support.arrays import Ints
from waferfold.support.errors import CheckError


def groups(request: Request) -> Ints:
    """[group, index in the scope]: the PEs of the grid."""
    cells = np.arange(request.grid.size).reshape(request.grid.height, request.grid.width)
    return {"both": cells.reshape(1, -1), "x": cells, "y": cells.T}[request.axis]


def contract(request: Request, root: Point) -> Contract:
    return replace(request.scope_contract(root), groups=groups(request))


def schedule(request: Request, recipe: Recipe) -> Schedule:
    steps, pes = recipe.steps(request.words), groups(request)
    check_size(steps.size * len(pes))
    if request.axis != "both":
        steps = tiled(steps, pes)
    return Schedule(request.grid, request.words, steps, request.output_words)


def terms(request: Request, recipe: Recipe, costs: Costs) -> FiveTerms:
    one, copies = recipe.terms(costs, request.words), request.grid.size // request.scope.size
    return replace(one, energy=one.energy * copies, links=one.links * copies)


def layers(request: Request, recipe: Recipe, costs: Costs) -> tuple[Layer, ...]:
    pes = groups(request)
    return tuple(
        Layer(
            layer.label,
            pes[:, layer.sources].ravel(),
            pes[:, layer.targets].ravel(),
            np.tile(layer.order, len(pes)),
            None if layer.cycles is None else np.tile(layer.cycles, len(pes)),
            layer.column_first,
        )
        for layer in recipe.layers(costs, request.words)
    )


def forest(request: Request, tree: Tree) -> tuple[Ints, Ints]:
    """Parents and order over the whole grid, with -1 at the root of each line."""
    pes = groups(request)
    parents, order = np.empty((2, request.grid.size), np.int64)
    parents[pes], order[pes] = np.where(tree.parents < 0, -1, pes[:, tree.parents]), tree.order
    return parents, order


def tree_of_forest(request: Request, parents: Ints, order: Ints | None) -> Tree:
    """The inverse of `forest`."""
    if request.axis == "both":
        return Tree(request.grid, parents, order)
    first, stride = groups(request)[0], request.grid.width if request.axis == "y" else 1
    own = np.where(parents[first] < 0, parents[first], parents[first] // stride)
    tree = Tree(request.scope, own, None if order is None else order[first])
    alike = forest(request, tree)
    differs = (alike[0] != parents) | (alike[1] != (alike[1] if order is None else order))
    if differs.any():
        pe = request.grid.point(int(np.argmax(differs)))
        raise CheckError(f"every line must run the same tree within itself, and PE {pe} does not.")
    return tree
