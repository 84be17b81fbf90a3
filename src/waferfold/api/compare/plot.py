"""The plots of `compare`."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from waferfold.api.compare.rows import AllreduceRow, TrainingRow, evidence_text
from waferfold.perfmodel.cluster.evidence import GRADES, Grade
from waferfold.support.errors import InputError
from waferfold.support.pictures import decades_along, legend_below, literal, plain_style, titled
from waferfold.support.units import in_bytes, in_units

# Paul Tol's muted scheme, and four more. Markers differ too, as so many colours come close.
_COLOURS = (
    *("#88CCEE", "#332288", "#44AA99", "#CC6677", "#882255", "#DDCC77"),
    *("#117733", "#999933", "#AA4499", "#000000", "#888888", "#EE7733", "#0077BB"),
)
_MARKERS = "osD^v<>PX*hp"
_LINES = {
    GRADES["validated"]: "-",
    GRADES["projected"]: "-.",
    GRADES["published"]: "--",
    GRADES["assumed"]: ":",
}
_DOTS: dict[Grade, tuple[str, str]] = {
    "validated": ("o", "#332288"),
    "projected": ("o", "#332288"),
    "published": ("s", "#44AA99"),
    "assumed": ("D", "#CC6677"),
}


@plain_style()
def sizes_figure(title: str, by_machine: Sequence[Sequence[AllreduceRow]]) -> Figure:
    """Plot time against size, log-log, coloured by machine and styled by grade of evidence."""
    figure = titled(title, 10, 5.4)
    draw_sizes(axes := figure.subplots(), by_machine)
    if any(row.rounds > 1 for rows in by_machine for row in rows):
        axes.set_title(
            "past a PE's memory a wafer works in rounds, with free refills", size="medium"
        )
    figure.legend(handles=axes.get_lines(), loc="outside right center", frameon=False)
    return figure


def draw_sizes(axes: Axes, by_machine: Sequence[Sequence[AllreduceRow]]) -> None:
    series = [rows for rows in by_machine if rows[0].seconds]
    _check_any(series)
    for rows, colour, marker in zip(series, cycle(_COLOURS), cycle(_MARKERS)):
        axes.loglog(
            [row.bytes for row in rows],
            [row.seconds or 0 for row in rows],
            color=colour,
            marker=marker,
            markersize=5,
            linestyle=_LINES[evidence_text(rows[0])],
            label=literal(rows[0].label),
        )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: in_bytes(max(1, round(x)))))
    axes.set(xlabel="size on each participant", ylabel="time (modelled)")
    decades_along(axes.yaxis, partial(in_units, unit="s"))
    axes.grid(alpha=0.25)
    shown = {evidence_text(rows[0]) for rows in series}
    keys = [
        Line2D([], [], color="k", ls=ls, label=text) for text, ls in _LINES.items() if text in shown
    ]
    axes.legend(handles=keys, loc="upper left", frameon=False, handlelength=3)


@plain_style()
def marks_figure(title: str, rows: Sequence[AllreduceRow | TrainingRow]) -> Figure:
    """Plot a dot for each machine. Bars would mislead, as the axis is logarithmic."""
    figure = titled(title, 9, 1.6 + 0.42 * sum(bool(row.seconds) for row in rows))
    draw_marks(figure.subplots(), rows)
    legend_below(figure)
    return figure


def draw_marks(axes: Axes, rows: Sequence[AllreduceRow | TrainingRow]) -> None:
    shown = [(row, row.seconds) for row in rows if row.seconds]
    _check_any(shown)
    for y, (row, seconds) in enumerate(shown):
        marker, colour = _DOTS[row.evidence.grade]
        if row.seconds_range:
            axes.plot(row.seconds_range, (y, y), color=colour, alpha=0.4, linewidth=3)
        is_fitted = row.evidence.grade in ("validated", "projected")
        key = "fitted to measurements" if is_fitted else GRADES[row.evidence.grade]
        axes.semilogx([], [], marker, color=colour, label=key)
        axes.semilogx(seconds, y, marker, color=colour, mfc="w" if row.is_projection else colour)
        text = ("≥ " if row.is_bound else "") + in_units(seconds, "s")
        axes.annotate(text, (seconds, y), (0, 0.7), textcoords="offset fontsize", ha="center")
    axes.set_yticks(range(len(shown)), [literal(row.label) for row, _ in shown])
    if any(row.is_projection for row, _ in shown):
        axes.plot([], [], "ko", mfc="w", label="hollow: a projection")
    if any(row.seconds_range for row, _ in shown):
        axes.plot([], [], color="k", alpha=0.4, linewidth=3, label="range")
    axes.margins(x=0.2)
    decades_along(axes.xaxis, partial(in_units, unit="s"))
    axes.set(xlabel="time (modelled)", ylim=(len(shown) - 0.5, -0.7))
    axes.grid(axis="x", alpha=0.25)


def _check_any(shown: Sequence[object]) -> None:
    if not shown:
        raise InputError("no machine has a time to plot. Run without --out to see why.")
