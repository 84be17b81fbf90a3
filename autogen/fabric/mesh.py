"""Setting up the simulator's records from a fabric program and a machine."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.fabric import engine as e
from waferfold.autogen.fabric.engine import Cells
from waferfold.autogen.ir.program import RAMP, Program, switch_keys
from waferfold.autogen.ir.steps import ADDS, DRAINS, FILLS, GIVES, RECEIVES, SENDS, TAKES, Steps
from waferfold.autogen.ir.threads import operations
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Bools, Floats, Ints
from waferfold.support.errors import InputError
from waferfold.support.jit import inline, kernel

# A lane ends at a port of a router, or at the PE, or is a PE's FIFO.
TO_PE, IN_FIFO = RAMP + 1, RAMP + 2
_ENDS = IN_FIFO + 1


@dataclass(frozen=True, eq=False)
class Ordering:
    """How the steps of a kernel's calls follow each other. Each array has an entry for each step.

    strand:  its call's. Calls that run at once on a PE have different ones (see `kernel/calls.py`)
    delay:   the cycles that it waits beyond the gap
    pace:    which of `paces` it has. Those are the cycles that a word takes
    join:    the steps of one PE in one stage share a number, counting from 0
    awaits:  the join that must end before it begins, or -1
    homes:   the word of memory that each address stands for (see `ir/by_columns.py`)
    """

    strand: Ints
    delay: Ints
    pace: Ints
    paces: Floats
    join: Ints
    awaits: Ints
    homes: Ints


@dataclass(frozen=True, eq=False)
class Mesh:
    """The engine's records, and where they are in `cells`.

    lanes: [colour, tile, end], each lane's offset, or 0. A colour is an index in the program's
    ops:   the program's operations, and `origin` the step that each is part of
    steps: the offset of each operation. They lie by PE, as the engine sweeps them
    tiles, switches, filters: the offsets of these records
    free_slot: where the spare slots begin
    """

    cells: Cells
    lanes: Cells
    ops: Steps
    origin: Ints
    steps: Ints
    tiles: range
    switches: range
    filters: range
    free_slot: int

    def field(self, records: range, field: int) -> Cells:
        """A view of one field of all the records of one kind."""
        return self.cells[records.start + field : records.stop : records.step]


def ticks_a_cycle(machine: Wafer) -> int:
    """Return the engine's steps in one cycle. In each, a link or a port moves at most one word."""
    return math.ceil(1 / machine.word_cycles)


def mesh_bytes(program: Program, machine: Wafer, favour_earlier: bool) -> int:
    """About how much memory a run takes at its peak, beside the program and the data."""
    routes, steps = program.routes, program.steps
    lanes = routes.size + int(np.count_nonzero(routes["targets"] >> RAMP))
    depth = int(_latencies(machine).max()) + machine.buffer_words * ticks_a_cycle(machine)
    slots = lanes * depth + int(steps["fifo"].sum())
    cells = e.LANE_SIZE * lanes + e.SLOT_SIZE * slots + e.STEP_SIZE * steps.size
    cells += e.SWITCH_SIZE * routes.size + e.TILE_SIZE * program.grid.size
    copies = 2 if favour_earlier else 1  # `ranks` is as large as `cells`
    return 4 * (copies * cells + _ENDS * len(program.colors) * program.grid.size) + 40 * steps.size


