"""Whether a fabric program asks for nothing that its machine lacks."""

import numpy as np

from waferfold.autogen.ir.program import MAX_FILTER_PERIOD, Program, switch_keys
from waferfold.autogen.ir.steps import KEEPS, RECEIVES, SENDS
from waferfold.autogen.ir.threads import Threads, operations
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Bools, Ints, places_among_equals
from waferfold.support.errors import CheckError


def check_limits(program: Program, machine: Wafer) -> None:
    """Raise CheckError unless the machine has all that the program needs.

    A counted program is held only to the machine's colours and FIFOs.
    """
    if foreign := sorted(set(program.colors) - set(machine.colors)):
        raise CheckError(f"colour {foreign[0]} is not free on {machine.name}.")
    steps = program.steps
    _refuse(program, steps["pe"], (steps["fifo"] > 0) & (not machine.fifos), "has no FIFO to spare")
    if not program.is_counted:
        keeps = steps["action"] & KEEPS > 0
        _refuse(program, steps["pe"], keeps, "cannot both keep and send on a word in one operation")
        _check_switches(program, machine)
        if program.filters.size:
            _check_filters(program, machine)
        _check_queues(program, machine)
        _check_microthreads(program)


def _refuse(program: Program, kinds: Ints, broken: Bools, problem: str) -> None:
    if broken.any():
        pe = program.examples[kinds[np.argmax(broken)]]
        raise CheckError(f"PE {program.grid.point(pe)} {problem}.")


def _check_switches(program: Program, machine: Wafer) -> None:
    routes, later = program.routes, ~program.first_routes
    position = places_among_equals(np.cumsum(program.first_routes))
    both = later & (routes["source"] != np.roll(routes["source"], 1))
    both &= routes["targets"] != np.roll(routes["targets"], 1)
    for broken, problem in (
        (position >= machine.route_positions, f"has only {machine.route_positions} positions"),
        (later & ~np.isin(routes["color"], machine.switching_colors), "cannot switch"),
        (both & (not machine.switches_both_sides), "cannot change its input and outputs at once"),
    ):
        color = routes["color"][np.argmax(broken)] if broken.any() else 0
        _refuse(program, routes["pe"], broken, f"of {machine.name}, on colour {color}, {problem}")


def _check_filters(program: Program, machine: Wafer) -> None:
    filters = program.filters
    pes, period = filters["pe"], filters["period"]
    _, switch, repeats = np.unique(switch_keys(filters), return_inverse=True, return_counts=True)
    counts = (filters["start"] >= 0) & (filters["start"] < period) & (period <= MAX_FILTER_PERIOD)
    for broken, problem in (
        (np.bincount(pes)[pes] > machine.filters, f"has only {machine.filters} filters to spare"),
        (repeats[switch] > 1, "cannot have two filters on one colour"),
        (~counts | (filters["kept"] < 1), "has a filter whose counts are out of range"),
    ):
        _refuse(program, pes, broken, problem)


def _check_queues(program: Program, machine: Wafer) -> None:
    """Check that each queue is free, and that a PE's queues and colours pair one to one."""
    sides = ("in", RECEIVES, machine.input_queues), ("out", SENDS, machine.output_queues)
    for side, port, free in sides:
        using = program.steps["action"] & port > 0
        pes, colors, queues = (
            program.steps[name][using].astype(np.int64)
            for name in ("pe", f"{side}_color", f"{side}_queue")
        )
        usable = [queue for queue in free if machine.has_microthread(queue)]
        problem = f"uses an {side}put queue, or its microthread, that is not free on {machine.name}"
        _refuse(program, pes, ~np.isin(queues, usable), problem)
        for one, other, problem in (
            (queues, colors, f"has two colours on one {side}put queue"),
            (colors, queues, f"has two {side}put queues for one colour"),
        ):
            keys = np.sort((pes << 8 | one) << 8 | other)
            clashes = (np.diff(keys) != 0) & (np.diff(keys >> 8) == 0)
            _refuse(program, keys >> 16, clashes, problem)


def _check_microthreads(program: Program) -> None:
    """Check that no two operations can run on one microthread at once.

    An operation runs on the microthread of its output queue, or else of its input queue.
    """
    shared_ids = set(program.input_queues) & set(program.output_queues)
    if shared_ids:
        ops = operations(program.steps)[0]
        threads = Threads.of(ops)
        sends = ops[threads.sending]
        for queue in sorted(shared_ids):
            shares = threads.run_beside(ops["in_queue"] == queue) & (sends["out_queue"] == queue)
            _refuse(program, sends["pe"], shares, f"may run two operations on microthread {queue}")
