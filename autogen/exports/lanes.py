"""Steps drawn against time, with a *lane* for each PE. The space-time pictures are made of this."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from waferfold.autogen.ir.steps import (
    ACTION_NAMES,
    ADD,
    ADD_TO_FIFO,
    ADDS,
    DRAIN,
    FORWARD,
    KEEPS,
    RECEIVE,
    RECEIVES,
    RELAY,
    SEND,
    SENDS,
)
from waferfold.support.arrays import Ints, pooled
from waferfold.support.pictures import BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION

# An overview has no room for two ports a PE, so it has colours for both at once.
_BOTH, _BOTH_ADDING = 64, 65
_COLOURS = {
    SEND: ORANGE,
    RECEIVE: GREEN,
    ADD: BLUE,
    FORWARD: SKY,
    FORWARD | KEEPS: "#332288",
    RELAY: "#DDCC77",
    RELAY | KEEPS: "#999933",
    ADD_TO_FIFO: "#44AA99",
    DRAIN: "#882255",
    _BOTH: PURPLE,
    _BOTH_ADDING: VERMILION,
}
_NAMES = {**ACTION_NAMES, _BOTH: "send beside a receive", _BOTH_ADDING: "send beside an add"}

# Steps are drawn one by one up to this many PEs, and this many steps on a PE.
_MOST_PES, _MOST_STEPS = 64, 40
_CELLS = 250, 500  # an overview's cells down and across, so that each keeps a pixel or more
_MOST_STREAMS = 60  # the most streams that are drawn over an overview


@dataclass(frozen=True, eq=False)
class Lanes:
    """The steps of some PEs. `sender` indexes them, or is -1 where no stream is to be drawn."""

    pes: int
    place: Ints
    action: Ints
    began: Ints
    ended: Ints
    sender: Ints

    @property
    def is_crowded(self) -> bool:
        """Whether there are too many steps to draw one by one."""
        is_many = self.pes > _MOST_PES or np.bincount(self.place).max(initial=0) > _MOST_STEPS
        return bool(is_many and self.place.size)


def step_keys(shown: set[int]) -> list[Patch]:
    """Return a legend's keys for these actions, and for an overview's colour codes."""
    return [Patch(color=own, label=_NAMES[code]) for code, own in _COLOURS.items() if code in shown]


def draw_bars(axes: Axes, lanes: Lanes, pes: range, cycles: tuple[float, float]) -> None:
    """Draw a bar for each step. A PE's port in is the upper half of its lane, and out the lower."""
    seen = (lanes.place >= pes.start) & (lanes.place < pes.stop)
    seen &= (lanes.ended > cycles[0]) & (lanes.began < cycles[1])
    for action in np.unique(lanes.action[seen]).tolist():
        steps = np.flatnonzero(seen & (lanes.action == action))
        top, bottom = -0.4 if action & RECEIVES else 0.0, 0.4 if action & SENDS else 0.0
        x = np.column_stack([lanes.began[steps], lanes.ended[steps]])[:, [0, 1, 1, 0]]
        y = lanes.place[steps, None] + np.array([top, top, bottom, bottom])
        # White edges separate steps that touch, but would wipe out a thin bar.
        thin = x[:, 1] - x[:, 0] < (cycles[1] - cycles[0]) / 150
        bars = PolyCollection(
            list(np.stack([x, y], axis=-1)),
            facecolors=_COLOURS[action],
            edgecolors=np.where(thin, _COLOURS[action], "white").tolist(),
            linewidths=0.5,
            label=_NAMES[action],
        )
        axes.add_collection(bars)
    _streams(axes, lanes, np.flatnonzero((lanes.sender >= 0) & (seen | seen[lanes.sender])), 0.2)
    axes.set(xlim=cycles, ylim=(pes.stop - 0.4, pes.start - 0.6))


def draw_overview(axes: Axes, lanes: Lanes, cycles: int, where: str) -> set[int]:
    """Draw the steps as an image, since a ring has millions. Return the colour codes used."""
    across = min(cycles, _CELLS[1])
    start = lanes.began * across // cycles
    stop = np.maximum(lanes.ended * across // cycles, start + 1)
    codes = np.zeros((lanes.pes, across), np.int8)
    layers = {action: np.flatnonzero(lanes.action == action) for action in ACTION_NAMES}
    for code, steps in {**layers, _BOTH: _sends_beside_a_receive(lanes, cycles)}.items():
        changes = np.zeros((lanes.pes, across + 1), np.int32)
        np.add.at(changes, (lanes.place[steps], start[steps]), 1)
        np.add.at(changes, (lanes.place[steps], stop[steps]), -1)
        busy = changes.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0
        codes[busy] = np.where(codes[busy] & ADDS, _BOTH_ADDING, _BOTH) if code == _BOTH else code
    cells = pooled(codes.astype(np.int64), 0, _CELLS[0])
    palette = np.array([to_rgba(_COLOURS.get(code, "white")) for code in range(max(_COLOURS) + 1)])
    extent = (0, cycles, lanes.pes - 0.5, -0.5)
    axes.imshow(palette[cells], extent=extent, aspect="auto", interpolation="nearest")

    streams = np.flatnonzero(lanes.sender >= 0)
    if streams.size > _MOST_STREAMS:
        hops = np.abs(lanes.place[streams] - lanes.place[lanes.sender[streams]])
        # The longest streams show the tree's shape. Ties are broken at random, to spread the
        # streams over the picture.
        lot = np.random.default_rng(0).permutation(streams.size)
        where += f"\n{_MOST_STREAMS} of {streams.size:,} streams drawn, longest first"
        streams = streams[np.lexsort((lot, -hops))[:_MOST_STREAMS]]
    _streams(axes, lanes, streams, 0)
    axes.set(xlim=(0, 1.01 * cycles), ylim=(1.015 * lanes.pes - 0.5, -0.015 * lanes.pes - 0.5))
    axes.set_title(where, fontsize="medium")
    return set(np.unique(cells).tolist())


def _sends_beside_a_receive(lanes: Lanes, cycles: int) -> Ints:
    """The sends that share most of their time with a receive of the same PE."""
    # With the PEs' times laid end to end, one running total gives the time spent receiving.
    began, ended = (lanes.place * (cycles + 1) + time for time in (lanes.began, lanes.ended))
    sends, receives = np.flatnonzero(lanes.action & RECEIVES == 0), (lanes.action & SENDS) == 0
    if not receives.any():
        return sends[:0]
    times = np.sort(np.concatenate([began[receives], ended[receives]]))
    busy = np.concatenate([[0], np.cumsum(np.diff(times) * (np.arange(1, times.size) % 2))])
    shared = np.interp(ended[sends], times, busy) - np.interp(began[sends], times, busy)
    return np.asarray(sends[2 * shared > (ended - began)[sends]])


def _streams(axes: Axes, lanes: Lanes, receivers: Ints, port: float) -> None:
    """Draw a line from where each stream's first word is sent to where it is taken."""
    ends = np.column_stack([lanes.sender[receivers], receivers])
    points = np.stack([lanes.began[ends], lanes.place[ends] + np.array([port, -port])], axis=-1)
    width = 0.8 if port and receivers.size <= 40 else 0.4
    axes.add_collection(
        LineCollection(list(points), colors="0.15", linewidths=width, label="streams")
    )