def build_mesh(program: Program, machine: Wafer, order: Ordering | None = None) -> Mesh:
    """The records before the first cycle."""
    grid, routes, (ops, origin) = program.grid, program.routes, operations(program.steps)
    # Each colour's index. The extra entry serves a FIFO, whose colour is -1.
    colors = np.zeros(max(program.colors, default=0) + 2, np.int64)
    colors[program.colors] = range(len(program.colors))
    strides, latencies = np.array([1, -1, grid.width, -grid.width, 0, 0, 0]), _latencies(machine)
    queues = [*range(max(program.queues, default=0) + 1), -1]
    # A fabric that moves several words a cycle is taken to have buffers that are as much wider.
    buffer = machine.buffer_words * ticks_a_cycle(machine)
    depths = ticks_a_cycle(machine) * np.array(
        [[machine.queue_words(q, output=out) for q in queues] for out in (False, True)]
    )
    lanes = np.zeros((max(len(program.colors), 1), grid.size, _ENDS), np.uint32)
    work = 4 * (routes.size + ops.size)
    _write_depths.sized(work)(lanes, colors, strides, routes, buffer, ops, depths)

    bounds = np.append(np.flatnonzero(program.first_routes), routes.size)
    moves = (np.diff(bounds) > 1) | (routes["words"][bounds[:-1]] > 0)
    strand = np.zeros(ops.size, np.int64) if order is None else order.strand
    tiles = _records(e.TILES, grid.size * (1 + int(strand.max(initial=0))), e.TILE_SIZE)
    switches = _records(tiles.stop, moves.size, e.SWITCH_SIZE)
    positions = _records(switches.stop, np.diff(bounds)[moves].sum(), e.ROUTE_SIZE)
    filters = _records(positions.stop, program.filters.size, e.FILTER_SIZE)
    steps = _records(filters.stop, ops.size, e.STEP_SIZE)
    joins = _records(steps.stop, 0 if order is None else int(order.join.max()) + 1, e.STEP_SIZE)
    counts = np.array([np.count_nonzero(lanes[..., end]) for end in range(_ENDS)])
    free_slot = joins.stop + int(counts @ (e.LANE_SIZE + e.SLOT_SIZE * (latencies + 1)))
    size = free_slot + e.SLOT_SIZE * int(lanes.sum(dtype=np.int64) - counts.sum())
    if size >= 2**32:
        raise InputError("this mesh is past the simulator's limit of 16 GiB. Try a smaller grid.")
    cells, step_at = np.zeros(size, np.uint32), np.empty(ops.size, np.int64)
    step_at[np.argsort(ops["pe"], kind="stable")] = np.arange(steps.start, steps.stop, steps.step)
    mesh = Mesh(cells, lanes, ops, origin, step_at, tiles, switches, filters, free_slot)

    for field, name in ((e.COUNT, "start"), (e.PERIOD, "period"), (e.KEPT, "kept")):
        mesh.field(filters, field)[:] = program.filters[name]
    filtered = np.searchsorted(switch_keys(routes)[bounds[:-1]], switch_keys(program.filters))
    mesh.field(switches, e.FILTER)[filtered] = filters
    alone, addresses = _alone(program), program.buffers.addresses(ops)
    _write_lanes.sized(work)(cells, lanes, strides, latencies, joins.stop)
    _write_switches.sized(work)(
        cells, lanes, colors, strides, routes, alone, bounds, moves, switches.start, positions.start
    )
    records = e.TILES + e.TILE_SIZE * (strand * grid.size + ops["pe"])
    _write_steps.sized(work)(cells, lanes, colors, ops, addresses, step_at, records)
    if order is not None:
        join_at, waits = np.array(joins), order.awaits >= 0
        cells[step_at + e.PACE], cells[step_at + e.JOIN] = order.pace, join_at[order.join]
        cells[step_at + e.DELAY] = order.delay * ticks_a_cycle(machine)
        cells[step_at[waits] + e.AFTER] = join_at[order.awaits[waits]]
        cells[join_at + e.THROUGH] = np.bincount(order.join)
    return mesh


def _records(first: int, count: int, size: int) -> range:
    return range(first, first + count * size, size)


def _alone(program: Program) -> Bools:
    """The routes that need no arbitration: they have one output, which no other colour uses."""
    tiles, targets, first_routes = (
        program.routes["pe"],
        program.routes["targets"],
        program.first_routes,
    )
    ever = np.bitwise_or.reduceat(targets, np.flatnonzero(first_routes))
    shared, switch_tiles = np.zeros(program.grid.size, np.int64), tiles[first_routes]
    for port in range(RAMP + 1):
        users = np.bincount(switch_tiles[ever >> port & 1 > 0], minlength=program.grid.size)
        shared |= (users > 1) << port
    return np.asarray((targets & shared[tiles] == 0) & (np.bitwise_count(targets) == 1))


def _latencies(machine: Wafer) -> Ints:
    """Return a lane's latency for each kind of end. The ramp up includes the PE's own cycle."""
    cycles = [machine.hop_cycles] * 4 + [machine.ramp_cycles + 1, machine.ramp_cycles, 0]
    return np.array([ticks_a_cycle(machine) * each for each in cycles])


@inline
def _output(route: Any, port: int, colors: Ints, strides: Ints) -> tuple[int, int, int]:
    """The index in `lanes` of the lane by which a route leaves a port."""
    return colors[route["color"]], route["pe"] + strides[port], TO_PE if port == RAMP else port ^ 1


@inline
def _source(op: Any, colors: Ints) -> tuple[int, int, int]:
    return colors[op["in_color"]], op["pe"], IN_FIFO if op["action"] & DRAINS else TO_PE


@inline
def _sink(op: Any, colors: Ints) -> tuple[int, int, int]:
    return colors[op["out_color"]], op["pe"], IN_FIFO if op["action"] & FILLS else RAMP


@kernel
def _write_depths(
    lanes: Cells,
    colors: Ints,
    strides: Ints,
    routes: NDArray[Any],
    buffer: int,
    ops: Steps,
    depths: Ints,
) -> None:
    """Note the depth of each lane that is used. `depths` is [input or output, queue]."""
    for route in routes:
        lanes[colors[route["color"]], route["pe"], route["source"]] = buffer
        for port in range(RAMP + 1):
            if route["targets"] >> port & 1:
                lanes[_output(route, port, colors, strides)] = buffer
    fifo = 0  # every PE has one FIFO, as deep as the deepest that is asked for
    for op in ops:
        fifo = max(fifo, op["fifo"])
    for op in ops:
        if op["action"] & TAKES:
            lanes[_source(op, colors)] = (
                fifo if op["action"] & DRAINS else depths[0, op["in_queue"]]
            )
        if op["action"] & GIVES:
            lanes[_sink(op, colors)] = fifo if op["action"] & FILLS else depths[1, op["out_queue"]]


