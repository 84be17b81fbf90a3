"""What a recipe takes of the chip, and whether that is within its request's budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.steps import Buffers, memory_bytes
from waferfold.autogen.lowering.routing import route
from waferfold.autogen.lowering.samples import sample_schedule
from waferfold.autogen.spec.budget import COUNTED, STATIC
from waferfold.autogen.spec.request import Request, narrowed_budget
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Resources:
    """What a plan takes of the chip.

    colors, input_queues, output_queues: how many ids the plan uses, on any PE
    switch_positions: the most routes that one colour has at one router; 1 if none switches
    filters:          the most at one router
    memory_bytes:     a PE's buffers and FIFO, without the code
    queue_ids:        the ids of both kinds of queue together, which is what `--queues` must give
    """

    colors: int
    input_queues: int
    output_queues: int
    switch_positions: int
    filters: int
    memory_bytes: int
    queue_ids: int

    def __str__(self) -> str:
        queues = f"{self.input_queues} in, {self.output_queues} out"
        parts = [
            quantity(self.colors, "colour"),
            f"{quantity(self.queue_ids, 'queue id')} ({queues})",
            f"{self.switch_positions} switch positions" if self.switch_positions > 1 else "",
            quantity(self.filters, "filter") if self.filters > 0 else "",
            quantity(self.memory_bytes, "byte") + " a PE",
        ]
        return ", ".join(filter(None, parts))

    @property
    def scarcest_first(self) -> tuple[int, ...]:
        """A sort key for plans: the smaller key leaves more of the chip to the user's kernel."""
        queues = self.input_queues + self.output_queues
        return queues, self.colors, self.filters, self.memory_bytes, self.switch_positions


def resources_of(program: Program, vector: Vector) -> Resources:
    return resources_together([program], vector)


def resources_together(programs: Sequence[Program], vector: Vector) -> Resources:
    """Return what programs take if they run side by side as one module, each on its own PEs."""
    buffers = Buffers.largest(each.buffers for each in programs)
    return Resources(
        len({color for each in programs for color in each.colors}),
        len({queue for each in programs for queue in each.input_queues}),
        len({queue for each in programs for queue in each.output_queues}),
        max(each.route_positions for each in programs),
        max(int(np.bincount(each.filters["pe"]).max(initial=0)) for each in programs),
        max(memory_bytes(vector, buffers, each.steps) for each in programs),
        len({queue for each in programs for queue in each.queues}),
    )


def sample_program(request: Request, recipe: Recipe, machine: Wafer, thin: bool) -> Program:
    """Route enough of one group's schedule to take all the resources that the whole does.

    Raises UnroutableError if the sample does not fit.
    """
    return route(sample_schedule(request, recipe, thin), machine, request.budget)


def thinning_is_exact(request: Request, recipe: Recipe, machine: Wafer) -> bool:
    """Whether a thinned sample (a few PEs of each kind) takes just what the whole plan does.

    It may not where colours are scarce, or each path has its own: the number of colours then
    depends on how all the streams nest.
    """
    by_channels = all(stage.sufficient_budget(static=False) for stage in recipe.stages)
    by_channels |= bool(recipe.phases(request.words))
    return by_channels and not narrowed_budget(request, machine)


def surely_fits(request: Request, recipe: Recipe, machine: Wafer) -> bool:
    """Whether a built-in algorithm's recipe is known to fit, which spares routing it."""
    if (budget := request.budget) is None:
        # Even with no budget, phases and collectives that move words are routed on real routers.
        return not (recipe.phases(request.words) or request.kind.moves)
    bounds = [stage.sufficient_budget(budget.routing == STATIC) for stage in recipe.stages]
    if None in bounds or budget.routing == COUNTED or machine.route_positions < 4:
        return False
    needs = np.sum([(0, 0, 0), *(each for each in bounds if each is not None)], axis=0)
    colors = set(budget.colors)
    if budget.routing != STATIC:
        colors &= set(machine.switching_colors)
    return bool(
        np.all(needs <= [len(budget.queues), len(colors), len(budget.output_queues(machine))])
    )
