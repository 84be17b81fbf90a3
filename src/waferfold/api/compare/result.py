"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from waferfold.api.compare.rows import AllreduceRow, TrainingRow, evidence_text
from waferfold.api.train.csv_rows import csv_of
from waferfold.api.train.step import in_days, span, whole_run_cells
from waferfold.api.train.streaming import StreamingTraining
from waferfold.perfmodel.cluster.job import Job
from waferfold.support.errors import InputError, choose
from waferfold.support.report import Block, Facts, Report, Reportable, Table, quantity
from waferfold.support.units import figure, in_bytes, in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PARTICIPANTS_NOTE = (
    "Each participant holds the whole size. Participants differ in kind and number: a PE is one "
    "small core of a wafer, a device is a GPU or another chip, and a system is a whole wafer."
)
_ROUNDS = (
    "A size past a PE's memory runs in rounds, and refilling the PEs between them is not counted."
)
_DENSE = "Every machine runs dense: no sparsity, and dense peaks."
_SPARSE = "Only wafers gain from sparsity, so the others run dense. Peaks are dense peaks."
_TOTALS = (
    "Peak and power are totals over the devices. Power is that of whole systems at their most, "
    "without what joins them, and energy is that power for the whole time. The range is where a "
    "real run's tokens/s are expected to lie."
)
_BOUNDS = ">= and <= mark a bound: a real step is longer."


@dataclass(frozen=True, repr=False)
class AllreduceComparison(Reportable):
    """The modelled time of an allreduce on several machines, as `compare` returns it.

    Attributes
    ----------
    series
        A tuple of rows for each machine, from the smallest size. A row has `machine`,
        `participants`, `unit`, `bytes`, modelled `seconds`, `algorithm`, `rounds` and `evidence`.
        If the machine cannot run the task, `seconds` is None and `reason` says why.

    Examples
    --------
    >>> import waferfold as wf
    >>> result = wf.compare("allreduce", bytes="1KiB..16KiB", machines="dgx-a100:8")
    >>> [row.bytes for row in result.rows]
    [1024, 4096, 16384]
    """

    series: tuple[tuple[AllreduceRow, ...], ...]

    @property
    def rows(self) -> tuple[AllreduceRow, ...]:
        """All the rows, machine by machine."""
        return tuple(row for rows in self.series for row in rows)

    @property
    def title(self) -> str:
        """The heading of the report and the plot."""
        first, last = (in_bytes(self.series[0][end].bytes) for end in (0, -1))
        sizes = first if first == last else f"{first} to {last}"
        return f"Allreduce of {sizes} on each participant (modelled)"

    def report(self) -> Report:
        """Return a table for each size, as a report for people."""
        header = ("machine", "participants", "time", "evidence", "algorithm")
        tables: list[Table | str] = []
        for rows in zip(*self.series, strict=True):
            lines = [_allreduce_line(row) for row in rows]
            if len(self.series[0]) > 1:
                tables.append(f"{in_bytes(rows[0].bytes)}:")
            tables.append(Table(header, lines, "lrrll"))
        notes = _notes((row.machine, row.reason or row.evidence.note) for row, *_ in self.series)
        rounds = f" {_ROUNDS}" if any(row.rounds > 1 for row in self.rows) else ""
        return Report(self.title, [*tables, _PARTICIPANTS_NOTE + rounds, notes])

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        return {"basis": "modelled", "rows": [row.to_dict() for row in self.rows]}

    def plot(self) -> Figure:
        """Return a figure of time against size or, for one size, of the machines side by side."""
        from waferfold.api.compare.plot import marks_figure, sizes_figure

        if len(self.series[0]) > 1:
            return sizes_figure(self.title, self.series)
        return marks_figure(self.title, self.rows)


def _allreduce_line(row: AllreduceRow) -> tuple[str, ...]:
    lead = row.machine, quantity(row.participants, row.unit)
    if row.seconds is None:
        return (*lead, "-", "-", "cannot run")
    how = f"{row.algorithm}, in {row.rounds:,} rounds" if row.rounds > 1 else f"{row.algorithm}"
    return (*lead, in_units(row.seconds, "s"), evidence_text(row), how)


