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
from waferfold.autogen.analysis.timer import is_held_up, phase_ends, task_times
from waferfold.autogen.analysis.traffic import words_on_links
from waferfold.autogen.fabric.run import Run, run_program
from waferfold.autogen.ir.program import Program, in_step_order
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.routing import route
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.spec.budget import COUNTED
from waferfold.autogen.spec.request import Request, costs_as_called, narrowed_budget, slowest_op
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.activity import doing
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError

# How many words the simulator may move for a plan whose model is only a few cycles off, for one
# whose model is rough, and for a user's own steps. It moves some 30 million a second.
_FEW_MOVES, _MANY_MOVES, _MOST_MOVES = 100_000, 30_000_000, 2_000_000_000
_WHOLE_MOVES = _MANY_MOVES  # a larger plan is run task by task
_MOVES_A_STEP = 20  # what it costs to set a step up
_SETTLED_TO = 0.1  # cycles: the timer's passes stop about this near to their answer
# Only in a plan as short as this can a few cycles exceed the accuracy that is promised.
_SHORT_CYCLES = 500
# A close model, and a tree's formula, stand if the simulator is within this share or these cycles.
_AGREES_WITHIN, _AGREES_CYCLES = 0.02, 5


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
    called = costs_as_called(request, costs, alone.words)
    modelled = float(recipe.cycles(called, alone.words, alone.ready))
    if costs.own_model is not None:  # the simulator knows only the machine
        return Time(modelled)
    modelled = math.ceil(modelled - _SETTLED_TO)
    if not (most := _moves_worth_making(alone, recipe, called, modelled, is_own)):
        return Time(modelled)
    # Steps are slow to list, so first rule out a plan whose one line would move too many words.
    busy = modelled - (0 if alone.starts is None else alone.starts.cycles.max())
    if not recipe.shares_links and busy * max(recipe.grid.width, recipe.grid.height) > 2 * most:
        return Time(modelled)
    called = recipe.charged(called, alone.words)
    simulated = recipe.remembered((alone, called), partial(_simulated, alone, recipe, called, most))
    if simulated is None:
        caveat = "a lower bound, since its streams share links and are too many to simulate"
        return Time(modelled, caveat=caveat * (most == _MOST_MOVES))
    agrees = abs(simulated - modelled) <= max(_AGREES_WITHIN * simulated, _AGREES_CYCLES)
    if simulated == modelled or (agrees and (recipe.tree or most == _FEW_MOVES)):
        return Time(modelled)
    return Time(simulated, "simulated")


def _moves_worth_making(
    request: Request, recipe: Recipe, costs: Costs, modelled: float, is_own: bool
) -> int:
    """Return how long a simulation the plan is worth: none, if the timer is known to be right."""
    machine, words, tree = costs.machine, request.words, recipe.tree
    if not all(stage.has_steps for stage in recipe.stages) or not recipe.stages:
        return 0
    if recipe.shares_links:
        schedule, is_late = recipe.schedule(words), request.starts is not None
        is_held = is_late or any(is_held_up(task, costs) for task in schedule.tasks)
        return _MOST_MOVES * bool(is_held or recipe.busiest_link(costs, words))
    if (
        machine.word_cycles % 1 and not machine.full_duplex
    ):  # the timer rounds two steps' time apart
        return _MANY_MOVES
    if any(stage.is_rough(costs, request.starts is not None) for stage in recipe.stages):
        return _MANY_MOVES
    # With few colours, or on a user's tree, no switch may hold back a stream that comes early.
    is_narrow = request.routing != COUNTED and narrowed_budget(request, machine) is not None
    if tree and words > 1 and (is_own or is_narrow):
        if tree.link_streams().max() > 1:
            return _MOST_MOVES if is_own else _MANY_MOVES
        return 0
    # What is left is a few cycles off at most, which shows only in a short plan or a busy one.
    is_busy = request.collective == "all-to-all" or is_narrow or machine.word_cycles < 1
    return _FEW_MOVES * (is_busy or _is_short_and_tight(request, recipe, machine, modelled))


def _is_short_and_tight(request: Request, recipe: Recipe, machine: Wafer, modelled: float) -> bool:
    # The timer takes every queue to be of the median depth, which tells in a late PE's stall.
    stalls = request.starts is not None and not request.kind.reduces
    if stalls or not machine.gap_hides_early_words:
        return modelled < _SHORT_CYCLES
    if (
        machine.full_duplex
        or modelled > 2 * _SHORT_CYCLES
        or not any(s.sharing() for s in recipe.stages)
    ):
        return False
    # In a ring with long chunks, ports that take turns can lose half a gap more than is modelled.
    return any(
        task.steps["fifo"].max() > machine.gap_cycles
        for task in recipe.schedule(request.words).tasks
    )


def _simulated(request: Request, recipe: Recipe, costs: Costs, most: int) -> float | None:
    """Return the simulator's cycles, or None if it would need more than `most` moves."""
    machine, starts, whole = costs.machine, request.ready, min(most, _WHOLE_MOVES)
    if _MOVES_A_STEP * recipe.grid.size > most == _FEW_MOVES:
        return None
    # A plan that is past a limit on size, or cannot be routed, keeps the timer's figure.
    with suppress(InputError), doing("simulating, to time it"):
        if any(stage.outline(request.words) for stage in recipe.stages):
            return None
        schedule = recipe.schedule(request.words, request.output_words)
        if sum(copies.corners.size * _moves(copies.task) for _, copies in schedule) <= whole:
            program = routed(request, recipe, machine).program
            return _run(
                in_step_order(program, schedule.pe_of_each_step()), request, machine, starts
            ).cycles
        if all(stage.tasks_keep_apart for stage in recipe.stages):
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


def _moves(task: Task) -> int:
    steps = task.steps
    return int(words_on_links(task).sum() + 2 * steps["words"].sum()) + _MOVES_A_STEP * steps.size


def _run(program: Program, request: Request, machine: Wafer, starts: Floats | None) -> Run:
    """Run a program on zeros, since no time depends on the data."""
    memory = np.zeros((program.grid.size, program.buffers.words), np.int32)
    op = slowest_op(request, machine)
    cycles = None if starts is None else np.ceil(starts).astype(np.int64)
    return run_program(program, machine, memory, request.vector, op, starts=cycles)
