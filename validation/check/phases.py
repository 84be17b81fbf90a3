"""Proving a schedule in phases, without listing it: each distinct task is checked only once.

That leaves two things to prove. Each phase must start from what the last one left, and the last
must leave the result. Between phases a PE holds one slice, whose words are all made of the same
PEs' contributions. So one fingerprint for each PE is enough to follow them.

The proof is of the phases. It trusts that listing their steps copies each task faithfully, and in
order; tests compare it with the checker of listed steps.
"""

from collections.abc import Sequence

import numpy as np

from waferfold.autogen.ir.phases import Lines, Phase
from waferfold.autogen.spec.collectives import Contract
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Bools, Ints
from waferfold.support.errors import CheckError, located
from waferfold.validation.check.schedule import Prints, check_schedule, fingerprints


def check_phases(phases: Sequence[Phase], grid: Grid, contract: Contract) -> None:
    """Raise CheckError unless the phases do what a contract of one group asks."""
    held, is_sum = contract.before.copy(), bool(np.all(contract.before == contract.before[0]))
    # Where nothing is summed, a word has one source, so its fingerprint need only count.
    prints = fingerprints(grid.size) + np.uint64(1) if is_sum else np.ones(grid.size, np.uint64)
    due = prints.sum() if is_sum else 1
    for phase in phases:
        with located(phase.label):
            taking_part = np.concatenate([each.pes.ravel() for each in phase.lines])
            _refuse(grid, np.bincount(taking_part) > 1, "is in two lines at once")
            for lines in phase.lines:
                members = np.arange(lines.pes.shape[1])[None]
                task = lines.task
                check_schedule(task.schedule, Contract(members, task.before, task.after))
                _follow(lines, grid, held, prints)
    _refuse(grid, _lacks(held, contract.after), "ends without its part of the result")
    _refuse(grid, _has_words(contract.after) & (prints != due), "ends with wrong contributions")


def _follow(lines: Lines, grid: Grid, held: Ints, prints: Prints) -> None:
    """Update each PE's slice and fingerprint, as the task's contract says."""
    before, after, pes = lines.task.before, lines.task.after, lines.pes
    shift = lines.offsets[:, None, None]
    _refuse(grid, _lacks(held[pes], before + shift), "starts without words that it needs", pes)
    # `changes` is [edge, line]: how much the summed fingerprint of the PEs that hold a word changes
    # at each edge of a slice.
    edges = np.unique(np.append(before, after))
    changes = np.zeros((edges.size, len(pes)), np.uint64)
    np.add.at(changes, np.searchsorted(edges, before[:, 0]), prints[pes].T)
    np.subtract.at(changes, np.searchsorted(edges, before[:, 1]), prints[pes].T)
    first, stop = np.searchsorted(edges, after).T
    changed = np.cumsum(changes != 0, axis=0)
    is_mixed = (changed[stop - 1] != changed[first]).T & _has_words(after)
    _refuse(grid, is_mixed, "ends with words that are made of different contributions", pes)
    held[pes], prints[pes] = after + shift, np.cumsum(changes, axis=0)[first].T


def _has_words(slices: Ints) -> Bools:
    return slices[..., 1] > slices[..., 0]


def _lacks(held: Ints, needed: Ints) -> Bools:
    outside = (needed[..., 0] < held[..., 0]) | (needed[..., 1] > held[..., 1])
    return _has_words(needed) & outside


def _refuse(grid: Grid, broken: Bools, problem: str, pes: Ints | None = None) -> None:
    if broken.any():
        pe = np.argmax(broken) if pes is None else pes[broken][0]
        raise CheckError(f"PE {grid.point(int(pe))} {problem}.")
