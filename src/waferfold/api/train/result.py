"""What `train` returns for several counts. For one count it returns a `Training`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from waferfold.api.train.step import Training
from waferfold.support.report import Report, Reportable, Table
from waferfold.support.units import figure, in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Scaling(Reportable):
    """One job on several counts."""

    rows: tuple[Training, ...]

    def report(self) -> Report:
        first, lines = self.rows[0], []
        for row in self.rows:
            scaling = row.scaling_efficiency
            lines.append(
                (
                    f"{row.job.count:,}",
                    in_units(row.step_seconds, "s"),
                    figure(row.tokens_per_second),
                    f"{row.share_of_peak:.1%}",
                    "-" if scaling is None else f"{scaling:.1%}",
                    *([] if row.days is None else [figure(row.days)]),
                    row.bottleneck,
                    row.basis,
                )
            )
        days = [] if first.days is None else ["days"]
        header = ("count", "step", "tokens/s", "of peak", "scaling", *days, "bottleneck", "basis")
        reasons = dict.fromkeys(reason for row in self.rows for reason in row.projection)
        note = f"Projections: {'; '.join(reasons)}." if reasons else ""
        table = Table(header, lines, "r" * (len(header) - 2) + "ll")
        return Report(first.title(first.machine.name), [table, note])

    def to_dict(self) -> dict[str, Any]:
        return {"rows": [row.summary() for row in self.rows]}

    def plot(self) -> Figure:
        """Throughput against the count."""
        from waferfold.api.train.plot import scaling_figure

        return scaling_figure(self.rows)
