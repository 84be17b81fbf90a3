"""What `sweep` returns."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.formats import sweep_files
from waferfold.formats.sweep_rows import Settings, SweepRow
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, id_ranges, number, quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SHOWN = 40


_FROM_A_CORNER = (
    "fixed patterns keep the paper's corner here, and take up to twice as long as from the best "
    "roots that `plan` lists"
)


@dataclass(frozen=True, repr=False)
class Sweep(Reportable):
    """The rows of a sweep, one for each machine, grid, length and algorithm.

    Attributes
    ----------
    settings
        The collective, and the options that were changed, on the first machine.
    rows
        Each has its `machine`, `constants`, `grid`, `length` and `algorithm`; the algorithm that
        ran, as `chosen`; and the modelled `cycles`, `seconds`, `floor_cycles` and
        `five_term_cycles`. A simulated row has `simulated_cycles` and `correct`. `reason` says why
        a point failed, or that its cycles are simulated. In a sweep of several machines, or with
        constants set, `ratio` is the row's time over that of its `baseline`: the same point on the
        base machine.
    resumed
        The number of rows that were read from the file, and not computed again.
    notes
        Whether each machine is timed as hardware or as the vendor's simulator, where known.

    Examples
    --------
    >>> import waferfold as wf
    >>> result = wf.sweep("reduce", 16, 8, algorithm=["chain", "star"])
    >>> {row["algorithm"]: row["cycles"] for row in result.records()}
    {'chain': 143, 'star': 717}
    """

    settings: Settings
    rows: tuple[SweepRow, ...]
    resumed: int = 0
    notes: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, settings: Settings, rows: Iterable[SweepRow], resumed: int = 0) -> Sweep:
        """Return a sweep of these rows, sorted by machine, grid, length and algorithm.

        Parameters
        ----------
        settings
            The settings to use if there are no rows.
        rows
            The rows, in any order.
        resumed
            How many of them were read from a file.
        """
        ordered = sorted(rows, key=lambda row: (row.machine, row.settings.constants, row.rank))
        return cls(ordered[0].settings if ordered else settings, tuple(ordered), resumed)

    @property
    def title(self) -> str:
        """The collective, machines, changed options and swept constants, as a heading."""
        settings = self.settings
        options = f" ({_with_short_lists(settings.options)})" if settings.options else ""
        machines = ", ".join(dict.fromkeys(row.machine for row in self.rows)) or settings.machine
        keys = sweep_files.set_constants(self.rows)
        by = f", by {' and '.join(keys)}" if keys else ""
        return f"{settings.collective} on {machines}{options}{by}"

    def records(self) -> list[dict[str, Any]]:
        """Return a dict for each row, with the columns of the CSV, as `pandas.DataFrame` takes."""
        return sweep_files.records(self.rows)

    def to_csv(self) -> str:
        """Return the rows as CSV text."""
        return sweep_files.to_csv(self.rows)

    def save(self, path: PathLike) -> None:
        """Write the rows to a file, which `load_sweep` opens.

        Parameters
        ----------
        path
            The `.csv` file to write.
        """
        check_output(path, [".csv"])
        write_whole(path, self.to_csv())

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        return {"basis": self._basis, "resumed": self.resumed, "rows": self.records()}

    def report(self) -> Report:
        """Return a table of the first 40 rows, as a report for people."""
        keys = sweep_files.set_constants(self.rows)
        simulated = any(row.simulated_cycles is not None for row in self.rows)
        timed = "clock_mhz" in keys  # a clock changes no cycles, so it shows only in real time
        which = ["machine", *keys] if sweep_files.is_what_if(self.rows) else []
        times = ["modelled cycles" if self._basis == "modelled" else "cycles"]
        if timed:
            times.append("nanoseconds")
        if has_ratios := sweep_files.has_ratios(self.rows):
            times.append("ratio")
        if simulated:
            times.append("simulated")
        header = [*which, "grid", "length", "algorithm", *times, ""]
        align = ("l" if which else "") + "r" * len(keys) + "rrl" + "r" * len(times) + "l"
        lines = [_line(row, header) for row in self.rows[:MOST_SHOWN]]
        counts = {
            "not shown here": len(self.rows) - len(lines),
            "could not run": sum(row.cycles is None and row.correct is None for row in self.rows),
            "wrong": sum(row.correct is False for row in self.rows),
            "already in the file": self.resumed,
        }
        facts = [(label, quantity(count, "row")) for label, count in counts.items() if count]
        if has_ratios:
            facts.append(("ratio", self._ratio_note))
        facts += [("machine", note) for note in self.notes]
        if self._root_note:
            facts.append(("roots", self._root_note))
        return Report(
            f"sweep of {self.title}: {quantity(len(self.rows), 'row')}",
            [Table(header, lines, align), Facts(facts) if facts else ""],
        )

    def plot(self) -> Figure:
        """Return a figure of the cycles.

        The x axis is the length, the grid or a constant, whichever has the most values.
        """
        from waferfold.api.sweep.plot import sweep_figure

        return sweep_figure(self.title, self.rows, self._root_note)

    @property
    def _basis(self) -> str:
        timed = (row.is_simulated for row in self.rows if row.cycles is not None)
        kinds = sorted({"simulated" if each else "modelled" for each in timed})
        return " and ".join(kinds) or "modelled"

    @property
    def _ratio_note(self) -> str:
        bases = " or ".join(
            dict.fromkeys(
                "its machine with nothing set" if row.constants else row.baseline.machine
                for row in self.rows
                if row.baseline is not None
            )
        )
        return f"time over that of the same point on {bases}; below 1 is faster"

    @property
    def _root_note(self) -> str:
        """A note, where it applies, that an allreduce by a named pattern keeps a corner as root."""
        named = (ALGORITHMS.get(row.algorithm) for row in self.rows)
        has_patterns = any(entry and entry.best_root for entry in named)
        if self.settings.collective != "allreduce" or "root=" in self.settings.options:
            return ""
        return _FROM_A_CORNER if has_patterns else ""


def _with_short_lists(options: str) -> str:
    """Write runs of colours and queues as ranges: `colors=0,1,2,5` becomes `colors=0-2,5`."""

    def shortened(listed: re.Match[str]) -> str:
        return listed[1] + id_ranges(map(int, listed[2].split(",")), shortest=3)

    return re.sub(r"(colors=|queues=)([0-9]{1,3}(?:,[0-9]{1,3})*)", shortened, options)


def _line(row: SweepRow, header: list[str]) -> list[str]:
    """Return a row's cells under `header`. The last column has no heading, and holds a note."""
    cycles, simulated = (
        "-" if value is None else number(value) for value in (row.cycles, row.simulated_cycles)
    )
    by = f"by {row.chosen}" if row.chosen not in (None, row.algorithm) else ""
    cells = {
        "machine": row.machine,
        **{key: str(value) for key, value in row.constants.items()},
        "grid": str(row.grid),
        "length": number(row.length),
        "algorithm": row.algorithm,
        "modelled cycles": cycles,
        "cycles": cycles,
        "nanoseconds": "-" if row.seconds is None else f"{row.seconds * 1e9:,.0f}",
        "ratio": "-" if row.ratio is None else f"{row.ratio:.3f}",
        "simulated": simulated,
        "": "; ".join(filter(None, [by, row.reason])),
    }
    return [cells.get(column, "-") for column in header]
