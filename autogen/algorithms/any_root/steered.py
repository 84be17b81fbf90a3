"""A broadcast from any root, in which each PE *steers* its own router as it makes the call.

A PE sets its router to take words from the side of the root, and the root then floods its line. On
a rectangle the root's row goes first, and then every column.

No barrier is needed. Words that come early wait at a port that is not selected, or else they come
from the same side as the last call's, for which the route is the same. A PE that has taken all its
words knows that they have left its router. The root learns that from an *echo*, which its router
sends back down the ramp: either all of its words, or one more that follows them.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from waferfold.autogen.algorithms.any_root.stage import AnyRoot, any_root_recipe, check_group
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.cases import CaseWriter, Rewrite
from waferfold.autogen.ir.program import ADVANCE_OWN, EAST, FAR, RAMP, SOUTH, Program
from waferfold.autogen.ir.steps import RECEIVE, SCRATCH, SEND, Buffers
from waferfold.autogen.spec.budget import STATIC
from waferfold.autogen.spec.request import ANY_ROOT_BROADCAST, Request
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError

# Where the root lies along an axis, in hops from a PE.
_BEHIND, _HERE, _AHEAD = (-FAR, -1), (0, 0), (1, FAR)


@dataclass(frozen=True)
class Steered(AnyRoot):
    kind = "steered"

    echoes_all: bool

    def write(self, words: int) -> Program:
        grid, everyone = self.grid, np.arange(self.grid.size)
        writer = CaseWriter(grid, Buffers(words, scratch=0 if self.echoes_all else 2))
        axes = [axis for axis, pes in enumerate((grid.width, grid.height)) if pes > 1]
        for channel, axis in enumerate(axes):
            as_root = self._route(everyone, channel, axis, _HERE)
            writer.route(everyone, *as_root, ring=not self.echoes_all)
            if not self.echoes_all:
                writer.route(everyone, channel, RAMP, 1 << RAMP, ring=1)

        def case(*sides: tuple[int, int] | None) -> None:
            """Add the case in which the root lies on these sides. An axis with None is idle."""
            busy = [(n, axes[n], side) for n, side in enumerate(sides) if side]
            pes = everyone
            for _, axis, side in busy:
                place, last = self._places(pes, axis)
                pes = pes[(place + side[0] <= last) & (place + side[1] >= 0)]
            spans = {("east", "south")[axis]: side for _, axis, side in busy}
            writer.case(pes, **spans, rewrites=[self._route(pes, *each) for each in busy])
            for channel, _, side in busy:
                self._steps(writer, pes, channel, is_root=side == _HERE)

        for side in (_BEHIND, _AHEAD):
            case(*[None] * (len(axes) - 1), side)
        for sides in product(*[(_BEHIND, _AHEAD, _HERE)] * (len(axes) - 1), [_HERE]):
            case(*sides)
        return writer.program()

    def slow_roots(self, starts: Floats | None) -> list[Point]:
        """A late PE holds the others up most when it is the root."""
        grid = self.grid
        if starts is None:
            return [(0, 0), grid.centre]
        late = {0, grid.size - 1, int(np.argmax(starts))}
        late |= {int(np.argmax(starts + hop * grid.reaches())) for hop in (1, 2, 4)}
        return [grid.point(pe) for pe in sorted(late)]

    def describe(self) -> str:
        echo = "its words" if self.echoes_all else "one more word"
        return f"each PE turns its router to the root, which floods its line and takes {echo} back"

    def check(self, request: Request, costs: Costs) -> None:
        check_group(request, ANY_ROOT_BROADCAST, lines_only=False)
        if request.routing == STATIC:
            raise NotApplicableError("it changes its routes in every call")

    def _places(self, pes: Ints, axis: int) -> tuple[Ints, int]:
        """Return the PEs' coordinates along an axis, and the last that there is."""
        y, x = np.divmod(pes, self.grid.width)
        return (y, self.grid.height - 1) if axis else (x, self.grid.width - 1)

    def _route(self, pes: Ints, channel: int, axis: int, side: tuple[int, int]) -> Rewrite:
        (place, last), ahead = self._places(pes, axis), (EAST, SOUTH)[axis]
        onward, back = (place < last) << ahead, (place > 0) << (ahead ^ 1)
        if side == _HERE:
            return channel, RAMP, onward | back | self.echoes_all << RAMP
        source, targets = (ahead ^ 1, onward) if side == _BEHIND else (ahead, back)
        return channel, source, targets | 1 << RAMP

    def _steps(self, writer: CaseWriter, pes: Ints, channel: int, is_root: bool) -> None:
        if not is_root:
            writer.step(pes, RECEIVE, in_color=channel)
        elif self.echoes_all:
            writer.step(pes, SEND, out_color=channel)
            writer.step(pes, RECEIVE, True, in_color=channel)
        else:
            writer.step(pes, SEND, out_color=channel, ending=ADVANCE_OWN)
            writer.step(
                pes, SEND, True, out_color=channel, ending=ADVANCE_OWN, buffer=SCRATCH, words=1
            )
            writer.step(pes, RECEIVE, True, in_color=channel, buffer=SCRATCH, offset=1, words=1)


def steered_recipe(request: Request, costs: Costs) -> Recipe:
    """Without full duplex, an echo of every word takes the root as long again as sending them."""
    is_short = costs.moving.span(request.words) <= costs.gap(request.words)
    echoes_all = costs.machine.full_duplex or bool(is_short)
    stage = Steered(request.scope, (0, 0), request.is_in_blocks, echoes_all)
    return any_root_recipe(stage, request, costs)
