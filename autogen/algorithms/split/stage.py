"""What the splits with one spine and with two have in common."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from waferfold.autogen.algorithms.split_shape import SplitShape
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError, NotApplicableError

# The fan-in and the switch positions that a split needs, by its number of spines.
_FAN_IN, _ROUTE_POSITIONS = {1: 2, 2: 3}, {1: 1, 2: 3}


@dataclass(frozen=True)
class SplitStage(Stage):
    scales = True
    shares_links = False
    spines: ClassVar[int]

    grid: Grid
    root: Point
    shape: SplitShape

    def cycles(self, costs: Costs, words: int, starts: Floats | None = None) -> float | None:
        return self.closed_form(costs, words) if starts is None else None

    @abstractmethod
    def closed_form(self, costs: Costs, words: int) -> float:
        """Return the timer's cycles if all PEs start at once, quickly enough for the search."""

    def check(self, request: Request, costs: Costs) -> None:
        check_splittable(request)
        self.shape.check(self.grid, self.root, request.words)
        if self.shape.spines != self.spines:
            raise InputError(f"a split with spines {self.shape.spines} has no {self.kind} stage.")
        if reason := why_no_room(self.shape, request, costs):
            raise NotApplicableError(reason)


def why_no_room(shape: SplitShape, request: Request, costs: Costs) -> str:
    """Return why the cap or the machine has no room for a shape, or "" if both have."""
    machine, colors = costs.machine, shape.colors + (request.kind.after == "all")
    if (request.cap or math.inf) < _FAN_IN[shape.spines]:
        return f"it needs a fan-in of {_FAN_IN[shape.spines]}, above the cap"
    if machine.route_positions < (routes := _ROUTE_POSITIONS[shape.spines]):
        return f"it needs {routes} routes a colour, which {machine.name} lacks"
    if len(machine.switching_colors) < colors:
        return f"it needs {colors} colours, which {machine.name} lacks"
    return ""


def check_splittable(request: Request) -> None:
    if request.scope.is_line:
        raise NotApplicableError("it needs a rectangle, and not one row or column")
    if request.words < 2:
        raise NotApplicableError("it needs at least two words to split")
