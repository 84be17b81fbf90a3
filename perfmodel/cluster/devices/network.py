"""Collectives between devices, by the five-term model in seconds.

A *level* of the network is a dimension of a mesh or torus, or a switched tier, so one search serves
both. Each level runs either a ring, after which a device carries only its share of the bytes to the
outer levels, or a tree, after which it carries them all. An innermost switch that can add is a
third choice, which leaves a share as a ring does. One ring through all the devices is also tried,
and so is NCCL's way between nodes whose switches add, in which the levels work at the same time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from waferfold.perfmodel.machine.device_cluster import DeviceCluster


@dataclass(frozen=True)
class Span:
    """The part of one level that a group uses. A torus that is not used whole is a mesh."""

    topology: str
    members: int
    bytes_per_second: float
    hop_seconds: float
    in_switch_bytes_per_second: float = 0.0  # 0 where the switch cannot add


@dataclass(frozen=True, order=True)
class Allreduce:
    """Modelled seconds, and the algorithm in words."""

    seconds: float
    algorithm: str


def spans(machine: DeviceCluster, members: int, stride: int = 1) -> list[Span]:
    """Return the part of each level that a group of every `stride`-th device uses.

    The count of members is rounded up to fill a box. A switched tier is filled before the next is
    used, and a mesh is filled as a near-cube, with sides that divide the count if possible.
    """
    found = []
    for index, level in enumerate(machine.network):
        room, beyond = max(1, level.size // stride), machine.network[index + 1 :]
        stride = max(1, stride // level.size)
        here = min(members, room)
        if level.topology != "switch":
            sides = 1 + sum(outer.topology != "switch" for outer in beyond)
            least = -(-members // math.prod(outer.size for outer in beyond))
            side = max(least, math.ceil(round(members ** (1 / sides), 9)))
            exact = (n for n in range(side, min(here + 1, 2 * side)) if members % n == 0)
            here = min(here, next(exact, side))
        members = -(-members // here)
        if here > 1:
            cut = level.topology == "torus" and here < level.size
            share = machine.outer_link_efficiency if index else machine.link_efficiency
            rate = level.bytes_per_second * share
            adds = index == 0 and level.topology == "switch"
            in_switch = level.bytes_per_second * (machine.in_switch_efficiency or 0) * adds
            topology = "mesh" if cut else level.topology
            found.append(Span(topology, here, rate, level.hop_seconds, in_switch))
    return found


def allreduce_options(
    machine: DeviceCluster, members: int, size: float, stride: int = 1
) -> list[Allreduce]:
    """Return every algorithm's time for `size` bytes on each member, fastest first."""
    used = spans(machine, members, stride)
    if not used:
        return [Allreduce(0.0, "none")]
    partial: list[tuple[float, list[str], float]] = [(machine.launch_seconds, [], size)]
    for span in used:
        ways = [("ring", _ring, span.members), ("tree", _tree, 1)]
        if span.in_switch_bytes_per_second:
            ways.append(("in the switch", _in_switch, span.members))
        partial = [
            (seconds + cost(machine, span, left), [*names, name], left / parts)
            for seconds, names, left in partial
            for name, cost, parts in ways
        ]
    by = "tier" if any(span.topology == "switch" for span in used) else "dimension"
    lead = f"{by} by {by}: " if len(used) > 1 else ""
    options = [Allreduce(seconds, lead + ", ".join(names)) for seconds, names, _ in partial]
    if len(used) > 1:
        options.append(Allreduce(machine.launch_seconds + _one_ring(machine, used, size), "ring"))
        if used[0].in_switch_bytes_per_second:
            seconds = machine.launch_seconds + _in_switch_and_trees(machine, used, size)
            options.append(Allreduce(seconds, "in the switch and by tree, at once"))
    return sorted(options)


def allreduce(machine: DeviceCluster, members: int, size: float, stride: int = 1) -> Allreduce:
    """Return the fastest of `allreduce_options`."""
    return allreduce_options(machine, members, size, stride)[0]


def gather_seconds(machine: DeviceCluster, members: int, size: float, stride: int = 1) -> float:
    """Time an allgather or a reduce-scatter of `size` bytes in all, as half of `_one_ring`."""
    used = spans(machine, members, stride)
    return machine.launch_seconds + _one_ring(machine, used, size) / 2 if used else 0.0


def message_seconds(machine: DeviceCluster, members: int, size: float, stride: int = 1) -> float:
    """Time a message from each member to the next, all at once. The slowest level sets the pace."""
    hops = (_pattern_seconds(machine, span, 1, 1, size) for span in spans(machine, members, stride))
    return machine.launch_seconds + max(hops, default=0.0)


