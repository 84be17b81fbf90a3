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
    """A rectangle of PEs.

    A PE is named by its point `(x, y)`, or by its index `y * width + x`. PE `(0, 0)` is the
    north-west corner; x grows east and y south. A function that takes a grid also takes `512`,
    `"64x64"` or `(64, 64)`.

    Parameters
    ----------
    width, height
        The number of PEs along x and along y. A row has a height of 1.

    Examples
    --------
    >>> import waferfold as wf
    >>> grid = wf.Grid(8, 4)
    >>> grid.size, grid.centre, grid.index((3, 1))
    (32, (3, 1), 11)
    """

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
        """The number of PEs."""
        return self.width * self.height

    @property
    def is_line(self) -> bool:
        """Whether the grid is a single row or column."""
        return self.width == 1 or self.height == 1

    @property
    def diameter(self) -> int:
        """The number of hops between opposite corners."""
        return self.width + self.height - 2

    @property
    def centre(self) -> Point:
        """The point in the middle, rounded towards `(0, 0)`."""
        return (self.width - 1) // 2, (self.height - 1) // 2

    def index(self, point: Point) -> int:
        """Return the index of a PE.

        Parameters
        ----------
        point
            The PE's `(x, y)`.
        """
        return point[1] * self.width + point[0]

    def point(self, index: int) -> Point:
        """Return the `(x, y)` of a PE.

        Parameters
        ----------
        index
            The PE's index.
        """
        y, x = divmod(int(index), self.width)
        return x, y

    def holds(self, point: Point) -> bool:
        """Return whether a point lies in the grid.

        Parameters
        ----------
        point
            The `(x, y)` to test.
        """
        return 0 <= point[0] < self.width and 0 <= point[1] < self.height

    def is_corner(self, point: Point) -> bool:
        """Return whether a PE is in a corner.

        Parameters
        ----------
        point
            The PE's `(x, y)`.
        """
        return point[0] in (0, self.width - 1) and point[1] in (0, self.height - 1)

    def hops(self, sources: Ints | int, targets: Ints | int) -> Ints:
        """Return the number of links on the shortest path from each source to its target.

        Parameters
        ----------
        sources, targets
            Indices of PEs, as numbers or as arrays that broadcast together.
        """
        down = targets // self.width - sources // self.width  # several times faster than divmod
        return np.asarray(np.abs(targets - sources - down * self.width) + np.abs(down), np.int64)

    def reach(self, point: Point) -> int:
        """Return the number of hops from a PE to the PE farthest from it.

        Parameters
        ----------
        point
            The PE's `(x, y)`.
        """
        x, y = point
        return max(x, self.width - 1 - x) + max(y, self.height - 1 - y)

    def reaches(self) -> Ints:
        """Return the `reach` of every PE, by index."""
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
    """Return the one or two signed whole numbers in a value, or [] if it holds anything else."""
    texts = [str(part).strip() for part in point_parts(value)]
    if len(texts) not in (1, 2) or not all(re.fullmatch(r"[-+]?[0-9]{1,30}", t) for t in texts):
        return []
    return [int(text) for text in texts]


def x_and_y(numbers: Sequence[int], along_y: bool) -> Point:
    """Make a point of one or two numbers. A lone one is x, or y if `along_y`; the other is 0."""
    if len(numbers) == 2:
        return numbers[0], numbers[1]
    return (0, numbers[0]) if along_y else (numbers[0], 0)


def as_point(what: str, value: PointLike, grid: Grid | None, along_y: bool = False) -> Point:
    """Read a PE's point from `"3,4"` or `(3, 4)`, and check it against `grid` if there is one.

    A lone number is x, or y if `along_y`.
    """
    try:
        numbers = [whole_number(what, part, least=0) for part in point_parts(value)]
    except InputError:
        numbers = []
    if len(numbers) not in (1, 2) or (grid and not grid.holds(x_and_y(numbers, along_y))):
        end = f"to {grid.width - 1},{grid.height - 1} on a {grid} grid" if grid else "up"
        raise InputError(f"{what} must be X or X,Y from 0,0 {end}, not {quoted(value)}.")
    return x_and_y(numbers, along_y)
