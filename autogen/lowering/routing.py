"""From a schedule to a fabric program.

Streams are laid down in an order in which their transfers can run, and each router serves a colour
in that order, switching after a counted number of words. So the earliest unfinished transfer always
has its routes, and nothing deadlocks. Real routers switch on a control word or a marked last word:
counting is an idealisation.
"""

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.program import (
    EAST,
    NORTH,
    PE_STEP,
    RAMP,
    ROUTE,
    SOUTH,
    WEST,
    FabricProgram,
)
from waferfold.autogen.ir.schedule import SENDS, Schedule
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Ints
from waferfold.support.errors import InputError, NotApplicableError
from waferfold.support.jit import kernel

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
    receivers = np.flatnonzero(senders >= 0)
    receivers = receivers[np.argsort(senders[receivers], kind="stable")]
    first = np.searchsorted(senders[receivers], np.arange(steps.size + 1))
    hops = _stream_hops(schedule, receivers, first)

    sends = (steps["action"] & SENDS) > 0
    wishes = np.zeros(steps.size, np.int64)
    channels, wishes[sends] = np.unique(steps["channel"][sends], return_inverse=True)
    palette = machine.switching_colors
    lay = _lay_streams.sized(4 * (hops + steps.size))
    laid, tries = order[sends[order]], [channels.size, len(palette)]
    if static_colors is not None:
        # As if all ran at once. Taken from the last, a tree of nested fan-in c needs c + 1 colours.
        laid, transfer, wishes = laid[::-1].copy(), np.zeros_like(transfer), np.zeros_like(wishes)
        palette, tries = static_colors, [8, len(static_colors)]
    column_first = steps["column_first"].astype(np.int64)
    streams = laid, transfer, pe, words, column_first, wishes, first, pe[receivers]
    # The table has a column a colour, so try first with only a few.
    for colors in (min(count, len(palette)) for count in tries):
        rows, color, fits = lay(*streams, grid.width, grid.size, colors)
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
    for name in ("pe", "action", "offset", "words", "after"):
        program[name] = steps[name]
    program["out_color"] = ids[color]
    program["in_color"] = np.where(senders < 0, -1, program["out_color"][senders])
    program["rank"][order] = np.arange(steps.size)
    by_router = np.lexsort((routes["color"], routes["pe"]))
    return FabricProgram(grid, schedule.words, routes[by_router], program)


def _stream_hops(schedule: Schedule, receivers: Ints, first: Ints) -> int:
    """About how many routers the streams pass. A multicast passes each at most once."""
    pe = schedule.steps["pe"].astype(np.int64)
    each = schedule.grid.hops(pe[schedule.steps["sender"][receivers]], pe[receivers])
    by_stream = np.diff(np.append(0, np.cumsum(each))[first])
    hops = int(np.minimum(by_stream, schedule.grid.size).sum())
    if hops > MAX_STREAM_HOPS:
        raise InputError(
            f"this plan's streams make {hops:,} hops, past the limit of {MAX_STREAM_HOPS:,} for "
            "checking and simulating. Try a smaller grid."
        )
    return hops


@kernel
def _lay_streams(
    streams: Ints,
    transfer: Ints,
    pe: Ints,
    words: Ints,
    column_first: Ints,
    wishes: Ints,
    first: Ints,
    receiver_pes: Ints,
    width: int,
    size: int,
    colors: int,
) -> tuple[Ints, Ints, bool]:
    """Rows of (router, colour, source, targets, words, transfer), the steps' colours, success."""
    rows, count = np.empty((2 * size + 16, 6), np.int64), 0
    latest: NDArray[np.int32] = np.full((size, colors), -1, np.int32)
    color = np.full(pe.size, -1)
    sources, targets = np.zeros(size, np.int64), np.zeros(size, np.int64)
    path = np.empty(size, np.int64)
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

        # Streams of one transfer run at once, so two of them cannot share a colour at a router.
        choice, at = wishes[stream], 0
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
            rows[row, 5], targets[router] = transfer[stream], 0
    return rows[:count], color, True
