"""What crosses the links in a schedule: who sends to whom, and how many words."""

from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.analysis.timer import step_starts
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.links import legs, streams_on_links
from waferfold.autogen.ir.schedule import Copies, Schedule
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints, places_among_equals

_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))  # as in the axis of `streams_on_links`


@dataclass(frozen=True)
class SharedLink:
    """A link that the streams of several PEs cross. `cycles` is the lower bound that it sets."""

    source: Point
    target: Point
    senders: int
    words: int
    cycles: float


def words_on_links(task: Task) -> Ints:
    """Count the words on each link, as [direction, y, x]. A multicast crosses each link once."""
    stream, starts, ends = _legs(task, task.pairs[0])
    return streams_on_links(task.grid, starts, ends, weights=task.steps["words"][stream])


def senders_on_links(task: Task) -> Ints:
    """Count the PEs that send over each link, as [direction, y, x]."""
    _, starts, ends = _legs(task, task.steps["pe"][task.pairs[0]])
    return streams_on_links(task.grid, starts, ends)


def links_in_use(schedule: Schedule) -> int:
    """Count the directed links that any stream crosses."""
    used = np.zeros((len(_DIRECTIONS), schedule.grid.size), bool)
    for _, copies in schedule:
        for way, load in zip(used, words_on_links(copies.task), strict=True):
            way[copies.pes(schedule.grid, np.flatnonzero(load))] = True
    return int(used.sum())


def busiest_shared_link(schedule: Schedule, costs: Costs) -> SharedLink | None:
    """Return the link with the most words among those that several PEs of a task send over.

    One PE's streams take turns at its own port, so only a shared link can hold them up.
    """
    links = (_busiest_in(copies, schedule.grid, costs) for _, copies in schedule)
    return max(filter(None, links), key=lambda link: link.cycles, default=None)


def schedule_layers(schedule: Schedule, costs: Costs | None = None) -> list[Layer]:
    """Return the streams of each phase as layers, with its multicasts in a layer of their own.

    With `costs`, the streams of the first phase have the cycles at which they start.
    """
    layers = []
    for number, phase in enumerate(schedule.phases, 1):
        found: dict[str, list[Layer]] = {}
        for copies in phase.copies:
            for layer in _task_layers(copies.task, costs if number == 1 else None):
                found.setdefault(layer.label, []).append(layer.on(copies.pes(schedule.grid)))
        for own, each in found.items():
            label = f"{number}. {phase.label}" if phase.label else own
            if phase.label and len(found) > 1:
                label += f": {own}"
            layers.append(replace(Layer.merged(each), label=label))
    return layers


def _busiest_in(copies: Copies, grid: Grid, costs: Costs) -> SharedLink | None:
    task = copies.task
    senders = senders_on_links(task)
    if senders.max() < 2:
        return None
    words = words_on_links(task) * (senders > 1)
    direction, y, x = (int(at) for at in np.unravel_index(np.argmax(words), words.shape))
    east, south = _DIRECTIONS[direction]
    # The first word may start beside the link and the last may end beside it, so the bound counts
    # only one hop.
    least = costs.launch + costs.moving.span(words.max())
    least += costs.latency(np.unique(task.steps["words"]), 1).min()
    left, top = grid.point(copies.corners[0])
    ends = (left + x, top + y), (left + x + east, top + y + south)
    return SharedLink(*ends, int(senders[direction, y, x]), int(words.max()), float(least))


def _task_layers(task: Task, costs: Costs | None) -> list[Layer]:
    """Return layers that list each pair of sender and receiver once, and multicasts' links.

    With `costs`, each pair also has the cycle at which its first stream starts.
    """
    steps, (senders, receivers), layers = task.steps, task.pairs, []
    pe, size = steps["pe"].astype(np.int64), task.grid.size
    starts = None if costs is None else step_starts(task, costs)
    away = pe[senders] != pe[receivers]
    senders, targets = senders[away], pe[receivers[away]]
    any_target = np.zeros(steps.size, np.int64)
    any_target[senders] = targets
    multicast = np.isin(senders, senders[targets != any_target[senders]])
    for column_first, label in ((False, "streams"), (True, "streams that go column first")):
        own = np.flatnonzero(~multicast & (steps["column_first"][senders] == column_first))
        first = own[np.unique(targets[own] * size + pe[senders[own]], return_index=True)[1]]
        first = first[np.lexsort((first, targets[first]))]
        ends = pe[senders[first]], targets[first], places_among_equals(targets[first])
        cycles = None if starts is None else starts[senders[first]]
        layers.append(Layer(label, *ends, cycles, column_first))
    layers.append(_multicast_layer(task, senders[multicast]))
    return [layer for layer in layers if layer.sources.size]


def _multicast_layer(task: Task, senders: Ints) -> Layer:
    """Show each link of a multicast as a stream: an arrow to every receiver would hide the rest."""
    grid = task.grid
    stream, starts, ends = _legs(task, task.pairs[0])
    own = np.isin(stream, senders)
    direction, sources = np.nonzero(streams_on_links(grid, starts[own], ends[own]).reshape(4, -1))
    targets = sources + np.array([1, -1, grid.width, -grid.width])[direction]
    return Layer("the links of multicasts", sources, targets, np.zeros_like(sources))


def _legs(task: Task, owners: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the streams' straight legs. `owners` has an entry for each of `task.pairs`."""
    steps, (senders, receivers) = task.steps, task.pairs
    pe, turns = steps["pe"].astype(np.int64), steps["column_first"][senders] > 0
    return legs(task.grid, owners, pe[senders], pe[receivers], turns)
