"""The algorithm `vendor`: the SDK's own library, as a rival.

It has a time and a shape, but no steps, since its code is the vendor's.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, get_args

import numpy as np

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.autogen.analysis.terms import summed_terms
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.schedule import Phase
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model import vendor
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import quantity

Collective = Literal[
    "reduce", "broadcast", "allreduce", "gather", "scatter", "all-gather", "reduce-scatter"
]

_SHAPES = {
    "reduce": "a chain from each end",
    "broadcast": "a multicast",
    "gather": "a stream of equal pieces",
    "scatter": "a multicast, of which each PE keeps an equal piece",
}
SERVES: tuple[Collective, ...] = get_args(Collective)
COSTED_ONLY = "vendor stands for the SDK's collectives_2d, and is costed only"


@dataclass(frozen=True)
class VendorCalls(Stage):
    """The library's calls for one collective.

    If `widened`, each word holds two 16-bit floats, which the library can sum only as two f32.
    """

    kind = "vendor"
    any_length = True
    has_steps = False
    shares_links = False

    grid: Grid
    root: Point
    collective: Collective
    widened: bool = False

    def cycles(self, costs: Costs, words: int, starts: Floats | None = None) -> float:
        """Return the cycles less the launch: the set-up includes it, and a recipe adds it."""
        if self.widened:
            words *= 2
        whole = vendor.vendor_cycles(self.collective, self.grid, self.root, words, costs, starts)
        return whole - costs.launch

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        grid, words = self.grid, (2 * words if self.widened else words)
        parts = [self._terms_of_call(call, costs, words) for call in self._calls]
        if self.collective in ("gather", "scatter"):
            return parts[0]
        return summed_terms(parts, links_used(grid, self.layers(costs, words, None)))

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        layers = []
        for call in self._calls:
            pattern = patterns.star if call == "gather" else patterns.chain
            tree = patterns.x_y(pattern, self.grid, self.root)
            others, nearer = tree.senders, tree.parents[tree.senders]
            inward, outward = (others, nearer, tree.order[others]), (nearer, others, 0 * others)
            layers.append(Layer(call, *(inward if call in ("reduce", "gather") else outward)))
        return layers

    def phases(self, words: int) -> list[Phase]:
        raise NotApplicableError(
            f"{COSTED_ONLY}: it has no steps to check or simulate. Choose another algorithm."
        )

    def describe(self) -> str:
        calls = vendor.axis_count(self.grid) * len(self._calls)
        where = "" if self.grid.is_line else ", along each axis in turn"
        shapes = ", then ".join(_SHAPES[call] for call in self._calls)
        return f"{quantity(calls, 'call')} of collectives_2d: {shapes}{where}"

    def check(self, request: Request, costs: Costs) -> None:
        if vendor_recipe(request, costs, self.root).stages != (self,):
            raise NotApplicableError(f"its stage is not the library's {request.collective}")

    @property
    def _calls(self) -> tuple[str, ...]:
        return vendor.PAIRS.get(self.collective, (self.collective,))

    def _terms_of_call(self, call: str, costs: Costs, words: int) -> FiveTerms:
        grid, (x, y), piece = self.grid, self.root, vendor.equal_piece(self.grid, words)
        if call == "reduce":
            return reduce_terms(patterns.x_y(patterns.chain, grid, self.root), costs, words)
        if call == "broadcast":
            return Flood(grid, self.root).terms(costs, words)
        if call == "gather":
            across, down = (
                np.abs(np.arange(n) - at).sum() for n, at in ((grid.width, x), (grid.height, y))
            )
            hops, busiest = grid.height * across + grid.width * down, grid.size - 1
        else:
            hops, busiest = grid.size * (grid.width + grid.height - 2), grid.size
        depth, distance = vendor.axis_count(grid), grid.reach(self.root)
        return costs.terms(piece, depth, distance, piece * hops, piece * busiest, grid.size - 1)


def vendor_recipe(request: Request, costs: Costs, root: Point = (0, 0)) -> Recipe:
    """Return the library's recipe. `root` is used only if the request has none.

    The library takes any root in each call. The worst is at an end or the middle of each axis.
    """
    grid, vector, root = request.scope, request.vector, request.root or root
    if request.any_root:
        sides = ({0, min(1, n - 1), (n - 1) // 2, max(n - 2, 0)} for n in (grid.width, grid.height))
        fixed = (replace(request, root=(x, y), any_root=False) for x, y in product(*sides))
        recipes = (vendor_recipe(each, costs) for each in fixed)
        return max(recipes, key=lambda recipe: recipe.cycles(costs, request.words))
    if request.kind.reduces and (request.all_ops != ("sum",) or vector.dtype.startswith("i")):
        raise NotApplicableError("the SDK's library can only sum, and only floats")
    needs = vendor.IDS_PER_AXIS * vendor.axis_count(grid)
    if request.budget and min(len(request.budget.colors), len(request.budget.queues)) < needs:
        raise NotApplicableError(f"the SDK's library takes {needs} colours and {needs} queues here")
    collective = next(each for each in SERVES if each == request.collective)
    widened = request.kind.reduces and vector.packed
    return Recipe(grid, root, (VendorCalls(grid, root, collective, widened),))


def vendor_root(request: Request, costs: Costs) -> Point:
    """Return the root from which the library's allreduce is fastest."""
    words = request.vector.length  # the library sums one element to a word
    return vendor.best_allreduce_root(request.scope, words, costs, request.ready)
