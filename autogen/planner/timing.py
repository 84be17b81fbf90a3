"""The time that is printed for a recipe: the timer's or, where that may be off, the simulator's.

The timer gives each stream its links to itself. So a plan whose streams may get in each other's
way is run word by word: whole if it is small, and otherwise one copy of each task.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.analysis.timer import free_after, phase_ends, task_times
from waferfold.autogen.analysis.traffic import words_on_links
from waferfold.autogen.fabric.run import Run, run_program
from waferfold.autogen.ir.program import Program, in_step_order
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.routing import route
from waferfold.autogen.planner.doubts import SHORT_CYCLES, Doubt, doubt_of
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.spec.request import (
    Request,
    calls_of,
    costs_as_called,
    index_cycles,
    slowest_op,
    with_op,
)
from waferfold.autogen.spec.starts import Starts
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.activity import doing
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError

WHOLE_MOVES = 30_000_000  # a larger plan is run task by task
_MOVES_A_STEP = 20  # what it costs to set a step up
_SETTLED_TO = 0.1  # cycles: the timer's passes stop about this near to their answer
# A close model, and a tree's formula, stand if the simulator is within this share or these cycles.
_AGREES_WITHIN, _AGREES_CYCLES = 0.02, 5
_TOO_LARGE = "a lower bound, since its streams share links and are too many to simulate"


@dataclass(frozen=True)
class Time:
    """`basis` is "modelled" or "simulated". `caveat` says why `cycles` is only a lower bound."""

    cycles: float
    basis: str = "modelled"
    caveat: str = ""


def time_of(request: Request, recipe: Recipe, costs: Costs, is_own: bool = False) -> Time:
    """Time a recipe at the request's longest length. `is_own` says that a user made it."""
    return time_at(request.vector.length, request, recipe, costs, is_own)


def time_at(length: int, request: Request, recipe: Recipe, costs: Costs, is_own: bool) -> Time:
    """Time a recipe at one of the request's lengths."""
    alone = request.at_length(length)
    if request.finds_index:
        return _time_of_two_calls(alone, recipe, costs, is_own)
    called = costs_as_called(request, costs, alone.words)
    modelled = float(recipe.cycles(called, alone.words, alone.ready))
    if costs.own_model is not None:  # the simulator knows only the machine
        return Time(modelled)
    modelled = math.ceil(modelled - _SETTLED_TO)
    if (doubt := doubt_of(alone, recipe, called, modelled, is_own)) is None:
        return Time(modelled)
    called = recipe.charged(called, alone.words)
    run = partial(_simulated, alone, recipe, called, modelled, doubt.value)
    # The op counts only by its rate and its launch, which the costs hold.
    if (simulated := recipe.remembered((replace(alone, op="sum", ops=()), called), run)) is None:
        return Time(modelled, caveat=_TOO_LARGE if doubt is Doubt.TANGLED else "")
    may_stand = recipe.tree or doubt is Doubt.CLOSE
    if simulated == modelled or (may_stand and agree(simulated, modelled)):
        return Time(modelled)
    return Time(simulated, "simulated")


def _time_of_two_calls(request: Request, recipe: Recipe, costs: Costs, is_own: bool) -> Time:
    """Time an argmax, which makes one call for the value and another for the index."""
    (for_value, for_index), words = calls_of(request), request.words
    first = time_of(for_value, recipe, costs, is_own)
    between = index_cycles(costs.machine, words) if recipe.stages else 0
    if first.cycles >= SHORT_CYCLES or not recipe.stages or recipe.with_cases(words):
        second = time_of(for_index, recipe, costs, is_own)
        return replace(first, cycles=first.cycles + between + second.cycles)
    # A PE that ends the first call early begins the second early. That tells only in a short plan.
    called = recipe.charged(costs_as_called(for_value, costs), words)
    ready = np.zeros(recipe.grid.size) if request.ready is None else request.ready
    free = free_after(recipe.schedule(words), called, ready)
    ended = np.ceil(free - free.max() + first.cycles).astype(np.int64)
    return time_of(replace(for_index, starts=Starts(ended + between)), recipe, costs, is_own)


