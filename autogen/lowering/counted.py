"""Colours for the idealised router, which switches after a counted number of words.

Each router serves a colour's streams in an order in which their transfers can run. So the earliest
unfinished transfer always has its routes, and nothing deadlocks.

A stream that names no channel takes the first colour that is idle along its path when it is due, so
that streams which run at the same time do not queue behind each other.
"""

import numpy as np

from waferfold.autogen.analysis.timer import latencies, step_starts
from waferfold.autogen.ir.steps import ANY_CHANNEL
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering import laying
from waferfold.autogen.lowering.laying import Streams
from waferfold.autogen.lowering.wiring import Wiring, route_table
from waferfold.autogen.spec.budget import UnroutableError
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints
from waferfold.support.report import quantity


def counted_wiring(
    task: Task, streams: Streams, machine: Wafer, palette: tuple[int, ...], channels: Ints
) -> Wiring:
    """Wire a task for counted routes. Each bundle's number is an index into `palette`.

    `channels` lists those of the whole schedule, so that each has the same colour in every task.
    """
    preferred = task.steps["channel"][streams.step].astype(np.int64)
    named = preferred != ANY_CHANNEL
    preferred[named] = np.searchsorted(channels, preferred[named])
    # The table of switches has a column for each colour, so try first with only a few colours.
    due, tries = np.zeros((streams.count, 2), np.int64), [channels.size, len(palette)]
    if not named.all():
        due, tries = _due_cycles(task, Costs(machine))[streams.step], [len(palette)]
    for colors in (min(count, len(palette)) for count in tries):
        runs, color, fits = streams.lay_on_colors(preferred, due, machine.hop_cycles, colors)
        if fits:
            routes = route_table(runs, runs[:, laying.ROUTE], words=runs[:, laying.WORDS])
            return Wiring(color, np.zeros_like(color), routes, laying.link_hops(runs))
    raise UnroutableError(
        f"it needs more than the {quantity(len(palette), 'colour')} that it may use"
    )


def _due_cycles(task: Task, costs: Costs) -> Ints:
    """[step, 2]: when a stream must set out so that no receiver waits, and when it has all left."""
    receivers, steps = task.receivers, task.steps
    needed = (step_starts(task, costs) - latencies(task, costs))[receivers].astype(np.int64)
    due = np.tile([2**62, 0], (steps.size, 1))
    np.minimum.at(due[:, 0], steps["sender"][receivers], needed)
    np.maximum.at(due[:, 1], steps["sender"][receivers], needed + steps["words"][receivers])
    return due
