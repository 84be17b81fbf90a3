"""The search for a shift's strides: the fastest that the budget has the colours and queues for."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from waferfold.autogen.algorithms.moving.legs import Leg
from waferfold.autogen.algorithms.moving.room import check_room, has_room
from waferfold.autogen.algorithms.moving.shift import Shift
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.spec.budget import Budget, UnroutableError
from waferfold.autogen.spec.request import Request, costs_as_called
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.costs import Costs

_LONGEST_STRIDE = 24  # no chip has the colours for a line full of longer strides


def strides_recipe(request: Request, costs: Costs) -> Recipe:
    if any(ends.max() < 0 for ends in request.motion.targets(request.scope)):
        return Recipe(request.scope, (0, 0), ())  # every vector leaves the grid
    return strides_variants(request, costs)[0]()


def strides_variants(request: Request, costs: Costs) -> list[Callable[[], Recipe]]:
    """Return a function to build the best shift for each number of legs, from the fastest.

    Each leg takes a queue each way, so a shift with fewer legs fits a tighter budget.
    """
    grid, machine, words = request.scope, costs.machine, request.words
    motion, budget = request.motion.shortest(grid), request.budget or Budget.whole(machine)
    shifts = [
        Shift(grid, legs, motion.wrap, motion.folded)
        for legs in dict.fromkeys(_ways(motion.offset))
        if len(legs) <= len(budget.output_queues(machine))
    ]
    shifts = [shift for shift in shifts if shift.colors <= len(budget.colors)]
    if not shifts:
        raise UnroutableError("it needs more colours or queues")

    def extras(shift: Shift) -> tuple[int, int]:
        return shift.scratch_words(longest.words), 2 * shift.rounds

    longest = request.at_length(max(request.lengths, default=request.vector.length))
    check_room(longest, machine, *min(map(extras, shifts)))
    shifts = [shift for shift in shifts if has_room(longest, machine, *extras(shift))]
    costs = costs_as_called(request, costs)
    shifts.sort(key=lambda shift: (shift.cycles(costs, words), len(shift.legs), shift.colors))
    best = {len(shift.legs): shift for shift in reversed(shifts)}.values()
    return [partial(Recipe, grid, (0, 0), (shift,)) for shift in shifts if shift in best]


def _ways(offset: Point) -> Iterator[tuple[Leg, ...]]:
    """Yield the ways to cut an offset into legs.

    For each limit on the stride along x and y, the axes go either at once or one after the other.
    """
    if not any(offset):
        yield (Leg((0, 0), 1),)
        return
    east, south = offset
    # One stride for the whole offset takes few colours if most vectors leave the grid.
    lengths = ([*range(1, min(abs(n), _LONGEST_STRIDE)), abs(n)] for n in offset)
    for longest in product(*lengths):
        yield _legs(offset, longest)
        yield _legs((east, 0), longest) + _legs((0, south), longest)


def _legs(offset: Point, longest: tuple[int, ...]) -> tuple[Leg, ...]:
    """Return the legs for an offset, if each round goes as far as `longest` allows."""
    if not any(offset):
        return ()
    east, south = (max(-most, min(n, most)) for n, most in zip(offset, longest, strict=True))
    rounds = min(left // hops for left, hops in zip(offset, (east, south), strict=True) if hops)
    rest = offset[0] - rounds * east, offset[1] - rounds * south
    return Leg((east, south), rounds), *_legs(rest, longest)
