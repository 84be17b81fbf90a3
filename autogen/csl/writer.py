"""Writing a fabric program as CSL, by filling in the templates."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path

import jinja2

from waferfold.autogen.csl.limits import COMBINE, calling_of
from waferfold.autogen.csl.operands import Calling
from waferfold.autogen.csl.placement import Placement, clock_signal
from waferfold.autogen.csl.roles import Cast, cast
from waferfold.autogen.csl.tables import RUN, Tables, program_tables
from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.sharing import Sharing, sides
from waferfold.autogen.spec.moves import halo_slots
from waferfold.autogen.spec.request import OPS, Request
from waferfold.perfmodel.machine.files import built_in_names
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.machine.vector import DTYPE_BYTES
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Ints

UNTESTED = (
    "This output has not been through the vendor's compiler. The manual's page on the emitted "
    'module says what was checked, under "What has been checked".'
)

_RESULT_PLACES = {
    "all": "every PE's buffer",
    "root": "a root's buffer",
    "pieces": "each PE's own piece of its buffer",
}
_TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True, eq=False)
class Tile:
    """What is to be written: PEs that repeat across the grid. They are one group, or the whole.

    roots:      the root of each group in it. `root` is the point of the first
    is_mixed:   whether its groups differ
    any_length: whether its routes serve every length
    sharings:   rules that its slices may follow
    """

    program: Program
    roots: Ints
    root: Point
    has_root: bool
    is_mixed: bool
    any_length: bool
    sharings: Sequence[Sharing]


@dataclass(frozen=True)
class Module:
    """A plan as the code of its PEs, before it has a name and ids.

    arguments: the name and type of each thing that the roles need to know of a call
    used:      the names that the roles' code has
    """

    request: Request
    tile: Tile
    tables: Tables
    calling: Calling
    arguments: list[tuple[str, str]]
    cast: Cast
    used: set[str]

    @property
    def threads(self) -> int:
        return 1 + any(script["thread"].any() for script in self.tables.scripts)

    @property
    def has_send_task(self) -> bool:
        return "next_send" in self.used

    @property
    def fifo_words(self) -> int:
        return int(self.tile.program.steps["fifo"].max())


def module_of(request: Request, tile: Tile) -> Module:
    """Write the roles of a tile's PEs."""
    calling = calling_of(request, tile.any_length)
    sharings = [] if calling.is_resized else [*tile.sharings, Sharing(tile.program.grid.height)]
    tables = program_tables(tile.program, tile.roots, sharings)
    calling, pointer = replace(calling, shapes=tables.shapes), f"[*]{request.vector.dtype}"
    arguments = [
        ("input", pointer),
        *[("output", pointer)] * bool(request.output_words),
        *[("length", "i16")] * calling.is_resized,
        *[("op", "i16")] * (len(_ops(request)) > 1),
    ]
    finish = "finish" if "min" in _ops(request) else "callback"
    roles = cast(tables, calling, tile.has_root, _parameters(arguments), finish)
    used = {name for role in roles.roles for name in re.findall(r"[A-Za-z_]\w*", role.code)}
    return Module(request, tile, tables, calling, arguments, roles, used)


def _ops(request: Request) -> tuple[str, ...]:
    return request.all_ops if request.kind.reduces else ("sum",)


def _parameters(arguments: list[tuple[str, str]]) -> str:
    return ", ".join(f"{name}: {kind}" for name, kind in arguments)


def write_csl(
    module: Module, machine: Wafer, where: Placement, facts: dict[str, object], module_only: bool
) -> dict[str, str]:
    """Return each file's text by its name. `facts` are more values for the templates."""
    request, tile, tables = module.request, module.tile, module.tables
    program, vector, ops, root = tile.program, request.vector, _ops(request), tile.root
    values = {
        **facts,
        "request": request,
        "kind": request.kind,
        "vector": vector,
        "dtype": vector.dtype,
        "machine": machine,
        "is_built_in": machine.name in built_in_names(),
        "root": root,
        "where": where,
        "name": where.name,
        "program": program,
        "tables": tables,
        "calling": module.calling,
        "arguments": module.arguments,
        "parameters": _parameters(module.arguments),
        "cast": module.cast,
        "first_numbers": [0, *accumulate(map(len, module.cast.numbers_of))],
        "used": module.used,
        "sides": sides(program.grid, tables.sharing.turned),
        "has_send_thread": module.threads > 1,
        "has_send_task": module.has_send_task,
        "fifo_words": module.fifo_words,
        "has_switches": program.route_positions > 1,
        "has_filters": bool(program.filters.size),
        "signal": clock_signal(program, tables, where, machine, None if tile.is_mixed else root),
        "has_idle_pes": any(where.origin),
        "has_lone_pes": any(shape.size == 1 for shape in program.shapes),
        "has_cut_blocks": any(shape != request.scope for shape in program.shapes),
        "ops": {op: OPS.index(op) for op in ops},
        "takes_calls": bool(request.lengths or request.ops),
        "run_with_meaning": _run_with_meaning(request, tile.any_length),
        "edge_roots": _edge_roots(request, tile),
        "result_place": _RESULT_PLACES[request.kind.after],
        "output_length": request.output_words * (1 + vector.packed),
        "output_meaning": output_meaning(request),
        "halo_slots": halo_slots(request.scope, request.motion),
        "is_16_bit": DTYPE_BYTES[vector.dtype] == 2,
        "combine": {op: COMBINE[op].get(vector.dtype) for op in ops},
        "untested": UNTESTED,
        "RUN": RUN,
    }
    files = {
        name.replace("module", where.name): template.render(values)
        for name, template in _templates().items()
        if name.startswith("module") or not module_only
    }
    return {name: text for name, text in files.items() if text}


