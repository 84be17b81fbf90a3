"""A saved sweep: opening it, and adding to it while the sweep runs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from waferfold.api.sweep.result import Sweep
from waferfold.formats.sweep_files import read_rows
from waferfold.formats.sweep_rows import RowKey, Settings, SweepRow
from waferfold.support.errors import InputError
from waferfold.support.files import PathLike, expanded
from waferfold.support.outputs import check_output
from waferfold.support.tables import MissingColumnsError

SAVE_SECONDS = 1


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
    if not (rows := read_rows(path, to_rewrite=False)):
        raise InputError(f"{path} holds no finished row. Run the sweep again.")
    return Sweep(rows[0].settings, rows)


class Checkpoint:
    """The rows of a sweep so far, which are kept in a file if one is named.

    `wanted` maps the settings on each of the sweep's machines to the forms in which an earlier
    version wrote those settings. The rows that are in such a form are `outdated`.
    """

    def __init__(
        self, path: PathLike | None, wanted: Mapping[Settings, Sequence[Settings]]
    ) -> None:
        self.rows: dict[RowKey, SweepRow] = {}
        self.outdated: list[RowKey] = []
        self._path, self._wanted = path, wanted
        self._seen: tuple[int, int] | None = None
        self._due, self._unsaved = 0.0, False
        if path is not None:
            check_output(path, [".csv"])
            self._merge_from(path)

    def add(self, rows: Sequence[SweepRow]) -> None:
        self.rows.update((row.key, row) for row in rows)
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
            held, self.outdated = _rows_to_resume(path, self._wanted)
            self.rows, self._seen = held | self.rows, stamp


def _file_stamp(path: PathLike) -> tuple[int, int] | None:
    """Return a file's modification time and size, or None if it is missing or empty."""
    found = expanded(path).stat() if expanded(path).exists() else None
    return (found.st_mtime_ns, found.st_size) if found and found.st_size else None


def _rows_to_resume(
    path: PathLike, wanted: Mapping[Settings, Sequence[Settings]]
) -> tuple[dict[RowKey, SweepRow], list[RowKey]]:
    """Return a file's rows, and which are outdated. Any other file is refused, and left alone."""
    try:
        found = read_rows(path, to_rewrite=True)
    except MissingColumnsError:
        raise InputError(f"{path} exists, and is not a sweep. Choose another file.") from None
    if not found:
        return {}, []
    now = {then: settings for settings, earlier in wanted.items() for then in (settings, *earlier)}
    if held := _other_sweep(Sweep(found[0].settings, found), now):
        raise InputError(f"{path} holds {held}. Choose another file, or delete it.")
    rows = [replace(row, settings=now.get(row.settings, row.settings)) for row in found]
    outdated = [row.key for row, then in zip(rows, found, strict=True) if row != then]
    return {row.key: row for row in rows}, outdated


def _other_sweep(found: Sweep, now: Mapping[Settings, Settings]) -> str:
    """Describe what the file holds if this sweep cannot add to it, or else return "".

    The file may hold other machines, and other values of constants, beside one of this sweep's
    machines. `now` maps each form of this sweep's settings to its current form.
    """
    held = {now.get(row.settings, row.settings) for row in found.rows}
    wanted, first = {each.label: each for each in now.values()}, next(iter(now.values()))
    ours, theirs = Sweep(first, ()).title, found.title
    if any(each.shared != first.shared for each in held) or not (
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
