"""Filling in the templates."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from waferfold.autogen.csl.clock_signal import ClockSignal, clock_signal, shares_ids
from waferfold.autogen.csl.roles import NO_COLOR, RUN, RoleTables, role_tables
from waferfold.autogen.ir.program import FabricProgram
from waferfold.autogen.lowering import replicate
from waferfold.autogen.request import Request
from waferfold.perfmodel.grid import Point
from waferfold.perfmodel.machine_files import built_in_names
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.errors import InputError, NotApplicableError, quoted

UNTESTED = (
    "This output has not been through the vendor's compiler, and the gap in its predicted cycles "
    "was fitted on other code than this."
)
TASK_IDS = range(8, 21)
# What a minimal kernel takes of a PE's memory: published for WSE-3, and assumed for WSE-2.
KERNEL_BYTES = 49_152 - 44_976

_COMBINE = {("f32", "sum"): "@fadds", ("f16", "sum"): "@faddh", ("f32", "max"): "@fmaxs"}
_MOVE = {"f32": "@fmovs", "f16": "@mov16"}
_MOST_PLACES = 2**15  # a side, on a machine with no limit: coordinates are 16-bit
_TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True)
class Placement:
    """The module's name, and the task id and north-west corner that the example gives it."""

    name: str
    task_id: int
    origin: Point


def check_emittable(request: Request, machine: Wafer) -> None:
    """Refuse what the official examples give no ground for, or a PE no room for."""
    vector, op = request.vector, request.op if request.kind.reduces else "sum"
    if vector.packed or (vector.dtype, op) not in _COMBINE:
        raise NotApplicableError(
            f"CSL is written for sums of f32 or unpacked f16, and the max of f32, not for "
            f"{f'the {op} of ' * request.kind.reduces}{vector}."
        )
    room = machine.memory_bytes - KERNEL_BYTES
    if vector.bytes > room:
        raise NotApplicableError(
            f"the vector takes {vector.bytes:,} bytes, and a PE has {max(room, 0):,} of memory "
            "beside a minimal kernel. Use a length of at most "
            f"{max(room, 0) * vector.length // vector.bytes:,}."
        )


def check_placement(
    where: Placement, request: Request, machine: Wafer, colors: Iterable[int]
) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", where.name):
        raise InputError(
            f"the name must be up to 40 letters, digits and _, not {quoted(where.name)}."
        )
    free = [task for task in TASK_IDS if not shares_ids(machine) or task not in colors]
    if where.task_id not in free:
        raise InputError(
            f"task id {where.task_id} is not free beside this plan's colours. Choose from: "
            f"{', '.join(map(str, free)) or 'none, so spare lower colours'}."
        )
    ends = where.origin[0] + request.grid.width, where.origin[1] + request.grid.height
    width, height = machine.width or _MOST_PLACES, machine.height or _MOST_PLACES
    if any(where.origin) and (ends[0] > width or ends[1] > height):
        raise InputError(
            f"at {where.origin} a {request.grid} grid runs off {machine.name}, which has room for "
            f"{width}x{height} PEs. Move the origin."
        )


def inputs_used(program: FabricProgram, request: Request, machine: Wafer) -> list[int]:
    """The input queues: one for each child, from the last, and then one for a broadcast."""
    assert request.budget is not None
    count = program.fan_in + (request.kind.after == "all")
    return request.budget.input_queues(machine)[:count]


def write_csl(
    request: Request,
    machine: Wafer,
    program: FabricProgram,
    root: Point,
    where: Placement,
    facts: dict[str, object],
) -> dict[str, str]:
    """Each file's text by its name. `facts` are more values for the templates."""
    assert request.budget is not None
    tables = role_tables(program, replicate.groups(request)[:, request.scope.index(root)])
    slots, queues = program.fan_in, inputs_used(program, request, machine)
    op = request.op if request.kind.reduces else "sum"
    broadcasts = request.kind.after == "all"
    signal = None if broadcasts else _spare_signal(request, machine, root, where, tables, queues)
    values = {
        **facts,
        "request": request,
        "machine": machine,
        "is_built_in": machine.name in built_in_names(),
        "root": root,
        "where": where,
        "name": where.name,
        "tables": tables,
        "slots": slots,
        "child_queues": queues[:slots],
        "broadcast_queue": queues[-1],
        "output_queue": request.budget.output_queue(machine),
        "reduces": request.kind.reduces,
        "broadcasts": broadcasts,
        "signal": signal,
        "timed": broadcasts or signal is not None,
        "has_idle_pes": any(where.origin),
        "op": op,
        "dtype": request.vector.dtype,
        "combine": _COMBINE[request.vector.dtype, op],
        "move": _MOVE[request.vector.dtype],
        "untested": UNTESTED,
        "RUN": RUN,
        "NO_COLOR": NO_COLOR,
    }
    files = {
        name.replace("module", where.name): template.render(values)
        for name, template in _templates().items()
    }
    return {name: text for name, text in files.items() if text}


def _spare_signal(
    request: Request,
    machine: Wafer,
    root: Point,
    where: Placement,
    tables: RoleTables,
    queues: list[int],
) -> ClockSignal | None:
    """From what a reduce leaves free. A root does not receive it, so its queues do not count."""
    taken = queues[: max(len(role.adds) for role in tables.roles if not role.is_root)]
    colors = {*tables.colors, *([where.task_id] if shares_ids(machine) else [])}
    tasks = {where.task_id, *(tables.colors if shares_ids(machine) else [])}
    return clock_signal(
        request,
        machine,
        root,
        [color for color in machine.colors if color not in colors],
        [queue for queue in machine.input_queues if queue not in taken],
        [task for task in TASK_IDS if task not in tasks],
    )


@cache
def _templates() -> dict[str, jinja2.Template]:
    """By the name of the file that each becomes."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"numbers": _numbers, "comment": _comment, "markdown": _markdown}
    names = environment.list_templates(["jinja"])
    return {name.removesuffix(".jinja"): environment.get_template(name) for name in names}


def _numbers(values: Iterable[int]) -> str:
    """Items of an array, wrapped, each with its comma."""
    return textwrap.fill(
        " ".join(f"{v}," for v in values), 98, initial_indent="  ", subsequent_indent="  "
    )


def _comment(text: object, mark: str = "//") -> str:
    """Any text as lines of comment, so that a name from a user's file stays text."""
    safe = re.sub(r"[^ -~]", "?", str(text))
    return textwrap.fill(safe, 98, initial_indent=f"{mark} ", subsequent_indent=f"{mark} ")


def _markdown(text: str) -> str:
    """So that a name makes no tag, link or emphasis."""
    return re.sub(r"[\\`*_\[\]<>&]", lambda mark: f"&#{ord(mark[0])};", text)
