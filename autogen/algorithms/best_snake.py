"""The algorithm `best-snake`: the snake along rows or columns, from whichever corner is fastest.

`snake` always follows the rows, as in the paper.
"""

from itertools import product

import numpy as np

from waferfold.autogen.algorithms.on_a_tree import tree_recipe
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.request import Request
from waferfold.autogen.trees import patterns
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Point
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError


def best_snake_recipe(request: Request, costs: Costs) -> Recipe:
    """Every root on every path is timed at once."""
    grid = request.scope
    corners = product((0, grid.width - 1), (0, grid.height - 1))
    paths = np.stack([patterns.snake_path(grid, *way) for way in product(corners, (False, True))])
    cycles = _cycles_by_root(paths, request, costs)
    if request.root is not None:
        cycles = np.where(paths == grid.index(request.root), cycles, np.inf)
    if cycles.min() == np.inf:
        raise NotApplicableError("a root off the corners has a fan-in of 2, above the cap of 1")
    path, at = np.unravel_index(np.argmin(cycles), cycles.shape)
    return tree_recipe(request, patterns.chains_to(grid, paths[path], int(at)))


def snake_root(request: Request, costs: Costs) -> Point:
    """The best for `snake`, which starts from the corner nearest to its root."""
    grid = request.scope
    path = patterns.snake_path(grid, (0, 0), along_rows=True)
    y, x = np.divmod(path, grid.width)
    is_near = (2 * x < grid.width) & (2 * y < grid.height)  # the other quarters are mirror images
    cycles = np.where(is_near, _cycles_by_root(path[None], request, costs)[0], np.inf)
    return grid.point(path[np.argmin(cycles)])


def _cycles_by_root(paths: Ints, request: Request, costs: Costs) -> Floats:
    """[path, place], less what all share. A root cuts the snake into two chains."""
    grid, words = request.scope, request.words
    before = np.arange(grid.size)
    short, long = np.minimum(before, before[::-1]), np.maximum(before, before[::-1])
    hop, step = costs.latency(words, 1), costs.step(words)
    cycles = np.tile(np.maximum(long * hop, (short * hop + step) * (short > 0)), (len(paths), 1))
    if request.cap == 1:
        cycles[:, short > 0] = np.inf
    if request.root is None:
        flood = np.maximum.accumulate(costs.latency(words, np.arange(1, grid.diameter + 2)))
        cycles += flood[grid.reaches()[paths] - 1]
    return cycles