def costs_of_passes(request: Request, recipe: Recipe, costs: Costs) -> list[Costs]:
    """Return the costs of each pass through a recipe's steps. An argmax makes two."""
    found = list[Costs]()
    for each in calls_of(request) if request.finds_index else [request]:
        own = recipe.charged(costs_as_called(each, with_op(request, costs)), request.words)
        if found:
            launch = own.machine.launch_cycles + index_cycles(costs.machine, request.words)
            own = replace(own, machine=replace(own.machine, launch_cycles=launch))
        found.append(own)
    return found


def agree(simulated: float, modelled: float) -> bool:
    return abs(simulated - modelled) <= max(_AGREES_WITHIN * simulated, _AGREES_CYCLES)


def _simulated(
    request: Request, recipe: Recipe, costs: Costs, modelled: float, most: int
) -> float | None:
    """Return the simulator's cycles, or None if it would need more than `most` moves."""
    machine, starts, grid = costs.machine, request.ready, recipe.grid
    # Steps are slow to list, so first rule out too large a grid, and too busy a line.
    a_line = (modelled - (0 if starts is None else starts.max())) * max(grid.width, grid.height)
    by_tasks = all(stage.tasks_keep_apart for stage in recipe.stages)
    if max(grid.size * (_MOVES_A_STEP + (0 if by_tasks else request.words)), a_line / 2) > most:
        return None
    # A plan that is past a limit on size, or cannot be routed, keeps the timer's figure.
    with suppress(InputError), doing("simulating, to time it"):
        if any(stage.outline(request.words) for stage in recipe.stages):
            return None
        schedule = recipe.schedule(request.words, request.output_words)
        if sum(map(_moves_at_ports, schedule.tasks)) > most:  # the links are slow to count
            return None
        if moves_of(schedule) <= min(most, WHOLE_MOVES):
            by_kinds = routed(request, recipe, machine).program
            program = in_step_order(by_kinds, schedule.pe_of_each_step())
            return _run(program, request, machine, starts).cycles
        if by_tasks:
            timer = _TaskSimulator(request, most)
            ends = phase_ends(schedule, costs, starts, timer.times)
            return costs.launch + math.ceil(max(ends)) if timer.left >= 0 else None
    return None


@dataclass
class _TaskSimulator:
    """Times tasks as `task_times` does, by simulation for as long as it has moves `left`."""

    request: Request
    left: int

    def times(self, task: Task, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        self.left -= len(ready) * _moves(task)
        if self.left < 0:
            return task_times(task, costs, ready)
        machine, pes = replace(costs.machine, launch_cycles=0), task.steps["pe"]
        program = in_step_order(route(Schedule.of(task), machine, self.request.budget).program, pes)
        free, ends = ready.copy(), np.empty(len(ready))
        for number, own in enumerate(ready):
            run = _run(program, self.request, machine, own - own.min())
            np.maximum.at(free[number], pes, own.min() + run.ended + machine.gap_cycles)
            ends[number] = own.min() + run.cycles
        return free, ends


def moves_of(schedule: Schedule) -> int:
    """Return the work of simulating a schedule, in words that are moved over a link or a port."""
    return sum(copies.corners.size * _moves(copies.task) for _, copies in schedule)


def _moves(task: Task) -> int:
    return int(words_on_links(task).sum()) + _moves_at_ports(task)


def _moves_at_ports(task: Task) -> int:
    return 2 * int(task.steps["words"].sum()) + _MOVES_A_STEP * task.steps.size


def _run(program: Program, request: Request, machine: Wafer, starts: Floats | None) -> Run:
    """Run a program on zeros, since no time depends on the data."""
    memory = np.zeros((program.grid.size, program.buffers.words), np.int32)
    op = slowest_op(request, machine)
    cycles = None if starts is None else np.ceil(starts).astype(np.int64)
    return run_program(program, machine, memory, request.vector, op, starts=cycles)
