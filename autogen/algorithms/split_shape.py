"""What a saved plan holds of a split: enough to build it again, on any machine.

A *split* reduces a long vector in chunks. The columns feed one or two *spines*, which are rows that
lead to the root. An *arm* is the PEs of a line on one side of the root.
"""

from dataclasses import dataclass
from typing import Any

from waferfold.perfmodel.machine.base import Record
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.errors import InputError

# More chunks gain under 2% even with no gap, and each adds a step to every PE.
MAX_CHUNKS = 32

Sections = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class SplitShape(Record):
    """The layout of a split: how many spines and chunks (`pieces`), and its lines' sections.

    turned: whether rows and columns are swapped, so that a spine is a column
    column_groups, spine_groups: with one spine, the PEs in each section, from the far end
    short_column_groups, short_spine_groups: the same on the root's other side, if it has one
    """

    spines: int
    pieces: int
    turned: bool = False
    column_groups: Sections = ()
    spine_groups: Sections = ()
    short_column_groups: Sections = ()
    short_spine_groups: Sections = ()

    @property
    def colors(self) -> int:
        """The most colours that the reduce takes.

        One of them lets a column's short arm cross the spine.
        """
        return 7 if self.short_column_groups else 6

    @property
    def free_root(self) -> Point:
        """The root that puts the short arms to its west and north."""
        x, y = sum(self.short_spine_groups), sum(self.short_column_groups)
        return (y, x) if self.turned else (x, y)

    def sides(self, grid: Grid) -> tuple[int, int]:
        """The PEs along a spine, and along a column."""
        return (grid.height, grid.width) if self.turned else (grid.width, grid.height)

    def arms(self, grid: Grid, root: Point) -> dict[str, int]:
        """Return how many PEs each list of sections covers.

        A column's *hub*, the PE where its two arms meet, is in no section.
        """
        (spine, column), (x, y) = self.sides(grid), root[::-1] if self.turned else root
        x, y = min(x, spine - 1 - x), min(y, column - 1 - y)
        return {
            "column_groups": column - 1 - y - (y > 0),
            "spine_groups": spine - 1 - x,
            "short_column_groups": y,
            "short_spine_groups": x,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in vars(self).items()
        }

    def check(self, grid: Grid, root: Point, words: int) -> None:
        if self.spines not in (1, 2):
            raise InputError(f"a split has 1 or 2 spines, not {self.spines}.")
        if self.pieces not in range(2, min(words, MAX_CHUNKS) + 1, self.spines):
            even = ", and an even number with two spines" if self.spines == 2 else ""
            raise InputError(f"pieces must be from 2 to {min(words, MAX_CHUNKS)}{even}.")
        if self.spines == 2 and (self.sides(grid)[1] < 3 or not grid.is_corner(root)):
            raise InputError("two spines need columns of at least 3 PEs, and the root in a corner.")
        for name, pes in self.arms(grid, root).items() if self.spines == 1 else ():
            sizes = getattr(self, name)
            if sum(sizes) != pes or min(sizes[:-1], default=2) < 2 or min(sizes, default=1) < 1:
                raise InputError(
                    f"{name} must add up to {pes:,}, with 2 or more in all but the last."
                )
        if self.short_spine_groups and self.spine_groups[1:][-1:] == (1,):
            raise InputError("beside short_spine_groups, the last of spine_groups needs 2 or more.")
