"""Colours and queues for a program that has its own routes, as one with cases does."""

from dataclasses import replace

import numpy as np

from waferfold.autogen.ir.program import Program
from waferfold.autogen.lowering.queues import QueueDemand
from waferfold.autogen.spec.budget import Budget, UnroutableError, Usage
from waferfold.perfmodel.machine.wafer import Wafer


def fit_channels(program: Program, machine: Wafer, budget: Budget | None) -> Program:
    """Give each channel a colour of its own, and each PE its queues."""
    budget, channels = budget or Budget.whole(machine), program.colors
    palette, demand = budget.palette(machine), QueueDemand.of(program.steps)
    if program.route_positions > 1:
        palette = tuple(color for color in palette if color in machine.switching_colors)
    if program.route_positions > machine.route_positions:
        raise UnroutableError(f"it needs a switch, which {machine.name} lacks")
    queues = demand.met_by(budget.queues, budget.output_queues(machine), machine)
    if queues is None or len(channels) > len(palette):
        needs = Usage(demand.least_ids(machine), len(channels), demand.outputs.most)
        raise UnroutableError(f"it needs {needs}", needs)
    steps = program.steps.copy()
    steps["in_queue"], steps["out_queue"] = queues
    colors = np.zeros(max(channels) + 1, np.int64)
    colors[channels] = palette[: len(channels)]
    return replace(program, steps=steps).recolored(colors)
