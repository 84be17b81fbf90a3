"""The one reader of CSV files, however a person or a spreadsheet saved them, and the one writer.

The reader finds the header and the delimiter from the columns that are asked for. A number such as
1.234 is read as the table's other numbers or its delimiter imply, and is an error if they imply
nothing.
"""

import csv
import difflib
import io
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from waferfold.support.errors import InputError, located, quoted
from waferfold.support.files import MAX_FILE_BYTES, PathLike, read_text
from waferfold.support.report import printable

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 100
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@]"
# A row that starts with # is a comment. But #1 numbers a row, and #VALUE! and #N/A are a
# spreadsheet's errors.
_COMMENT = re.compile(r"#(?![0-9]+$|[A-Z/0]+[!?]$|N/A$)")
_TOTALS = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
_BLANKS = frozenset(["", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "none", "null"])


class MissingColumnsError(InputError):
    """No line of the file is the header that was asked for."""


@dataclass(frozen=True)
class Row:
    """A line of a table. `decimal_mark` is the table's, or empty if nothing shows which it is."""

    path: str
    line: int
    cells: Mapping[str, str]
    decimal_mark: str

    def has(self, column: str) -> bool:
        return self.cells.get(column, "").lower() not in _BLANKS

    def text(self, column: str) -> str:
        if not self.has(column):
            raise InputError(f"{column} has no value. Fill it in, or remove the row.")
        return re.sub(f"^'(?={_FORMULA})", "", self.cells[column])

    def number(self, column: str) -> float:
        return self._one_of(column, _readings(self.text(column)), "a number")

    def whole(self, column: str) -> int:
        if _is_digits(cell := self.cells.get(column, "")):
            return int(cell)
        readings = _readings(self.text(column))
        whole = {mark: value for mark, value in readings.items() if value.is_integer()}
        if self.decimal_mark in readings and self.decimal_mark not in whole:
            whole = {}
        return int(self._one_of(column, whole, "a whole number"))

    def located(self) -> AbstractContextManager[None]:
        return located(f"{self.path}, line {self.line}")

    def _one_of(self, column: str, readings: Mapping[str, float], kind: str) -> float:
        shown, values = quoted(self.cells[column]), sorted(set(readings.values()))
        if not values:
            raise InputError(f"{column} must be {kind}, with no unit, not {shown}.")
        if len(values) == 1:
            return values[0]
        if self.decimal_mark:
            return readings[self.decimal_mark]
        small, large = values
        raise InputError(
            f"{column} is {shown}, which could be {small:g} or {large:.0f}. "
            "Write it with no thousands separator, or with other than three decimals."
        )


def read_table(
    path: PathLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    numeric: Sequence[str] = (),
    to_rewrite: bool = False,
    may_be_empty: bool = False,
    max_bytes: int = MAX_FILE_BYTES,
) -> list[Row]:
    """The rows under the header that names all of `required`. Other columns are ignored.

    The `numeric` columns are the ones that show the table's decimal mark. Read a row's values
    inside `with row.located():`, so that an error names its line. A file that is read
    `to_rewrite` may have no rows, and may hold nothing that would go unread.
    """
    text = read_text(path, max_bytes)
    delimiter, header_line, header = _find_header(text, required, path)
    names = [_bare(cell) for cell in header]
    places = {}
    for column in (*required, *optional):
        if names.count(_bare(column)) > 1:
            raise InputError(f"{path}, line {header_line}: two columns are {column}. Keep one.")
        if _bare(column) in names:
            places[column] = names.index(_bare(column))
    _warn_of_near_names(header, (*required, *optional), path)
    width = max(place for place, cell in enumerate(header) if cell) + 1
    found: dict[int, dict[str, str]] = {}
    for line, cells in _records(text, delimiter, path, skip=header_line):
        if not any(cells) or _COMMENT.match(cells[0]) or _repeats_header(cells, names):
            continue
        if _TOTALS.fullmatch(next(filter(None, cells))):
            continue
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line} has more cells than the header's {width}. Name every "
                f"column, and put quotes around a value that holds {delimiter!r}."
            )
        cells += [""] * (width - len(cells))
        found[line] = {column: cells[place] for column, place in places.items()}
    _check_last_is_no_total(found, required, path)
    if to_rewrite:
        lines = sum(bool(line.strip(f' "{delimiter}')) for line in text.split("\n"))
        if width > len(places) or lines > len(found) + 1:
            raise InputError(
                f"{path} holds columns or notes of your own, which would be lost. "
                "Remove them, or choose another file."
            )
    elif not (found or may_be_empty):
        raise InputError(f"{path} has a header and no rows. Add some.")
    numbers = {cells.get(column, "") for cells in found.values() for column in numeric}
    mark = _decimal_mark(numbers, delimiter)
    return [Row(str(path), line, cells, mark) for line, cells in found.items()]


