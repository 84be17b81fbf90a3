"""The options of a plan, which `plan`, `emit` and `sweep` share, and the request that they make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from waferfold.api.plan.budget import IdsLike, with_budget
from waferfold.api.plan.motion import read_motion
from waferfold.autogen.algorithms.table import BEST
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.collectives import COLLECTIVES
from waferfold.autogen.csl.limits import must_pack
from waferfold.autogen.request import AXES, OPS, Request
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import CostModel, Costs, as_cost_model
from waferfold.perfmodel.grid import GridLike, PointLike, as_grid, as_point
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike, load_wafer
from waferfold.perfmodel.vector import Vector
from waferfold.support.errors import InputError, choose, nearest, whole_number

if TYPE_CHECKING:
    import networkx as nx

_FOR_TREES = ("root", "tree", "max_fan_in", "group_size")


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """As the user gave them. `plan` describes each."""

    machine: MachineLike = DEFAULT_WAFER
    algorithm: str | Written = BEST
    root: PointLike | None = None
    axis: str = "both"
    op: str = "sum"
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

    @classmethod
    def of(cls, command: str, keywords: Mapping[str, Any], but: tuple[str, ...] = ()) -> Self:
        """From the keywords of a command, which takes every option `but` these."""
        known = [each.name for each in fields(cls) if each.name not in but]
        if unknown := [name for name in keywords if name not in known]:
            raise InputError(f"{command} takes no {unknown[0]}. {nearest(unknown[0], known)}")
        return cls(**keywords)

    def vector(self, length: int | str) -> Vector:
        return Vector(whole_number("the length", length), self.dtype, self.packed)

    def request(self, collective: str, grid: GridLike, length: int | str) -> tuple[Request, Costs]:
        """What to plan. A chip that always packs 16-bit elements is planned for as it is."""
        request, costs = self.request_as_given(collective, grid, length)
        if must_pack(request, costs.machine):
            request = replace(request, vector=replace(request.vector, packed=True))
        return request, costs

    def request_as_given(
        self, collective: str, grid: GridLike, length: int | str
    ) -> tuple[Request, Costs]:
        """Read the options, and refuse what does not fit the machine."""
        vector, grid, axis = self.vector(length), as_grid(grid), choose("axis", self.axis, AXES)
        collective, root = choose("collective", collective, COLLECTIVES), None
        along_y = axis == "y" or (axis == "both" and grid.width == 1)
        motion = read_motion(
            collective,
            axis,
            axis == "y" or (along_y and grid.height > 1),
            self.offset,
            self.wrap,
            self.folded,
            self.radius,
        )
        for name in _FOR_TREES if COLLECTIVES[collective].moves else ():
            if getattr(self, name) is not None:
                raise InputError(f"{collective} has no root and no tree. Leave out {name}.")
        if self.root is not None:
            x, y = as_point("the root", self.root, grid, along_y)
            root = 0 if axis == "y" else x, 0 if axis == "x" else y
        request = Request(
            collective,
            grid,
            vector,
            max_fan_in=_optional_number("the cap on fan-in", self.max_fan_in),
            group_size=_optional_number("the group size", self.group_size),
            op=choose("op", self.op, OPS),
            root=root,
            axis=axis,
            motion=motion,
        )
        costs = Costs(load_wafer(self.machine), as_cost_model(self.cost_model))
        costs.machine.check_fits(grid, vector)
        return with_budget(request, costs, self.routing, self.colors, self.queues), costs


def _optional_number(what: str, value: int | str | None) -> int | None:
    return None if value is None else whole_number(what, value)
