"""From a schedule to a fabric program.

Streams are laid down in an order in which their transfers can run, and each router serves a colour
in that order, switching after a counted number of words. So the earliest unfinished transfer always
has its routes, and nothing deadlocks. Real routers switch on a control word or a marked last word:
counting is an idealisation.

A stream that names no channel takes the first colour that is idle along its path when it is due, so
that streams which run at the same time do not queue behind each other.
"""

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.program import (
    EAST,
    NORTH,
    PE_STEP,
    RAMP,
    ROUTE,
    SHARED_COLUMNS,
    SOUTH,
    WEST,
    FabricProgram,
)
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.steps import ANY_CHANNEL, SENDS
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Ints
from waferfold.support.errors import InputError, NotApplicableError
from waferfold.support.jit import inline, kernel

MAX_STREAM_HOPS = 2_000_000_000


def route(
    schedule: Schedule, machine: Wafer, static_colors: tuple[int, ...] | None = None
) -> FabricProgram:
    """Give each stream a colour, and each router its routes. O(hops of all streams).

    With `static_colors`, streams that meet at a router get different ones, so no route switches.
    """
    steps, grid = schedule.steps, schedule.grid
    order, transfer = schedule.transfers
    pe, senders, words = (steps[name].astype(np.int64) for name in ("pe", "sender", "words"))
    receivers = schedule.receivers[np.argsort(senders[schedule.receivers], kind="stable")]
    first = np.searchsorted(senders[receivers], np.arange(steps.size + 1))
    hops = _stream_hops(schedule, receivers, first)

    sends = (steps["action"] & SENDS) > 0
    named = sends & (steps["channel"] != ANY_CHANNEL)
    wishes = np.full(steps.size, ANY_CHANNEL)
    channels, wishes[named] = np.unique(steps["channel"][named], return_inverse=True)
    palette = machine.switching_colors
    lay = _lay_streams.sized(4 * (hops + steps.size))
    laid, tries = order[sends[order]], [channels.size, len(palette)]
    due = np.zeros((steps.size, 2), np.int64)
    if static_colors is not None:
        # Treat all streams as concurrent, and colour them in reverse order. A tree of nested
        # fan-in c then needs c + 1 colours.
        laid, transfer, wishes = laid[::-1].copy(), np.zeros_like(transfer), np.zeros_like(wishes)
        palette, tries = static_colors, [8, len(static_colors)]
    elif np.any(sends & ~named):
        due, tries = _due_cycles(schedule, Costs(machine)), [len(palette)]
    column_first = steps["column_first"].astype(np.int64)
    streams = laid, transfer, pe, words, column_first, wishes, due, first, pe[receivers]
    # The table has a column a colour, so try first with only a few.
    for colors in (min(count, len(palette)) for count in tries):
        rows, color, fits = lay(*streams, grid.width, grid.size, machine.hop_cycles, colors)
        if fits:
            break
    else:
        raise NotApplicableError(
            f"this plan needs more than the {len(palette)} colours that it may use on "
            f"{machine.name}."
        )

    ids = np.array([*palette, -1])  # so that -1 stays -1
    routes = np.empty(len(rows), ROUTE)
    for column, name in enumerate(("pe", "color", "source", "targets", "words")):
        routes[name] = ids[rows[:, column]] if name == "color" else rows[:, column]
    program = np.empty(steps.size, PE_STEP)
    for name in SHARED_COLUMNS:
        program[name] = steps[name]
    program["out_color"] = ids[color]
    program["in_color"] = np.where(senders < 0, -1, program["out_color"][senders])
    program["rank"][order] = np.arange(steps.size)
    by_router = np.lexsort((routes["color"], routes["pe"]))
    return FabricProgram(grid, schedule.buffers, routes[by_router], program)


def _due_cycles(schedule: Schedule, costs: Costs) -> Ints:
    """[step, 2]: when a stream must set out so that no receiver waits, and when it has all left."""
    receivers, steps = schedule.receivers, schedule.steps
    needed = (schedule.start_cycles(costs) - schedule.latencies(costs))[receivers].astype(np.int64)
    due = np.tile([2**62, 0], (steps.size, 1))
    np.minimum.at(due[:, 0], steps["sender"][receivers], needed)
    np.maximum.at(due[:, 1], steps["sender"][receivers], needed + steps["words"][receivers])
    return due


