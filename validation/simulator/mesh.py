"""Setting up the simulator's state from a fabric program and a machine."""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.program import RAMP, FabricProgram
from waferfold.autogen.ir.steps import RECEIVES, SENDS, previous_on_port
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Bools, Ints
from waferfold.support.errors import InputError
from waferfold.validation.simulator import engine as e
from waferfold.validation.simulator.engine import Cells, State

# A lane ends at a port of a router, or at the PE.
TO_PE = RAMP + 1
_ENDS = TO_PE + 1


@dataclass(frozen=True, eq=False)
class Mesh:
    """The engine's state, and where its records are in `state.cells`.

    lanes: each lane's offset, rising; `lane_ends` and `lane_colors` go with it
    steps: the offset of each step of the program
    """

    state: State
    lanes: Ints
    lane_ends: Ints
    lane_colors: Ints
    steps: Ints


def mesh_bytes(program: FabricProgram, machine: Wafer, favour_earlier: bool) -> int:
    """About how much memory `build_mesh` takes at its peak."""
    receivers = np.count_nonzero(program.routes["targets"] >> RAMP)
    lanes = program.routes.size + int(receivers)
    lane = 4 * (e.LANE_SIZE + e.SLOT_SIZE * int(_latencies(machine).max() + machine.buffer_words))
    records = (
        lanes * lane + 8 * e.ROUTE_SIZE * program.routes.size + 4 * e.STEP_SIZE * program.steps.size
    )
    scratch = 100 * (lanes + program.routes.size + program.steps.size)
    return (1 + favour_earlier) * records + scratch + 40 * len(program.colors) * program.grid.size


