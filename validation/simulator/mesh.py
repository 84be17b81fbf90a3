"""Setting up the simulator's state from a fabric program and a machine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.by_columns import homes
from waferfold.autogen.ir.program import ADVANCE_OWN, RAMP, Program, switch_keys
from waferfold.autogen.ir.steps import (
    DRAINS,
    FILLS,
    GIVES,
    RECEIVES,
    SENDS,
    TAKES,
    Steps,
    previous_on_port,
)
from waferfold.autogen.ir.threads import operations
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Bools, Ints
from waferfold.support.errors import InputError
from waferfold.validation.simulator import engine as e
from waferfold.validation.simulator.engine import Cells, State

# A lane ends at a port of a router, or at the PE, or is a PE's FIFO.
TO_PE, IN_FIFO = RAMP + 1, RAMP + 2
_ENDS = IN_FIFO + 1

# A lane's key, from its tile, colour and end.
_Key = Callable[[Ints, Ints, Ints | int], Ints]


@dataclass(frozen=True, eq=False)
class Mesh:
    """The engine's state, and where its records are in `state.cells`.

    lanes:    each lane's offset, rising; `lane_ends` and `lane_colors` go with it
    ops:      the program's operations, and `origin` the step that each is part of
    steps:    the offset of each operation
    switches, filters: the offset of each of the program's switches, and of each filter
    """

    state: State
    lanes: Ints
    lane_ends: Ints
    lane_colors: Ints
    ops: Steps
    origin: Ints
    steps: Ints
    switches: Ints
    filters: Ints


def mesh_bytes(program: Program, machine: Wafer, favour_earlier: bool) -> int:
    """About how much memory `build_mesh` takes at its peak."""
    receivers = np.count_nonzero(program.routes["targets"] >> RAMP)
    lanes = program.routes.size + int(receivers)
    depth = max(machine.buffer_words, *machine.input_queue_words, *machine.output_queue_words, 1)
    lane = 4 * (e.LANE_SIZE + e.SLOT_SIZE * int(_latencies(machine).max() + depth))
    records = (
        lanes * lane + 8 * e.ROUTE_SIZE * program.routes.size + 4 * e.STEP_SIZE * program.steps.size
    )
    records += 4 * e.SLOT_SIZE * int(program.steps["fifo"].sum())
    scratch = 100 * (lanes + program.routes.size + program.steps.size)
    copies = 2 if favour_earlier else 1  # `ranks` is as large as `cells`
    return copies * records + scratch + 40 * len(program.colors) * program.grid.size


def build_mesh(
    program: Program, machine: Wafer, favour_earlier: bool, starts: Ints | None = None
) -> Mesh:
    """The state before the first cycle. A PE's ports are closed until its start."""
    grid, routes, colors = program.grid, program.routes, program.colors
    (ops, origin), first_routes = operations(program.steps), program.first_routes
    strides = np.array([1, -1, grid.width, -grid.width, 0, 0, 0])

    def key(tile: Ints, color: Ints, end: Ints | int) -> Ints:
        switch = tile.astype(np.int64) * len(colors) + np.searchsorted(colors, color)
        return np.asarray(switch * _ENDS + end, np.int64)

    taking, giving = (np.flatnonzero(ops["action"] & bits) for bits in (TAKES, GIVES))
    in_keys, in_depths = _lanes_of_ops(ops.take(taking), key, machine, output=False)
    out_keys, out_depths = _lanes_of_ops(ops.take(giving), key, machine, output=True)
    from_keys = key(routes["pe"], routes["color"], routes["source"])
    leaving = []
    for port in (RAMP, *range(RAMP)):  # the engine looks for a route's ramp first
        which = np.flatnonzero(routes["targets"] >> port & 1)
        tile, end = routes["pe"][which] + strides[port], TO_PE if port == RAMP else port ^ 1
        leaving.append((which, key(tile, routes["color"][which], end)))
    depths = np.zeros(grid.size * len(colors) * _ENDS, np.int32)
    for keys in (from_keys, *(keys for _, keys in leaving)):
        depths[keys] = machine.buffer_words
    depths[in_keys], depths[out_keys] = in_depths, out_depths
    lane_keys = np.flatnonzero(depths)
    lane_switches, ends = np.divmod(lane_keys, _ENDS)
    lane_tiles, lane_colors = np.divmod(lane_switches, max(len(colors), 1))
    latencies = _latencies(machine)[ends]
    slots, spares = latencies + 1, depths[lane_keys].astype(np.int64) - 1

    # Lay out the records.
    switch_base = e.TILES + e.TILE_SIZE * grid.size
    switch_at = switch_base + e.SWITCH_SIZE * np.arange(np.count_nonzero(first_routes))
    route_base = switch_base + e.SWITCH_SIZE * switch_at.size
    route_at = route_base + e.ROUTE_SIZE * np.arange(routes.size)
    filter_base = route_base + e.ROUTE_SIZE * routes.size
    filter_at = filter_base + e.FILTER_SIZE * np.arange(program.filters.size)
    step_base = filter_base + e.FILTER_SIZE * filter_at.size
    step_at = step_base + e.STEP_SIZE * _places(ops["pe"])
    lane_base, lane_sizes = step_base + e.STEP_SIZE * ops.size, e.LANE_SIZE + e.SLOT_SIZE * slots
    lane_at, spare_base = (
        lane_base + np.cumsum(lane_sizes) - lane_sizes,
        lane_base + lane_sizes.sum(),
    )
    size = spare_base + e.SLOT_SIZE * spares.sum()
    if size >= 2**32:
        raise InputError("this mesh is past the simulator's limit of 16 GiB. Try a smaller grid.")
    cells, lane_of = np.zeros(size, np.uint32), np.zeros(depths.size, np.uint32)
    lane_of[lane_keys] = lane_at

    e.write_rings.compiled(
        cells, np.append(0, lane_at), np.append(1, slots), np.append(0, spares), int(spare_base)
    )
    cells[lane_at + e.LATENCY], cells[lane_at + e.CONSUMER] = latencies, lane_tiles
    cells[lane_at + e.PRODUCER] = lane_tiles + strides[ends]

    # Routes are filled in as a table, which is far quicker than by their offsets.
    table = cells[route_base:filter_base].reshape(-1, e.ROUTE_SIZE)
    table[:, e.FROM], to = lane_of[from_keys], np.full(routes.size, e.TO)
    for which, keys in leaving:
        table[which, to[which]] = lane_of[keys]
        to[which] += 1
    _write_routes(table, program, route_at)
    _write_filters(cells, table, program, filter_at)
    cells[switch_base:route_base] = table[first_routes, : e.SWITCH_SIZE].ravel()
    tile_at = e.TILES + e.TILE_SIZE * np.arange(grid.size)
    bounds = switch_base + e.SWITCH_SIZE * np.searchsorted(
        routes["pe"][first_routes], np.arange(grid.size + 1)
    )
    cells[tile_at + e.FIRST_SWITCH], cells[tile_at + e.END_SWITCH] = bounds[:-1], bounds[1:]

    cells[step_at[taking] + e.IN] = lane_of[in_keys]
    cells[step_at[giving] + e.OUT] = lane_of[out_keys]
    _write_steps(cells, program.buffers.addresses(ops), ops, step_at, tile_at)
    _queue_on_lanes(cells, step_at[taking], ops["words"][taking])

    opens = np.ones(grid.size, np.int64) + (0 if starts is None else starts)
    cells[tile_at + e.IN_FREE] = cells[tile_at + e.OUT_FREE] = opens
    state = _first_state(program, ops, cells, opens, favour_earlier)
    lanes = lane_at, ends, np.array(colors, np.int64)[lane_colors]
    return Mesh(state, *lanes, ops, origin, step_at, switch_at, filter_at)


