"""The static check of a fabric program: follow each stream through the routes as written."""

import numpy as np

from waferfold.autogen.ir.program import (
    EAST,
    NORTH,
    RAMP,
    SHARED_COLUMNS,
    SOUTH,
    WEST,
    FabricProgram,
)
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.steps import RECEIVES, SENDS
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Ints
from waferfold.support.errors import CheckError
from waferfold.support.jit import kernel

_NO_ROUTE, _CLASH, _MISDELIVERED, _UNDELIVERED = range(1, 5)
_PROBLEMS = {
    _NO_ROUTE: "finds no route for it on colour {color} at PE {where}",
    _CLASH: "clashes on colour {color} at PE {where} with a stream that runs at the same time",
    _MISDELIVERED: "reaches PE {where} on colour {color}, which does not expect it there next",
    _UNDELIVERED: "never reaches PE {where} on colour {color}",
}


def check_on_grid(program: FabricProgram) -> None:
    """Raise CheckError if a route leads off the grid, or nowhere."""
    routes, grid = program.routes, program.grid
    y, x = np.divmod(routes["pe"], grid.width)
    edges = {EAST: x == grid.width - 1, WEST: x == 0, SOUTH: y == grid.height - 1, NORTH: y == 0}
    off = (y < 0) | (y >= grid.height) | (routes["source"] < 0) | (routes["source"] > RAMP)
    off |= (routes["targets"] < 1) | (routes["targets"] >= 2 << RAMP) | (routes["words"] < 1)
    for port, at_edge in edges.items():
        off |= at_edge & ((routes["source"] == port) | (routes["targets"] >> port & 1 == 1))
    if off.any():
        stray = routes[np.argmax(off)]
        raise CheckError(
            f"a route of colour {stray['color']} at PE {grid.point(stray['pe'])} leaves the grid, "
            "or leads nowhere."
        )


def check_routes(program: FabricProgram, schedule: Schedule, machine: Wafer) -> None:
    """Raise CheckError unless the routes bring each stream to its receivers, and to no others."""
    check_on_grid(program)
    routes, steps, colors = program.routes, program.steps, program.colors
    if foreign := sorted(set(colors) - set(machine.colors)):
        raise CheckError(f"colour {foreign[0]} is not free on {machine.name}.")
    if not all(np.array_equal(steps[name], schedule.steps[name]) for name in SHARED_COLUMNS):
        raise CheckError("the program's steps are not those of its schedule.")
    sends, receives = steps["action"] & SENDS > 0, steps["action"] & RECEIVES > 0
    if np.any(sends & (steps["out_color"] < 0) | receives & (steps["in_color"] < 0)):
        raise CheckError("a step that sends or receives has no colour.")

    def switch(pe: Ints, color: Ints) -> Ints:
        return pe.astype(np.int64) * len(colors) + np.searchsorted(colors, color)

    switches = np.arange(program.grid.size * len(colors) + 1)
    takers = np.flatnonzero(receives)
    taken_at = switch(steps["pe"], steps["in_color"])
    takers = takers[np.argsort(taken_at[takers], kind="stable")]
    order, transfer = schedule.transfers
    left = routes["words"].copy()
    problem, stream, at = _replay.sized(8 * (routes.size + steps.size))(
        order[sends[order]],
        np.column_stack([switch(steps["pe"], steps["out_color"]), steps["words"], transfer]),
        schedule.steps["sender"].astype(np.int64),
        np.searchsorted(switch(routes["pe"], routes["color"]), switches),
        np.column_stack([routes["source"], routes["targets"]]).astype(np.int64),
        left,
        np.searchsorted(taken_at[takers], switches),
        takers,
        np.array([1, -1, program.grid.width, -program.grid.width]) * len(colors),
    )
    if problem:
        pe, color = divmod(at, len(colors))
        how = _PROBLEMS[problem].format(color=colors[color], where=program.grid.point(pe))
        raise CheckError(f"the stream from {schedule.name(stream)} {how}.")
    if left.any():
        unused = routes[np.argmax(left > 0)]
        raise CheckError(
            f"a route of colour {unused['color']} at PE {program.grid.point(unused['pe'])} "
            "counts words that never come."
        )


@kernel
def _replay(
    streams: Ints,
    sent: Ints,
    senders: Ints,
    first_route: Ints,
    routes: Ints,
    left: Ints,
    first_taker: Ints,
    takers: Ints,
    strides: Ints,
) -> tuple[int, int, int]:
    """The problem, its stream and its switch (a colour at a router), or zeros."""
    route_at, taker_at = first_route[:-1].copy(), first_taker[:-1].copy()
    held_by = np.full(route_at.size, -1)
    for stream in streams:
        words, transfer = sent[stream, 1], sent[stream, 2]
        todo = [(sent[stream, 0], RAMP)]
        while todo:
            switch, port = todo.pop()
            route = route_at[switch]
            if held_by[switch] == transfer:
                return _CLASH, stream, switch
            if route == first_route[switch + 1] or routes[route, 0] != port or left[route] < words:
                return _NO_ROUTE, stream, switch
            held_by[switch] = transfer
            left[route] -= words
            route_at[switch] += left[route] == 0
            for target in range(RAMP):
                if routes[route, 1] >> target & 1:
                    todo.append((switch + strides[target], target ^ 1))
            if routes[route, 1] >> RAMP & 1:
                taker = taker_at[switch]
                if taker == first_taker[switch + 1] or senders[takers[taker]] != stream:
                    return _MISDELIVERED, stream, switch
                taker_at[switch] += 1
    for switch in range(taker_at.size):
        if taker_at[switch] < first_taker[switch + 1]:
            return _UNDELIVERED, senders[takers[taker_at[switch]]], switch
    return 0, 0, 0
