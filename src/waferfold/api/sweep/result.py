"""What `sweep` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from waferfold.api.sweep.rows import CONSTANTS, Settings, SweepRow, settings_of
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, counted, number
from waferfold.support.tables import table_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 2  # a sweep of one machine, with no constant set, is still written in format 1
MOST_SHOWN = 40


_FROM_A_CORNER = (
    "fixed patterns keep the paper's corner here, and take up to twice as long as from the best "
    "roots that `plan` lists"
)

# The format comes last, so that a line that was cut short shows.
COLUMNS = (
    *("collective", "machine", "grid", "width", "height"),
    *(each.name for each in fields(SweepRow)[1:-1]),
    *("options", "machine_hash", "format"),
)


@dataclass(frozen=True, repr=False)
class Sweep(Reportable):
    """`settings` are those of its first machine. `resumed` counts the rows that were read from the
    file, and not computed again. `notes` say what its machines' timings describe."""

    settings: Settings
    rows: tuple[SweepRow, ...]
    resumed: int = 0
    notes: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, settings: Settings, rows: Iterable[SweepRow], resumed: int = 0) -> Sweep:
        ordered = sorted(rows, key=lambda row: (row.machine, settings_of(row).constants, row.rank))
        return cls(settings_of(ordered[0]) if ordered else settings, tuple(ordered), resumed)

    @property
    def title(self) -> str:
        settings = self.settings
        options = f" ({settings.options})" if settings.options else ""
        machines = ", ".join(dict.fromkeys(row.machine for row in self.rows)) or settings.machine
        by = f", by {' and '.join(self._constants)}" * bool(self._constants)
        return f"{settings.collective} on {machines}{options}{by}"

    def records(self) -> list[dict[str, Any]]:
        """The rows with the columns of the CSV, as for `pandas.DataFrame`."""
        columns, format, records = self._columns, FORMAT if self._is_what_if else 1, []
        for row in self.rows:
            values = vars(settings_of(row)) | row.constants | vars(row) | vars(row.grid)
            values |= {"grid": str(row.grid), "format": format}
            records.append({column: values.get(column) for column in columns})
        return records

    def to_csv(self) -> str:
        return table_text(self._columns, self.records())

    def save(self, path: PathLike) -> None:
        """Write the rows as .csv, which `load_sweep` opens."""
        check_output(path, [".csv"])
        write_whole(path, self.to_csv())

    def to_dict(self) -> dict[str, Any]:
        return {"basis": "modelled", "resumed": self.resumed, "rows": self.records()}

    def report(self) -> Report:
        keys = self._constants
        simulated = any(row.simulated_cycles is not None for row in self.rows)
        timed = "clock_mhz" in keys  # a clock changes no cycles, so it shows only in real time
        which = ["machine", *keys] if self._is_what_if else []
        times = ["modelled cycles", *["nanoseconds"] * timed, *["simulated"] * simulated]
        header = [*which, "grid", "length", "algorithm", *times, ""]
        align = "l" * bool(which) + "r" * len(keys) + "rrl" + "r" * len(times) + "l"
        lines = [_line(row, header) for row in self.rows[:MOST_SHOWN]]
        counts = {
            "not shown here": len(self.rows) - len(lines),
            "could not run": sum(row.cycles is None and row.correct is None for row in self.rows),
            "wrong": sum(row.correct is False for row in self.rows),
            "already in the file": self.resumed,
        }
        facts = [(label, counted(count, "row")) for label, count in counts.items() if count]
        facts += [("machine", note) for note in self.notes]
        facts += [("roots", self._root_note)] * bool(self._root_note)
        return Report(
            f"sweep of {self.title}: {counted(len(self.rows), 'row')}",
            [Table(header, lines, align), Facts(facts) if facts else ""],
        )

    def plot(self) -> Figure:
        """Cycles against the length, the grid or a constant, whichever has the most values."""
        from waferfold.api.sweep.plot import sweep_figure

        return sweep_figure(self.title, self.rows, self._root_note)

    @property
    def _root_note(self) -> str:
        """A sweep plans each pattern by name, so an allreduce keeps the corner as its root."""
        named = (ALGORITHMS.get(row.algorithm) for row in self.rows)
        has_patterns = any(entry and entry.best_root for entry in named)
        if self.settings.collective != "allreduce" or "root=" in self.settings.options:
            return ""
        return _FROM_A_CORNER * has_patterns

    @property
    def _constants(self) -> list[str]:
        used = {key for row in self.rows for key, _ in settings_of(row).constants}
        return [key for key in CONSTANTS if key in used]

    @property
    def _is_what_if(self) -> bool:
        return bool(self._constants) or any(
            row.machine != self.settings.machine for row in self.rows
        )

    @property
    def _columns(self) -> list[str]:
        """Each constant that is set follows the machine."""
        return [*COLUMNS[:2], *self._constants, *COLUMNS[2:]]


def _line(row: SweepRow, header: list[str]) -> list[str]:
    """The last column has no heading, and holds a note."""
    cycles, simulated = (
        "-" if value is None else number(value) for value in (row.cycles, row.simulated_cycles)
    )
    cells = {
        "machine": row.machine,
        **{key: str(value) for key, value in row.constants.items()},
        "grid": str(row.grid),
        "length": number(row.length),
        "algorithm": row.algorithm,
        "modelled cycles": cycles,
        "nanoseconds": "-" if row.seconds is None else f"{row.seconds * 1e9:,.0f}",
        "simulated": simulated,
        "": row.reason or (f"by {row.chosen}" if row.chosen != row.algorithm else ""),
    }
    return [cells.get(column, "-") for column in header]
