"""Whether a PE has the memory for an algorithm's scratch and its code."""

from waferfold.autogen.ir.threads import code_beyond_reserve
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import Wafer, room_for_plan
from waferfold.support.errors import NotApplicableError

# Assumed, and held above the estimate for the emitted text by a test. A step has code of its own,
# until those along an axis are so many that they become a loop, with a table of their slices.
_STEP_BYTES, _AXIS_BYTES, _TABLE_BYTES = 112, 4800, 4


def has_room(request: Request, machine: Wafer, scratch_words: int, steps: int) -> bool:
    needed, room = _needed_and_room(request, machine, scratch_words, steps)
    return needed <= room


def check_room(request: Request, machine: Wafer, scratch_words: int, steps: int) -> None:
    needed, room = _needed_and_room(request, machine, scratch_words, steps)
    if needed > room:
        left = machine.unreserved_bytes
        raise NotApplicableError(
            f"its buffers, scratch and extra code take {needed:,} bytes, and a PE has {left:,} "
            "beside what is reserved"
        )


def _needed_and_room(
    request: Request, machine: Wafer, scratch_words: int, steps: int
) -> tuple[int, int]:
    buffers = (request.words + request.output_words + scratch_words) * request.vector.word_bytes
    code = code_beyond_reserve(_most_code_bytes(request.scope, steps))
    return buffers + code, room_for_plan(machine, request.least_bytes)


def _most_code_bytes(grid: Grid, steps: int) -> int:
    """Return a bound on the code of a PE with so many steps, without writing it."""
    axes = 1 if grid.is_line else 2
    return min(_STEP_BYTES * steps, _AXIS_BYTES * axes) + _TABLE_BYTES * steps
