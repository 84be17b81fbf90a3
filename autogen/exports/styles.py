"""One look for an algorithm in every plot. Markers repeat the colours' distinction, for print."""

from typing import Any

from matplotlib.axes import Axes

from waferfold.support.pictures import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    decades_along,
    doubling_along,
)

_LOOKS = {
    "best": ("#332288", "h"),
    "optimal": (BLUE, "o"),
    "autogen": (VERMILION, "s"),
    "two-phase": (GREEN, "^"),
    "chain": (ORANGE, "v"),
    "tree": (PURPLE, "D"),
    "star": (SKY, "*"),
    "ring": ("#882255", "P"),
    "split": ("#000000", "X"),
    "snake": ("#AAAAAA", "<"),
    "flood": ("#999933", ">"),
}


def colour(algorithm: str) -> str:
    return _LOOKS[algorithm][0]


def line(algorithm: str) -> dict[str, Any]:
    """Keywords for `Axes.plot`."""
    shade, marker = _LOOKS[algorithm]
    on_top = 3 if algorithm == "optimal" else 2  # it often ties, and would be hidden
    return {"color": shade, "marker": marker, "ms": 4, "label": algorithm, "zorder": on_top}


def time_lines(axes: Axes, label: str, times: dict[int, dict[str, float]]) -> None:
    """A line for each algorithm, through its times at each x."""
    names = dict.fromkeys(name for found in times.values() for name in found)
    for name in names:
        points = [(x, found[name]) for x, found in times.items() if name in found]
        axes.loglog(*zip(*points, strict=True), **line(name))
    decades_along(axes.yaxis)
    doubling_along(axes, label)
    axes.set_ylabel("time (cycles, modelled)")
