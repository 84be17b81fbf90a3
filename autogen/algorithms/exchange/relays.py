"""An exchange in which each PE on a move's way takes its words, and sends them straight on.

Streams then run only between neighbours. So any list fits on four colours and two queues for each
axis, where the moves take turns.
"""

import numpy as np

from waferfold.autogen.algorithms.exchange.direct import first_free
from waferfold.autogen.algorithms.exchange.stage import exchange_recipe, sends_and_receives
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.steps import RELAY, SCRATCH, Steps, make_steps
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints, spread
from waferfold.support.errors import NotApplicableError

MAX_RELAY_STEPS = 1_000_000


def relays_recipe(request: Request, costs: Costs) -> Recipe:
    grid, moves = request.scope, request.motion.move_list
    if grid.size == 1:
        raise NotApplicableError("one PE has no neighbours")
    sends, receives = sends_and_receives(moves, np.arange(moves.words.size))
    is_local = moves.sources == moves.targets
    sends, receives = _through_neighbours(grid, sends, receives, np.flatnonzero(is_local))

    counts = 1 + grid.hops(sends["pe"].astype(np.int64), receives["pe"].astype(np.int64))
    if counts.sum() > MAX_RELAY_STEPS:
        raise NotApplicableError(
            f"its moves pass {counts.sum():,} PEs in all, past the limit of {MAX_RELAY_STEPS:,}"
        )
    trip, hop = spread(counts)
    (y0, x0), (y1, x1) = (np.divmod(ends["pe"][trip], grid.width) for ends in (sends, receives))
    across = np.minimum(hop, np.abs(x1 - x0))
    x, y = x0 + np.sign(x1 - x0) * across, y0 + np.sign(y1 - y0) * (hop - across)
    # Words that are only passed on touch no memory, so any slice of their length will do.
    steps = make_steps(y * grid.width + x, action=RELAY, words=sends["words"][trip])
    lasts = np.cumsum(counts) - 1
    steps[lasts - counts + 1], steps[lasts] = sends, receives
    # Neighbouring streams of one direction meet at a router, so they alternate.
    step = np.diff(steps["pe"], append=0)
    is_down = np.diff(y, append=0) != 0
    steps["channel"] = np.where(is_down, y, x) % 2 + 2 * (step < 0) + 4 * is_down

    paths = [path.tolist() for path in np.split(steps["pe"], lasts[:-1] + 1)]
    order = np.argsort(first_free(paths)[trip], kind="stable")
    steps, is_first = steps[order], hop[order] == 0
    steps["sender"] = np.where(is_first, -1, np.arange(steps.size) - 1)
    # A PE takes one step at a time, which lets its input queues share their ids with its outputs.
    by_pe = np.argsort(steps["pe"], kind="stable")
    follows = np.diff(steps["pe"][by_pe]) == 0
    steps["after"][by_pe[1:][follows]] = by_pe[:-1][follows]
    return exchange_recipe(request, costs, steps)


def _through_neighbours(
    grid: Grid, sends: Steps, receives: Steps, local: Ints
) -> tuple[Steps, Steps]:
    """Make each move within one PE two, by way of a neighbour's scratch, to spare a queue.

    Both trips need both PEs, so the second has a later round.
    """
    pes = sends["pe"][local]
    line = grid.width if grid.width > 1 else grid.height
    is_last = pes % line == line - 1  # it shares its neighbour with another PE
    there, back, home = receives[local], sends[local], receives[local]
    for steps in (there, back):
        steps["pe"], steps["buffer"], steps["stride"] = pes + 1 - 2 * is_last, SCRATCH, 1
        steps["offset"] = is_last * there["words"].max(initial=0)
    receives = receives.copy()
    receives[local] = there
    return np.insert(sends, local + 1, back), np.insert(receives, local + 1, home)
