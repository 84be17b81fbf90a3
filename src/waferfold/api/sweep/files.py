"""A saved sweep: opening it, and adding to it while the sweep runs."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from waferfold.api.plan.own import is_own_name
from waferfold.api.sweep.result import COLUMNS, FORMAT, Sweep
from waferfold.api.sweep.rows import (
    CONSTANTS,
    RowKey,
    Settings,
    SweepRow,
    settings_of,
    with_settings,
)
from waferfold.autogen.algorithms.table import choices
from waferfold.perfmodel.machine.grid import as_grid
from waferfold.support.documents import check_format
from waferfold.support.errors import InputError, choose
from waferfold.support.files import PathLike, expanded
from waferfold.support.outputs import check_output
from waferfold.support.report import plain
from waferfold.support.tables import MissingColumnsError, Row, read_table

MAX_SWEEP_BYTES = 64 * 2**20
SAVE_SECONDS = 1

_WHOLE = ("root_x", "root_y", "simulated_cycles")
_SHARED = ("collective", "machine", "options", "machine_hash")
_REAL = ("cycles", "seconds", "floor_cycles", "five_term_cycles")


def load_sweep(path: PathLike) -> Sweep:
    """Open a CSV file that `sweep` wrote, even if a spreadsheet has saved it since.

    Parameters
    ----------
    path
        The `.csv` file.

    Returns
    -------
    Sweep
        The rows in the file.

    Examples
    --------
    >>> import waferfold as wf
    >>> _ = wf.sweep("reduce", 8, "1..4", algorithm="chain", out="rows.csv")
    >>> [row.length for row in wf.load_sweep("rows.csv").rows]
    [1, 2, 4]
    """
    found = _read(path, to_rewrite=False)
    if found is None:
        raise InputError(f"{path} holds no finished row. Run the sweep again.")
    return found


class Checkpoint:
    """The rows of a sweep so far, which are kept in a file if one is named.

    `wanted` maps the settings on each of the sweep's machines to the forms in which an earlier
    version wrote those settings.
    """

    def __init__(
        self, path: PathLike | None, wanted: Mapping[Settings, Sequence[Settings]]
    ) -> None:
        self.rows: dict[RowKey, SweepRow] = {}
        self._path, self._wanted = path, wanted
        self._seen: tuple[int, int] | None = None
        self._due, self._unsaved = 0.0, False
        if path is not None:
            check_output(path, [".csv"])
            self._merge_from(path)

    def add(self, rows: Sequence[SweepRow]) -> None:
        self.rows.update(((settings_of(row), row.point), row) for row in rows)
        self._unsaved |= bool(rows)
        if self._unsaved and (began := time.monotonic()) >= self._due:
            self.save()
            # A long table is saved less often, so that saving stays a tenth of the time.
            self._due = began + max(SAVE_SECONDS, 10 * (time.monotonic() - began))

    def save(self) -> None:
        if self._path is not None and self._unsaved:
            self._merge_from(self._path)
            Sweep.of(next(iter(self._wanted)), self.rows.values()).save(self._path)
            self._seen, self._unsaved = _file_stamp(self._path), False

    def _merge_from(self, path: PathLike) -> None:
        """Merge in the file's rows: those it held at first, or that another sweep has added."""
        if (stamp := _file_stamp(path)) and stamp != self._seen:
            held = _rows_to_resume(path, self._wanted)
            self.rows, self._seen = held | self.rows, stamp


def _file_stamp(path: PathLike) -> tuple[int, int] | None:
    """Return a file's modification time and size, or None if it is missing or empty."""
    found = expanded(path).stat() if expanded(path).exists() else None
    return (found.st_mtime_ns, found.st_size) if found and found.st_size else None


