"""Reading the moves of an exchange, from a table or from Python, and laying them on a grid."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from waferfold.autogen.spec.moves import MoveList
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import MAX_LENGTH, Vector
from waferfold.support.arrays import Bools, Ints
from waferfold.support.errors import InputError, choose, located, quoted, whole_number
from waferfold.support.files import PathLike
from waferfold.support.tables import read_table

MAX_MOVES = 100_000

_ENDS, _SLICES = ("from_x", "from_y", "to_x", "to_y"), ("offset", "stride", "length", "to_offset")
COLUMNS = (*_ENDS, *_SLICES)
_UNSET = -1


@dataclass(frozen=True, eq=False)
class MoveTable:
    """Moves as they were given: `rows` is [move, column], in elements.

    If they came from a file, `path` is that, and `lines` has each one's line.
    """

    rows: Ints
    path: str = ""
    lines: tuple[int, ...] = ()

    def name(self, move: int) -> str:
        return f"line {self.lines[move]}" if self.path else f"move {move + 1}"

    def refuse(self, move: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}{', ' * bool(self.path)}{self.name(move)}: {problem}.")


MovesLike = PathLike | Iterable[Iterable[Any] | Mapping[str, Any]] | MoveTable


def read_moves(moves: MovesLike) -> MoveTable:
    """As far as they can be read and checked without a grid."""
    if isinstance(moves, MoveTable):
        return moves
    if isinstance(moves, str | os.PathLike):
        table, rows = read_table(moves, _ENDS, _SLICES, numeric=COLUMNS), []
        _check_count(len(table))
        for row in table:
            with row.located():
                rows.append(_row({c: row.whole(c) for c in COLUMNS if c in _ENDS or row.has(c)}))
        return MoveTable(np.array(rows), str(moves), tuple(row.line for row in table))
    if not isinstance(moves, Iterable) or isinstance(moves, Mapping):
        raise InputError(f"the moves must be a CSV file's path, or a list, not {quoted(moves)}.")
    rows = []
    for number, move in enumerate(moves, 1):
        _check_count(number)
        with located(f"move {number}"):
            rows.append(_row(_by_column(move)))
    if not rows:
        raise InputError("the list of moves is empty. Add some.")
    return MoveTable(np.array(rows))


def _check_count(moves: int) -> None:
    if moves > MAX_MOVES:
        raise InputError(
            f"the moves are past the limit of {MAX_MOVES:,}. If rows or blocks do the same, list "
            "the moves of one, and give --axis or --block."
        )


def _by_column(move: object) -> dict[str, object]:
    if isinstance(move, Mapping):
        return {choose("column", name, COLUMNS): value for name, value in move.items()}
    items = list(move) if isinstance(move, Iterable) and not isinstance(move, str) else []
    if all(isinstance(end, tuple | list) and len(end) == 2 for end in items[:2]) and items[1:]:
        items = [*items[0], *items[1], *items[2:]]
    if not len(_ENDS) <= len(items) <= len(COLUMNS):
        raise InputError(
            f"a move is a dict, or lists {', '.join(_ENDS)} and then any of {', '.join(_SLICES)}, "
            f"not {quoted(move)}."
        )
    return dict(zip(COLUMNS, items, strict=False))


def _row(given: Mapping[str, object]) -> list[int]:
    row = []
    for column in COLUMNS:
        if given.get(column) is None and column in _ENDS:
            raise InputError(f"{column} is missing. Add it.")
        if given.get(column) is None:
            row.append(_UNSET)
            continue
        least = 1 if column in ("stride", "length") else 0
        if (number := whole_number(column, given[column], least)) > MAX_LENGTH:
            raise InputError(f"{column} is {number:,}, past the limit of {MAX_LENGTH:,}.")
        row.append(number)
    return row


def laid_moves(table: MoveTable, grid: Grid, vector: Vector) -> MoveList:
    """Fill in the defaults, and check the moves against the PEs that work together."""
    x0, y0, x1, y1, offsets, strides, lengths, lands = table.rows.T

    def refuse(broken: Bools, problem: str) -> None:
        if broken.any():
            move = int(np.argmax(broken))
            table.refuse(move, problem.format(*table.rows[move]))

    edge = f"is outside the {grid} PEs that work together, which run from (0, 0) to "
    edge += f"({grid.width - 1}, {grid.height - 1})"
    refuse((x0 >= grid.width) | (y0 >= grid.height), "PE ({0}, {1}) " + edge)
    refuse((x1 >= grid.width) | (y1 >= grid.height), "PE ({2}, {3}) " + edge)
    offsets, strides = offsets.clip(0), strides.clip(1)
    lengths = np.where(lengths == _UNSET, -((offsets - vector.length) // strides), lengths)
    strides = np.where(lengths == 1, 1, strides)
    is_past = (offsets >= vector.length) | (offsets + (lengths - 1) * strides >= vector.length)
    refuse(is_past, f"its slice runs past the end of the input, which has {vector.length:,}")
    sources, targets = y0 * grid.width + x0, y1 * grid.width + x1
    lands = _placed(targets, lands, lengths)
    _check_apart(table, targets, lands, lengths)
    if vector.packed:
        refuse(
            (strides > 1) | ((offsets | lengths | lands) % 2 == 1),
            "16-bit elements travel two to a word, so a move needs even offsets, an even length "
            "and no stride",
        )
    unit = 1 + vector.packed
    return MoveList(sources, targets, offsets // unit, strides, lengths // unit, lands // unit)


def _placed(targets: Ints, lands: Ints, lengths: Ints) -> Ints:
    """Put each move that names no place after the last such, and clear of those that name one."""
    named, free = defaultdict[int, list[tuple[int, int]]](list), defaultdict[int, int](int)
    moves, lands = np.column_stack([targets, lands, lengths]).tolist(), lands.copy()
    for target, first, length in sorted(moves, reverse=True):
        if first != _UNSET:
            named[target].append((first, first + length))
    for move, (target, first, length) in enumerate(moves):
        if first == _UNSET:
            while named[target] and named[target][-1][0] < free[target] + length:
                free[target] = max(free[target], named[target].pop()[1])
            lands[move], free[target] = free[target], free[target] + length
    return lands


def _check_apart(table: MoveTable, targets: Ints, lands: Ints, lengths: Ints) -> None:
    order = np.lexsort((lands, targets))
    clash = (np.diff(targets[order]) == 0) & (np.diff(lands[order]) < lengths[order][:-1])
    if clash.any():
        one, other = order[np.argmax(clash) :][:2].tolist()
        table.refuse(
            max(one, other),
            "it writes element {:,} of the output of PE ({}, {}), and so does {}. Change a "
            "to_offset".format(lands[other], *table.rows[one, 2:4], table.name(min(one, other))),
        )