def table_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """CSV with one line a row, in which None is an empty cell and text stays text."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)
    return file.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return re.sub(f"^(?={_FORMULA})", "'", printable(value))
    return str(value).lower() if isinstance(value, bool) else value


def _check_last_is_no_total(
    found: Mapping[int, Mapping[str, str]], required: Sequence[str], path: PathLike
) -> None:
    """A row of totals that says so is passed over. One with no label could be a row half typed."""
    if len(found) < 3:
        return
    cells = found[line := max(found)]
    if not cells[required[0]] and all(_readings(cell) for cell in cells.values() if cell):
        raise InputError(
            f"{path}, line {line} has numbers but no {required[0]}, as a row of totals would. "
            "Remove it, or fill it in."
        )


def _repeats_header(cells: Sequence[str], names: Sequence[str]) -> bool:
    return not cells[0].isdigit() and [_bare(cell) for cell in cells] == names


def _find_header(text: str, required: Sequence[str], path: PathLike) -> tuple[str, int, list[str]]:
    """The delimiter, and the header's line and cells."""
    fewest = list(required)
    for line, content in enumerate(text.split("\n")[:_MAX_LINES_ABOVE_HEADER], 1):
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            names = {_bare(cell) for cell in cells}
            missing = [column for column in required if _bare(column) not in names]
            if not missing:
                return delimiter, line, [_clean(cell) for cell in cells]
            fewest = min(fewest, missing, key=len)
    raise MissingColumnsError(
        f"{path} has no column named {' or '.join(fewest)}. "
        f"Save it as CSV, with a header that holds {', '.join(required)}"
        + f", within the first {_MAX_LINES_ABOVE_HEADER} lines"
        * (text.count("\n") > _MAX_LINES_ABOVE_HEADER)
        + "."
    )


def _warn_of_near_names(header: Sequence[str], columns: Sequence[str], path: PathLike) -> None:
    """A column that is ignored may be an optional one, cut short or mistyped."""
    known = {_bare(column): column for column in columns}
    absent = [name for name in known if name not in map(_bare, header)]
    for cell in header:
        if (name := _bare(cell)) in known or len(name) < 4:
            continue
        begun = [full for full in absent if full.startswith(name)]
        if near := begun or difflib.get_close_matches(name, absent, 1, 0.85):
            meant = known[near[0]]
            message = f"{path}: the column {quoted(cell)} is ignored. If it is {meant}, name it so."
            warnings.warn(message, stacklevel=2)


def _records(
    text: str, delimiter: str, path: PathLike, skip: int
) -> Iterator[tuple[int, list[str]]]:
    """Each record below the first `skip` lines, with the line on which it starts."""
    body = "".join(text.split("\n", skip)[skip:])
    # Strict, or a quote that is never closed would swallow the rows below it.
    body = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', body, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skip + 1
    try:
        for cells in reader:
            yield line, [_clean(cell) for cell in cells]
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line} is not CSV: {error}. Check its quotes.") from None


def _clean(cell: str) -> str:
    if cell.isascii():  # far quicker, for a table with a row for each PE of a wafer
        return cell.strip()
    return "".join(c for c in cell if unicodedata.category(c) != "Cf").strip()


def _bare(name: str) -> str:
    return re.sub(r"[-_\s#]", "", _clean(name).lower())


def _is_digits(text: str) -> bool:
    """Most cells hold only digits, and need none of the slower parsing."""
    return text.isascii() and text.isdigit() and len(text) < 16


def _readings(text: str) -> dict[str, float]:
    """What the text is worth under each decimal mark that it could have been written with."""
    if _is_digits(text):
        return dict.fromkeys(".,", float(text))
    text = re.sub(r"[\s'\u2019_]", " ", text.replace("\u2212", "-"))
    readings = {}
    for mark, other in (".,", ",."):
        digits = rf"[0-9]+|[1-9][0-9]{{0,2}}([{other} ])[0-9]{{3}}(?:\1[0-9]{{3}})*"
        pattern = rf"[+-]?(?:(?:{digits})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
        match = re.fullmatch(pattern, text)
        if match and not (match[1] and match[2]):  # nobody groups the digits of 1.234e3
            value = float(text.replace(other, "").replace(" ", "").replace(mark, "."))
            if math.isfinite(value):
                readings[mark] = value
    return readings


def _decimal_mark(numbers: Iterable[str], delimiter: str) -> str:
    shown = {mark for found in map(_readings, numbers) if len(found) == 1 for mark in found}
    if not shown and delimiter == ",":
        return "."
    return shown.pop() if len(shown) == 1 else ""
