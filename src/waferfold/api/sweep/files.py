"""A saved sweep: opening it, and adding to it while the sweep runs."""

import time
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from waferfold.api.plan.own import is_own_name
from waferfold.api.sweep.result import COLUMNS, FORMAT, Sweep
from waferfold.api.sweep.rows import Settings, SweepPoint, SweepRow
from waferfold.autogen.algorithms.table import choices
from waferfold.perfmodel.grid import as_grid
from waferfold.support.documents import check_format
from waferfold.support.errors import InputError, choose
from waferfold.support.files import PathLike, expanded
from waferfold.support.outputs import check_output
from waferfold.support.report import plain
from waferfold.support.tables import MissingColumnsError, Row, read_table

MAX_SWEEP_BYTES = 64 * 2**20
SAVE_SECONDS = 1

_WHOLE = ("root_x", "root_y", "simulated_cycles")
_REAL = ("cycles", "seconds", "floor_cycles", "five_term_cycles")


def load_sweep(path: PathLike) -> Sweep:
    """The sweep in a .csv that `sweep` wrote, even if a spreadsheet has saved it since."""
    found = _read(path, to_rewrite=False)
    if found is None:
        raise InputError(f"{path} holds no finished row. Run the sweep again.")
    return found


class Checkpoint:
    """The rows of a sweep so far, which are kept in a file if one is named.

    `earlier` are the ways in which an earlier version wrote the same settings.
    """

    def __init__(
        self, path: PathLike | None, settings: Settings, earlier: Sequence[Settings] = ()
    ) -> None:
        self.rows: dict[SweepPoint, SweepRow] = {}
        self._path, self._settings, self._earlier = path, settings, earlier
        self._seen: tuple[int, int] | None = None
        self._due, self._unsaved = 0.0, False
        if path is not None:
            check_output(path, [".csv"])
            self._take_in(path)

    def add(self, rows: Sequence[SweepRow]) -> None:
        self.rows.update((row.point, row) for row in rows)
        self._unsaved |= bool(rows)
        if self._unsaved and (began := time.monotonic()) >= self._due:
            self.save()
            # A long table is saved less often, so that saving stays a tenth of the time.
            self._due = began + max(SAVE_SECONDS, 10 * (time.monotonic() - began))

    def save(self) -> None:
        if self._path is not None and self._unsaved:
            self._take_in(self._path)
            Sweep.of(self._settings, self.rows.values()).save(self._path)
            self._seen, self._unsaved = _stamp(self._path), False

    def _take_in(self, path: PathLike) -> None:
        """What the file held at first, or what another sweep has added since."""
        if (stamp := _stamp(path)) and stamp != self._seen:
            held = _rows_to_resume(path, self._settings, self._earlier)
            self.rows, self._seen = held | self.rows, stamp


def _stamp(path: PathLike) -> tuple[int, int] | None:
    """Its time and size. None if it holds nothing."""
    found = expanded(path).stat() if expanded(path).exists() else None
    return (found.st_mtime_ns, found.st_size) if found and found.st_size else None


def _rows_to_resume(
    path: PathLike, settings: Settings, earlier: Sequence[Settings]
) -> dict[SweepPoint, SweepRow]:
    """What a file already holds. One that holds anything else is refused, and so left alone."""
    try:
        found = _read(path, to_rewrite=True)
    except MissingColumnsError:
        raise InputError(f"{path} exists, and is not a sweep. Choose another file.") from None
    if found is None:
        return {}
    if found.settings not in (settings, *earlier):
        wanted = Sweep(settings, ()).title
        held = f"a sweep of {found.title}, not of {wanted}"
        if found.title == wanted:
            held = f"a sweep on {settings.machine} from when it had other figures"
        elif found.title == wanted.replace(" packed", ""):
            held += ". On WSE-2, 16-bit elements are always packed"
        raise InputError(f"{path} holds {held}. Choose another file, or delete it.")
    return {row.point: row for row in found.rows}


def _read(path: PathLike, to_rewrite: bool) -> Sweep | None:
    lines = read_table(
        path, COLUMNS, numeric=_REAL, to_rewrite=to_rewrite, max_bytes=MAX_SWEEP_BYTES
    )
    if lines and not lines[-1].has("format"):  # cut short, as by a copy that was interrupted
        lines.pop()
    settings, rows = None, []
    for line in lines:
        with line.located():
            check_format(line.whole("format"), FORMAT)
            own = Settings(*(_text(line, field.name) or "" for field in fields(Settings)))
            if own != (settings := settings or own):
                raise InputError("this row is from another sweep. Keep one sweep in a file.")
            rows.append(_row(line))
    return None if settings is None else Sweep(settings, tuple(rows))


def _row(line: Row) -> SweepRow:
    values: dict[str, Any] = {key: _text(line, key) for key in ("chosen", "reason")}
    values |= {key: line.whole(key) for key in _WHOLE if line.has(key)}
    values |= {key: plain(line.number(key)) for key in _REAL if line.has(key)}
    if line.has("correct"):
        values["correct"] = choose("truth", line.text("correct"), ("true", "false")) == "true"
    name = line.text("algorithm")
    algorithm = name if is_own_name(name) else choose("algorithm", name, choices())
    return SweepRow(as_grid(line.text("grid")), line.whole("length"), algorithm, **values)


def _text(line: Row, column: str) -> str | None:
    return line.text(column) if line.has(column) else None
