"""The algorithm `best-snake`: the snake along rows or columns, from whichever corner is fastest.

`snake` always follows the rows, and roots an allreduce in a corner, as the paper does.
"""

from itertools import product

import numpy as np

from waferfold.autogen.algorithms.on_a_tree import tree_recipe
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.request import Request
from waferfold.autogen.trees import patterns
from waferfold.perfmodel.cost_model import Costs
from waferfold.support.errors import NotApplicableError


def best_snake_recipe(request: Request, costs: Costs) -> Recipe:
    """A root cuts the snake into two chains. Every root on every path is timed at once."""
    grid, words = request.scope, request.words
    corners = product((0, grid.width - 1), (0, grid.height - 1))
    paths = np.stack([patterns.snake_path(grid, *way) for way in product(corners, (False, True))])
    before = np.arange(grid.size)
    short, long = np.minimum(before, before[::-1]), np.maximum(before, before[::-1])
    hop, step = costs.latency(words, 1), costs.step(words)
    cycles = np.tile(np.maximum(long * hop, (short * hop + step) * (short > 0)), (len(paths), 1))
    if request.cap == 1:
        cycles[:, short > 0] = np.inf
    if request.root is None:
        flood = np.maximum.accumulate(costs.latency(words, np.arange(1, grid.diameter + 2)))
        cycles += flood[grid.reaches()[paths] - 1]
    else:
        cycles = np.where(paths == grid.index(request.root), cycles, np.inf)
    if cycles.min() == np.inf:
        raise NotApplicableError("a root off the corners has a fan-in of 2, above the cap of 1")
    path, at = np.unravel_index(np.argmin(cycles), cycles.shape)
    return tree_recipe(request, patterns.chains_to(grid, paths[path], int(at)))
