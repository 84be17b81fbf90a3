"""What CSL can be written for: the SDK's operations, and the room on a PE."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.csl.instructions import assemble
from waferfold.autogen.csl.loops import folded_code, most_bytes
from waferfold.autogen.csl.operands import Calling, script_instructions
from waferfold.autogen.ir.program import ADVANCE_OWN, Program
from waferfold.autogen.ir.steps import MOST_STRIDE, Buffers, memory_bytes
from waferfold.autogen.ir.threads import code_beyond_reserve, is_two_operations
from waferfold.autogen.spec.budget import COUNTED
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.wafer import Wafer

# The SDK has no min, so a float's min is the max of the negated values, negated again.
COMBINE = {
    "sum": {"f32": "@fadds", "f16": "@faddh", "bf16": "@faddh", "i16": "@add16"},
    "max": {"f32": "@fmaxs", "f16": "@fmaxh", "bf16": "@fmaxh"},
    "min": {"f32": "@fmaxs", "f16": "@fmaxh", "bf16": "@fmaxh"},
    "prod": {"f32": "@fmuls", "f16": "@fmulh", "bf16": "@fmulh"},
    "argmax": {"f32": "@fmaxs"},
    "argmin": {"f32": "@fmaxs"},
}
MOST_POSITIONS = 4

_MOST_ELEMENTS = 2**15 - 2  # one more means an endless stream
_COLORS, _QUEUES = 24, 8


def must_pack(request: Request, machine: Wafer) -> bool:
    """Whether the request has 16-bit elements one to a word, and the chip cannot send them so."""
    return machine.always_packs and request.vector.word_bytes == 2 and request.routing != COUNTED


def is_packed_when_written(request: Request, machine: Wafer, recipe: Recipe) -> bool:
    """Whether the CSL packs two 16-bit elements to a word, though the plan counts one.

    A stored plan may count one where its chip always sends two. If it moves only whole vectors, it
    runs just as well on half the words.
    """
    return must_pack(request, machine) and recipe.moves_whole_vectors and not request.kind.moves


def risks(program: Program, machine: Wafer) -> tuple[str, ...]:
    """Return what the program does that may go wrong on the machine's chip."""
    found = []
    if machine.architecture != "wse3" and np.any(program.steps["ending"] > ADVANCE_OWN):
        found.append(
            "on WSE-2, one report says that a switch command after a stalled send loses a word. "
            "This plan sends such commands; one with --routing static sends none"
        )
    if program.rewritten_colors:
        found.append(
            "each call rewrites a route with no teardown. WaferLLM does so on WSE-3, but the SDK "
            "documents it only during one; a plan with --routing static rewrites none"
        )
    return tuple(found)


def calling_of(request: Request, program: Program, recipes: Sequence[Recipe]) -> Calling:
    """What a call gives. `recipes` are those of the plan's parts."""
    builtins = {COMBINE[op].get(request.vector.dtype) for op in request.all_ops}
    is_resized = bool(request.lengths or request.ops) and all(each.any_length for each in recipes)
    padding, takes_op = max(each.padding_words for each in recipes), len(builtins) > 1
    return Calling(request.vector, is_resized, padding, takes_op, [], program.cases)


def bytes_of_buffers(
    request: Request, programs: Sequence[Program], recipes: Sequence[Recipe]
) -> int:
    """Return the bytes of all a PE's buffers, the user's among them, and of its FIFO."""
    vector, buffers = request.vector, Buffers.largest(each.buffers for each in programs)
    padding = max(each.padding_words for each in recipes) * vector.word_bytes
    steps = max(memory_bytes(vector, buffers, each.steps) for each in programs)
    return steps + padding + 2 * vector.bytes * request.finds_index


def why_no_operation(request: Request) -> str:
    dtype = request.vector.dtype
    for op in request.all_ops if request.kind.reduces else ():
        if dtype not in COMBINE[op]:
            others = ", ".join(COMBINE[op])
            return f"the SDK has no vector operation for the {op} of {dtype}, only of {others}"
    return ""


