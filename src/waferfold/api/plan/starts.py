"""Reading when each PE starts: from a table, from an array, or from a skew."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from waferfold.autogen.spec.starts import MAX_START, Starts
from waferfold.perfmodel.machine.grid import Grid, Point, PointLike, signed_parts, x_and_y
from waferfold.support.errors import InputError, quoted
from waferfold.support.files import PathLike
from waferfold.support.tables import read_table

MAX_STARTS_BYTES = 64 * 2**20

_COLUMNS = ("x", "y", "cycle")


@dataclass(frozen=True, eq=False)
class StartsTable:
    """A file's rows, before they are laid on a grid: each PE's line in the file, and its cycle."""

    path: str
    rows: dict[Point, tuple[int, int]]


StartsLike = PathLike | ArrayLike | StartsTable


def starts_on(
    grid: Grid, starts: StartsLike | None, skew: PointLike | None, along_y: bool
) -> Starts | None:
    """None if every PE starts at cycle 0. A skew of one number is southward if `along_y`."""
    if starts is not None and skew is not None:
        raise InputError("give the starts or a skew, not both.")
    found = None
    if skew is not None:
        found = _skewed(grid, skew, along_y)
    elif starts is not None:
        given = read_starts(starts)
        laid = _from_table(grid, given) if isinstance(given, StartsTable) else _by_pe(grid, given)
        found = Starts(laid)
    return found if found and found.cycles.any() else None


def read_starts(starts: StartsLike) -> StartsTable | NDArray[np.int64]:
    """As far as they can be read and checked without a grid."""
    if isinstance(starts, StartsTable):
        return starts
    return _read_file(starts) if isinstance(starts, str | os.PathLike) else _read_array(starts)


def skew_numbers(skew: PointLike) -> list[int]:
    """One or two, as they were given."""
    if not (numbers := signed_parts(skew)):
        raise InputError(
            f"the skew must be DX or DX,DY in whole cycles, such as 2 or 0,3, not {quoted(skew)}."
        )
    if min(numbers) < 0:
        raise InputError(
            f"a skew of {quoted(skew)} makes starts negative. If the PEs to the west or north are "
            "the late ones, list them with --starts."
        )
    return numbers


def starts_keys(grid: Grid, starts: Starts | None) -> dict[str, Any]:
    """The options that make the starts, as a saved plan holds them."""
    if starts is None or starts.skew is not None:
        return {"starts": None, "skew": starts and starts.skew and list(starts.skew)}
    return {"starts": starts.cycles.reshape(grid.height, grid.width).tolist(), "skew": None}


def _skewed(grid: Grid, skew: PointLike, along_y: bool) -> Starts:
    east, south = x_and_y(skew_numbers(skew), along_y)
    last = max(east, south, east * (grid.width - 1) + south * (grid.height - 1))
    _check_cycle(last, f"with a skew of {quoted(skew)}, the last PE")
    cycles = np.add.outer(south * np.arange(grid.height), east * np.arange(grid.width))
    if (east or south) and grid.size > 1 and not cycles.any():
        message = f"a skew of {east},{south} runs across the {grid} grid, so no PE starts late."
        warnings.warn(message, stacklevel=2)
    return Starts(cycles.ravel(), (east, south))


def _read_file(path: PathLike) -> StartsTable:
    rows: dict[Point, tuple[int, int]] = {}
    table = read_table(
        path, _COLUMNS, numeric=_COLUMNS, may_be_empty=True, max_bytes=MAX_STARTS_BYTES
    )
    for row in table:
        with row.located():
            x, y, cycle = map(row.whole, _COLUMNS)
            _check_cycle(cycle, f"PE ({x}, {y})")
            if (x, y) in rows:
                raise InputError(
                    f"PE ({x}, {y}) has a start already, on line {rows[x, y][0]}. Keep one."
                )
            rows[x, y] = row.line, cycle
    return StartsTable(str(path), rows)


def _from_table(grid: Grid, table: StartsTable) -> NDArray[np.int64]:
    cycles = np.zeros(grid.size, np.int64)
    for pe, (line, cycle) in table.rows.items():
        if not grid.holds(pe):
            raise InputError(
                f"{table.path}, line {line}: PE {pe} is outside the {grid} grid, which runs from "
                f"(0, 0) to ({grid.width - 1}, {grid.height - 1}). Correct it, or remove the row."
            )
        cycles[grid.index(pe)] = cycle
    return cycles


def _read_array(starts: ArrayLike) -> NDArray[np.int64]:
    try:
        array = np.asarray(starts)
    except ValueError:  # its rows differ in length
        array = np.array(None)
    is_numeric = array.dtype.kind in "iuf" and array.ndim in (1, 2) and array.size
    if not is_numeric or np.any(array != np.floor(array)):
        raise InputError(
            "the starts must be the path of a CSV file, or an array of whole cycles that is "
            f"indexed [y, x] or by PE, not {quoted(starts)}."
        )
    for place in (np.argmin(array), np.argmax(array)):
        index = ", ".join(map(str, np.unravel_index(place, array.shape)))
        _check_cycle(array.flat[place].item(), f"the PE of starts[{index}]")
    return array.astype(np.int64)


def _by_pe(grid: Grid, array: NDArray[np.int64]) -> NDArray[np.int64]:
    if array.shape not in ((grid.height, grid.width), (grid.size,)):
        raise InputError(
            f"the starts have the shape {array.shape}. A {grid} grid needs "
            f"({grid.height}, {grid.width}), which is indexed [y, x], or ({grid.size},)."
        )
    return array.ravel()


def _check_cycle(cycle: float, who: str) -> None:
    if cycle < 0:
        raise InputError(f"{who} has a negative start, {cycle:,.0f}. Count cycles from 0.")
    if cycle > MAX_START:
        raise InputError(
            f"{who} starts at cycle {cycle:,.0f}, past the limit of {MAX_START:,}. Count cycles "
            "from the first PE's start."
        )
