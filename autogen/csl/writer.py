"""Writing a fabric program as CSL, by filling in the templates."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import jinja2
import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.csl.limits import COMBINE
from waferfold.autogen.csl.lines import COMMAND, DONE
from waferfold.autogen.csl.placement import Placement, clock_signal
from waferfold.autogen.csl.tables import NO_COLOR, RUN, Tables
from waferfold.autogen.ir.program import ADVANCE_OWN, FabricProgram
from waferfold.autogen.ir.sharing import sides
from waferfold.autogen.ir.steps import ADD, ADD_TO_FIFO, DRAIN, FILLS, FORWARD, RECEIVE, RELAY, SEND
from waferfold.autogen.moves import halo_slots
from waferfold.autogen.request import OPS, Request
from waferfold.perfmodel.machine_files import built_in_names
from waferfold.perfmodel.vector import DTYPE_BYTES
from waferfold.perfmodel.wafer import Wafer

UNTESTED = (
    "This output has not been through the vendor's compiler, and the gap in its predicted cycles "
    "was fitted on other code than this."
)

# The module's name for each action.
_ACTIONS = {
    DONE: "DONE",
    SEND: "SEND",
    RECEIVE: "RECEIVE",
    RELAY: "SEND_ON",
    ADD: "COMBINE",
    FORWARD: "COMBINE_AND_SEND_ON",
    COMMAND: "COMMAND",
    RECEIVE | FILLS: "FILL_FIFO",
    ADD_TO_FIFO: "COMBINE_INTO_FIFO",
    DRAIN: "DRAIN_FIFO",
}
_RESULT_PLACES = {
    "all": "every PE's buffer",
    "root": "a root's buffer",
    "pieces": "each PE's own piece of its buffer",
}
_TEMPLATES = Path(__file__).parent / "templates"


def write_csl(
    request: Request,
    machine: Wafer,
    program: FabricProgram,
    tables: Tables,
    recipes: Sequence[Recipe],
    where: Placement,
    facts: dict[str, object],
) -> dict[str, str]:
    """Return each file's text by its name, from the program of the PEs that stand for the grid.

    `recipes` has one for each kind of group, and `facts` are more values for the templates.
    """
    vector, lines = request.vector, np.concatenate(tables.scripts)
    ops, root = request.all_ops if request.kind.reduces else ("sum",), recipes[0].root
    any_length = all(recipe.any_length for recipe in recipes)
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
        "script_starts": np.cumsum([0, *map(len, tables.scripts)]).tolist(),
        "action_names": _ACTIONS,
        "actions": {_ACTIONS[action]: action for action in np.unique(lines["action"]).tolist()},
        "advances_own": bool(np.any(lines["ending"] == ADVANCE_OWN)),
        "runs_backwards": bool(np.any(lines["stride"] < 0)),
        "sides": sides(program.grid, tables.sharing.turned),
        "has_send_thread": len(where.task_ids) > 1,
        "fifo_words": int(program.steps["fifo"].max()),
        "has_switches": program.route_positions > 1,
        "has_filters": bool(program.filters.size),
        "signal": clock_signal(program, tables, where, machine, None if recipes[1:] else root),
        "has_idle_pes": any(where.origin),
        "has_lone_pes": any(shape.size == 1 for shape in program.shapes),
        "has_cut_blocks": any(recipe.grid != request.scope for recipe in recipes),
        "ops": {op: OPS.index(op) for op in ops},
        "takes_calls": bool(request.lengths or request.ops),
        "any_length": any_length,
        "run_with_meaning": _run_with_meaning(request, any_length),
        "edge_roots": _edge_roots(request, recipes),
        "result_place": _RESULT_PLACES[request.kind.after],
        "output_length": request.output_words * (1 + vector.packed),
        "output_meaning": output_meaning(request),
        "halo_slots": halo_slots(request.scope, request.motion),
        "shapes": tables.shapes,
        "is_16_bit": DTYPE_BYTES[vector.dtype] == 2,
        "combine": {op: COMBINE[op].get(vector.dtype) for op in ops},
        "untested": UNTESTED,
        "RUN": RUN,
        "NO_COLOR": NO_COLOR,
    }
    files = {
        name.replace("module", where.name): template.render(values)
        for name, template in _templates().items()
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


def _edge_roots(request: Request, recipes: Sequence[Recipe]) -> str:
    """A sentence to add, if some block is too small to hold the root."""
    x, y = recipes[0].root
    if not request.kind.rooted or all(recipe.grid.holds((x, y)) for recipe in recipes):
        return ""
    return f" A block's root is its PE ({x}, {y}) or, if an edge cuts that off, its nearest PE."


def output_meaning(request: Request) -> str:
    """If words move, what a PE's output holds once it is done."""
    meaning = _output_of_one_group(request)
    if meaning and request.block is not None:
        meaning += f" Each {request.block} block of PEs, or what an edge leaves of it, is a grid."
    return meaning


def _output_of_one_group(request: Request) -> str:
    motion, length, blocks = request.motion, request.vector.length, request.vector_blocks
    if request.collective == "all-to-all":
        order = "along its line" if request.scope.is_line else "row by row"
        return (
            f"The input is {blocks} blocks of {length // blocks}, and block j "
            f"goes to PE j, counting {order}. Block i of the output comes from PE i."
        )
    kept = "Where a PE is off the grid, that part of the output is left as it was."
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
    names = environment.list_templates(["jinja"])  # the others are macros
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
