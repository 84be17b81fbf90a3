"""A schedule that was laid out for a long vector, *scaled* to a shorter one.

Each edge between two slices moves to the same share of the shorter vector. Every word still lands
where it left, so the scaled schedule is right if the first is, and takes the same routes. That
holds while no slice shrinks to nothing, and if no filter counts the words.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from waferfold.autogen.ir.schedule import Copies, Phase, Schedule
from waferfold.autogen.ir.steps import GIVES, Steps, slice_ends
from waferfold.autogen.ir.task import Task
from waferfold.autogen.ir.windows import places
from waferfold.support.arrays import Ints, distinct_rows

# The code multiplies by the ratio of the lengths, which it holds in so many bits of fraction.
SCALE_BITS = 15


def scaled_edges(edges: ArrayLike, longest: int, words: int) -> Ints:
    """Return where some edges of a vector of `longest` words lie in one of `words`.

    >>> scaled_edges([0, 4, 7, 10], 10, 5).tolist()
    [0, 2, 3, 5]
    """
    return np.asarray(edges, np.int64) * -(-(words << SCALE_BITS) // longest) >> SCALE_BITS


def least_words(schedule: Schedule) -> int:
    """Return the shortest vector in which each of the schedule's slices still has a word."""
    return -(-schedule.words // min(int(task.steps["words"].min()) for task in schedule.tasks))


def unhidden_cycles(schedule: Schedule, work: int) -> int:
    """Return the cycles that the busiest PE spends on scaling beyond those that its words hide.

    A step's `work` is done while the words of the one before move. Where a PE sends as it receives,
    those words must hide the work of two.
    """

    def most(task: Task) -> float:
        hidden = task.steps["words"] / (1 + task.has_two_at_once)
        return float(np.bincount(task.steps["pe"], (work - hidden).clip(0)).max())

    return round(sum(max(most(each.task) for each in phase.copies) for phase in schedule.phases))


def scaled_phases(phases: Sequence[Phase], longest: int, words: int) -> list[Phase]:
    return [
        replace(phase, copies=[new for old in phase.copies for new in _scaled(old, longest, words)])
        for phase in phases
    ]


def _scaled(copies: Copies, longest: int, words: int) -> list[Copies]:
    """Copies at other offsets may round their edges differently, and so become several tasks."""
    task, steps = copies.task, copies.task.steps
    low, high = slice_ends(steps)
    begins = _window_begins(steps)
    edges, index = np.unique(
        np.concatenate([low, high, begins[1], [task.words]]), return_inverse=True
    )
    offsets, of_copy = np.unique(copies.offsets, return_inverse=True)
    moved = scaled_edges(offsets, longest, words)
    patterns = scaled_edges(np.add.outer(offsets, edges), longest, words) - moved[:, None]
    firsts, which = distinct_rows(patterns)
    found = []
    for number, pattern in enumerate(patterns[firsts]):
        (low, high, at), own = pattern[index[:-1]].reshape(3, -1), steps.copy()
        own["offset"], own["words"] = np.where(steps["stride"] < 0, high - 1, low), high - low
        if steps["skip"].any():
            send, place = begins[0], places(own)
            within = np.where(steps["stride"][send] < 0, high[send] - at, at - low[send])
            own["skip"] = (place[send] - place[steps["sender"]] + within) * (steps["skip"] > 0)
        among = which[of_copy] == number
        shorter = Task(task.grid, int(pattern[index[-1]]), own)
        found.append(Copies(shorter, copies.corners[among], moved[of_copy][among], copies.fused))
    return found


def _window_begins(steps: Steps) -> tuple[Ints, Ints]:
    """For each receive that skips words: the send in which its window begins, and at which edge."""
    place, (low, high) = places(steps), slice_ends(steps)
    givers = np.flatnonzero(steps["action"] & GIVES)
    givers, first = givers[np.argsort(place[givers])], place[steps["sender"]] + steps["skip"]
    send = givers[np.searchsorted(place[givers], first, "right") - 1]
    within = first - place[send]
    edge = np.where(steps["stride"][send] < 0, high[send] - within, low[send] + within)
    return send, edge * (steps["skip"] > 0)
