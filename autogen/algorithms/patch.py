"""A small grid that stands for a large one.

Away from the edges, the PEs of a shift or a halo do just what those a period away do. So a *patch*
has the edges and one period between them, and every PE of the whole grid has a counterpart there.
"""

from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Repeat
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints


@dataclass(frozen=True, eq=False)
class Patch:
    """PE (x, y) of the request's scope does what PE (`xs[x]`, `ys[y]`) of the patch does."""

    request: Request
    recipe: Recipe
    xs: Ints
    ys: Ints


def patch_of(request: Request, recipe: Recipe) -> Patch:
    """Return the patch for one group of PEs. It is the whole group, unless the recipe repeats."""
    scope, stages = request.scope, recipe.stages
    request = replace(request, grid=scope, axis="both", block=None, starts=None)
    if len(stages) != 1 or (repeats := stages[0].repeats()) is None:
        return Patch(request, recipe, np.arange(scope.width), np.arange(scope.height))
    xs, ys = _counterparts(scope.width, repeats[0]), _counterparts(scope.height, repeats[1])
    grid = Grid(int(xs.max()) + 1, int(ys.max()) + 1)
    request = replace(request, grid=grid, motion=request.motion.shortest(scope))
    stage = replace(stages[0], grid=grid)  # type: ignore[type-var]
    return Patch(request, Recipe(grid, recipe.root, (stage,)), xs, ys)


def _counterparts(pes: int, repeat: Repeat) -> Ints:
    """Map each coordinate of a line to its counterpart on a line shorter by whole periods."""
    # No other PE may copy the first: the emitted example's clock signal starts from that one alone.
    margin, period = max(repeat.margin, 1), repeat.period
    dropped = max(pes - 2 * margin - period, 0) // period * period
    at = np.arange(pes)
    inner = np.minimum(at, margin + (at - margin) % period)
    return np.where(at >= margin + dropped, at - dropped, inner) if dropped else at