@dataclass(frozen=True, repr=False)
class TrainingComparison(Reportable):
    """The modelled step of one training job on several machines, as `compare` returns it.

    Attributes
    ----------
    job
        The `model`, `batch`, `seq` and `sparsity` that the machines were given.
    tokens, days
        The number of tokens to train on and their deadline, if those were given.
    rows
        A row for each machine and count. A row has `machine`, `devices`, the modelled `seconds` and
        `joules` of a step, total `watts`, `evidence`, and the whole `Training` as `step`. If the
        machine cannot run the job, `step` is None and `reason` says why.

    Examples
    --------
    >>> import waferfold as wf
    >>> result = wf.compare("train", "gpt3-1.3b", batch=64, machines=["cs2:2", "cs3:1"])
    >>> [(row.machine.name, row.devices) for row in result.rows]
    [('cs2', 2), ('cs3', 1)]
    """

    job: Job
    tokens: float | None
    days: float | None
    rows: tuple[TrainingRow, ...]

    @property
    def title(self) -> str:
        """The heading of the report."""
        sparse = f"{self.job.sparsity * 100:g}% sparse on wafers" if self.job.sparsity else "dense"
        return f"{self.job.model.name}, {sparse}: {self.job} (modelled)"

    @property
    def _sizing(self) -> str:
        return f"on the fewest devices that meet {in_days(self.days)}"

    def report(self) -> Report:
        """Return a table of the machines, as a report for people."""
        numbers = ("devices", "step", "peak FLOP/s", "power", "energy", "tokens/s", "range")
        lines = []
        for row in self.rows:
            cells = _training_cells(row)
            cells += ["-"] * (len(numbers) - len(cells))
            evidence = "cannot run" if row.step is None else evidence_text(row)
            lines.append((row.machine_title, *cells, evidence))
        table = Table(("machine", *numbers, "evidence"), lines, f"l{'r' * len(numbers)}l")
        about = f"{_SPARSE if self.job.sparsity else _DENSE} {_TOTALS}"
        if any(row.is_bound for row in self.rows):
            about += f" {_BOUNDS}"
        notes = _notes((_counted(row), row.note) for row in self.rows)
        return Report(self.title, [table, *self._whole_runs(), about, notes])

    def _whole_runs(self) -> list[Block]:
        """Return a table of what all the tokens take on each machine that can run the job."""
        runs = [(row, whole_run_cells(row.step)) for row in self.rows if row.step]
        if self.tokens is None or not runs:
            return []
        order = ("days", "device-hours", "run's energy", "cost")
        numbers = [name for name in order if any(name in cells for _, cells in runs)]
        lines = [
            [row.machine_title, f"{row.devices:,}", *(cells.get(name, "-") for name in numbers)]
            for row, cells in runs
        ]
        header, lead = ["machine", "devices", *numbers], f"For {self.tokens:,.0f} tokens"
        align = "l" + "r" * (1 + len(numbers))
        if self.days is not None:
            lead += f", {self._sizing}"
            header, align = [*header, "deadline"], align + "l"
            lines = [[*line, _deadline(row)] for line, (row, _) in zip(lines, runs, strict=True)]
        return [f"{lead}:", Table(header, lines, align)]

    def to_csv(self) -> str:
        """Return a header and the rows, as `--format csv` prints them."""
        return csv_of(row.to_dict() for row in self.rows)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        return {
            "basis": "modelled",
            "model": self.job.model.name,
            "batch": self.job.batch,
            "seq": self.job.seq,
            "seq_note": self.job.model.seq_doubt or None,
            "sparsity": self.job.sparsity,
            "tokens": self.tokens,
            "deadline_days": self.days,
            "rows": [row.to_dict() for row in self.rows],
        }

    def on_wafers(self, detail: str) -> WaferDetails:
        """Return the step's formula or timeline for each row on a weight-streaming machine.

        Parameters
        ----------
        detail
            `"formula"` or `"timeline"`.
        """
        detail = choose("detail", detail, ("formula", "timeline"))
        rows = [row for row in self.rows if isinstance(row.step, StreamingTraining)]
        if not rows:
            raise InputError(f"--{detail} needs a weight-streaming machine that runs the job.")
        return WaferDetails(tuple((row, getattr(row.step, detail)) for row in rows))

    def plot(self) -> Figure:
        """Return a figure of the step time on each machine."""
        from waferfold.api.compare.plot import marks_figure

        sizing = "" if self.days is None else f", {self._sizing} for {self.tokens:,.0f} tokens"
        return marks_figure(f"A step of {self.title}{sizing}", self.rows)


@dataclass(frozen=True, repr=False)
class WaferDetails(Reportable):
    """Rows of a comparison, each with its formula or its timeline."""

    rows: tuple[tuple[TrainingRow, Reportable], ...]

    def report(self) -> Report:
        blocks: list[Block] = []
        for row, detail in self.rows:
            report = detail.report()
            blocks += [f"{row.label}. {report.title}", *report.blocks]
        return Report("On wafers", blocks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": [
                {"machine": row.machine.name, "devices": row.devices, **detail.to_dict()}
                for row, detail in self.rows
            ]
        }


def _training_cells(row: TrainingRow) -> list[str]:
    if (step := row.step) is None:
        return [] if row.devices is None else [f"{row.devices:,}"]
    least, most = (">= ", "<= ") if row.is_bound else ("", "")
    return [
        f"{row.devices:,}",
        least + in_units(step.step_seconds, "s"),
        in_units(row.peak_flops or 0, "").strip(),
        "unknown" if row.watts is None else in_units(row.watts, "W"),
        "unknown" if row.joules is None else least + in_units(row.joules, "J"),
        most + figure(step.tokens_per_second),
        "-" if row.is_bound else span(step.tokens_per_second_range),
    ]


def _counted(row: TrainingRow) -> str:
    return row.machine.name if row.devices is None else f"{row.devices:,} x {row.machine.name}"


def _deadline(row: TrainingRow) -> str:
    given = " given" if row.step and row.step.goal.counts else ""
    if not (row.step and row.step.meets_deadline):
        return f"missed on every count{given}; this is the fastest"
    if row.is_bound:
        return "a real run may need more"
    return "met; no smaller count given does" if given else "met"


def _notes(notes: Iterable[tuple[str, str]]) -> Facts:
    return Facts(list(dict.fromkeys(notes)))
