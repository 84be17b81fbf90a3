"""A critical path, drawn over the steps of the PEs that it passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from waferfold.autogen.analysis.critical_path import CAUSES, Leg
from waferfold.autogen.analysis.passes import Pass
from waferfold.autogen.exports.lanes import Lanes, draw_bars, draw_overview, step_keys
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints
from waferfold.support.pictures import X_LABEL, Y_LABEL, count_along, plain_style, titled
from waferfold.support.report import number

# Steps have the bright colours, so the causes take others.
_COLOURS = dict(
    zip(CAUSES, ("#BBBBBB", "#CC3311", "#117733", "#EE99AA", "#222255", "#FFF1A8"), strict=True)
)
_STRIP = 0.35  # inches


@plain_style()
def path_picture(
    grid: Grid, passes: Sequence[Pass], path: Sequence[Leg], parts: Mapping[str, float], title: str
) -> Figure:
    """Above is a strip of the path's causes. Below is the path itself, with a lane for each PE."""
    pes, cycles = _pes_to_show(grid, path), max(path[-1].ended, 1)
    lane_of = np.full(grid.size, -1)
    lane_of[pes] = np.arange(pes.size)
    lanes = _lanes(passes, lane_of)
    height = float(np.clip(1.5 + 0.2 * pes.size, 2.4, 6))
    picture = titled(title, 10, height + 2)
    strip, axes = picture.subplots(2, sharex=True, height_ratios=[_STRIP, height])
    if lanes.is_crowded:
        shown = draw_overview(axes, lanes, int(max(cycles, lanes.ended.max())), "")
    else:
        draw_bars(axes, lanes, range(pes.size), (0, 1.01 * cycles))
        shown = set(lanes.action.tolist())
    keys: list[Patch | Line2D] = [*step_keys(shown), _draw_path(axes, path, lane_of)]
    _draw_causes(strip, path, parts)
    axes.set(xlabel="time (cycles, modelled)", xlim=(0, 1.01 * cycles))
    count_along(axes.xaxis, 8)
    _name_lanes(axes, grid, pes)
    picture.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    return picture


def _pes_to_show(grid: Grid, path: Sequence[Leg]) -> Ints:
    """Return the whole of a line, or the PEs of a rectangle in the order that the path has them."""
    if grid.is_line:
        return np.arange(grid.size)
    return np.array(list(dict.fromkeys(pe for leg in path for pe in (leg.source, leg.target))))


def _lanes(passes: Sequence[Pass], lane_of: Ints) -> Lanes:
    whole = (own if own.for_all else replace(own, for_all=True) for own in passes)
    found = [steps for own in whole for steps in own.steps_on(lane_of >= 0)]
    pe, action, began, ended = (
        np.rint(np.concatenate(each)).astype(np.int64) for each in zip(*found, strict=True)
    )
    return Lanes(int(lane_of.max()) + 1, lane_of[pe], action, began, ended, np.full(pe.size, -1))


def _draw_path(axes: Axes, path: Sequence[Leg], lane_of: Ints) -> Line2D:
    cycles = [cycle for leg in path for cycle in (leg.began, leg.ended)]
    lanes = lane_of[[pe for leg in path for pe in (leg.source, leg.target)]]
    halo = [patheffects.withStroke(linewidth=3.2, foreground="white")]
    return axes.plot(cycles, lanes, color="black", path_effects=halo, label="critical path")[0]


def _draw_causes(strip: Axes, path: Sequence[Leg], parts: Mapping[str, float]) -> None:
    for cause, colour in _COLOURS.items():
        spans = [(leg.began, leg.ended - leg.began) for leg in path if leg.cause == cause]
        label = f"{cause} {number(parts[cause])}"
        strip.broken_barh(spans, (0, 1), facecolors=colour, linewidth=0, label=label)
    strip.set(yticks=[], ylim=(0, 1))
    strip.set_ylabel("cause", rotation=0, ha="right", va="center")
    strip.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(CAUSES), frameon=False)


def _name_lanes(axes: Axes, grid: Grid, pes: Ints) -> None:
    if grid.is_line:
        axes.set_ylabel(X_LABEL if grid.height == 1 else Y_LABEL)
        count_along(axes.yaxis, 10)
        return
    ticks = MaxNLocator(20, integer=True, min_n_ticks=1).tick_values(0, pes.size - 1)
    lanes = sorted({int(tick) for tick in ticks if 0 <= tick < pes.size})
    axes.set_yticks(lanes, [str(grid.point(pes[lane])) for lane in lanes])
    axes.set_ylabel("the PEs on the path, as (x, y)")