def _lanes_of_ops(ops: Steps, key: _Key, machine: Wafer, output: bool) -> tuple[Ints, Ints]:
    """The key and the depth of the lane that each operation takes from, or else gives to."""
    side, fifo_bit, end = ("out", FILLS, RAMP) if output else ("in", DRAINS, TO_PE)
    queues = [*range(ops[f"{side}_queue"].max(initial=0) + 1), -1]
    depths = np.array([machine.queue_words(queue, output=output) for queue in queues])
    is_fifo = ops["action"] & fifo_bit > 0
    keys = key(ops["pe"], ops[f"{side}_color"], np.where(is_fifo, IN_FIFO, end))
    # Every PE has one FIFO, as deep as the deepest that is asked for.
    return keys, np.where(is_fifo, ops["fifo"].max(initial=0), depths[ops[f"{side}_queue"]])


def _write_routes(table: Cells, program: Program, route_at: Ints) -> None:
    routes, first_routes = program.routes, program.first_routes
    firsts = route_at[first_routes][np.cumsum(first_routes) - 1]
    following = _successors(route_at, first_routes)
    table[:, e.NEXT_ROUTE] = np.where(following, following, firsts * routes["ring"])
    table[:, e.ROUTE], table[:, e.FIRST_ROUTE] = route_at, firsts
    table[:, e.LEFT] = routes["words"]
    table[:, e.PORTS] = table[:, e.WANTS] = routes["targets"]
    table[:, e.ALONE] = _alone(program, first_routes)


def _write_filters(cells: Cells, table: Cells, program: Program, filter_at: Ints) -> None:
    if not (filters := program.filters).size:
        return
    for field, name in ((e.COUNT, "start"), (e.PERIOD, "period"), (e.KEPT, "kept")):
        cells[filter_at + field] = filters[name]
    keys, wanted = switch_keys(filters), switch_keys(program.routes)
    by_key = np.argsort(keys)
    own = by_key[np.searchsorted(keys[by_key], wanted) % keys.size]
    filtered = keys[own] == wanted
    table[filtered, e.FILTER], table[filtered, e.ALONE] = filter_at[own[filtered]], 0


