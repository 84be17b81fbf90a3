"""The ids and position of an emitted module in its example program, and the example's own ids."""

import re
from dataclasses import dataclass

from waferfold.autogen.csl.tables import Tables
from waferfold.autogen.ir.program import Program
from waferfold.autogen.spec.budget import Budget, listed
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError, quoted

TASK_IDS = range(8, 21)
# Task ids for the thread of sends. A kernel that gives only `task_id` cannot clash with these.
SEND_TASK_IDS = (25, 26)
DSR_IDS = range(1, 8)

_LONGEST_SIDE = 2**15  # in PEs, on a machine with no limit: coordinates are 16-bit


@dataclass(frozen=True)
class Placement:
    """The module's name, its north-west corner, and a task id and a DSR id for each thread.

    `task_ids` has a second only if that task is needed, or was given. `dsr_ids` has a third for a
    FIFO, unless the compiler is left to choose.
    """

    name: str
    origin: Point
    task_ids: tuple[int, ...]
    dsr_ids: tuple[int, ...]
    send_task_id: int

    @property
    def fifo_dsr_id(self) -> int:
        return self.dsr_ids[2] if self.dsr_ids[2:] else 0


@dataclass(frozen=True)
class ClockSignal:
    """The word from one PE of each group to the rest, by which the example aligns their clocks."""

    source: Point
    color: int
    input_queue: int
    output_queue: int
    task_id: int


def check_place(name: str, origin: Point, grid: Grid, machine: Wafer) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(
            f"the name must be up to 40 letters, digits and _, and begin with a letter, not "
            f"{quoted(name)}."
        )
    width, height = machine.width or _LONGEST_SIDE, machine.height or _LONGEST_SIDE
    if any(origin) and (origin[0] + grid.width > width or origin[1] + grid.height > height):
        raise InputError(
            f"at {origin} a {grid} grid runs off {machine.name}, which has room for "
            f"{width}x{height} PEs. Move the origin."
        )


def task_ids(given: tuple[int, ...], program: Program, machine: Wafer) -> tuple[int, int]:
    """Choose the id of the main task and that of the sends, starting with those `given`.

    Only two ids are safe for the sends, so the one module that has queue 2 takes the first.
    """
    free = _free_tasks(program.colors, machine)
    for_sends = SEND_TASK_IDS if 2 in program.queues else SEND_TASK_IDS[::-1]
    defaults = [*[task for task in free if task in TASK_IDS][: not given], *for_sends]
    main, sending, *_ = _ids("task id", given, free, defaults)
    return main, sending


def dsr_ids(
    given: tuple[int, ...], threads: int, has_fifo: bool, program: Program
) -> tuple[int, ...]:
    """Choose the ids of DSRs (data structure registers), starting with those `given`.

    They default to the program's queue ids, so that modules with their own queues have their own
    DSRs. Each thread has a queue. If none is left for a FIFO, it gets no id.
    """
    queues = [each for each in (*program.output_queues, *program.input_queues) if each in DSR_IDS]
    own = _ids("DSR id", given, list(DSR_IDS), queues)[: threads + has_fifo]
    # Only on a user's own machine can a thread have queue 0, which names no free DSR.
    return own if len(own) >= threads else tuple(dict.fromkeys([*own, *DSR_IDS]))[:threads]


def clock_signal(
    program: Program, tables: Tables, where: Placement, machine: Wafer, root: Point | None
) -> ClockSignal | None:
    """Fit the clock signal on a colour, queues and task that the module leaves free, if it can.

    If all the groups have the same `root`, the root sends the signal. Otherwise each group's
    north-west corner does.
    """
    if any(shape.size == 1 for shape in program.shapes):
        return None
    whole, colors = Budget.whole(machine), program.colors
    inputs, outputs = list(whole.queues), list(whole.output_queues(machine))
    for pe in tables.programs:
        for free, links, may_use in (
            (inputs, pe.inputs, not (root and pe.is_root)),
            (outputs, pe.outputs, not root or pe.is_root),
        ):
            taken = [queue for queue, _ in links]
            free[:] = [queue for queue in free if not (may_use and queue in taken)]
    for color in whole.colors if inputs and outputs else ():
        tasks = _free_tasks([*colors, color], machine)
        spare = [task for task in tasks if task not in where.task_ids]
        if color not in colors and spare and set(where.task_ids) <= set(tasks):
            return ClockSignal(root or (0, 0), color, inputs[0], outputs[0], spare[0])
    return None


def _free_tasks(colors: list[int], machine: Wafer) -> list[int]:
    """List the free task ids. On WSE-2, a colour's data task takes the id of the colour."""
    taken = [] if machine.architecture == "wse3" else colors
    return [task for task in (*TASK_IDS, *SEND_TASK_IDS) if task not in taken]


def _ids(
    noun: str, given: tuple[int, ...], free: list[int], defaults: list[int]
) -> tuple[int, ...]:
    if len(given) > 3:
        raise InputError(f"no module takes {len(given)} {noun}s. Give only as many as it lists.")
    if taken := [each for each in given if each not in free]:
        raise InputError(
            f"{noun} {taken[0]} is not free for this plan. Choose from: {listed(free)}."
        )
    return tuple(dict.fromkeys([*given, *defaults]))