def _stream_hops(schedule: Schedule, receivers: Ints, first: Ints) -> int:
    """About how many routers the streams pass. A multicast passes each at most once."""
    by_stream = np.diff(np.append(0, np.cumsum(schedule.hops[receivers]))[first])
    hops = int(np.minimum(by_stream, schedule.grid.size).sum())
    if hops > MAX_STREAM_HOPS:
        raise InputError(
            f"this plan's streams make {hops:,} hops, past the limit of {MAX_STREAM_HOPS:,} for "
            "checking and simulating. Try a smaller grid."
        )
    return hops


@inline
def _idlest(
    rows: Ints, latest: NDArray[np.int32], path: Ints, delays: Ints, due: int, transfer: int
) -> int:
    """The first colour that would not hold a stream up, or else the one that would do so least."""
    best, least = latest.shape[1], 2**62
    for color in range(latest.shape[1]):
        wait = 0
        for router in path:
            row = latest[router, color]
            if row >= 0:
                late = 2**62 if rows[row, 5] == transfer else rows[row, 6] - delays[router] - due
                wait = max(wait, late)
                if wait >= least:
                    break
        if wait < least:
            best, least = color, wait
        if not least:
            break
    return int(best)


@kernel
def _lay_streams(
    streams: Ints,
    transfer: Ints,
    pe: Ints,
    words: Ints,
    column_first: Ints,
    wishes: Ints,
    due: Ints,
    first: Ints,
    receiver_pes: Ints,
    width: int,
    size: int,
    hop_cycles: int,
    colors: int,
) -> tuple[Ints, Ints, bool]:
    """The routes, the steps' colours, and whether the colours sufficed.

    A route is a row of router, colour, source, targets, words, and then the transfer of its last
    stream and the cycle at which that has passed.
    """
    rows, count = np.empty((2 * size + 16, 7), np.int64), 0
    latest: NDArray[np.int32] = np.full((size, colors), -1, np.int32)
    color = np.full(pe.size, -1)
    sources, targets = np.zeros(size, np.int64), np.zeros(size, np.int64)
    path, delays = np.empty(size, np.int64), np.zeros(size, np.int64)
    for stream in streams:
        # Walk back from each receiver until the path meets the part already marked.
        origin = pe[stream]
        row_start = origin - origin % width
        path[0], sources[origin], length = origin, RAMP, 1
        for router in receiver_pes[first[stream] : first[stream + 1]]:
            port = RAMP
            while router != origin and targets[router] == 0:
                if column_first[stream] and router % width != origin % width:
                    back, stride = (WEST, -1) if router % width > origin % width else (EAST, 1)
                elif router < row_start or router >= row_start + width:
                    back, stride = (NORTH, -width) if router > origin else (SOUTH, width)
                else:
                    back, stride = (WEST, -1) if router > origin else (EAST, 1)
                path[length], sources[router], targets[router] = router, back, 1 << port
                router, port, length = router + stride, back ^ 1, length + 1
            targets[router] |= 1 << port

        choice, at = wishes[stream], 0
        if choice == ANY_CHANNEL:
            for router in path[:length]:
                across, down = router % width - origin % width, router // width - origin // width
                delays[router] = hop_cycles * (abs(across) + abs(down))
            choice = _idlest(rows, latest, path[:length], delays, due[stream, 0], transfer[stream])
        # Streams of one transfer run at once, so two of them cannot share a colour at a router.
        while at < length and choice < colors:
            row = latest[path[at], choice]
            if row >= 0 and rows[row, 5] == transfer[stream]:
                choice, at = choice + 1, 0
            else:
                at += 1
        if choice >= colors:
            return rows[:0], color, False
        color[stream] = choice

        if count + length > len(rows):
            rows = np.concatenate((rows, np.empty_like(rows)))
        for router in path[:length]:
            row = latest[router, choice]
            if row < 0 or rows[row, 2] != sources[router] or rows[row, 3] != targets[router]:
                row = latest[router, choice] = count
                rows[row, 0], rows[row, 1], rows[row, 4] = router, choice, 0
                rows[row, 2], rows[row, 3] = sources[router], targets[router]
                count += 1
            rows[row, 4] += words[stream]
            rows[row, 5], rows[row, 6] = transfer[stream], due[stream, 1] + delays[router]
            targets[router] = 0
    return rows[:count], color, True
