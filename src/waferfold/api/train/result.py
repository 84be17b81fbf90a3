"""What `train` returns for several counts. For one count it returns a `Training`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from waferfold.api.train.csv_rows import csv_of
from waferfold.api.train.devices import ClusterTraining
from waferfold.api.train.step import Training, span, whole_run_cells
from waferfold.support.report import Report, Reportable, Table
from waferfold.support.units import figure, in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Scaling(Reportable):
    """One training job on several counts of systems or devices, as `train` returns for a list.

    Attributes
    ----------
    rows
        The modelled `Training` at each count.

    Examples
    --------
    >>> import waferfold as wf
    >>> result = wf.train("gpt3-1.3b", count="1..4", batch=128)
    >>> [row.job.count for row in result.rows]
    [1, 2, 4]
    """

    rows: tuple[Training, ...]

    def report(self) -> Report:
        """Return a table with a line for each count, as a report for people."""
        first, lines = self.rows[0], []
        for row in self.rows:
            scaling = row.scaling_efficiency
            lines.append(
                (
                    f"{row.job.count:,}",
                    in_units(row.step_seconds, "s"),
                    figure(row.tokens_per_second),
                    span(row.tokens_per_second_range),
                    f"{row.share_of_peak:.1%}",
                    "-" if scaling is None else f"{scaling:.1%}",
                    *whole_run_cells(row).values(),
                    row.bottleneck,
                    row.basis,
                )
            )
        numbers = (
            "count",
            "step",
            "tokens/s",
            "range",
            "of peak",
            "scaling",
            *whole_run_cells(first),
        )
        reasons = dict.fromkeys(reason for row in self.rows for reason in row.projection)
        note = f"Projections: {'; '.join(reasons)}." if reasons else ""
        table = Table((*numbers, "bottleneck", "basis"), lines, "r" * len(numbers) + "ll")
        return Report(first.title(first.machine_title), [table, note, *self._other_software()])

    def _other_software(self) -> list[str]:
        rates: dict[str, list[str]] = {}
        for row in self.rows:
            for other in row.other_software if isinstance(row, ClusterTraining) else ():
                projected = " (a projection)" if other.projection else ""
                rates.setdefault(f"--software {other.software}{other.software_note}", []).append(
                    f"{figure(other.tokens_per_second)} on {row.job.count:,}{projected}"
                )
        return [f"Tokens/s with {name}: {'; '.join(found)}." for name, found in rates.items()]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        return {"rows": [row.summary() for row in self.rows]}

    def to_csv(self) -> str:
        """Return a header and a row for each count, as `--format csv` prints them."""
        return csv_of(row.summary() for row in self.rows)

    def plot(self) -> Figure:
        """Return a figure of throughput against the count."""
        from waferfold.api.train.plot import scaling_figure

        return scaling_figure(self.rows)
