"""A cycle-level simulator of a 2D mesh, in which real data moves word by word.

It is given a fabric program and a machine, and knows no algorithm and no timing formula.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.program import RAMP, Program
from waferfold.autogen.ir.steps import SENDS
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.activity import doing
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import CheckError, InputError
from waferfold.support.memory import available_bytes
from waferfold.validation.check.routes import check_on_grid
from waferfold.validation.simulator import engine as e
from waferfold.validation.simulator.data import Words, half_values
from waferfold.validation.simulator.deadlock import explain_deadlock
from waferfold.validation.simulator.mesh import Mesh, build_mesh, mesh_bytes

Progress = Callable[[int, int], None]  # link hops made, and to make

_DTYPES = {"f32": e.F32, "i32": e.I32, "f16": e.F16, "bf16": e.BF16, "i16": e.I16}
_OPS = {"sum": e.SUM, "max": e.MAX, "min": e.MIN}
_VISITS_BETWEEN_REPORTS = 8_000_000


@dataclass(frozen=True, eq=False)
class Run:
    """What happened, in simulated cycles that include the launch.

    began, ended: for each step of the program
    link_load:    [direction, y, x], the words that left each router to the east, west, south, north
    rounded:      [address, half], the summed sizes of the results that were rounded on the way
    """

    cycles: int
    began: Ints
    ended: Ints
    link_load: Ints
    rounded: Floats

    @property
    def link_hops(self) -> int:
        return int(self.link_load.sum())


def check_memory(needed: int) -> None:
    """Refuse a run of `needed` bytes that this process has no room for."""
    available = available_bytes()
    if needed > available:
        raise InputError(
            f"this simulation needs about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is available. Try a smaller grid or a shorter vector."
        )


def check_cycles(cycles: float) -> None:
    if cycles >= e.LAST_CYCLE:
        raise InputError(f"this run is past the simulator's limit of {e.LAST_CYCLE:,} cycles.")


def run_program(
    program: Program,
    machine: Wafer,
    memory: Words,
    vector: Vector,
    op: str = "sum",
    *,
    favour_earlier: bool = False,
    starts: Ints | None = None,
    progress: Progress | None = None,
) -> Run:
    """Run the program on `memory`, [PE, address], in place. A deadlock raises CheckError at once.

    Colours share a link round-robin, or with `favour_earlier` by their streams' ranks. Each PE
    waits for its cycle in `starts`, while its router runs from the first.
    """
    _check_safe(program, memory)
    check_memory(mesh_bytes(program, machine, favour_earlier))
    with doing("building the mesh"):
        mesh = build_mesh(program, machine, favour_earlier, starts)
    state, cells, total = mesh.state, mesh.state.cells, program.link_hops
    links, rounded = mesh.lanes[mesh.lane_ends < RAMP], np.zeros(2 * program.buffers.words)
    arithmetic = _DTYPES[vector.dtype], _OPS[op], half_values(vector.dtype), rounded
    pace = machine.gap_cycles, _VISITS_BETWEEN_REPORTS
    while e.advance.compiled(state, memory.view(np.uint32), *arithmetic, *pace):
        check_cycles(state.clock[e.NOW])
        if progress:
            progress(int(cells[links + e.PUT].sum()), total)

    _check_finished(mesh, program)
    grid, directions = program.grid, mesh.lane_ends[mesh.lane_ends < RAMP] ^ 1
    leaves = directions * grid.size + cells[links + e.PRODUCER]
    load = np.bincount(leaves, cells[links + e.PUT], 4 * grid.size).astype(np.int64)
    load = load.reshape(4, grid.height, grid.width)
    zero = machine.launch_cycles - 1  # the engine's clock starts at 1
    began, ended = (cells[mesh.steps + at].astype(np.int64) + zero for at in (e.BEGAN, e.ENDED))
    _check_microthreads(mesh, program, began, ended)
    # A step through a FIFO lasts from the start of its first operation to the end of its second.
    began, ended = (
        began[np.diff(mesh.origin, prepend=-1) > 0],
        ended[np.diff(mesh.origin, append=-1) != 0],
    )
    return Run(int(ended.max(initial=0)), began, ended, load, rounded.reshape(-1, 2))


def _check_finished(mesh: Mesh, program: Program) -> None:
    """Every step must have run, and left the fabric as it found it."""
    cells, switches, filters = mesh.state.cells, mesh.switches, program.filters
    if mesh.state.clock[e.STEPS_LEFT]:
        raise CheckError(f"deadlock: {explain_deadlock(mesh, program)}")
    stranded = mesh.lanes[cells[cells[mesh.lanes + e.HEAD] + e.STAMP] < e.EMPTY]
    routes = cells[switches + e.ROUTE]  # 0 once a counted switch has used them all
    moved = (routes > 0) & (routes != cells[routes + e.FIRST_ROUTE * (routes > 0)])
    for pes, problem in (
        (cells[stranded + e.CONSUMER], "words are left in the fabric"),
        (program.routes["pe"][program.first_routes][moved], "a switch is not back at its start"),
        (
            filters["pe"][cells[mesh.filters + e.COUNT] != filters["start"]],
            "a filter is not back at its start",
        ),
    ):
        if pes.size:
            where = program.grid.point(pes[0])
            raise CheckError(f"every PE has finished, but {problem} at PE {where}.")


def _check_microthreads(mesh: Mesh, program: Program, began: Ints, ended: Ints) -> None:
    """No two operations of a PE ran at once on one microthread."""
    if not set(program.input_queues) & set(program.output_queues):
        return
    ops = mesh.ops
    ids = np.where(ops["out_queue"] < 0, ops["in_queue"], ops["out_queue"])
    threads = ops["pe"].astype(np.int64) << 8 | ids
    order = np.lexsort((began, threads))
    shares = (np.diff(threads[order]) == 0) & (began[order][1:] < ended[order][:-1])
    if shares.any():
        op = order[np.argmax(shares)]
        where = program.grid.point(ops["pe"][op])
        raise CheckError(f"PE {where} runs two operations at once on microthread {ids[op]}.")


def _check_safe(program: Program, memory: Words) -> None:
    """The compiled loop does not check its indices."""
    check_on_grid(program)
    steps = program.steps
    if memory.shape != (program.grid.size, program.buffers.words) or memory.dtype != np.int32:
        raise InputError("memory must be an int32 array with a row of words for each PE.")
    stray = (steps["pe"] < 0) | (steps["pe"] >= program.grid.size) | (steps["after"] >= steps.size)
    stray |= ~program.buffers.hold(steps, len(program.shapes)) | (
        (steps["ending"] != 0) & (steps["action"] & SENDS == 0)
    )
    if stray.any():
        raise CheckError(f"step {np.argmax(stray)} is off the grid, or outside the vector.")
    if program.routes["words"].max(initial=0) >= 2**31:
        raise InputError("a route carries more than the simulator's limit of 2^31 words.")