def build_mesh(program: FabricProgram, machine: Wafer, favour_earlier: bool) -> Mesh:
    """The state before the first cycle."""
    grid, routes, steps, colors = program.grid, program.routes, program.steps, program.colors
    strides = np.array([1, -1, grid.width, -grid.width, 0, 0])

    def key(tile: Ints, color: Ints, end: Ints | int) -> Ints:
        switch = tile.astype(np.int64) * len(colors) + np.searchsorted(colors, color)
        return np.asarray(switch * _ENDS + end, np.int64)

    receiving, sending = (np.flatnonzero(steps["action"] & port) for port in (RECEIVES, SENDS))
    in_keys = key(steps["pe"][receiving], steps["in_color"][receiving], TO_PE)
    out_keys = key(steps["pe"][sending], steps["out_color"][sending], RAMP)
    from_keys = key(routes["pe"], routes["color"], routes["source"])
    leaving = []
    for port in (RAMP, *range(RAMP)):  # the engine looks for a route's ramp first
        which = np.flatnonzero(routes["targets"] >> port & 1)
        tile, end = routes["pe"][which] + strides[port], TO_PE if port == RAMP else port ^ 1
        leaving.append((which, key(tile, routes["color"][which], end)))
    used = np.zeros(grid.size * len(colors) * _ENDS, bool)
    for keys in (in_keys, out_keys, from_keys, *(keys for _, keys in leaving)):
        used[keys] = True
    lane_keys = np.flatnonzero(used)
    switch_keys, ends = np.divmod(lane_keys, _ENDS)
    lane_tiles, lane_colors = np.divmod(switch_keys, max(len(colors), 1))
    latencies = _latencies(machine)[ends]

    # Lay out the records. A colour's first route at a router is its switch, and those go together.
    first_routes = np.diff(from_keys // _ENDS, prepend=-1) != 0
    lane_sizes = e.LANE_SIZE + e.SLOT_SIZE * (latencies + machine.buffer_words)
    route_base = e.TILES + e.TILE_SIZE * grid.size
    route_at = route_base + e.ROUTE_SIZE * _places(~first_routes)
    step_base = route_base + e.ROUTE_SIZE * routes.size
    step_at = step_base + e.STEP_SIZE * _places(steps["pe"])
    lane_base = step_base + e.STEP_SIZE * steps.size
    lane_at, size = lane_base + np.cumsum(lane_sizes) - lane_sizes, lane_base + lane_sizes.sum()
    if size >= 2**32:
        raise InputError("this mesh is past the simulator's limit of 16 GiB. Try a smaller grid.")
    cells, lane_of = np.zeros(size, np.uint32), np.zeros(used.size, np.uint32)
    lane_of[lane_keys] = lane_at

    _write_rings(cells, np.append(0, lane_at), np.append(1, latencies + machine.buffer_words))
    cells[lane_at + e.LATENCY] = latencies
    cells[lane_at + e.CONSUMER], cells[lane_at + e.PRODUCER] = (
        lane_tiles,
        lane_tiles + strides[ends],
    )

    cells[route_at + e.FROM] = lane_of[from_keys]
    cells[route_at + e.LEFT], cells[route_at + e.PORTS] = routes["words"], routes["targets"]
    cells[route_at + e.NEXT_ROUTE] = _successors(route_at, first_routes)
    cells[route_at + e.ALONE] = _alone(program, first_routes)
    to = route_at + e.TO
    for which, keys in leaving:
        cells[to[which]] = lane_of[keys]
        to[which] += 1
    tile_at = e.TILES + e.TILE_SIZE * np.arange(grid.size)
    bounds = route_base + e.ROUTE_SIZE * np.searchsorted(
        routes["pe"][first_routes], np.arange(grid.size + 1)
    )
    cells[tile_at + e.FIRST_SWITCH], cells[tile_at + e.END_SWITCH] = bounds[:-1], bounds[1:]

    cells[step_at[receiving] + e.IN], cells[step_at[sending] + e.OUT] = (
        lane_of[in_keys],
        lane_of[out_keys],
    )
    _write_steps(cells, program, step_at, tile_at)
    _queue_on_lanes(cells, step_at[receiving], steps["words"][receiving])

    ranks = np.zeros(size if favour_earlier else 0, np.uint32)
    state = _first_state(program, cells, ranks, len(colors))
    return Mesh(state, lane_at, ends, np.array(colors, np.int64)[lane_colors], step_at)


def _first_state(program: FabricProgram, cells: Cells, ranks: Cells, colors: int) -> State:
    """Timers wake every tile at cycle 1, and there is room for one more at each step's end."""
    grid, steps = program.grid, program.steps.size
    timers = np.ones((grid.size + steps, 2), np.int64)
    timers[: grid.size, 1] = np.arange(grid.size)
    # A band holds a row, and little more, so that a sweep touches few pages of `memory` at once.
    shift = ((grid.width - 1) // 64).bit_length() if grid.height > 1 else 2
    bands = np.zeros((grid.size >> 6 + shift) + 1, np.int64)
    awake = np.zeros((e.AHEAD, bands.size << shift), np.int64)
    clock, ready = np.array([1, 0, grid.size, steps]), np.zeros(colors, np.uint32)
    return State(cells, ranks, timers, awake, bands, shift, clock, ready)


def _alone(program: FabricProgram, first_routes: Bools) -> Bools:
    """The routes that need no arbitration: one output, at a router where no port is shared."""
    tiles, targets = program.routes["pe"], program.routes["targets"]
    ever = np.bitwise_or.reduceat(targets, np.flatnonzero(first_routes))
    shared = np.zeros(program.grid.size, bool)
    for port in range(RAMP + 1):
        users = tiles[first_routes][ever >> port & 1 > 0]
        shared |= np.bincount(users, minlength=program.grid.size) > 1
    return np.asarray(np.isin(targets, 1 << np.arange(RAMP + 1)) & ~shared[tiles])


def _latencies(machine: Wafer) -> Ints:
    """By a lane's end. The cycle that a PE spends on a word is counted on the way up."""
    return np.array([machine.hop_cycles] * 4 + [machine.ramp_cycles + 1, machine.ramp_cycles])


def _places(keys: Ints | Bools) -> Ints:
    """Where each item goes in a stable sort."""
    places = np.empty(keys.size, np.int64)
    places[np.argsort(keys, kind="stable")] = np.arange(keys.size)
    return places


def _successors(offsets: Ints, opens: Bools) -> Ints:
    """Each record's follower in its run, or 0."""
    return np.where(np.roll(opens, -1), 0, np.roll(offsets, -1))


def _write_rings(cells: Cells, lane_at: Ints, slots: Ints) -> None:
    first = lane_at + e.LANE_SIZE
    cells[lane_at + e.HEAD] = cells[lane_at + e.TAIL] = first
    for index in range(slots.max()):
        slot = first[slots > index] + e.SLOT_SIZE * index
        cells[slot + e.STAMP], cells[slot + e.NEXT_SLOT] = e.EMPTY, slot + e.SLOT_SIZE
    cells[first + e.SLOT_SIZE * (slots - 1) + e.NEXT_SLOT] = first


def _write_steps(cells: Cells, program: FabricProgram, step_at: Ints, tile_at: Ints) -> None:
    """The steps, chained by port, with each tile pointed at its first."""
    steps = program.steps
    cells[step_at + e.ACTION], cells[step_at + e.RANK] = steps["action"], steps["rank"]
    first = program.buffers.addresses(steps)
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
