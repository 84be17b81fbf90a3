"""The *parts* of a plan: the groups of PEs that run one recipe.

Most plans have one part. Blocks that an edge cuts down are another, and so are blocks that start in
a way of their own.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import BEST
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.planner.race import (
    EVERYONE,
    Choice,
    DeclinedError,
    Entrants,
    choose_algorithm,
)
from waferfold.autogen.spec.collectives import Contract
from waferfold.autogen.spec.groups import Groups, partition
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints

# For each kind of group in a grid: the north-west PEs of those groups, and their choice.
Chosen = list[tuple[Ints, Choice]]


@dataclass(frozen=True, eq=False)
class Part:
    groups: Groups
    choice: Choice

    @property
    def request(self) -> Request:
        """The request for one of its groups."""
        return self.groups.request

    @property
    def recipe(self) -> Recipe:
        return self.choice.recipe

    @property
    def pes(self) -> Ints:
        """[group, member]"""
        return self.groups.pes

    @property
    def roots(self) -> Ints:
        return self.pes[:, self.recipe.grid.index(self.recipe.root)]

    def contract(self) -> Contract:
        return replace(self.request.scope_contract(self.recipe.root), groups=self.pes)

    def schedule(self) -> Schedule:
        """Return the schedule of one group."""
        return self.recipe.schedule(self.request.words, self.request.output_words)


def choose_for_groups(
    request: Request, costs: Costs, algorithm: str, among: Entrants = EVERYONE
) -> Chosen:
    """Choose an algorithm for each kind of group (block or line) in the grid."""
    chosen = []
    for groups in partition(request):
        choose = choose_algorithm if groups.request.grid == request.scope else _choose_or_best
        chosen.append((groups.corners, choose(groups.request, costs, algorithm, among)))
    return chosen


def _choose_or_best(request: Request, costs: Costs, algorithm: str, among: Entrants) -> Choice:
    """Use the named algorithm, or the best if it does not suit a group that an edge cuts down."""
    with suppress(DeclinedError):
        return choose_algorithm(request, costs, algorithm, among)
    return choose_algorithm(request, costs, BEST, among)
