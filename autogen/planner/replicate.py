"""Copying a recipe for one group of PEs (a line or a block) to every group of the grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.steps import Buffers, Steps, check_size, one_after_another, stacked, tiled
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.collectives import Contract
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints, numbered_by_first_use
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

    def schedule(self) -> Schedule:
        """Return the schedule of one group."""
        return self.recipe.schedule(self.request.words, self.request.output_words)


def expanded(grid: Grid, parts: Sequence[Part]) -> Task:
    """Return every step of every PE of the grid, group after group."""
    schedules = [part.schedule() for part in parts]
    check_size(sum(own.step_count * len(p.pes) for p, own in zip(parts, schedules, strict=True)))
    tasks = [schedule.expanded() for schedule in schedules]
    if tasks[0].grid == grid:
        return tasks[0]
    steps = [tiled(task.steps, part.pes) for part, task in zip(parts, tasks, strict=True)]
    return replace(tasks[0], grid=grid, listed=one_after_another(steps))


def whole_program(grid: Grid, parts: Sequence[Part], programs: Sequence[Program]) -> Program:
    """Return the grid's program, from that of one group of each part."""
    if programs[0].grid == grid:
        return programs[0]
    shapes, kinds = tuple(dict.fromkeys(own.grid for own in programs)), np.empty(grid.size, int)
    routes, filters, steps, first_kind = list[Steps](), list[Steps](), list[Steps](), 0
    for part, own in zip(parts, programs, strict=True):
        kinds[part.pes] = first_kind + own.kind_of
        for tables, table in ((routes, own.routes), (filters, own.filters), (steps, own.steps)):
            tables.append(table.copy())
            tables[-1]["pe"] += first_kind
        steps[-1]["by_columns"] *= 1 + shapes.index(own.grid)
        first_kind += own.examples.size
    program = Program(
        grid,
        Buffers.largest(own.buffers for own in programs),
        stacked(routes),
        one_after_another(steps),
        sum(own.link_hops * len(part.pes) for part, own in zip(parts, programs, strict=True)),
        stacked(filters),
        shapes,
        kinds,
    )
    return program.with_kinds(numbered_by_first_use(kinds)[0])


def expanded_program(program: Program, parts: Sequence[Part]) -> Program:
    """Expand the grid's program. Its steps then match those of `expanded`, index for index."""
    check_size(sum(part.schedule().step_count * len(part.pes) for part in parts))
    pes = np.concatenate([p.pes[:, p.schedule().pe_of_each_step()].ravel() for p in parts])
    program, index = program.with_kinds(None), np.argsort(pes, kind="stable")
    steps = np.empty_like(program.steps)
    steps.put(index, program.steps)
    steps["after"] = np.append(index, -1)[steps["after"]]
    return replace(program, steps=steps)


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
