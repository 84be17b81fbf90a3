"""Copying a recipe for one group of PEs (a line or a block) to every group of the grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.program import Program, switch_keys
from waferfold.autogen.ir.steps import Buffers, Steps, check_size, one_after_another, tiled
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.collectives import Contract
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Ints
from waferfold.support.errors import CheckError


@dataclass(frozen=True, eq=False)
class Part:
    """The groups that run one recipe. `request` is for one group, and `pes` is [group, member]."""

    request: Request
    recipe: Recipe
    pes: Ints

    @property
    def roots(self) -> Ints:
        return self.pes[:, self.recipe.grid.index(self.recipe.root)]

    def contract(self) -> Contract:
        return replace(self.request.scope_contract(self.recipe.root), groups=self.pes)

    def schedule(self) -> Task:
        """Return the schedule of one group."""
        request = self.request
        steps = self.recipe.steps(request.words)
        return Task(request.grid, request.words, steps, request.output_words)


def schedule(grid: Grid, parts: Sequence[Part], schedules: Sequence[Task]) -> Task:
    """Build the whole grid's schedule from the schedule of one group of each part."""
    if schedules[0].grid == grid:
        return schedules[0]
    check_size(sum(own.steps.size * len(p.pes) for p, own in zip(parts, schedules, strict=True)))
    steps = [tiled(own.steps, part.pes) for part, own in zip(parts, schedules, strict=True)]
    return replace(schedules[0], grid=grid, steps=one_after_another(steps))


def program(grid: Grid, parts: Sequence[Part], programs: Sequence[Program]) -> Program:
    """Build the whole grid's program from the program of one group of each part.

    Its steps match those that `schedule` returns, index for index.
    """
    if programs[0].grid == grid:
        return programs[0]
    shapes = tuple(dict.fromkeys(own.grid for own in programs))
    routes, filters, steps, link_hops = list[Steps](), list[Steps](), list[Steps](), 0
    for part, own in zip(parts, programs, strict=True):
        routes.append(_in_each_group(own.routes, part.pes))
        filters.append(_in_each_group(own.filters, part.pes))
        copies, listed = _in_each_group(own.steps, part.pes), sum(map(len, steps))
        first_of_group = listed + own.steps.size * np.arange(len(part.pes)).repeat(own.steps.size)
        copies["after"] = np.where(copies["after"] < 0, -1, copies["after"] + first_of_group)
        copies["by_columns"] *= 1 + shapes.index(own.grid)
        steps.append(copies)
        link_hops += own.link_hops * len(part.pes)
    all_routes = np.concatenate(routes)
    return Program(
        grid,
        Buffers.largest(own.buffers for own in programs),
        all_routes[np.argsort(switch_keys(all_routes), kind="stable")],
        np.concatenate(steps),
        link_hops,
        np.concatenate(filters),
        shapes,
    )


def terms(parts: Sequence[Part], costs: Costs) -> FiveTerms:
    """Return the grid's five terms. Energy and links add up over groups; the rest are maxima."""
    each = [(part.recipe.terms(costs, part.request.words), len(part.pes)) for part in parts]
    return FiveTerms(
        depth=max(own.depth for own, _ in each),
        distance=max(own.distance for own, _ in each),
        energy=sum(own.energy * copies for own, copies in each),
        contention=max(own.contention for own, _ in each),
        links=sum(own.links * copies for own, copies in each),
        cycles=max(own.cycles for own, _ in each),
    )


def layers(part: Part, of_one_group: Sequence[Layer]) -> list[Layer]:
    pes = part.pes
    return [
        Layer(
            layer.label,
            pes[:, layer.sources].ravel(),
            pes[:, layer.targets].ravel(),
            np.tile(layer.order, len(pes)),
            None if layer.cycles is None else np.tile(layer.cycles, len(pes)),
            layer.column_first,
        )
        for layer in of_one_group
    ]


def forest(grid: Grid, parts: Sequence[Part]) -> tuple[Ints, Ints]:
    """Return the parents and order of all the groups' trees, over the whole grid.

    The parent is -1 at each root, and throughout a group that has no tree.
    """
    parents, order = np.full(grid.size, -1), np.zeros(grid.size, np.int64)
    for part in parts:
        if (tree := part.recipe.tree) is not None:
            parents[part.pes], order[part.pes] = _parents_in_grid(tree, part.pes), tree.order
    return parents, order


def tree_of_forest(grid: Grid, shape: Grid, pes: Ints, parents: Ints, order: Ints | None) -> Tree:
    """The inverse of `forest`, for the groups `pes` of one part."""
    if shape == grid:
        return Tree(grid, parents, order)
    first = pes[0]
    own = np.searchsorted(first, parents[first]).clip(max=first.size - 1)
    own = np.where(parents[first] < 0, parents[first], own)
    differs = (own >= 0) & (first[own.clip(0)] != parents[first]) & (pes == first)
    if not differs.any():
        tree = Tree(shape, own, None if order is None else order[first])
        differs = _parents_in_grid(tree, pes) != parents[pes]
        differs |= order is not None and order[pes] != tree.order
    if differs.any():
        raise CheckError(
            "every line or block must run the same tree within itself as those planned with it, "
            f"and PE {grid.point(pes[differs].min())} does not."
        )
    return tree


def _parents_in_grid(tree: Tree, pes: Ints) -> Ints:
    return np.where(tree.parents < 0, -1, pes[:, tree.parents])


def _in_each_group(table: Steps, pes: Ints) -> Steps:
    """Repeat one group's rows of a table with a `pe` column for each group in `pes`."""
    copies = np.tile(table, len(pes))
    copies["pe"] = pes[:, table["pe"]].ravel()
    return copies
