"""A request and its costs, from what a user gave."""

from waferfold.api.plan.budget import IdsLike, with_budget
from waferfold.autogen.collectives import COLLECTIVES
from waferfold.autogen.request import AXES, OPS, Request
from waferfold.perfmodel.cost_model import CostModel, Costs, as_cost_model
from waferfold.perfmodel.grid import GridLike, PointLike, as_grid, as_point
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike, load_wafer
from waferfold.perfmodel.vector import Vector
from waferfold.support.errors import choose, whole_number


def read_request(
    collective: str,
    grid: GridLike,
    length: int | str,
    *,
    machine: MachineLike = DEFAULT_WAFER,
    root: PointLike | None = None,
    axis: str = "both",
    op: str = "sum",
    dtype: str = "f32",
    packed: bool = False,
    max_fan_in: int | str | None = None,
    group_size: int | str | None = None,
    routing: str | None = None,
    colors: IdsLike | None = None,
    queues: IdsLike | None = None,
    cost_model: CostModel | None = None,
) -> tuple[Request, Costs]:
    """Read the arguments of `plan`, and refuse what does not fit the machine."""
    vector = Vector(whole_number("the length", length), dtype, packed)
    grid, axis = as_grid(grid), choose("axis", axis, AXES)
    if root is not None:
        along_y = axis == "y" or (axis == "both" and grid.width == 1)
        x, y = as_point("the root", root, grid, along_y)
        root = 0 if axis == "y" else x, 0 if axis == "x" else y
    request = Request(
        choose("collective", collective, COLLECTIVES),
        grid,
        vector,
        max_fan_in=None if max_fan_in is None else whole_number("the cap on fan-in", max_fan_in),
        group_size=None if group_size is None else whole_number("the group size", group_size),
        op=choose("op", op, OPS),
        root=root,
        axis=axis,
    )
    costs = Costs(load_wafer(machine), as_cost_model(cost_model))
    costs.machine.check_fits(grid, vector)
    return with_budget(request, costs, routing, colors, queues), costs
