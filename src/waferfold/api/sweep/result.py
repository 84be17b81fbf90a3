"""What `sweep` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

from waferfold.api.sweep.rows import Settings, SweepRow
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, counted, number
from waferfold.support.tables import table_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
MOST_SHOWN = 40


# The format comes last, so that a line that was cut short shows.
COLUMNS = (
    *("collective", "machine", "grid", "width", "height"),
    *(field.name for field in fields(SweepRow)[1:]),
    *("options", "machine_hash", "format"),
)


@dataclass(frozen=True, repr=False)
class Sweep(Reportable):
    """`resumed` counts the rows that were read from the file, and not computed again."""

    settings: Settings
    rows: tuple[SweepRow, ...]
    resumed: int = 0

    @classmethod
    def of(cls, settings: Settings, rows: Iterable[SweepRow], resumed: int = 0) -> Sweep:
        return cls(settings, tuple(sorted(rows, key=lambda row: row.rank)), resumed)

    @property
    def title(self) -> str:
        settings = self.settings
        options = f" ({settings.options})" if settings.options else ""
        return f"{settings.collective} on {settings.machine}{options}"

    def records(self) -> list[dict[str, Any]]:
        """The rows with the columns of the CSV, as for `pandas.DataFrame`."""
        shared = asdict(self.settings) | {"format": FORMAT}
        merged = (
            shared | vars(row) | vars(row.grid) | {"grid": str(row.grid)} for row in self.rows
        )
        return [{column: row[column] for column in COLUMNS} for row in merged]

    def to_csv(self) -> str:
        return table_text(COLUMNS, self.records())

    def save(self, path: PathLike) -> None:
        """Write the rows as .csv, which `load_sweep` opens."""
        check_output(path, [".csv"])
        write_whole(path, self.to_csv())

    def to_dict(self) -> dict[str, Any]:
        return {"basis": "modelled", "resumed": self.resumed, "rows": self.records()}

    def report(self) -> Report:
        simulated = any(row.simulated_cycles is not None for row in self.rows)
        header = ["grid", "length", "algorithm", "modelled cycles", *["simulated"] * simulated, ""]
        lines = [_line(row, simulated) for row in self.rows[:MOST_SHOWN]]
        counts = {
            "not shown here": len(self.rows) - len(lines),
            "could not run": sum(row.cycles is None and row.correct is None for row in self.rows),
            "wrong": sum(row.correct is False for row in self.rows),
            "already in the file": self.resumed,
        }
        facts = [(label, counted(count, "row")) for label, count in counts.items() if count]
        return Report(
            f"sweep of {self.title}: {counted(len(self.rows), 'row')}",
            [Table(header, lines, f"rrlr{'r' * simulated}l"), Facts(facts) if facts else ""],
        )

    def plot(self) -> Figure:
        """Cycles against the length or the grid, whichever has more values."""
        from waferfold.api.sweep.plot import sweep_figure

        return sweep_figure(self.title, self.rows)


def _line(row: SweepRow, simulated: bool) -> list[str]:
    cycles = [row.cycles, row.simulated_cycles][: 1 + simulated]
    note = row.reason or (f"by {row.chosen}" if row.chosen != row.algorithm else "")
    shown = ("-" if value is None else number(value) for value in cycles)
    return [str(row.grid), number(row.length), row.algorithm, *shown, note]
