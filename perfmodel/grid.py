"""A rectangle of PEs.

PE (0, 0) is the north-west corner, x grows east and y south. A PE's index is y * width + x.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from waferfold.support.arrays import Ints
from waferfold.support.errors import InputError, quoted, whole_number

MAX_PES = 4_194_304

Point = tuple[int, int]


@dataclass(frozen=True)
class Grid:
    """`width` by `height` PEs. A row has a height of 1."""

    width: int
    height: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", whole_number("a grid's width", self.width))
        object.__setattr__(self, "height", whole_number("a grid's height", self.height))
        if self.size > MAX_PES:
            raise InputError(
                f"a {self} grid has {self.size:,} PEs, past the limit of {MAX_PES:,}. "
                "Choose a smaller one."
            )

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def size(self) -> int:
        return self.width * self.height

    @property
    def is_line(self) -> bool:
        return self.width == 1 or self.height == 1

    @property
    def diameter(self) -> int:
        return self.width + self.height - 2

    @property
    def centre(self) -> Point:
        return (self.width - 1) // 2, (self.height - 1) // 2

    def index(self, point: Point) -> int:
        return point[1] * self.width + point[0]

    def point(self, index: int) -> Point:
        y, x = divmod(int(index), self.width)
        return x, y

    def holds(self, point: Point) -> bool:
        return 0 <= point[0] < self.width and 0 <= point[1] < self.height

    def is_corner(self, point: Point) -> bool:
        return point[0] in (0, self.width - 1) and point[1] in (0, self.height - 1)

    def hops(self, sources: Ints | int, targets: Ints | int) -> Ints:
        """The links between PEs, by the shortest way."""
        down = targets // self.width - sources // self.width  # several times faster than divmod
        return np.asarray(np.abs(targets - sources - down * self.width) + np.abs(down), np.int64)

    def reach(self, point: Point) -> int:
        """The hops from a PE to the one farthest from it."""
        x, y = point
        return max(x, self.width - 1 - x) + max(y, self.height - 1 - y)

    def reaches(self) -> Ints:
        """The same for every PE."""
        y, x = np.divmod(np.arange(self.size), self.width)
        return np.asarray(np.maximum(x, self.width - 1 - x) + np.maximum(y, self.height - 1 - y))


GridLike = Grid | int | str | Sequence[int]


def as_grid(value: GridLike, what: str = "grid") -> Grid:
    """A grid from `512`, `"64x64"` or `(64, 64)`.

    >>> as_grid("64 X 32")
    Grid(width=64, height=32)
    """
    if isinstance(value, Grid):
        return value
    if isinstance(value, str):
        sides: Sequence[object] = re.split("[xX×]", value)
    else:
        sides = value if isinstance(value, Sequence) else [value]
    try:
        numbers = [whole_number("a side", side) for side in sides]
    except InputError:
        numbers = []
    if len(numbers) not in (1, 2):
        raise InputError(
            f"the {what} must be W or WxH in whole numbers, 1 or more, such as 512 or 64x64, "
            f"not {quoted(value)}."
        )
    return Grid(*numbers)


PointLike = int | str | Sequence[int]


def point_parts(value: PointLike) -> Sequence[object]:
    """The items of `"3,4"`, of `(3, 4)`, or of one number."""
    if isinstance(value, str):
        return value.strip("()[] ").split(",")
    if isinstance(value, np.ndarray):
        return list(value.flat)
    return value if isinstance(value, Sequence) else [value]


def signed_parts(value: PointLike) -> list[int]:
    """One or two whole numbers of either sign, as they were given. Empty for anything else."""
    texts = [str(part).strip() for part in point_parts(value)]
    if len(texts) not in (1, 2) or not all(re.fullmatch(r"[-+]?[0-9]{1,30}", t) for t in texts):
        return []
    return [int(text) for text in texts]


def x_and_y(numbers: Sequence[int], along_y: bool) -> Point:
    """From one or two numbers. One alone is x, or y if `along_y`, and the other is then 0."""
    if len(numbers) == 2:
        return numbers[0], numbers[1]
    return (0, numbers[0]) if along_y else (numbers[0], 0)


def as_point(what: str, value: PointLike, grid: Grid | None, along_y: bool = False) -> Point:
    """A PE of the grid, or of any, from `"3,4"` or `(3, 4)`. One number is x, or y if `along_y`."""
    try:
        numbers = [whole_number(what, part, least=0) for part in point_parts(value)]
    except InputError:
        numbers = []
    if len(numbers) not in (1, 2) or (grid and not grid.holds(x_and_y(numbers, along_y))):
        end = f"to {grid.width - 1},{grid.height - 1} on a {grid} grid" if grid else "up"
        raise InputError(f"{what} must be X or X,Y from 0,0 {end}, not {quoted(value)}.")
    return x_and_y(numbers, along_y)