def _first_state(
    program: Program, ops: Steps, cells: Cells, opens: Ints, favour_earlier: bool
) -> State:
    """Build the state in which each tile wakes at cycle 1, and again when its PE `opens`.

    The first wake is for the tile's router. There is room for a timer at each step's end and at
    each control wavelet.
    """
    grid, commands = program.grid, np.count_nonzero(ops["ending"] > ADVANCE_OWN)
    timers, late = np.ones((ops.size + commands, 2), np.int64), np.flatnonzero(opens > 1)
    late = late[np.argsort(opens[late], kind="stable")]
    wakes = np.append(np.ones(grid.size, np.int64), opens[late])
    starts = np.column_stack([wakes, np.append(np.arange(grid.size), late)])
    # A band holds a row, and little more, so that a sweep touches few pages of `memory` at once.
    shift = ((grid.width - 1) // 64).bit_length() if grid.height > 1 else 2
    bands = np.zeros((grid.size >> 6 + shift) + 1, np.int64)
    awake = np.zeros((e.AHEAD, bands.size << shift), np.int64)
    clock, ready = np.array([1, 0, 0, ops.size, 0]), np.zeros(len(program.colors), np.uint32)
    ranks, marked_at = (
        np.zeros(cells.size if favour_earlier else 0, np.uint32),
        np.zeros(cells.size, np.uint32),
    )
    plain = np.arange(program.buffers.words)
    by_columns = (homes(shape, program.buffers)[plain.size :] for shape in program.shapes)
    meant = np.concatenate([plain, *by_columns]).astype(np.uint32)
    return State(cells, ranks, marked_at, timers, starts, awake, bands, shift, clock, ready, meant)


def _alone(program: Program, first_routes: Bools) -> Bools:
    """The routes that need no arbitration: they have one output, which no other colour uses."""
    tiles, targets = program.routes["pe"], program.routes["targets"]
    ever = np.bitwise_or.reduceat(targets, np.flatnonzero(first_routes))
    shared, switch_tiles = np.zeros(program.grid.size, np.int64), tiles[first_routes]
    for port in range(RAMP + 1):
        users = np.bincount(switch_tiles[ever >> port & 1 > 0], minlength=program.grid.size)
        shared |= (users > 1) << port
    return np.asarray((targets & shared[tiles] == 0) & (np.bitwise_count(targets) == 1))


def _latencies(machine: Wafer) -> Ints:
    """Return a lane's latency for each kind of end. The ramp up includes the PE's own cycle."""
    return np.array([machine.hop_cycles] * 4 + [machine.ramp_cycles + 1, machine.ramp_cycles, 0])


def _places(keys: Ints | Bools) -> Ints:
    """Where each item goes in a stable sort."""
    places = np.empty(keys.size, np.int64)
    places[np.argsort(keys, kind="stable")] = np.arange(keys.size)
    return places


def _successors(offsets: Ints, opens: Bools) -> Ints:
    """Return the offset of each record's successor in its run, or 0. `opens` marks runs' starts."""
    return np.where(np.roll(opens, -1), 0, np.roll(offsets, -1))


def _write_steps(cells: Cells, first: Ints, steps: Steps, step_at: Ints, tile_at: Ints) -> None:
    """Write the steps' records, and chain each tile's by port. `first` is each slice's address."""
    cells[step_at + e.ACTION], cells[step_at + e.RANK] = steps["action"], steps["rank"]
    cells[step_at + e.ENDING] = steps["ending"]
    cells[step_at + e.AT], cells[step_at + e.STRIDE] = first, steps["stride"]
    cells[step_at + e.STOP] = first + steps["words"].astype(np.int64) * steps["stride"]
    cells[step_at + e.AFTER] = np.where(
        steps["after"] < 0, 0, step_at[np.maximum(steps["after"], 0)]
    )
    for port, following, current in (
        (RECEIVES, e.NEXT_IN, e.IN_STEP),
        (SENDS, e.NEXT_OUT, e.OUT_STEP),
    ):
        previous = previous_on_port(steps, port)
        cells[step_at[previous[previous >= 0]] + following] = step_at[previous >= 0]
        firsts = (previous < 0) & (steps["action"] & port > 0)
        cells[tile_at[steps["pe"][firsts]] + current] = step_at[firsts]


def _queue_on_lanes(cells: Cells, step_at: Ints, words: Ints) -> None:
    """Tell each lane to a PE which step its words are for, so that the ramp can choose."""
    queue = np.argsort(cells[step_at + e.IN], kind="stable")
    step_at, words = step_at[queue], words[queue]
    lane = cells[step_at + e.IN].astype(np.int64)
    opens, total = np.diff(lane, prepend=-1) != 0, np.cumsum(words)
    cells[step_at + e.THROUGH] = total - (total - words)[np.searchsorted(lane, lane)]
    cells[step_at + e.NEXT_ON_LANE] = _successors(step_at, opens)
    cells[lane[opens] + e.NEEDED_BY] = step_at[opens]
