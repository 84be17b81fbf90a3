"""Writing a fabric program as CSL, by filling in the templates."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from pprint import pformat

import jinja2

from waferfold.autogen.csl.limits import COMBINE
from waferfold.autogen.csl.module import Module, Tile, declared
from waferfold.autogen.csl.placement import Placement, clock_signal
from waferfold.autogen.csl.tables import RUN, layout_tables
from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.scaling import SCALE_BITS
from waferfold.autogen.ir.sharing import sides
from waferfold.autogen.spec.moves import halo_slots
from waferfold.autogen.spec.request import OPS, Request, copy_cycles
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


def write_csl(
    module: Module, machine: Wafer, where: Placement, facts: dict[str, object], module_only: bool
) -> dict[str, str]:
    """Return each file's text by its name. `facts` are more values for the templates."""
    tile, program = module.tile, module.tile.program
    root = None if tile.is_mixed else tile.root
    values = {
        **facts,
        **module_values(module, machine),
        **layout_values(program, module.tables.program_of),
        "where": where,
        "name": where.name,
        "signal": clock_signal(program, module.tables, where, machine, root),
        "has_idle_pes": any(where.origin),
        "has_lone_pes": any(shape.size == 1 for shape in program.shapes),
        "checks": [check_values(module, where.origin)],
    }
    names = ["module_layout.csl", "module_pe.csl"]
    if not module_only:
        names = ["README.md", "idle.csl", "kernel.csl", "layout.csl", *names, "run.py"]
    files = {name.replace("module", where.name): rendered(name, values) for name in names}
    return {name: text for name, text in files.items() if text}


def layout_values(program: Program, program_of: Ints) -> dict[str, object]:
    """Return what the template of a module's layout needs to know of its routes."""
    return {
        "layout": layout_tables(program, program_of),
        "has_switches": program.route_positions > 1,
        "has_filters": bool(program.filters.size),
        "RUN": RUN,
    }


def module_values(module: Module, machine: Wafer, in_kernel: bool = False) -> dict[str, object]:
    """Return what the templates need to know of a module, which may be one call of a kernel."""
    request, tile, tables = module.request, module.tile, module.tables
    program, vector, ops = tile.program, request.vector, module.ops
    return {
        "in_kernel": in_kernel,
        "module": module,
        "request": request,
        "grid": request.grid,
        "kind": request.kind,
        "vector": vector,
        "dtype": vector.dtype,
        "machine": machine,
        "is_built_in": machine.name in built_in_names(),
        "root": tile.root,
        "program": program,
        "tables": tables,
        "calling": module.calling,
        "arguments": module.arguments,
        "cast": module.cast,
        "first_numbers": [0, *accumulate(map(len, module.cast.numbers_of))],
        "used": module.used,
        "sides": sides(program.grid, tables.sharing.turned),
        "has_send_thread": module.threads > 1,
        "has_send_task": module.has_send_task,
        "fifo_words": module.fifo_words,
        "has_cut_blocks": any(shape != request.scope for shape in program.shapes),
        "ops": {op: OPS.index(op) for op in ops},
        "takes_calls": module.takes_calls,
        "run_with_meaning": _run_with_meaning(module),
        "result_meaning": _result_meaning(module),
        "edge_roots": _edge_roots(request, tile),
        "output_length": module.output_length,
        "copy_cycles": copy_cycles(machine, vector.words),
        "is_16_bit": DTYPE_BYTES[vector.dtype] == 2,
        "combine": {op: COMBINE[op].get(vector.dtype) for op in ops},
        "untested": UNTESTED,
        "SCALE_BITS": SCALE_BITS,
    }


def check_values(module: Module, origin: Point) -> dict[str, object]:
    """Return what the example's host script must know to check a call, as plain Python values."""
    request, vector, motion = module.request, module.request.vector, module.request.motion
    grid, scope, kind = request.grid, request.scope, request.kind
    found: dict[str, object] = {
        "collective": request.collective,
        "place": (*origin, grid.width, grid.height),
        "block": (scope.width, scope.height),
        "length": vector.length,
        "dtype": vector.dtype,
    }
    if kind.moves is None:
        found |= {"before": kind.before, "after": kind.after}
    if kind.rooted:
        found["root"] = "any" if request.any_root else module.tile.root
    if kind.in_pieces:
        found["per_word"] = 1 + vector.packed
    if kind.reduces:
        found["op"] = request.op
    if module.output_length:
        found["output"] = module.output_length
    if request.collective == "shift":
        found |= {"offset": motion.offset, "wrap": motion.wrap, "folded": motion.folded}
    elif motion.tile is not None:
        found |= {"tile": astuple(motion.tile), "radius": motion.radius, "corners": motion.corners}
    elif motion.listed is not None:
        found["moves"] = motion.listed.as_rows(scope, 1 + vector.packed)
    elif request.collective == "halo":
        found["senders"] = halo_slots(scope, motion)
    return found


def _run_with_meaning(module: Module) -> str:
    request = module.request
    length, kind = request.vector.length, request.kind
    arguments = ", ".join(name for name, _ in module.parameters("run_with"))
    how = f"for a length of {length}, which its slices fix"
    if module.calling.is_resized:
        how = f"on the first `length` elements, from 1 to {length}"
    if module.takes_op:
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
    if (
        request.any_root
        or not request.kind.rooted
        or all(shape.holds((x, y)) for shape in tile.program.shapes)
    ):
        return ""
    return f" A block's root is its PE ({x}, {y}) or, if an edge cuts that off, its nearest PE."


def _result_meaning(module: Module) -> str:
    """What a PE's buffers hold once it is done."""
    request, kind = module.request, module.request.kind
    if module.output_length:
        return (
            f"The output has {module.output_length} elements, and must not overlap the input, "
            f"which is left as it was. {_output_meaning(request)}"
        )
    if kind.moves:
        return _output_meaning(request)
    sentences = [f"The result is left in {_RESULT_PLACES[kind.after]}."]
    if kind.after != "all":
        sentences.append("Treat all the rest as overwritten.")
    if request.finds_index:
        sentences.append(
            "`index` has a number from 0 to 2^24 for each element, such as pe_index(). Each is "
            "replaced by that of the element that won, or by the least of several that tie."
        )
    if request.any_root:
        sentences.append(
            "The root counts from 0 among the PEs that work together, which must all name the same."
        )
    return " ".join(sentences) + _edge_roots(request, module.tile)


def _output_meaning(request: Request) -> str:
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
    if motion.listed is not None:
        return "Each move's slice lands in its target's output, and the rest is left as it was."
    if (tile := motion.tile) is not None:
        corners = "with" if motion.corners else "but for"
        width, height = (side + 2 * motion.radius for side in astuple(tile))
        return (
            f"The buffer is {height} rows of {width}: a {tile} tile in a ring of ghost cells. "
            f"Those are filled with the neighbours' edges, {corners} the corners. "
            "On a side with no neighbour they are left as they were."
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


def rendered(name: str, values: Mapping[str, object]) -> str:
    """Fill in the template for a file."""
    return _environment().get_template(f"{name}.jinja").render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"numbers": _numbers, "comment": _comment, "markdown": _markdown}
    environment.filters |= {
        "declared": declared,
        "python": partial(pformat, width=96, compact=True, sort_dicts=False),
    }
    return environment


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
