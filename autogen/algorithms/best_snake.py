"""The algorithm `best-snake`: the snake along rows or columns, from whichever corner is fastest.

`snake` always follows the rows, as in the paper.
"""

from itertools import product

import numpy as np

from waferfold.autogen.algorithms.on_a_tree import tree_recipe
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.chains import chain_arrivals
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError


def best_snake_recipe(request: Request, costs: Costs) -> Recipe:
    """Time every root on all eight snakes at once, and return the recipe of the fastest."""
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
    """Return the best root for `snake`, which starts from the corner nearest to its root."""
    grid, best = request.scope, []
    corners = list(product((0, grid.width - 1), (0, grid.height - 1)))
    # If all PEs start at once, the other corners are mirror images of the first.
    for corner in corners if request.starts else corners[:1]:
        path = patterns.snake_path(grid, corner, along_rows=True)
        y, x = np.divmod(path, grid.width)
        is_east, is_south = 2 * x >= grid.width, 2 * y >= grid.height
        is_near = (is_east == (corner[0] > 0)) & (is_south == (corner[1] > 0))
        cycles = np.where(is_near, _cycles_by_root(path, request, costs), np.inf)
        best.append((cycles.min(), int(path[cycles.argmin()])))
    return grid.point(min(best)[1])


def _cycles_by_root(paths: Ints, request: Request, costs: Costs) -> Floats:
    """Return the time with the root at each place of each path, less what every root pays.

    A root cuts the snake into two chains, and takes the longer one last.
    """
    grid, words, starts = request.scope, request.words, request.ready
    ready = np.zeros(grid.size) if starts is None else starts[paths]
    from_start, from_end = chain_arrivals(ready, float(costs.latency(words, 1)))
    place = np.arange(grid.size)
    is_early, has_two_sides = 2 * place < grid.size, (place > 0) & (place < grid.size - 1)
    first, last = np.where(is_early, (from_start, from_end), (from_end, from_start))
    cycles = np.maximum(last, first + costs.step(words) * has_two_sides)
    if request.cap == 1:
        cycles[..., has_two_sides] = np.inf
    if request.root is None:
        flood = np.maximum.accumulate(costs.latency(words, np.arange(1, grid.diameter + 2)))
        cycles = cycles + flood[grid.reaches()[paths] - 1]
    return np.broadcast_to(cycles, paths.shape)