def _rows_to_resume(
    path: PathLike, wanted: Mapping[Settings, Sequence[Settings]]
) -> dict[RowKey, SweepRow]:
    """Return the rows already in a file. A file of anything else is refused, and left alone."""
    try:
        found = _read(path, to_rewrite=True)
    except MissingColumnsError:
        raise InputError(f"{path} exists, and is not a sweep. Choose another file.") from None
    if found is None:
        return {}
    now = {then: settings for settings, earlier in wanted.items() for then in (settings, *earlier)}
    if held := _other_sweep(found, now):
        raise InputError(f"{path} holds {held}. Choose another file, or delete it.")
    rows = (with_settings(row, now.get(settings_of(row), settings_of(row))) for row in found.rows)
    return {(settings_of(row), row.point): row for row in rows}


def _other_sweep(found: Sweep, now: Mapping[Settings, Settings]) -> str:
    """Describe what the file holds if this sweep cannot add to it, or else return "".

    The file may hold other machines, and other values of constants, beside one of this sweep's
    machines. `now` maps each form of this sweep's settings to its current form.
    """
    held = {now.get(settings, settings) for settings in map(settings_of, found.rows)}
    wanted, first = {each.label: each for each in now.values()}, next(iter(now.values()))
    ours, theirs = Sweep(first, ()).title, found.title
    if any(_shared_settings(each) != _shared_settings(first) for each in held) or not (
        {each.machine for each in held} & {each.machine for each in wanted.values()}
    ):
        return f"a sweep of {theirs}, not of {ours}"
    for each in held:
        if (own := wanted.get(each.label, each)).options != each.options:
            why = ". On WSE-2, 16-bit elements are always packed" if "packed" in own.options else ""
            return f"a sweep of {theirs}, not of {ours}{why}"
        if own != each:
            return f"a sweep on {each.machine} from when it had other figures"
    return ""


def _shared_settings(settings: Settings) -> tuple[str, ...]:
    """Return the collective and options, without `packed`, which can differ between machines."""
    return settings.collective, *(word for word in settings.options.split() if word != "packed")


def _read(path: PathLike, to_rewrite: bool) -> Sweep | None:
    lines = read_table(
        path,
        COLUMNS,
        CONSTANTS,
        numeric=(*_REAL, *CONSTANTS),
        to_rewrite=to_rewrite,
        max_bytes=MAX_SWEEP_BYTES,
    )
    if lines and not lines[-1].has("format"):  # cut short, as by a copy that was interrupted
        lines.pop()
    known, rows = dict[str, Settings](), list[SweepRow]()
    for line in lines:
        with line.located():
            own = _settings(line, to_rewrite)
            first = settings_of(rows[0]) if rows else own
            is_alike = own == first or (
                line.whole("format") > 1 and _shared_settings(own) == _shared_settings(first)
            )
            if not is_alike or known.setdefault(own.label, own) != own:
                raise InputError("this row is from another sweep. Keep one sweep in a file.")
            rows.append(_row(line, known[own.label]))
    return Sweep(settings_of(rows[0]), tuple(rows)) if rows else None


def _settings(line: Row, to_rewrite: bool) -> Settings:
    check_format(format := line.whole("format"), FORMAT)
    keys = [key for key in CONSTANTS if line.has(key)]
    if format == 1 and keys and to_rewrite:
        raise InputError(f"the column {keys[0]} is your own, and would be lost. Remove it.")
    constants = tuple((key, plain(line.number(key))) for key in keys if format > 1)
    collective, machine, options, machine_hash = (_text(line, key) or "" for key in _SHARED)
    return Settings(collective, machine, options, machine_hash, constants)


def _row(line: Row, settings: Settings) -> SweepRow:
    values: dict[str, Any] = {key: _text(line, key) for key in ("chosen", "reason")}
    values |= {key: line.whole(key) for key in _WHOLE if line.has(key)}
    values |= {key: plain(line.number(key)) for key in _REAL if line.has(key)}
    if line.has("correct"):
        values["correct"] = choose("truth", line.text("correct"), ("true", "false")) == "true"
    name = line.text("algorithm")
    algorithm = name if is_own_name(name) else choose("algorithm", name, choices())
    point = as_grid(line.text("grid")), line.whole("length"), algorithm
    return SweepRow(*point, **values, _settings=settings)


def _text(line: Row, column: str) -> str | None:
    return line.text(column) if line.has(column) else None