def all_to_all_seconds(machine: DeviceCluster, members: int, size: float, copies: int) -> float:
    """Time an exchange in which each member sends each of its `size` bytes to `copies` members.

    Those are drawn evenly. A byte goes to another node only once, and is copied within it, as in
    DeepEP. The levels work at the same time, so the slowest sets the pace.
    """
    used, slowest = spans(machine, members), 0.0
    places = math.prod(span.members for span in used)
    for span in used:
        n, reached = span.members, places * (1 - (1 - 1 / places) ** copies)
        # The busiest link of a line is in its middle, and carries a quarter of all that is sent.
        share = {"switch": (n - 1) / n, "mesh": n / 4, "torus": n / 8}[span.topology]
        hops = 1 if span.topology == "switch" else n // 2
        slowest = max(slowest, _pattern_seconds(machine, span, 1, hops, size * reached * share))
        places //= n
    return machine.launch_seconds + slowest if used else 0.0


def _pattern_seconds(
    machine: DeviceCluster, span: Span, depth: int, hops: int, load: float
) -> float:
    """Time a pattern whose busiest link carries `load` bytes.

    No average over links can exceed that load, so it serves for the energy term too. The five-term
    model's maximum is then always its second argument.
    """
    return depth * machine.step_seconds + (hops * span.hop_seconds + load / span.bytes_per_second)


def _ring(machine: DeviceCluster, span: Span, size: float) -> float:
    """Time a ring allreduce.

    A torus sends half the bytes each way round. A mesh folds the ring, at two hops a step.
    """
    n, rounds = span.members, 2 * (span.members - 1)
    hops = max(rounds, 4 * n - 7) if span.topology == "mesh" else rounds
    ways = 2 if span.topology == "torus" else 1
    return _pattern_seconds(machine, span, rounds, hops, size * rounds / n / ways)


def _tree(machine: DeviceCluster, span: Span, size: float) -> float:
    """Time an allreduce that goes up a tree and down again.

    Through a switch, two binary trees take half the bytes each, so a device receives them twice.
    A pair has no inner member, and receives them once.
    Along a line, a binomial tree meets in the middle, and its root receives them once a level.
    """
    levels = (span.members - 1).bit_length()
    if span.topology == "switch":
        return _pattern_seconds(machine, span, 2 * levels, 2 * levels, min(2, levels) * size)
    return _pattern_seconds(machine, span, 2 * levels, 2 * (span.members // 2), (levels + 1) * size)


def _in_switch(machine: DeviceCluster, span: Span, size: float) -> float:
    """Time an allreduce in which the switch does the adding.

    Each device sends its bytes once, and its share of the sum once more. No measured run shows a
    lower latency than a ring's, so it is charged a ring's steps.
    """
    steps, rate = 2 * (span.members - 1), span.in_switch_bytes_per_second
    load = size + size / span.members
    return _pattern_seconds(machine, replace(span, bytes_per_second=rate), steps, steps, load)


def _in_switch_and_trees(machine: DeviceCluster, used: Sequence[Span], size: float) -> float:
    """Time NCCL's NVLSTree: each node's switch adds, and trees between the nodes sum the shares.

    The bytes go in pieces, so that one piece is on the trees while the next is in the switch. More
    pieces hide more of the quicker levels behind the slowest, but each pays every step again.
    """

    def levels(size: float) -> list[float]:
        trees = (_tree(machine, span, size / used[0].members) for span in used[1:])
        return [_in_switch(machine, used[0], size), *trees]

    steps = sum(levels(0))
    transfers = [whole - empty for whole, empty in zip(levels(size), levels(0), strict=True)]
    slowest = max(transfers)
    others = sum(transfers) - slowest
    if not steps:
        return slowest
    pieces = max(1, round(math.sqrt(others / steps)))
    return pieces * steps + slowest + others / pieces


def _one_ring(machine: DeviceCluster, used: Sequence[Span], size: float) -> float:
    """Time an allreduce by one ring through all the devices.

    Between switched nodes there is a ring for each port, so a node's ports share the traffic.
    """
    members, inner, rates, hops = math.prod(span.members for span in used), 1, [], 0.0
    for span in used:
        rates.append(span.bytes_per_second * (inner if span.topology == "switch" else 1))
        hops += span.hop_seconds * (span.members - 1) / (inner * span.members)
        inner *= span.members
    mean_hop = hops * members / (members - 1)
    return _ring(machine, Span("switch", members, min(rates), mean_hop), size)
