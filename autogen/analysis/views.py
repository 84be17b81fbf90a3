"""What follows from any schedule: its time, its five terms and who sends to whom."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.cells import cells_of
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.links import legs, streams_on_links
from waferfold.autogen.ir.steps import ADDS, GIVES, KEEPS, RECEIVES, SEND, SENDS, TAKES
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints, places_among_equals
from waferfold.support.jit import kernel

_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))  # as in the axis of `streams_on_links`


@dataclass(frozen=True)
class SharedLink:
    """A link that the streams of several PEs cross. `cycles` is the lower bound that it sets."""

    source: Point
    target: Point
    senders: int
    words: int
    cycles: float


def words_on_links(schedule: Task) -> Ints:
    """Count the words on each link, as [direction, y, x]. A multicast crosses each link once."""
    stream, starts, ends = _legs(schedule, schedule.pairs[0])
    return streams_on_links(schedule.grid, starts, ends, weights=schedule.steps["words"][stream])


def senders_on_links(schedule: Task) -> Ints:
    """Count the PEs that send over each link, as [direction, y, x]."""
    _, starts, ends = _legs(schedule, schedule.steps["pe"][schedule.pairs[0]])
    return streams_on_links(schedule.grid, starts, ends)


def busiest_shared_link(schedule: Task, costs: Costs) -> SharedLink | None:
    """Return the link with the most words among those that several PEs send over, or None.

    One PE's streams take turns at its own port, so only a shared link can hold them up.
    """
    senders = senders_on_links(schedule)
    if senders.max() < 2:
        return None
    words = words_on_links(schedule) * (senders > 1)
    direction, y, x = (int(at) for at in np.unravel_index(np.argmax(words), words.shape))
    east, south = _DIRECTIONS[direction]
    # The first word may start beside the link and the last may end beside it, so the bound counts
    # only one hop.
    least = costs.launch + words.max() + costs.latency(np.unique(schedule.steps["words"]), 1).min()
    ends = (x, y), (x + east, y + south)
    return SharedLink(*ends, int(senders[direction, y, x]), int(words.max()), float(least))


def schedule_cycles(schedule: Task, costs: Costs, starts: Floats | None = None) -> float:
    """Return the cycles under exact timing, or those that the busiest link needs if more."""
    link = busiest_shared_link(schedule, costs)
    if starts is None:
        return max(schedule.cycles(costs), link.cycles if link else 0)
    timed = costs.launch + schedule.times(costs, starts[None])[1][0]
    return float(max(timed, starts.min() + link.cycles if link else 0))


def holds_up_senders(schedule: Task, costs: Costs) -> bool:
    """Whether the schedule takes longer if no send can begin until its receivers are ready.

    Exact timing lets a sender finish and move on, though the fabric holds only a few of its words.
    """
    steps, (order, transfer) = schedule.steps, schedule.transfers
    senders, words = steps["sender"].astype(np.int64), steps["words"].astype(np.int64)
    starts = _starts_without_stalls.sized(2 * steps.size)(
        order, transfer, senders, schedule.waits, schedule.latencies(costs), costs.step(words)
    )
    return bool(costs.launch + np.max(starts + words) > schedule.cycles(costs) + 1e-6)


def schedule_terms(schedule: Task, costs: Costs) -> FiveTerms:
    """Return the schedule's cost under the five-term model."""
    return terms_with_chain(schedule, costs, longest_chain(schedule))


def terms_with_chain(schedule: Task, costs: Costs, chain: tuple[int, int]) -> FiveTerms:
    """Return the five terms, given the depth and the distance as `chain`."""
    steps, load = schedule.steps, words_on_links(schedule)
    at_ports = (steps["words"] * (steps["action"] & port > 0) for port in (RECEIVES, SENDS))
    contention = max(int(np.bincount(steps["pe"], words).max()) for words in at_ports)
    links = int(np.count_nonzero(load))
    return costs.terms(schedule.words, *chain, int(load.sum()), contention, links)


