"""The options of a plan, which `plan`, `emit` and `sweep` share, and the request that they make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from waferfold.api.plan.budget import IdsLike, with_budget
from waferfold.api.plan.motion import read_motion, with_tile
from waferfold.api.plan.move_lists import MovesLike, laid_moves, read_moves
from waferfold.api.plan.starts import StartsLike, starts_on
from waferfold.autogen.algorithms.table import BEST
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.csl.limits import must_pack
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.autogen.spec.moves import Motion
from waferfold.autogen.spec.request import ARG_OPS, AXES, OPS, Request, with_op
from waferfold.autogen.spec.tiles import padded_length
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike, load_wafer
from waferfold.perfmodel.machine.grid import Grid, GridLike, Point, PointLike, as_grid, as_point
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support import ranges
from waferfold.support.errors import InputError, choose, nearest, whole_number

if TYPE_CHECKING:
    import networkx as nx

    from waferfold.perfmodel.model.cost_model import CostModel

LengthsLike = int | str | Iterable[int | str]
MAX_LENGTHS = 32
ANY_ROOT = "any"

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
    moves: MovesLike | None = None
    tile: GridLike | None = None
    corners: bool = False

    @classmethod
    def of(cls, command: str, keywords: Mapping[str, Any], but: tuple[str, ...] = ()) -> Self:
        """Read the keywords of a command, which takes every option except those in `but`."""
        known = [each.name for each in fields(cls) if each.name not in but]
        if unknown := [name for name in keywords if name not in known]:
            raise InputError(f"{command} takes no {unknown[0]}. {nearest(unknown[0], known)}")
        return cls(**keywords)

    def request(
        self,
        collective: str,
        grid: GridLike,
        length: LengthsLike | None,
        *,
        as_given: bool = False,
    ) -> tuple[Request, Costs]:
        """Read the options, and refuse what does not fit the machine.

        16-bit elements are packed if the chip always packs them, unless they are taken `as_given`.
        """
        request, machine = self._bare_request(collective, as_grid(grid), length)
        if must_pack(request, machine) and not as_given:
            request = replace(request, vector=replace(request.vector, packed=True))
        if self.moves is not None:
            moves = laid_moves(read_moves(self.moves), request.scope, request.vector)
            request = replace(request, motion=replace(request.motion, listed=moves))
        return request, with_op(request, Costs(machine, self.cost_model))

    def _bare_request(
        self, collective: str, grid: Grid, length: LengthsLike | None
    ) -> tuple[Request, Wafer]:
        axis = choose("axis", self.axis, AXES)
        collective, scope = choose("collective", collective, COLLECTIVES), self._scope(grid, axis)
        along_y = axis == "y" or (axis == "both" and scope.width == 1)
        southward = axis == "y" or (along_y and scope.height > 1)
        motion = read_motion(
            collective, axis, southward, self.offset, self.wrap, self.folded, self.radius
        )
        motion = with_tile(motion, collective, self.tile, self.corners)
        lengths = _lengths(collective, motion, length)
        vector = Vector(lengths[-1], self.dtype, self.packed)
        if (self.moves is None) == (collective == "exchange"):
            raise InputError(
                "an exchange needs its moves, such as --moves FILE.csv."
                if self.moves is None
                else f"--moves is only for an exchange. Leave it out for {collective}."
            )
        for name in _FOR_TREES if COLLECTIVES[collective].moves else ():
            if getattr(self, name) is not None:
                raise InputError(f"{collective} has no root and no tree. Leave out {name}.")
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
            any_root=is_any_root(self.root),
        )
        machine = load_wafer(self.machine)
        machine.check_fits(grid, vector)
        is_column = axis == "y" or (grid.width == 1 and grid.height > 1)
        request = replace(request, starts=starts_on(grid, self.starts, self.skew, is_column))
        request = _in_blocks(request, scope)
        self._check_special(request, machine)
        return with_budget(request, machine, self.routing, self.colors, self.queues), machine

    def _check_special(self, request: Request, machine: Wafer) -> None:
        """Refuse what a root in each call, an index or a list of moves cannot go with."""
        collective, grid, scope = request.collective, request.grid, request.scope
        if request.any_root and collective not in ("reduce", "broadcast"):
            raise InputError(f"--root any is for a reduce or a broadcast. Give {collective} a PE.")
        if request.finds_index:
            if collective == "reduce-scatter" or request.vector.dtype != "f32":
                raise InputError(
                    f"{request.op} is for a reduce or an allreduce of f32, since the index travels "
                    "as a second vector of that type."
                )
            if request.least_bytes > machine.memory_bytes:
                raise InputError(
                    f"{request.op} needs room for three vectors, and a PE of {machine.name} has "
                    f"{machine.memory_bytes:,} bytes. Use a shorter one."
                )
        if request.job != collective and (callable(self.algorithm) or self.tree is not None):
            raise InputError(f"a tree or an algorithm of your own cannot serve {request.job}.")
        is_cut = grid.width % scope.width or grid.height % scope.height
        if is_cut and (request.any_root or self.moves is not None):
            what = "--root any" if request.any_root else "an exchange"
            raise InputError(f"{what} needs blocks that divide the {grid} grid, and not {scope}.")

    def block_within(self, grid: Grid) -> Grid:
        """Return the block. One that is larger than the grid is cut down, as at any edge."""
        block = grid if self.block is None else as_grid(self.block, "block")
        return Grid(min(block.width, grid.width), min(block.height, grid.height))

    def _scope(self, grid: Grid, axis: str) -> Grid:
        block = self.block_within(grid)
        return Grid(1 if axis == "y" else block.width, 1 if axis == "x" else block.height)

    def _root(self, grid: Grid, axis: str, along_y: bool) -> Point | None:
        if self.root is None or is_any_root(self.root):
            return None
        what = "the root" if self.block is None else "the root, which counts within a block,"
        x, y = as_point(what, self.root, self.block_within(grid), along_y)
        return 0 if axis == "y" else x, 0 if axis == "x" else y


def is_any_root(root: object) -> bool:
    return isinstance(root, str) and root.strip().lower() == ANY_ROOT


def _lengths(collective: str, motion: Motion, length: LengthsLike | None) -> tuple[int, ...]:
    """Read the lengths. A tile has its own, which need not be given."""
    if (tile := motion.tile) is not None:
        padded = padded_length(tile, motion.radius)
        if length is not None and read_lengths(length) != (padded,):
            raise InputError(
                f"a {tile} tile has {padded:,} elements with its ghost cells. Leave out the length."
            )
        return (padded,)
    if length is None:
        raise InputError(f"{collective} needs the vector's length, such as --length 256.")
    if len(lengths := read_lengths(length)) > 1:
        _check_takes_lengths(collective)
    return lengths


def read_lengths(length: LengthsLike) -> tuple[int, ...]:
    """Read one length or several, and sort them from the shortest."""
    return tuple(sorted(ranges.whole_numbers("length", length, MAX_LENGTHS)))


def _read_ops(op: str | Iterable[str]) -> tuple[str, ...]:
    ops = tuple(dict.fromkeys(choose("op", each, OPS) for each in ranges.items("ops", op)))
    if not ops:
        raise InputError(f"the list of ops is empty. Choose from: {', '.join(OPS)}.")
    if ops[1:] and (alone := [op for op in ops if op in ARG_OPS]):
        raise InputError(f"{alone[0]} also takes an index, so it cannot be one of a list of ops.")
    return ops


def _check_takes_lengths(collective: str) -> None:
    if COLLECTIVES[collective].in_pieces or collective in ("all-to-all", "exchange"):
        raise InputError(
            f"{collective} takes one length: each PE's part of the vector, and the filters that "
            "pick it out, are fixed when the code is written. Plan a module for each length."
        )


def _in_blocks(request: Request, scope: Grid) -> Request:
    """Give the request its blocks. Blocks that are whole rows or columns become an axis."""
    for axis in (request.axis, "x", "y"):
        if (lines := replace(request, axis=axis)).scope == scope:
            return lines
    return replace(request, axis="both", block=scope, is_in_blocks=True)


def _optional_number(what: str, value: int | str | None) -> int | None:
    return None if value is None else whole_number(what, value)
