"""The options of a plan, which `plan`, `emit` and `sweep` share, and the request that they make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from waferfold.api.plan.budget import IdsLike, with_budget
from waferfold.api.plan.motion import read_motion
from waferfold.api.plan.starts import StartsLike, starts_on
from waferfold.autogen.algorithms.table import BEST
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.csl.limits import must_pack
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.autogen.spec.request import AXES, OPS, Request, with_op
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike, load_wafer
from waferfold.perfmodel.machine.grid import Grid, GridLike, Point, PointLike, as_grid, as_point
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.costs import Costs
from waferfold.support import ranges
from waferfold.support.errors import InputError, choose, nearest, whole_number

if TYPE_CHECKING:
    import networkx as nx

    from waferfold.perfmodel.model.cost_model import CostModel

LengthsLike = int | str | Iterable[int | str]
MAX_LENGTHS = 32

_FOR_TREES = ("root", "tree", "max_fan_in", "group_size")


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """The options as the user gave them. The docstring of `plan` describes each."""

    machine: MachineLike = DEFAULT_WAFER
    algorithm: str | Written = BEST
    root: PointLike | None = None
    axis: str = "both"
    op: str | Iterable[str] = "sum"
    dtype: str = "f32"
    packed: bool = False
    max_fan_in: int | str | None = None
    group_size: int | str | None = None
    routing: str | None = None
    colors: IdsLike | None = None
    queues: IdsLike | None = None
    cost_model: CostModel | None = None
    tree: Tree | nx.Graph[Any] | None = None
    offset: PointLike | None = None
    wrap: bool = False
    folded: bool = False
    radius: int | str | None = None
    block: GridLike | None = None
    starts: StartsLike | None = None
    skew: PointLike | None = None

    @classmethod
    def of(cls, command: str, keywords: Mapping[str, Any], but: tuple[str, ...] = ()) -> Self:
        """Read the keywords of a command, which takes every option except those in `but`."""
        known = [each.name for each in fields(cls) if each.name not in but]
        if unknown := [name for name in keywords if name not in known]:
            raise InputError(f"{command} takes no {unknown[0]}. {nearest(unknown[0], known)}")
        return cls(**keywords)

    def vector(self, length: LengthsLike) -> Vector:
        """Return the vector at the longest of the lengths."""
        return Vector(read_lengths(length)[-1], self.dtype, self.packed)

    def request(
        self, collective: str, grid: GridLike, length: LengthsLike
    ) -> tuple[Request, Costs]:
        """Return what to plan. 16-bit elements are packed if the chip always packs them."""
        request, costs = self.request_as_given(collective, grid, length)
        if must_pack(request, costs.machine):
            request = replace(request, vector=replace(request.vector, packed=True))
        return request, with_op(request, costs)

    def request_as_given(
        self, collective: str, grid: GridLike, length: LengthsLike
    ) -> tuple[Request, Costs]:
        """Read the options, and refuse what does not fit the machine."""
        lengths = read_lengths(length)
        vector, grid, axis = self.vector(lengths), as_grid(grid), choose("axis", self.axis, AXES)
        collective, scope = choose("collective", collective, COLLECTIVES), self._scope(grid, axis)
        along_y = axis == "y" or (axis == "both" and scope.width == 1)
        southward = axis == "y" or (along_y and scope.height > 1)
        motion = read_motion(
            collective, axis, southward, self.offset, self.wrap, self.folded, self.radius
        )
        for name in _FOR_TREES if COLLECTIVES[collective].moves else ():
            if getattr(self, name) is not None:
                raise InputError(f"{collective} has no root and no tree. Leave out {name}.")
        if len(lengths) > 1:
            _check_takes_lengths(collective)
        ops = _read_ops(self.op)
        request = Request(
            collective,
            grid,
            vector,
            max_fan_in=_optional_number("the cap on fan-in", self.max_fan_in),
            group_size=_optional_number("the group size", self.group_size),
            op=ops[0],
            root=self._root(grid, axis, along_y),
            axis=axis,
            motion=motion,
            lengths=lengths if len(lengths) > 1 else (),
            ops=ops if len(ops) > 1 and COLLECTIVES[collective].reduces else (),
        )
        costs = with_op(request, Costs(load_wafer(self.machine), self.cost_model))
        costs.machine.check_fits(grid, vector)
        is_column = axis == "y" or (grid.width == 1 and grid.height > 1)
        request = replace(request, starts=starts_on(grid, self.starts, self.skew, is_column))
        request = _in_blocks(request, scope)
        return with_budget(request, costs, self.routing, self.colors, self.queues), costs

    def block_within(self, grid: Grid) -> Grid:
        """Return the block. One that is larger than the grid is cut down, as at any edge."""
        block = grid if self.block is None else as_grid(self.block, "block")
        return Grid(min(block.width, grid.width), min(block.height, grid.height))

    def _scope(self, grid: Grid, axis: str) -> Grid:
        block = self.block_within(grid)
        return Grid(1 if axis == "y" else block.width, 1 if axis == "x" else block.height)

    def _root(self, grid: Grid, axis: str, along_y: bool) -> Point | None:
        if self.root is None:
            return None
        what = "the root" if self.block is None else "the root, which counts within a block,"
        x, y = as_point(what, self.root, self.block_within(grid), along_y)
        return 0 if axis == "y" else x, 0 if axis == "x" else y


def read_lengths(length: LengthsLike) -> tuple[int, ...]:
    """Read one length or several, and sort them from the shortest."""
    return tuple(sorted(ranges.whole_numbers("length", length, MAX_LENGTHS)))


def _read_ops(op: str | Iterable[str]) -> tuple[str, ...]:
    ops = tuple(dict.fromkeys(choose("op", each, OPS) for each in ranges.items("ops", op)))
    if not ops:
        raise InputError(f"the list of ops is empty. Choose from: {', '.join(OPS)}.")
    return ops


def _check_takes_lengths(collective: str) -> None:
    if COLLECTIVES[collective].in_pieces or collective == "all-to-all":
        raise InputError(
            f"{collective} takes one length: each PE's part of the vector, and the filters that "
            "pick it out, are fixed when the code is written. Plan a module for each length."
        )


def _in_blocks(request: Request, scope: Grid) -> Request:
    """Give the request its blocks. Blocks that are whole rows or columns become an axis."""
    for axis in (request.axis, "x", "y"):
        if (lines := replace(request, axis=axis)).scope == scope:
            return lines
    return replace(request, axis="both", block=scope)


def _optional_number(what: str, value: int | str | None) -> int | None:
    return None if value is None else whole_number(what, value)