def longest_chain(schedule: Task) -> tuple[int, int]:
    """Return the depth and the distance: the most sends, and hops, on a chain of dependent sends.

    A send depends on the steps that wrote the words that it sends.
    """
    parts = schedule.parts
    steps, cells = parts.steps, cells_of(parts)
    pe, action, senders = (steps[name].astype(np.int64) for name in ("pe", "action", "sender"))
    writers = np.full((parts.grid.size, cells.count), -1, np.int32)
    return _longest_chains.sized(3 * cells.total)(
        parts.transfers[0], pe, action, senders, parts.hops, cells.spans, cells.homes, writers
    )


def schedule_layers(schedule: Task, costs: Costs | None) -> list[Layer]:
    """Return layers that list each pair of sender and receiver once, and multicasts' links.

    With `costs`, each pair also has the cycle at which its first stream starts.
    """
    steps, (senders, receivers), layers = schedule.steps, schedule.pairs, []
    pe, size = steps["pe"].astype(np.int64), schedule.grid.size
    starts = None if costs is None else schedule.start_cycles(costs)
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
    layers.append(_multicast_layer(schedule, senders[multicast]))
    return [layer for layer in layers if layer.sources.size]


def _multicast_layer(schedule: Task, senders: Ints) -> Layer:
    """Show each link of a multicast as a stream: an arrow to every receiver would hide the rest."""
    grid = schedule.grid
    stream, starts, ends = _legs(schedule, schedule.pairs[0])
    own = np.isin(stream, senders)
    direction, sources = np.nonzero(streams_on_links(grid, starts[own], ends[own]).reshape(4, -1))
    targets = sources + np.array([1, -1, grid.width, -grid.width])[direction]
    return Layer("the links of multicasts", sources, targets, np.zeros_like(sources))


def _legs(schedule: Task, owners: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the streams' straight legs. `owners` has an entry for each of `schedule.pairs`."""
    steps, (senders, receivers) = schedule.steps, schedule.pairs
    pe, turns = steps["pe"].astype(np.int64), steps["column_first"][senders] > 0
    return legs(schedule.grid, owners, pe[senders], pe[receivers], turns)


@kernel
def _longest_chains(
    order: Ints,
    pe: Ints,
    action: Ints,
    senders: Ints,
    hops: Ints,
    spans: Ints,
    homes: Ints,
    writers: NDArray[np.int32],
) -> tuple[int, int]:
    """The most sends, and the most hops, on a chain of sends that each depend on the last."""
    depth, distance = np.zeros(pe.size, np.int64), np.zeros(pe.size, np.int64)
    for step in order:
        does = action[step]
        if does & TAKES:
            depth[step] = depth[senders[step]] + (does & RECEIVES > 0)
            distance[step] = distance[senders[step]] + hops[step]
        for cell in range(spans[step, 0], spans[step, 1], spans[step, 2]):
            writer = writers[pe[step], homes[cell]]
            if writer >= 0 and (does == SEND or does & ADDS):
                depth[step] = max(depth[step], depth[writer])
                distance[step] = max(distance[step], distance[writer])
            if does & KEEPS or not does & GIVES:
                writers[pe[step], homes[cell]] = step
    return int(depth.max()), int(distance.max())


@kernel
def _starts_without_stalls(
    order: Ints, transfer: Ints, senders: Ints, waits: Ints, latency: Floats, step: Floats
) -> Floats:
    """When each step starts, if a transfer sets out only once none of its steps would stall it."""
    lag, sets_out = np.zeros(order.size), np.zeros(order.size)
    for at in order:
        if senders[at] >= 0:
            lag[at] = lag[senders[at]] + latency[at]
        for awaited in waits[at]:
            if awaited >= 0:
                free = sets_out[transfer[awaited]] + lag[awaited] + step[awaited]
                sets_out[transfer[at]] = max(sets_out[transfer[at]], free - lag[at])
    return sets_out[transfer] + lag
