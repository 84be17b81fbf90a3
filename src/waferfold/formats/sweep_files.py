"""A sweep's CSV file: its columns and versions, and writing and reading its rows."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from waferfold.autogen.algorithms.table import OWN_MARK, choices
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.formats.sweep_rows import CONSTANTS, Baseline, Settings, SweepRow
from waferfold.perfmodel.machine.grid import as_grid
from waferfold.support.documents import check_format
from waferfold.support.errors import InputError, choose
from waferfold.support.files import PathLike
from waferfold.support.report import plain
from waferfold.support.tables import Row, read_table, table_text

FORMAT = 3  # rows are written in the lowest format that holds them
MAX_SWEEP_BYTES = 64 * 2**20

# The format comes last, so that a truncated line can be recognised.
COLUMNS = (
    *("collective", "machine", "grid", "width", "height"),
    *(each.name for each in fields(SweepRow)[1:] if not each.kw_only),
    *("options", "machine_hash", "format"),
)
_BASE = ("ratio", "base_machine", "base_cycles", "base_seconds", "base_hash")  # of format 3
_WHOLE = ("root_x", "root_y", "simulated_cycles")
_SHARED = ("collective", "machine", "options", "machine_hash")
_REAL = ("cycles", "seconds", "floor_cycles", "five_term_cycles")


def set_constants(rows: Sequence[SweepRow]) -> list[str]:
    """Return the machine's constants that were set in any of the rows."""
    used = {key for row in rows for key in row.constants}
    return [key for key in CONSTANTS if key in used]


def is_what_if(rows: Sequence[SweepRow]) -> bool:
    """Whether the rows are of several machines, or set a constant."""
    return any(row.settings.constants or row.machine != rows[0].machine for row in rows)


def has_ratios(rows: Sequence[SweepRow]) -> bool:
    return any(row.baseline is not None for row in rows)


def records(rows: Sequence[SweepRow]) -> list[dict[str, Any]]:
    columns, found = _columns(rows), []
    format = FORMAT if has_ratios(rows) else 2 if is_what_if(rows) else 1
    for row in rows:
        values = vars(row.settings) | row.constants | vars(row) | vars(row.grid)
        values |= {"grid": str(row.grid), "format": format, "ratio": row.ratio}
        if row.baseline is not None:
            values |= {f"base_{key}": value for key, value in vars(row.baseline).items()}
        found.append({column: values.get(column) for column in columns})
    return found


def to_csv(rows: Sequence[SweepRow]) -> str:
    return table_text(_columns(rows), records(rows))


def _columns(rows: Sequence[SweepRow]) -> list[str]:
    """Each constant that is set has a column, after `machine`. The ratio follows the times."""
    base, place = _BASE if has_ratios(rows) else (), COLUMNS.index("floor_cycles")
    return [*COLUMNS[:2], *set_constants(rows), *COLUMNS[2:place], *base, *COLUMNS[place:]]


def read_rows(path: PathLike, to_rewrite: bool) -> tuple[SweepRow, ...]:
    """Return a file's finished rows. `to_rewrite` refuses a file that holds anything more."""
    lines = read_table(
        path,
        COLUMNS,
        (*CONSTANTS, *_BASE),
        numeric=(*_REAL, "base_seconds", *(key for key in CONSTANTS if key != "full_duplex")),
        to_rewrite=to_rewrite,
        max_bytes=MAX_SWEEP_BYTES,
    )
    if lines and not lines[-1].has("format"):  # cut short, as by a copy that was interrupted
        lines.pop()
    known, rows = dict[str, Settings](), list[SweepRow]()
    for line in lines:
        with line.located():
            own = _settings(line, to_rewrite)
            first = rows[0].settings if rows else own
            is_alike = own == first or (line.whole("format") > 1 and own.shared == first.shared)
            if not is_alike or known.setdefault(own.label, own) != own:
                raise InputError("this row is from another sweep. Keep one sweep in a file.")
            rows.append(_row(line, known[own.label]))
    return tuple(rows)


def _settings(line: Row, to_rewrite: bool) -> Settings:
    check_format(format := line.whole("format"), FORMAT)
    keys = [key for key in CONSTANTS if line.has(key)]
    foreign = [*(keys if format < 2 else ()), *(filter(line.has, _BASE) if format < 3 else ())]
    if foreign and to_rewrite:
        raise InputError(f"the column {foreign[0]} is your own, and would be lost. Remove it.")
    constants = tuple((key, _constant(line, key)) for key in keys if format > 1)
    collective, machine, options, machine_hash = (_text(line, key) or "" for key in _SHARED)
    return Settings(
        choose("collective", collective, COLLECTIVES), machine, options, machine_hash, constants
    )


def _row(line: Row, settings: Settings) -> SweepRow:
    values: dict[str, Any] = {key: _text(line, key) for key in ("chosen", "reason")}
    values |= {key: line.whole(key) for key in _WHOLE if line.has(key)}
    values |= {key: plain(line.number(key)) for key in _REAL if line.has(key)}
    if line.has("correct"):
        values["correct"] = _truth(line, "correct")
    name = line.text("algorithm")
    algorithm = name if name.endswith(OWN_MARK) else choose("algorithm", name, choices())
    point = as_grid(line.text("grid")), line.whole("length"), algorithm
    return SweepRow(*point, **values, settings=settings, baseline=_baseline(line))


def _baseline(line: Row) -> Baseline | None:
    """The column `ratio` is not read, since it follows from the times."""
    if line.whole("format") < 3 or not line.has("base_hash"):
        return None
    cycles, seconds = (
        plain(line.number(key)) if line.has(key) else None
        for key in ("base_cycles", "base_seconds")
    )
    return Baseline(_text(line, "base_machine") or "", line.text("base_hash"), cycles, seconds)


def _constant(line: Row, key: str) -> float:
    return _truth(line, key) if key == "full_duplex" else plain(line.number(key))


def _truth(line: Row, column: str) -> bool:
    return choose("truth", line.text(column), ("true", "false")) == "true"


def _text(line: Row, column: str) -> str | None:
    return line.text(column) if line.has(column) else None
