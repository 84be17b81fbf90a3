"""A wafer: a mesh of PEs, its timing constants and its routing resources."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval

from waferfold.perfmodel.machine.base import Count, Machine, Positive
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import DTYPE_BYTES, Vector
from waferfold.support.errors import InputError

Ids = tuple[Annotated[int, Interval(ge=0, le=255)], ...]
Delay = Annotated[int, Interval(ge=0, le=1_000_000)]
Rate = Annotated[float, Interval(ge=0, le=100)]
Depths = tuple[Annotated[int, Interval(ge=1, le=1000)], ...]

TIMING_KEYS = ("hop_cycles", "ramp_cycles", "gap_cycles", "launch_cycles")
# How fast a PE moves words, and works on them.
RATE_KEYS = (
    *("word_cycles", "full_duplex"),
    *("add_cycles", "max_cycles", "max16_cycles", "negate_cycles"),
)

_TIMED_ON = {
    "simulator": "the vendor's simulator, not as hardware",
    "hardware": "real hardware, not as the vendor's simulator",
}
_LISTS_OF_IDS = (
    *("colors", "switchable_colors", "avoided_colors"),
    *("input_queues", "output_queues", "microthreads"),
)

LEAST_WORD_CYCLES, MOST_WORD_CYCLES = 1 / 16, 100


@dataclass(frozen=True, kw_only=True)
class Wafer(Machine):
    """A wafer-scale chip: its mesh of PEs, its timing constants and its routing resources.

    Its fields are the keys of a machine file, given by keyword; docs/reference/machines.md
    describes each. `name`, `clock_mhz`, `hop_cycles` and `ramp_cycles` are required. Without
    `width` and `height`, any grid fits. `load_machine` also makes one, and checks each value's
    type and range.

    Examples
    --------
    >>> import waferfold as wf
    >>> mine = wf.Wafer(name="mine", clock_mhz=1000, hop_cycles=1, ramp_cycles=2)
    >>> mine.seconds(500)
    5e-07
    """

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
    descriptor_cycles: Delay = 0
    word_cycles: Annotated[float, Interval(ge=LEAST_WORD_CYCLES, le=MOST_WORD_CYCLES)] = 1
    full_duplex: bool = True
    add_cycles: Rate = 0
    max_cycles: Rate = 0
    max16_cycles: Rate = 0
    negate_cycles: Rate = 0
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
        """Whether it is timed as hardware or as the simulator, in words. Empty if unknown."""
        return (
            "" if self.timed_on is None else f"{self.name} is timed as {_TIMED_ON[self.timed_on]}"
        )

    @property
    def switching_colors(self) -> tuple[int, ...]:
        """The colours whose route can change during a run."""
        return self.colors if self.switchable_colors is None else self.switchable_colors

    @property
    def unreserved_bytes(self) -> int:
        """A PE's memory, less what is reserved for code."""
        return self.memory_bytes - self.reserved_bytes

    @property
    def gap_hides_early_words(self) -> bool:
        """Whether a gap outlasts the words that a stream sends before its receiver is ready."""
        early_words = 4 * (self.ramp_cycles + self.buffer_words)
        return self.gap_cycles >= early_words * max(self.word_cycles, 1)

    @property
    def always_packs(self) -> bool:
        """Whether 16-bit elements always travel two to a word.

        This holds on WSE-2, for which the SDK documents no way to send one in a word of its own.
        """
        return self.architecture == "wse2"

    def has_microthread(self, queue: int) -> bool:
        """Return whether a kernel may use the microthread that a queue's operations run on.

        Parameters
        ----------
        queue
            The queue's id, which is also the id of its microthread.
        """
        return self.microthreads is None or queue in self.microthreads

    def queue_words(self, queue: int, *, output: bool) -> int:
        """Return how many words a queue holds.

        Parameters
        ----------
        queue
            The queue's id.
        output
            True for an output queue, and false for an input queue.
        """
        depths = self.output_queue_words if output else self.input_queue_words
        return depths[queue] if 0 <= queue < len(depths) else self.buffer_words

    def combining_cycles(self, op: str, vector: Vector) -> float:
        """Return the cycles that a PE's arithmetic takes to combine one word with another.

        Parameters
        ----------
        op
            Its name, such as "sum". A min is the max of the negated values.
        vector
            The vector, whose type says what a word holds.
        """
        if op == "sum":
            return self.add_cycles
        if op == "prod":  # the SDK multiplies 16-bit floats as fast as it adds, and f32 one by one
            is_single = DTYPE_BYTES[vector.dtype] == 4 and self.add_cycles
            return max(self.add_cycles, 1) if is_single else self.add_cycles
        if DTYPE_BYTES[vector.dtype] == 4:
            return self.max_cycles
        return self.max16_cycles if vector.packed else self.max16_cycles / 2

    def seconds(self, cycles: float) -> float:
        """Return a time in seconds, at this wafer's clock rate.

        Parameters
        ----------
        cycles
            The time in cycles.
        """
        return cycles / (self.clock_mhz * 1e6)

    def check_fits(self, grid: Grid, vector: Vector) -> None:
        """Raise `InputError` if a grid is larger than the wafer, or a vector than a PE's memory.

        Parameters
        ----------
        grid
            The PEs to be used.
        vector
            The vector that each PE holds.
        """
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
    """Return the bytes of a PE that a plan may fill, given the `least_bytes` that it must have.

    Extra buffers never take what is reserved for code, even if the essential ones do. Otherwise a
    vector that is too long to emit would get a faster plan than one that is not.
    """
    return max(machine.unreserved_bytes, least_bytes)
