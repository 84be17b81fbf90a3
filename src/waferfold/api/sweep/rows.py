"""The rows of a sweep, and what they all share."""

from __future__ import annotations

from dataclasses import dataclass

from waferfold.autogen.algorithms.table import choices
from waferfold.perfmodel.grid import Grid

SweepPoint = tuple[Grid, int, str]  # the grid, the length and the algorithm


@dataclass(frozen=True)
class Settings:
    """What all of a sweep's rows share. `options` are those of `plan` that were changed."""

    collective: str
    machine: str
    options: str
    machine_hash: str


@dataclass(frozen=True)
class SweepRow:
    """One point. `chosen` is what `best` picked. `reason` says why it failed, or is a lower bound.

    All times are modelled, but for `simulated_cycles`.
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

    @property
    def point(self) -> SweepPoint:
        return self.grid, self.length, self.algorithm

    @property
    def rank(self) -> tuple[int, ...]:
        """Its place in a table, whatever the order in which the points finished."""
        names = choices()
        # Users' own algorithms come after the others, in the order of their names.
        place = (
            [names.index(self.algorithm)]
            if self.algorithm in names
            else [len(names), *map(ord, self.algorithm)]
        )
        return self.grid.size, self.grid.width, self.length, *place
