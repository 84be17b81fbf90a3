"""One colour and marker for each algorithm in every plot. The markers are for grey prints."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from statistics import median_high
from typing import Any, TypeVar

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from waferfold.autogen.algorithms.table import ALGORITHMS, BEST
from waferfold.support.pictures import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    decades_along,
    doubling_along,
    literal,
)

X = TypeVar("X", bound=float)
Times = dict[X, dict[str, float]]  # at each x, the time of each line

TIME_LABEL = "time (cycles, modelled)"
MOST_LINES = 12  # a legend cannot tell more lines apart
_NO_BREAK = "\N{NO-BREAK SPACE}"
_HEADROOM = 3  # a plot of times reaches at least this factor above its fastest line

_BEST = "#332288", "h", False
_SHAPES = "osv^D*<PX>pd8H"
# In the order of the table of algorithms. Those that are left over go to users' own.
_FILLED = (
    *(BLUE, VERMILION, ORANGE, GREEN, PURPLE, SKY, "#AAAAAA", "#882255", "#000000", "#999933"),
    *("#EE3377", "#663300", "#117733", "#88DDEE"),
)
_HOLLOW = (
    *(("#DDCC77", "p"), ("#EE7733", "<"), ("#0077BB", ">"), ("#AA4499", "o"), ("#555555", "^")),
    *(("#CC3311", "v"), ("#222255", "d"), ("#33BBEE", "*"), ("#BB5566", "P"), ("#225522", "X")),
    *(("#DDAA33", "H"), ("#771155", "8"), ("#8855EE", "s"), ("#886600", "h"), ("#C05020", "D")),
    *(("#009988", "x"), ("#CC6677", "+"), ("#6699CC", "1"), ("#997700", "2"), ("#994455", "3")),
)
_LOOKS = (  # a colour, a marker, and whether that is hollow
    *((shade, shape, False) for shade, shape in zip(_FILLED, _SHAPES, strict=True)),
    *((shade, shape, True) for shade, shape in _HOLLOW),
)
# Points. A slender shape is drawn larger, so that it looks as large as a disc.
_DISC, _SLENDER = 4, {"*": 6.5, **dict.fromkeys("123", 6.5), **dict.fromkeys("PX+", 5)}
_NARROW_INCHES = 2.2  # a panel below this width has fewer ticks, and shorter ones


def colour(algorithm: str) -> str:
    return _look(algorithm, ())[0]


def line(algorithm: str, among: Iterable[str] = ()) -> dict[str, Any]:
    """Keywords for `Axes.plot`. Users' own algorithms need `among`: all the names in the figure."""
    often_ties = algorithm in ALGORITHMS and ALGORITHMS[algorithm].traits.exact
    order = 3 if often_ties else 2  # a line that ties is drawn on top, or it would be hidden
    return _keywords(algorithm, *_look(algorithm, among)) | {"zorder": order}


def numbered_line(name: str, among: Sequence[str]) -> dict[str, Any]:
    """As `line`, for lines that are not algorithms. Each takes its look by its place."""
    return _keywords(name, *_LOOKS[among.index(name) % len(_LOOKS)])


def _keywords(name: str, shade: str, marker: str, is_hollow: bool) -> dict[str, Any]:
    fill, size = "white" if is_hollow else shade, _SLENDER.get(marker, _DISC)
    return {"color": shade, "marker": marker, "mfc": fill, "ms": size, "label": literal(name)}


def series(times: Times[X]) -> dict[str, tuple[list[X], list[float]]]:
    """For each line, its x's and its times."""
    found: dict[str, tuple[list[X], list[float]]] = {}
    for x, at_x in times.items():
        for name, time in at_x.items():
            xs, ys = found.setdefault(name, ([], []))
            xs.append(x)
            ys.append(time)
    return found


def time_lines(
    axes: Axes,
    label: str,
    times: Times[X],
    among: Sequence[str] = (),
    look: Callable[[str, Sequence[str]], dict[str, Any]] = line,
    inches: float = 4,
) -> None:
    """A line for each algorithm, through its times at each x, in a panel so many inches wide."""
    is_narrow = inches < _NARROW_INCHES
    for name, points in series(times).items():
        axes.loglog(*points, **look(name, among))
    _cut_off_the_slowest(axes, times, int(15 * inches))
    decades_along(axes.yaxis, EngFormatter(sep="").format_eng if is_narrow else "{:,.0f}".format)
    doubling_along(axes, label, 4 if is_narrow else 6)
    axes.set_ylabel(TIME_LABEL)


def _cut_off_the_slowest(axes: Axes, times: Times[X], letters: int) -> None:
    """Keep a few very slow lines from squashing the rest, and say how high those go.

    The fastest line, and more than half of all lines, always stay whole.
    """
    peaks = {name: max(ys) for name, (_, ys) in series(times).items()}
    fastest = [min(at_x.values()) for at_x in times.values() if at_x]
    top = max(_HEADROOM * max(fastest), 1.2 * median_high(peaks.values()))
    if max(peaks.values()) < _HEADROOM * top:
        return
    axes.set_ylim(min(fastest) / 1.15, top)
    cut = [f"{literal(name)} to {peak:,.0f}" for name, peak in peaks.items() if peak > top]
    unbroken = ", ".join(each.replace(" ", _NO_BREAK) for each in cut)
    note = textwrap.fill(f"off the scale: {unbroken}", letters, break_on_hyphens=False)
    note = note.replace(_NO_BREAK, " ")
    # Under the axis's label, where it can cover no line.
    size = min(8, rcParams["font.size"])
    axes.annotate(note, (0.5, -0.3), xycoords=axes.xaxis.label, ha="center", va="top", size=size)


def _look(algorithm: str, among: Iterable[str]) -> tuple[str, str, bool]:
    if algorithm == BEST:
        return _BEST
    names = [*ALGORITHMS, *sorted({*among, algorithm} - {BEST, *ALGORITHMS})]
    return _LOOKS[names.index(algorithm) % len(_LOOKS)]
