"""Whether a PE has the memory for an algorithm's scratch and its table of steps."""

from waferfold.autogen.ir.threads import table_bytes
from waferfold.autogen.request import Request
from waferfold.perfmodel.wafer import Wafer, room_for_plan
from waferfold.support.errors import NotApplicableError


def has_room(request: Request, machine: Wafer, scratch_words: int, steps: int) -> bool:
    needed, room = _needed_and_room(request, machine, scratch_words, steps)
    return needed <= room


def check_room(request: Request, machine: Wafer, scratch_words: int, steps: int) -> None:
    needed, room = _needed_and_room(request, machine, scratch_words, steps)
    if needed > room:
        beside = " beside its code" if room < machine.memory_bytes else ""
        raise NotApplicableError(
            f"its buffers, scratch and table of steps take {needed:,} bytes, and a PE has {room:,}"
            + beside
        )


def _needed_and_room(
    request: Request, machine: Wafer, scratch_words: int, steps: int
) -> tuple[int, int]:
    buffers = (request.words + request.output_words + scratch_words) * request.vector.word_bytes
    return buffers + table_bytes(steps), room_for_plan(machine, request.least_bytes)
