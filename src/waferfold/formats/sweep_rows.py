"""The rows of a sweep, and what they all share."""

from __future__ import annotations

from dataclasses import dataclass, field

from waferfold.autogen.algorithms.table import choices
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import RATE_KEYS

SweepPoint = tuple[Grid, int, str]  # the grid, the length and the algorithm
Constants = tuple[tuple[str, float], ...]

# The keys of a wafer that a sweep can set.
CONSTANTS = (
    *("clock_mhz", "memory_bytes", "hop_cycles", "ramp_cycles", "gap_cycles", "launch_cycles"),
    *("buffer_words", "route_positions", "filters", "fifos", "reserved_bytes"),
    "descriptor_cycles",
    *RATE_KEYS,
)


@dataclass(frozen=True)
class Settings:
    """What a sweep's rows on one machine share.

    `options` lists the options of `plan` that were changed, and `constants` the machine's constants
    that were set.
    """

    collective: str
    machine: str
    options: str
    machine_hash: str
    constants: Constants = ()

    @property
    def label(self) -> str:
        return " ".join([self.machine, *(f"{key}={value}" for key, value in self.constants)])

    @property
    def shared(self) -> tuple[str, ...]:
        """The collective and options, without `packed`, which can differ between machines."""
        return self.collective, *(word for word in self.options.split() if word != "packed")


RowKey = tuple[Settings, SweepPoint]


@dataclass(frozen=True)
class Baseline:
    """A point's time on the base machine of a what-if sweep. It has none if it cannot run there."""

    machine: str
    hash: str
    cycles: float | None
    seconds: float | None


@dataclass(frozen=True)
class SweepRow:
    """One point. `chosen` is what `best` picked. `reason` says why it failed.

    `cycles` is what `plan` prints. It is modelled, unless `reason` says that it is simulated.
    """

    grid: Grid
    length: int
    algorithm: str
    chosen: str | None = None
    root_x: int | None = None
    root_y: int | None = None
    cycles: float | None = None
    seconds: float | None = None
    floor_cycles: float | None = None
    five_term_cycles: float | None = None
    simulated_cycles: int | None = None
    correct: bool | None = None
    reason: str | None = None
    settings: Settings = field(kw_only=True, repr=False)
    baseline: Baseline | None = field(default=None, kw_only=True, repr=False)

    @property
    def ratio(self) -> float | None:
        """The row's time over the base machine's, in seconds, so that a clock counts too."""
        base = self.baseline and self.baseline.seconds
        return round(self.seconds / base, 9) if base and self.seconds is not None else None

    @property
    def machine(self) -> str:
        return self.settings.machine

    @property
    def constants(self) -> dict[str, float]:
        """The machine's constants that the sweep set, with their values."""
        return dict(self.settings.constants)

    @property
    def is_simulated(self) -> bool:
        """Whether `cycles` is simulated, since no model is exact for this point."""
        return "cycles are simulated" in (self.reason or "")

    @property
    def key(self) -> RowKey:
        """What tells the row from every other in its file."""
        return self.settings, (self.grid, self.length, self.algorithm)

    @property
    def rank(self) -> tuple[int, ...]:
        """The row's sort key, so that a table does not depend on the order that points finish."""
        names = choices()
        # Users' own algorithms come after the others, in the order of their names.
        place = (
            [names.index(self.algorithm)]
            if self.algorithm in names
            else [len(names), *map(ord, self.algorithm)]
        )
        return self.grid.size, self.grid.width, self.length, *place
