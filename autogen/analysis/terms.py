"""A schedule's cost under the five-term model. As in the paper, phases are costed apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.analysis.traffic import links_in_use, words_on_links
from waferfold.autogen.ir.cells import cells_of
from waferfold.autogen.ir.schedule import Phase, Schedule
from waferfold.autogen.ir.steps import ADDS, GIVES, KEEPS, RECEIVES, SEND, SENDS, TAKES
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Ints
from waferfold.support.jit import kernel


def schedule_terms(schedule: Schedule, costs: Costs) -> FiveTerms:
    phases = [_phase_terms(phase, costs) for phase in schedule.phases]
    return phases[0] if len(phases) == 1 else summed_terms(phases, links_in_use(schedule))


def task_terms(task: Task, costs: Costs) -> FiveTerms:
    steps, load = task.steps, words_on_links(task)
    at_ports = (steps["words"] * (steps["action"] & port > 0) for port in (RECEIVES, SENDS))
    contention = max(int(np.bincount(steps["pe"], words).max()) for words in at_ports)
    chain, links = task.chain or longest_chain(task), int(np.count_nonzero(load))
    return costs.terms(task.words, *chain, int(load.sum()), contention, links)


def summed_terms(terms: Sequence[FiveTerms], links: int) -> FiveTerms:
    """Return the terms of some work that is done in turn, on so many links in all."""
    return FiveTerms(
        depth=sum(each.depth for each in terms),
        distance=sum(each.distance for each in terms),
        energy=sum(each.energy for each in terms),
        contention=sum(each.contention for each in terms),
        links=links,
        cycles=sum(each.cycles for each in terms),
    )


def side_by_side(terms: Sequence[FiveTerms], copies: Sequence[int]) -> FiveTerms:
    """The terms of copies that work at once. Energy and links add up, and the rest are maxima."""
    return FiveTerms(
        depth=max(each.depth for each in terms),
        distance=max(each.distance for each in terms),
        energy=int(np.dot(copies, [each.energy for each in terms])),
        contention=max(each.contention for each in terms),
        links=int(np.dot(copies, [each.links for each in terms])),
        cycles=max(each.cycles for each in terms),
    )


def _phase_terms(phase: Phase, costs: Costs) -> FiveTerms:
    tasks, counts = [each.task for each in phase.copies], [len(c.corners) for c in phase.copies]
    own = side_by_side([task_terms(task, costs) for task in tasks], counts)
    words = max(task.words for task in tasks)
    return costs.terms(words, own.depth, own.distance, own.energy, own.contention, own.links)


def longest_chain(task: Task) -> tuple[int, int]:
    """Return the depth and the distance: the most sends, and hops, on a chain of dependent sends.

    A send depends on the steps that wrote the words that it sends.
    """
    segments = task.segments
    steps, cells = segments.steps, cells_of(segments)
    pe, action, senders = (steps[name].astype(np.int64) for name in ("pe", "action", "sender"))
    pe = np.searchsorted(segments.members, pe)
    writers = np.full((segments.members.size, cells.count), -1, np.int32)
    return _longest_chains.sized(3 * cells.total)(
        segments.transfers[0], pe, action, senders, segments.hops, cells.spans, cells.homes, writers
    )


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
