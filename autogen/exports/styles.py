"""One look for an algorithm in every plot. Markers repeat the colours' distinction, for print."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from matplotlib.axes import Axes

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
MOST_LINES = 12  # that a legend can tell apart

_BEST = "#332288", "h"
# In the order of the table of algorithms. Those that are left over go to users' own.
_LOOKS = (
    *((BLUE, "o"), (VERMILION, "s"), (ORANGE, "v"), (GREEN, "^"), (PURPLE, "D"), (SKY, "*")),
    *(("#AAAAAA", "<"), ("#882255", "P"), ("#000000", "X"), ("#999933", ">")),
    *(("#EE3377", "p"), ("#663300", "d"), ("#117733", "8"), ("#44AA99", "H"), ("#DDCC77", "1")),
    *(("#EE7733", "2"), ("#0077BB", "3"), ("#AA4499", "4"), ("#555555", "x"), ("#CC3311", "+")),
    *(("#222255", "$v$"), ("#009988", "."), ("#CC6677", "|"), ("#6699CC", "_"), ("#997700", "$o$")),
    ("#994455", "$u$"),
)


def colour(algorithm: str) -> str:
    return _look(algorithm, ())[0]


def line(algorithm: str, among: Iterable[str] = ()) -> dict[str, Any]:
    """Keywords for `Axes.plot`. Users' own algorithms need `among`: all the names in the figure."""
    shade, marker = _look(algorithm, among)
    often_ties = algorithm in ALGORITHMS and ALGORITHMS[algorithm].traits.exact
    order = 3 if often_ties else 2  # or it would be hidden
    return {"color": shade, "marker": marker, "ms": 4, "label": literal(algorithm), "zorder": order}


def numbered_line(name: str, among: Sequence[str]) -> dict[str, Any]:
    """As `line`, for lines that are not algorithms. Each takes its look by its place."""
    shade, marker = _LOOKS[among.index(name) % len(_LOOKS)]
    return {"color": shade, "marker": marker, "ms": 4, "label": literal(name)}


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
) -> None:
    """A line for each algorithm, through its times at each x."""
    for name, points in series(times).items():
        axes.loglog(*points, **look(name, among))
    decades_along(axes.yaxis)
    doubling_along(axes, label)
    axes.set_ylabel(TIME_LABEL)


def _look(algorithm: str, among: Iterable[str]) -> tuple[str, str]:
    if algorithm == BEST:
        return _BEST
    names = [*ALGORITHMS, *sorted({*among, algorithm} - {BEST, *ALGORITHMS})]
    return _LOOKS[names.index(algorithm) % len(_LOOKS)]