def why_no_room(request: Request, machine: Wafer, beside: int = 0) -> str:
    """Say why the vector is too long for a PE's memory or for one operation, or return "".

    `beside` is the bytes of scratch, FIFO and code that a PE needs beside its buffers.
    """
    vector, room = request.vector, machine.unreserved_bytes - beside
    longest = min(max(room, 0) * vector.length // request.least_bytes, _MOST_ELEMENTS)
    longest -= longest % (request.message_count * (1 + vector.packed) or 1)
    if vector.length <= longest:
        return ""
    if request.least_bytes <= room:
        return f"one operation moves at most {longest:,} elements. Use a length of at most that"
    more = f", and its scratch, FIFO and extra code {beside:,}" if beside else ""
    takes = "the vector takes" if request.least_bytes == vector.bytes else "its buffers take"
    is_fixed = beside or request.motion.tile or request.motion.listed
    advice = f". Use a length of at most {longest:,}" if longest > 0 and not is_fixed else ""
    return (
        f"{takes} {request.least_bytes:,} bytes{more}, and a PE has {max(room + beside, 0):,} of "
        f"memory beside what is reserved for code{advice}"
    )


def why_not_written(request: Request, machine: Wafer, program: Program, recipe: Recipe) -> str:
    """Say why a program for real routers cannot be written as CSL, or return "" if it can."""
    if not program.steps.size and request.kind.moves:
        return "no PE has another to send to"
    if not program.steps.size:
        return "every word is already where it belongs, so there is nothing to send"
    if must_pack(request, machine) and not is_packed_when_written(request, machine, recipe):
        return (
            f"it counts one 16-bit element to a word, and {machine.name} sends two. Plan it again"
        )
    reasons = (
        why_no_operation(request),
        why_no_room(request, machine),
        why_no_room(request, machine, _bytes_beside_vector(request, machine, program, recipe)),
        _why_no_ids(program),
        _why_no_slices(request, program),
    )
    return next(filter(None, reasons), "")


def _bytes_beside_vector(request: Request, machine: Wafer, program: Program, recipe: Recipe) -> int:
    steps = program.steps
    buffers = bytes_of_buffers(request, [program], [recipe])
    sizes = np.bincount(steps["pe"], 1 + (steps["ending"] > ADVANCE_OWN) + is_two_operations(steps))
    # Writing the code takes time, so it is done only where its size could matter.
    if buffers + code_beyond_reserve(most_bytes(int(sizes.max()))) <= machine.unreserved_bytes:
        return buffers - request.least_bytes
    every, pe = assemble(program), sizes.argmax()
    busiest = every.table[every.bounds[pe] : every.bounds[pe + 1]]
    calling = replace(calling_of(request, program, [recipe]), shapes=every.shapes)
    code = folded_code(script_instructions(busiest), calling)
    return buffers - request.least_bytes + code_beyond_reserve(code.bytes)


def _why_no_ids(program: Program) -> str:
    """Say which ids CSL cannot name, or return "". A user's machine may have more than any chip."""
    if program.route_positions > MOST_POSITIONS:
        return (
            f"a switch has {program.route_positions} positions, and CSL can name {MOST_POSITIONS}"
        )
    if max(program.colors) >= _COLORS or max(program.queues) >= _QUEUES:
        return f"CSL can name only colours below {_COLORS}, and queues below {_QUEUES}"
    return ""


def _why_no_slices(request: Request, program: Program) -> str:
    strides, vector = program.steps["stride"], request.vector
    if max(program.buffers.output, program.buffers.scratch) * (1 + vector.packed) > _MOST_ELEMENTS:
        return f"a buffer has more than the {_MOST_ELEMENTS:,} elements that an offset can reach"
    if np.any(np.abs(strides) > MOST_STRIDE):
        return f"a slice's stride is past the {MOST_STRIDE} that a descriptor holds"
    return ""
