"""From a schedule to a fabric program, within a budget of colours and queues."""

from contextlib import suppress

import numpy as np

from waferfold.autogen.ir.program import PE_STEP, SHARED_COLUMNS, Program
from waferfold.autogen.ir.steps import KEEPS
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.bundles import wirings
from waferfold.autogen.lowering.colors import MAX_COLORS, color_bundles
from waferfold.autogen.lowering.counted import counted_wiring
from waferfold.autogen.lowering.laying import Streams
from waferfold.autogen.lowering.queues import QueueDemand
from waferfold.autogen.lowering.wiring import Wiring
from waferfold.autogen.spec.budget import COUNTED, STATIC, Budget, UnroutableError, Usage
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Ints


def route(schedule: Task, machine: Wafer, budget: Budget | None = None) -> Program:
    """Give each stream a colour and queues, and each router its routes.

    With no budget, the routers are the idealised ones, and queues are unlimited. Windows,
    and the built-in ways to move words, are made for real routers, and are always routed on them.
    """
    streams = Streams.of(schedule)
    if schedule.steps["fifo"].any() and not machine.fifos:
        raise UnroutableError(f"it needs a FIFO, and {machine.name} has none")
    may_count = not (schedule.has_windows or schedule.names_its_channels)
    if budget is None and may_count:
        return _route_counted(schedule, streams, machine, budget)
    budget = budget or Budget.whole(machine)
    if budget.routing == COUNTED and may_count:
        # Counted routing takes a colour for each channel. If that is too many, fall back on routing
        # for real routers.
        with suppress(UnroutableError):
            return _route_counted(schedule, streams, machine, budget)
    if np.any(schedule.steps["action"] & KEEPS):
        raise UnroutableError("a real PE cannot both keep a word and send it on in one step")
    palette, outputs = np.array(budget.palette(machine), np.int64), budget.output_queues(machine)
    can_switch, tried = np.isin(palette, machine.switching_colors), list[Usage | None]()
    for wiring in wirings(schedule, streams, machine, budget.routing != STATIC):
        if np.any(wiring.bundles != wiring.bundles[streams.head]):
            if not tried:
                raise UnroutableError("it merges streams, which takes routes that switch")
            break
        if (colors := color_bundles(wiring, schedule.grid.size, can_switch)) is not None:
            program = _program(schedule, streams, wiring, palette[colors])
            if _fit_queues(program, budget.queues, outputs, machine):
                return program
        tried.append(needs := _needs(schedule, streams, wiring, machine))
        # Later wirings trade colours for input queues, and save no output queues.
        if needs is None or needs.output_queues > len(outputs):
            break
    raise _over_budget(tried, machine)


def _route_counted(
    schedule: Task, streams: Streams, machine: Wafer, budget: Budget | None
) -> Program:
    palette = machine.switching_colors
    if budget is not None:
        palette = tuple(color for color in budget.palette(machine) if color in palette)
    palette = palette[:MAX_COLORS]
    wiring = counted_wiring(schedule, streams, machine, palette)
    program = _program(schedule, streams, wiring, np.array(palette, np.int64))
    if budget is None:
        ids = range(8, 8 + 2 * MAX_COLORS)  # past a chip's own, whose depths do not apply
        _fit_queues(program, tuple(ids), tuple(ids), machine)
    elif not _fit_queues(program, budget.queues, budget.output_queues(machine), machine):
        raise UnroutableError("it needs more queues")
    return program


def _program(schedule: Task, streams: Streams, wiring: Wiring, colors: Ints) -> Program:
    """Build the program with each bundle on its colour, and no queues assigned yet."""
    steps, senders = np.zeros(schedule.steps.size, PE_STEP), schedule.steps["sender"]
    for name in SHARED_COLUMNS:
        steps[name] = schedule.steps[name]
    steps["out_color"] = -1
    steps["out_color"][streams.step] = colors[wiring.bundles]
    steps["in_color"] = np.where(senders < 0, -1, steps["out_color"][senders])  # a FIFO has none
    steps["ending"][streams.step] = wiring.endings
    steps["rank"][schedule.transfers[0]] = np.arange(steps.size)
    switches = wiring.routes["pe"].astype(np.int64) << 8 | colors[wiring.routes["color"]]
    routes, filters = wiring.routes.take(np.argsort(switches, kind="stable")), wiring.filters.copy()
    routes["color"], filters["color"] = colors[routes["color"]], colors[filters["color"]]
    return Program(schedule.grid, schedule.buffers, routes, steps, wiring.link_hops, filters)


def _fit_queues(
    program: Program, inputs: tuple[int, ...], outputs: tuple[int, ...], machine: Wafer
) -> bool:
    """Assign the program's queues in place, and return whether the given ids sufficed."""
    queues = QueueDemand.of(program.steps).met_by(inputs, outputs, machine)
    if queues is not None:
        program.steps["in_queue"], program.steps["out_queue"] = queues
    return queues is not None


def _needs(schedule: Task, streams: Streams, wiring: Wiring, machine: Wafer) -> Usage | None:
    """Return the queues and colours that a wiring needs, or None if it is past MAX_COLORS."""
    colors = color_bundles(wiring, schedule.grid.size, np.ones(MAX_COLORS, bool))
    if colors is None:
        return None
    demand = QueueDemand.of(_program(schedule, streams, wiring, colors).steps)
    queues = 1
    while demand.met_by(range(queues), range(queues), machine) is None:
        queues += 1
    return Usage(queues, int(colors.max()) + 1, demand.outputs.most)


def _over_budget(needs: list[Usage | None], machine: Wafer) -> UnroutableError:
    """Build an error that names the smallest budget that would do, preferring one the chip has."""
    whole = Budget.whole(machine)

    def is_past_machine(usage: Usage) -> bool:
        too_many = usage.colors > len(whole.colors) or usage.queues > len(whole.queues)
        return too_many or usage.output_queues > len(whole.output_queues(machine))

    found = [(is_past_machine(usage), usage) for usage in needs if usage is not None]
    if not found:
        return UnroutableError(f"it needs more than {MAX_COLORS} colours")
    is_past, least = min(found)
    if is_past:
        return UnroutableError(f"it needs {least}, which {machine.name} lacks")
    return UnroutableError(f"it needs {least}", least)
