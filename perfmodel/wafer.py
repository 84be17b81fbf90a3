"""A wafer: a mesh of PEs, its timing constants and its routing resources."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval

from waferfold.perfmodel.grid import Grid
from waferfold.perfmodel.machine import Count, Machine, Positive
from waferfold.perfmodel.vector import DTYPE_BYTES, Vector
from waferfold.support.errors import InputError

Ids = tuple[Annotated[int, Interval(ge=0, le=255)], ...]
Delay = Annotated[int, Interval(ge=0, le=1_000_000)]
Depths = tuple[Annotated[int, Interval(ge=1, le=1000)], ...]

TIMING_KEYS = ("hop_cycles", "ramp_cycles", "gap_cycles", "launch_cycles")

_TIMED_ON = {
    "simulator": "the vendor's simulator, not as hardware",
    "hardware": "real hardware, not as the vendor's simulator",
}
_LISTS_OF_IDS = (
    *("colors", "switchable_colors", "avoided_colors"),
    *("input_queues", "output_queues", "microthreads"),
)


@dataclass(frozen=True, kw_only=True)
class Wafer(Machine):
    """docs/machines.md describes each key. Without `width` and `height`, any grid fits."""

    kind: ClassVar[str] = "wafer"
    _about: ClassVar[tuple[str, ...]] = ("description", "timed_on")

    architecture: Literal["wse2", "wse3"] | None = None
    timed_on: Literal["simulator", "hardware"] | None = field(default=None, compare=False)
    width: Count | None = None
    height: Count | None = None
    clock_mhz: Positive
    memory_bytes: Count = 49152
    hop_cycles: Annotated[int, Interval(ge=1, le=1000)]
    ramp_cycles: Annotated[int, Interval(ge=0, le=1000)]
    gap_cycles: Delay = 0
    launch_cycles: Delay = 0
    buffer_words: Annotated[int, Interval(ge=1, le=1000)] = 2
    colors: Ids = tuple(range(21))
    switchable_colors: Ids | None = None
    route_positions: Count = 4
    input_queues: Ids = (2, 3, 4, 5, 6, 7)
    output_queues: Ids = (2, 3, 4, 5)
    avoided_colors: Ids = (20,)
    switches_both_sides: bool = False
    filters: Annotated[int, Interval(ge=0, le=256)] = 5
    fifos: Annotated[int, Interval(ge=0, le=256)] = 1
    microthreads: Ids | None = None
    input_queue_words: Depths = ()
    output_queue_words: Depths = ()
    reserved_bytes: Annotated[int, Interval(ge=0, le=10**15)] = 8192

    def __post_init__(self) -> None:
        for key in _LISTS_OF_IDS:
            ids = getattr(self, key) or ()
            if len(set(ids)) < len(ids):
                raise InputError(f"{key} lists an id twice. List each once.")

    @property
    def timing_note(self) -> str:
        """What its timing constants describe, for a report. Empty if its file does not say."""
        return (
            "" if self.timed_on is None else f"{self.name} is timed as {_TIMED_ON[self.timed_on]}"
        )

    @property
    def switching_colors(self) -> tuple[int, ...]:
        return self.colors if self.switchable_colors is None else self.switchable_colors

    @property
    def unreserved_bytes(self) -> int:
        """A PE's memory, less what is reserved for code."""
        return self.memory_bytes - self.reserved_bytes

    @property
    def always_packs(self) -> bool:
        """The SDK documents no way for WSE-2 to send a 16-bit value in a word of its own."""
        return self.architecture == "wse2"

    def has_microthread(self, queue: int) -> bool:
        """An operation on a queue runs on the microthread of the same id."""
        return self.microthreads is None or queue in self.microthreads

    def queue_words(self, queue: int, *, output: bool) -> int:
        """How many words a queue holds."""
        depths = self.output_queue_words if output else self.input_queue_words
        return depths[queue] if 0 <= queue < len(depths) else self.buffer_words

    def seconds(self, cycles: float) -> float:
        return cycles / (self.clock_mhz * 1e6)

    def check_fits(self, grid: Grid, vector: Vector) -> None:
        """Refuse a grid larger than the wafer, or a vector larger than a PE's memory."""
        width, height = self.width or grid.width, self.height or grid.height
        if grid.width > width or grid.height > height:
            turns = grid.height <= width and grid.width <= height
            cure = f"Turn it to {grid.height}x{grid.width}" if turns else "Choose a smaller grid"
            raise InputError(
                f"a {grid} grid does not fit {self.name}, which has {width}x{height} PEs. "
                f"{cure}, or use a machine with no limit, such as wse2-ideal."
            )
        if vector.bytes > self.memory_bytes:
            most = self.memory_bytes // DTYPE_BYTES[vector.dtype]
            raise InputError(
                f"{vector.length:,} {vector.dtype} elements take {vector.bytes:,} bytes, and a PE "
                f"of {self.name} has {self.memory_bytes:,} of memory. "
                f"Use a length of at most {most:,}."
            )


def room_for_plan(machine: Wafer, least_bytes: int) -> int:
    """The memory that a plan may fill, given the buffers that it cannot do without. If those leave
    room for the code, what an algorithm adds must leave that room too."""
    leaves_room = least_bytes <= machine.unreserved_bytes
    return machine.unreserved_bytes if leaves_room else machine.memory_bytes
