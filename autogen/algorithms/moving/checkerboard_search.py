"""The search for a checkerboard's forms, within a budget.

A cut in two costs a PE a queue each way, and a router two colours, so halves reach the longest
line. A section that the queues cannot halve down to single pairs ends in turn.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from waferfold.autogen.algorithms.moving.checkerboard import Checkerboard
from waferfold.autogen.algorithms.moving.form import Form
from waferfold.autogen.algorithms.moving.pairs import scratch_sheets
from waferfold.autogen.algorithms.moving.room import check_room
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.analysis.pace import Pace, pace_of
from waferfold.autogen.spec.budget import STATIC, Budget, UnroutableError
from waferfold.autogen.spec.request import Request, costs_as_called
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import NotApplicableError

_NEAR_COLORS = 4  # the handovers of two by two PEs all meet
_MOST_CUTS = 5  # no chip has the queues for more
_MOST_STEPS = 40  # of a PE, with the commands to its switches. An odd side doubles them
_FASTEST = 3  # how many are offered to the router, beside slower ones that take fewer colours

_Found = tuple[float, Form]


class _Takes(NamedTuple):
    """The least that a form takes of a router: colours, those of them that switch, and filters."""

    colors: int
    switching: int
    filters: int


def checkerboard_recipe(request: Request, costs: Costs) -> Recipe:
    return _recipe(_candidates(request, costs)[0])


def checkerboard_variants(request: Request, costs: Costs) -> list[Callable[[], Recipe]]:
    return [partial(_recipe, stage) for stage in _candidates(request, costs)]


def checkerboard_at_least(request: Request, costs: Costs) -> float:
    words = min(stage.link_load(request.words) for stage in _candidates(request, costs))
    return words * costs.machine.word_cycles


def _recipe(stage: Checkerboard) -> Recipe:
    return Recipe(stage.grid, (0, 0), (stage,))


def _candidates(request: Request, costs: Costs) -> list[Checkerboard]:
    """Return a few that may fit, from the fastest by an estimate."""
    grid, machine, words = request.scope, costs.machine, request.words
    budget = request.budget or Budget.whole(machine)
    if grid.is_line:
        raise NotApplicableError("it needs a rectangle")
    if budget.routing == STATIC:
        raise UnroutableError("it needs routes that switch")
    sheets = scratch_sheets(grid)
    check_room(request, machine, sheets * words, (sheets - 1) * _MOST_STEPS)
    pace = pace_of(costs_as_called(request, costs), words // grid.size)
    inputs, outputs = len(budget.queues), len(budget.output_queues(machine))
    switching = len(set(budget.colors) & set(machine.switching_colors))

    def forms(length: int, across: int, few_switches: bool) -> list[_Found]:
        # A PE hands over on one queue, and takes in on two. Beside an odd side it needs more.
        most = min(outputs - 1 - few_switches, inputs - 2 - across % 2, _MOST_CUTS)
        at_end = min(outputs - 2, inputs - 3) if length % 2 else most
        best = _line_search(pace, words // length)
        limits = product(range(most + 1), range(max(at_end - 1, 0), at_end + 1))
        found = (best(length, cuts, last if length % 2 else cuts) for cuts, last in limits)
        return list(dict.fromkeys(filter(None, found)))

    found = list[tuple[float, float, int, Checkerboard]]()
    for few in (False, True) if sheets == 2 else (False,):
        sides = forms(grid.height, grid.width, few), forms(grid.width, grid.height, few)
        for (down, columns), (along, rows) in product(*sides):
            both = _takes(columns), _takes(rows)
            colors = sum(each.colors for each in both) + _NEAR_COLORS
            spare = switching - sum(each.switching for each in both)
            if (
                colors <= len(budget.colors)
                and spare >= _NEAR_COLORS // (1 + few)
                and not (few and spare >= _NEAR_COLORS)
                and max(each.filters for each in both) <= machine.filters
            ):
                # The slower axis sets the pace, but the other's rounds may hold it up a little.
                stage = Checkerboard(grid, columns, rows, few)
                found.append((max(down, along), down + along, colors, stage))
    if not found:
        raise UnroutableError("it needs more colours, queues or filters")
    # An odd side takes a few more colours than are counted here, and only the router can tell.
    offered, fewest = list[Checkerboard](), math.inf
    for *_, colors, stage in sorted(found, key=lambda each: each[:3]):
        if len(offered) < _FASTEST or colors < fewest:
            offered.append(stage)
        fewest = min(fewest, colors)
    return offered


def _takes(form: Form) -> _Takes:
    if not form.groups:
        return _Takes(2, 2, 2) if form.pes > 1 else _Takes(0, 0, 0)
    within, has_turns = _Takes(*map(max, *map(_takes, form.groups))), form.pes > 2
    return _Takes(within.colors + 2, within.switching + 2 * has_turns, within.filters + has_turns)


def _line_search(pace: Pace, message: int) -> Callable[[int, int, int], _Found | None]:
    """Return a function that finds a line's best form, with its estimated cycles.

    It takes the line's PEs, the most streams that a PE may hear, and the most in the last pair.
    """
    step = pace.through + pace.gap

    def stream(sending: int, hearing: int) -> float:
        return (sending + 1) // 2 * hearing * message + step

    @cache
    def best(pes: int, cuts: int, last: int) -> _Found | None:
        if (last := min(last, cuts)) < 0:
            return None
        if pes < 4:
            return stream(pes, 2), Form(1)
        found = [(2 * stream(pes, pes), Form(pes // 2))] if last >= 2 else []
        for first in _cuts(pes):
            west, east = best(first, cuts - 1, cuts - 1), best(pes - first, cuts - 1, last - 1)
            if west and east:
                swap = max(stream(first, pes - first), stream(pes - first, first))
                form = Form(pes // 2, "groups", (west[1], east[1]))
                found.append((swap + max(west[0], east[0]), form))
        return min(found, key=lambda each: each[0], default=None)

    return best


def _cuts(pes: int) -> list[int]:
    """The PEs before each cut that is worth trying: near the middle, or near the shallow end."""
    pairs = dict.fromkeys(
        [*(pes // 4 + away for away in (0, 1, -1, 2)), pes // 2 - 2, pes // 2 - 1]
    )
    return [2 * each for each in pairs if 0 < each < pes // 2]