@kernel
def _write_lanes(cells: Cells, lanes: Cells, strides: Ints, latencies: Ints, lane: int) -> None:
    """Write empty lanes from the offset `lane` on. In `lanes`, each depth becomes an offset."""
    cells[e.HEAD] = cells[e.TAIL] = e.LANE_SIZE
    cells[e.LANE_SIZE + e.STAMP], cells[e.LANE_SIZE + e.NEXT_SLOT] = e.EMPTY, e.LANE_SIZE
    for color, tile, end in np.ndindex(lanes.shape):
        if lanes[color, tile, end]:
            cells[lane + e.SPARE] = lanes[color, tile, end] - 1
            lanes[color, tile, end], first = lane, lane + e.LANE_SIZE
            cells[lane + e.PRODUCER], cells[lane + e.CONSUMER] = tile + strides[end], tile
            cells[lane + e.LATENCY] = latencies[end]
            cells[lane + e.HEAD] = cells[lane + e.TAIL] = first
            lane = first + e.SLOT_SIZE * int(latencies[end] + 1)
            for slot in range(first, lane, e.SLOT_SIZE):
                cells[slot + e.STAMP], cells[slot + e.NEXT_SLOT] = e.EMPTY, slot + e.SLOT_SIZE
            cells[lane - e.SLOT_SIZE + e.NEXT_SLOT] = first


@kernel
def _write_switches(
    cells: Cells,
    lanes: Cells,
    colors: Ints,
    strides: Ints,
    routes: NDArray[Any],
    alone: Bools,
    bounds: Ints,
    moves: Bools,
    switch: int,
    position: int,
) -> None:
    """Write the switches from `switch` on, and the routes of those that move from `position`."""
    for number in range(moves.size):
        first, counter = position, cells[switch + e.FILTER]
        for index in range(bounds[number], bounds[number + 1]):
            route, at = routes[index], position if moves[number] else switch
            cells[at + e.FROM] = lanes[colors[route["color"]], route["pe"], route["source"]]
            cells[at + e.PORTS] = cells[at + e.WANTS] = route["targets"]
            cells[at + e.FILTER], cells[at + e.ALONE] = counter, alone[index] and not counter
            to = at + e.TO
            for port in (RAMP, 0, 1, 2, 3):  # the engine looks for the ramp first
                if route["targets"] >> port & 1:
                    cells[to] = lanes[_output(route, port, colors, strides)]
                    to += 1
            if moves[number]:
                position += e.ROUTE_SIZE
                is_last = index + 1 == bounds[number + 1]
                cells[at + e.NEXT_ROUTE] = (first if route["ring"] else 0) if is_last else position
                cells[at + e.ROUTE], cells[at + e.FIRST_ROUTE] = at, first
                cells[at + e.LEFT] = route["words"]
        for field in range(e.SWITCH_SIZE if moves[number] else 0):
            cells[switch + field] = cells[first + field]
        tile = e.TILES + e.TILE_SIZE * routes[bounds[number]]["pe"]
        cells[tile + e.FIRST_SWITCH] = cells[tile + e.FIRST_SWITCH] or switch
        switch = cells[tile + e.END_SWITCH] = switch + e.SWITCH_SIZE


@kernel
def _write_steps(
    cells: Cells,
    lanes: Cells,
    colors: Ints,
    ops: Steps,
    addresses: Ints,
    step_at: Ints,
    tiles: Ints,
) -> None:
    """Write the steps, and chain them by port and by input lane."""
    for index in range(ops.size - 1, -1, -1):
        op, step = ops[index], step_at[index]
        tile, stride = tiles[index], np.int64(op["stride"])
        cells[step + e.PACE] = op["action"] & ADDS > 0
        cells[step + e.ACTION], cells[step + e.ENDING] = op["action"], op["ending"]
        cells[step + e.RANK], cells[step + e.THROUGH] = np.uint32(op["rank"]), op["words"]
        cells[step + e.AT], cells[step + e.STRIDE] = addresses[index], stride & 0xFFFFFFFF
        cells[step + e.STOP] = addresses[index] + op["words"] * stride & 0xFFFFFFFF
        cells[step + e.AFTER] = 0 if op["after"] < 0 else step_at[op["after"]]
        if op["action"] & RECEIVES:
            cells[step + e.NEXT_IN], cells[tile + e.IN_STEP] = cells[tile + e.IN_STEP], step
        if op["action"] & SENDS:
            cells[step + e.NEXT_OUT], cells[tile + e.OUT_STEP] = cells[tile + e.OUT_STEP], step
        if op["action"] & GIVES:
            cells[step + e.OUT] = lanes[_sink(op, colors)]
        if op["action"] & TAKES:
            lane = cells[step + e.IN] = lanes[_source(op, colors)]
            cells[step + e.NEXT_ON_LANE], cells[lane + e.NEEDED_BY] = (
                cells[lane + e.NEEDED_BY],
                step,
            )
    for step in step_at:
        if cells[step + e.NEXT_ON_LANE]:
            cells[cells[step + e.NEXT_ON_LANE] + e.THROUGH] += cells[step + e.THROUGH]
