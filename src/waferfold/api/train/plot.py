"""Pictures of training: throughput against the count, and the timeline of one step."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from waferfold.api.train.step import Training
from waferfold.perfmodel.cluster.streaming.timeline import ACTIVITIES, Event
from waferfold.support.pictures import BLUE, GREY, ORANGE, decades_along, plain_style, titled

_PASSES = {"forward": BLUE, "backward": ORANGE}
_LANES = {
    "stream": "stream\n(weights in)",
    "reduce": "reduce\n(gradients out)",
    "update": "update\n(MemoryX)",
    "feed": "feed\n(samples in)",
}
_MOST_TICKS = 12
_MOST_OUTLINED = 48  # layers; with more, the outlines would hide the bars
_CLOSE_UP = 2  # layers on each side of the turn from forward to backward


@plain_style()
def scaling_figure(steps: Sequence[Training]) -> Figure:
    """Tokens a second against the count, beside linear scaling from the smallest count."""
    rows = sorted(steps, key=lambda row: row.job.count)
    counts, rates = [row.job.count for row in rows], [row.tokens_per_second for row in rows]
    figure = titled(rows[0].title(rows[0].machine_title), 8, 4.8)
    axes = figure.subplots()
    linear = [rates[0] * count / counts[0] for count in counts]
    axes.loglog(counts, linear, "--", color=GREY, label=f"linear from {counts[0]:,}")
    axes.plot(counts, rates, color=BLUE)
    if not rows[0].is_bound:
        low, high = zip(*(row.tokens_per_second_range for row in rows), strict=True)
        axes.fill_between(counts, low, high, color=BLUE, alpha=0.15, linewidth=0, label="range")
    for basis in dict.fromkeys(row.basis for row in rows):
        own = [row for row in rows if row.basis == basis]
        bound = own[0].is_bound
        axes.plot(
            [row.job.count for row in own],
            [row.tokens_per_second for row in own],
            "v" if bound else "o",
            color=BLUE,
            markerfacecolor="white" if own[0].projection else BLUE,
            markersize=7,
            # A lower bound on the time is an upper bound on the rate.
            label="an upper bound" if bound else basis,
        )
    ticks = counts[:1]
    for count in counts:
        if count > ticks[-1] * (counts[-1] / counts[0]) ** (1 / (2 * _MOST_TICKS)):
            ticks.append(count)
    axes.set_xticks(ticks, [f"{count:,}" for count in ticks])
    axes.set_xticks([], minor=True)
    decades_along(axes.yaxis, EngFormatter())
    axes.set_xlabel("count (systems or devices)")
    axes.set_ylabel("throughput (tokens/s, modelled)")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


@plain_style()
def timeline_figure(training: Training, events: tuple[Event, ...]) -> Figure:
    """A lane for each activity: the whole step, and below it the turn from forward to backward."""
    layers = training.job.model.layers
    scale, unit = (1.0, "s") if training.step_seconds >= 10 else (1e3, "ms")
    last = {"head", *(str(layers - back) for back in range(_CLOSE_UP))}
    turn = [event for event in events if event.layer in last]
    # A queue at MemoryX can put these layers' updates long after the turn.
    on_wafer = [event for event in turn if event.activity != "update"]
    figure = titled(training.heading, 11, 6.8)
    whole, close = figure.subplots(2)
    _draw_lanes(whole, events, scale, outlined=layers <= _MOST_OUTLINED)
    whole.set_xlim(0, training.step_seconds * scale)
    whole.set_title(f"The whole step ({training.basis}); bottleneck: {training.bottleneck}")
    _draw_lanes(close, events, scale, outlined=True)
    start, end = min(e.start for e in on_wafer), max(e.end for e in on_wafer)
    close.set_xlim(start * scale, end * scale)
    close.set_title("Close-up: the last layers forward, and the first backward")
    for event in turn:
        if event.activity == "compute" and event.end - event.start > (end - start) / 25:
            middle = (event.start + event.end) / 2 * scale, ACTIVITIES.index("compute")
            ink = "white" if event.direction == "forward" else "black"
            close.text(*middle, event.layer, ha="center", va="center", color=ink)
    for axes in (whole, close):
        axes.set_xlabel(f"time from the start of the step ({unit}, modelled)")
    keys = [Patch(color=colour, label=name) for name, colour in _PASSES.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure


def _draw_lanes(axes: Axes, events: tuple[Event, ...], scale: float, outlined: bool) -> None:
    for lane, activity in enumerate(ACTIVITIES):
        own = [event for event in events if event.activity == activity]
        bars = [(event.start * scale, (event.end - event.start) * scale) for event in own]
        colours = [GREY if activity == "feed" else _PASSES[event.direction] for event in own]
        # Only compute runs without a break, so only its bars need outlines to separate them.
        parted = outlined and activity == "compute"
        axes.broken_barh(
            bars,
            (lane - 0.35, 0.7),
            facecolors=colours,
            edgecolors="white" if parted else colours,
            linewidth=0.5 if parted else 0.2,
            snap=False,
        )
    axes.set_yticks(range(len(ACTIVITIES)), [_LANES.get(name, name) for name in ACTIVITIES])
    axes.set_ylim(len(ACTIVITIES) - 0.5, -0.5)


@plain_style()
def parts_figure(training: Training, parts: dict[str, float]) -> Figure:
    """Plot a bar for each cause of the step's time."""
    figure = titled(training.heading, 7, 3)
    axes = figure.subplots()
    axes.barh(list(parts), list(parts.values()), color=BLUE)
    axes.invert_yaxis()
    axes.set_xlabel(f"seconds a step ({training.basis})")
    return figure