def _run_with_meaning(request: Request, any_length: bool) -> str:
    length, kind = request.vector.length, request.kind
    arguments = "input, output, length" if kind.moves else "buffer, length"
    how = f"for a length of {length}, which its slices fix"
    if any_length:
        how = f"on the first `length` elements, from 1 to {length}"
    if kind.reduces:
        arguments += ", op"
        how += ", with the op " + " or ".join(op.upper() for op in request.all_ops)
    sentences = [f"run_with({arguments}) does the same {how}."]
    if kind.moves and request.vector.packed:
        sentences.append("The length must be even.")
    if request.collective == "halo":
        sentences.append("The vectors in the output then lie `length` apart.")
    sentences.append("All the PEs that work together must make the same calls, in the same order.")
    return " ".join(sentences)


def _edge_roots(request: Request, tile: Tile) -> str:
    """A sentence to add, if some block is too small to hold the root."""
    x, y = tile.root
    if not request.kind.rooted or all(shape.holds((x, y)) for shape in tile.program.shapes):
        return ""
    return f" A block's root is its PE ({x}, {y}) or, if an edge cuts that off, its nearest PE."


def output_meaning(request: Request) -> str:
    """If words move, what a PE's output holds once it is done."""
    meaning = _output_of_one_group(request)
    if meaning and request.block is not None:
        meaning += f" Each {request.block} block of PEs, or what an edge leaves of it, is a grid."
    return meaning


def _output_of_one_group(request: Request) -> str:
    motion, length, count = request.motion, request.vector.length, request.message_count
    if request.collective == "all-to-all":
        order = "along its line" if request.scope.is_line else "row by row"
        return (
            f"The input is {count} messages of {length // count}, and message j "
            f"goes to PE j, counting {order}. Message i of the output comes from PE i."
        )
    kept = "Where a PE is off the grid, that slice of the output is left as it was."
    if request.collective == "shift":
        order = " Each line counts its PEs as 0, 2, 4, ..., 5, 3, 1." if motion.folded else ""
        source = _away(-motion.offset[0], -motion.offset[1])
        return (
            f"The output of PE (x, y) is the input of PE {source}. "
            f"{'The grid wraps round.' if motion.wrap else kept}{order}"
        )
    if request.collective != "halo":
        return ""
    slots = ", ".join(_away(*slot) for slot in halo_slots(request.scope, motion))
    return f"The output of PE (x, y) holds, in this order, the inputs of the PEs {slots}. {kept}"


def _away(east: int, south: int) -> str:
    """A PE's place, such as `(x-1, y)`."""
    dx, dy = (f"{hops:+}" if hops else "" for hops in (east, south))
    return f"(x{dx}, y{dy})"


@cache
def _templates() -> dict[str, jinja2.Template]:
    """The templates, by the name of the file that each becomes."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"numbers": _numbers, "comment": _comment, "markdown": _markdown}
    names = environment.list_templates(["jinja"])  # these include the others
    return {name.removesuffix(".jinja"): environment.get_template(name) for name in names}


def _numbers(values: Iterable[int]) -> str:
    """Items of an array, wrapped, each with its comma."""
    return textwrap.fill(
        " ".join(f"{v}," for v in values), 98, initial_indent="  ", subsequent_indent="  "
    )


def _comment(text: object, mark: str = "//") -> str:
    """Any text as lines of comment, so that a name from a user's file stays text."""
    return textwrap.fill(_ascii(text), 98, initial_indent=f"{mark} ", subsequent_indent=f"{mark} ")


def _markdown(text: str) -> str:
    """Text on one line, in which a name makes no tag, link, emphasis, formula or table cell."""
    return re.sub(r"[\\`*_\[\]<>&|~$]", lambda mark: f"&#{ord(mark[0])};", _ascii(text))


def _ascii(text: object) -> str:
    return re.sub(r"[^ -~]", "?", str(text))
