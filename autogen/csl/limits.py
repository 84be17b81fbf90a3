"""What CSL can be written for: the SDK's operations, and the room on a PE."""

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.written import ListedSteps
from waferfold.autogen.budget import COUNTED
from waferfold.autogen.ir.program import ADVANCE_OWN, FabricProgram
from waferfold.autogen.lowering.resources import resources_of
from waferfold.autogen.request import Request
from waferfold.perfmodel.vector import DTYPE_BYTES
from waferfold.perfmodel.wafer import Wafer

# The SDK has no min. A float's is the max of the negated values, negated again.
COMBINE = {
    "sum": {"f32": "@fadds", "f16": "@faddh", "bf16": "@faddh", "i16": "@add16"},
    "max": {"f32": "@fmaxs", "f16": "@fmaxh", "bf16": "@fmaxh"},
    "min": {"f32": "@fmaxs", "f16": "@fmaxh", "bf16": "@fmaxh"},
}
MOST_POSITIONS = 4

_LINE_BYTES = 24  # a line of a PE's table of operations, at its widest
_TABLE_BYTES_IN_RESERVE = 2560  # enough for any built-in tree or split
_MOST_ELEMENTS = 2**15 - 2  # one more means an endless stream
_MOST_STRIDE = 127


def must_pack(request: Request, machine: Wafer) -> bool:
    """Whether the request has 16-bit elements one to a word, and the chip cannot send them so."""
    return machine.always_packs and request.vector.word_bytes == 2 and request.routing != COUNTED


def why_no_operation(request: Request) -> str:
    dtype, known = request.vector.dtype, COMBINE[request.op]
    if dtype in known or not request.kind.reduces:
        return ""
    others = ", ".join(known)
    return f"the SDK has no vector operation for the {request.op} of {dtype}, only of {others}"


def why_no_room(request: Request, machine: Wafer, beside: int = 0) -> str:
    """`beside` is the bytes of scratch, FIFO and table that a PE needs beside its vector."""
    vector, room = request.vector, machine.memory_bytes - machine.reserved_bytes - beside
    longest = min(max(room, 0) // DTYPE_BYTES[vector.dtype], _MOST_ELEMENTS)
    if vector.length <= longest:
        return ""
    if vector.bytes <= room:
        return f"one operation moves at most {longest:,} elements. Use a length of at most that"
    more = f", and its scratch, FIFO and table of steps {beside:,}" if beside else ""
    return (
        f"the vector takes {vector.bytes:,} bytes{more}, and a PE has {max(room + beside, 0):,} of "
        "memory beside what is reserved for code"
    ) + f". Use a length of at most {longest:,}" * (not beside)


def why_not_written(request: Request, machine: Wafer, recipe: Recipe, sample: FabricProgram) -> str:
    """For a plan on real routers, from a sample of its program. Empty if it can be written."""
    steps, vector = sample.steps, request.vector
    lines = 1 + (steps["ending"] > ADVANCE_OWN) + (steps["fifo"] > 0)
    table = _LINE_BYTES * int(np.bincount(steps["pe"], lines).max(initial=0))
    beside = resources_of(sample, vector).memory_bytes - vector.bytes
    moves_half_a_word = vector.packed and vector.length % 2 and _moves_words(recipe, request)
    reasons = (
        "one PE by itself has nothing to send" * (not recipe.stages),
        why_no_operation(request),
        *(stage.why_not_written(request.words) for stage in recipe.stages),
        why_no_room(request, machine, beside + max(0, table - _TABLE_BYTES_IN_RESERVE)),
        f"it counts one 16-bit element to a word, and {machine.name} sends two. Plan it again"
        * must_pack(request, machine),
        f"a switch has {sample.route_positions} positions, and CSL can name {MOST_POSITIONS}"
        * (sample.route_positions > MOST_POSITIONS),
        f"a slice's stride is past the {_MOST_STRIDE} that a descriptor holds"
        * bool(np.any(np.abs(steps["stride"]) > _MOST_STRIDE)),
        "a packed slice cannot have a stride"
        * (vector.packed and bool(np.any(steps["stride"] != 1))),
        "packed words can change places only if the length is even" * bool(moves_half_a_word),
        "a module has no second buffer for a result" * bool(request.kind.moves),
    )
    return next(filter(None, reasons), "")


def _moves_words(recipe: Recipe, request: Request) -> bool:
    is_listed = any(isinstance(stage, ListedSteps) for stage in recipe.stages)
    return is_listed and recipe.schedule(request.words).moves_words
