"""A sample of a recipe's schedule: far fewer steps, which need the same resources.

Routing a whole wafer takes seconds, yet most of its PEs do just what thousands of others do. So a
*thinned* sample has the streams of only a few PEs of each kind.
"""

import numpy as np

from waferfold.autogen.algorithms.patch import patch_of
from waferfold.autogen.algorithms.recipe import Recipe, joined
from waferfold.autogen.ir.phases import Phase
from waferfold.autogen.ir.steps import ADDS, RECEIVES, SENDS, Steps, previous_on_port
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Bools, Ints
from waferfold.support.jit import kernel

# On a grid of up to this many PEs, a sample has them all.
MOST_PES_UNTHINNED = 4096
_PES_OF_A_KIND = 4  # from each end of the grid
_CHANNEL_BITS = 8  # a phase has at most four channels, each way


def is_thinned(recipe: Recipe, words: int) -> bool:
    has_kinds = any(stage.is_regular for stage in recipe.stages) or bool(recipe.phases(words))
    return recipe.grid.size > MOST_PES_UNTHINNED and has_kinds


def sample_schedule(request: Request, recipe: Recipe, thin: bool = True) -> Task:
    """Return a sample of the schedule of one group of PEs.

    With `thin` False, it leaves out only repeated rounds, and the PEs that a patch stands for (see
    `algorithms/patch.py`).
    """
    recipe = patch_of(request, recipe).recipe
    grid, thin = recipe.grid, thin and is_thinned(recipe, request.words)
    if thin and (phases := recipe.phases(request.words)):
        kept = _few_lines(grid, phases)
        steps = joined(grid, [phase.within(kept).steps() for phase in phases])
        return Task(grid, request.words, steps)
    parts = [stage.sample_steps(request.words) for stage in recipe.stages]
    if thin:
        kinds = [_kinds(grid, part, stage) for stage, part in enumerate(parts)]
        chosen = _few_of_each_kind(np.sum(kinds, axis=0))
        parts = [
            _streams_of(chosen, part) if stage.is_regular else part
            for stage, part in zip(recipe.stages, parts, strict=True)
        ]
        grid, parts = _without_idle_lines(grid, parts)
    return Task(grid, request.words, joined(grid, parts), request.output_words)


def _few_lines(grid: Grid, phases: list[Phase]) -> Bools:
    """Choose a few rows and columns that cross at a PE of every kind, and return their PEs."""
    kinds = np.zeros(grid.size, np.int64)
    for number, phase in enumerate(phases):
        for lines in phase.lines:
            kinds[lines.pes] += _channels_used(lines.task.schedule) << _CHANNEL_BITS * number
    on_grid = kinds.reshape(grid.height, grid.width)
    rows, columns = np.zeros(grid.height, bool), np.zeros(grid.width, bool)
    for kind, pe in zip(*np.unique(kinds, return_index=True), strict=True):
        if kind not in on_grid[np.ix_(rows, columns)]:
            rows[pe // grid.width] = columns[pe % grid.width] = True
    return np.logical_or.outer(rows, columns).ravel()


def _channels_used(task: Task) -> Ints:
    """For each PE of a line, a bit for each channel that it receives on, and each it sends on."""
    steps, used = task.steps, np.zeros(task.grid.size, np.int64)
    senders, receivers = task.pairs
    bits = 1 << steps["channel"][senders]
    np.bitwise_or.at(used, steps["pe"][receivers], bits)
    np.bitwise_or.at(used, steps["pe"][senders], bits << _CHANNEL_BITS // 2)
    return used


def _without_idle_lines(grid: Grid, parts: list[Steps]) -> tuple[Grid, list[Steps]]:
    """Drop the rows and columns that have no step, whose routers only pass words straight on."""
    y, x = np.divmod(np.concatenate([part["pe"] for part in parts]), grid.width)
    rows, columns, moved = np.unique(y), np.unique(x), [part.copy() for part in parts]
    for part in moved:
        y, x = np.divmod(part["pe"], grid.width)
        part["pe"] = np.searchsorted(rows, y) * columns.size + np.searchsorted(columns, x)
    return Grid(columns.size, rows.size), moved


def _kinds(grid: Grid, steps: Steps, stage: int) -> Ints:
    """Return a number for each PE, equal for PEs whose steps do the same on the same channels.

    Each kind of step has a random number, and a PE's is the sum of its steps'.
    """
    senders, channels = steps["sender"], steps["channel"] + 1
    action = steps["action"]
    taken, given = channels[senders] * (senders >= 0), channels * (action & SENDS)
    kinds = (taken * 32 + given) % 1024 * 16 + action
    numbers = np.random.default_rng(stage).integers(2**30, size=1024 * 16)
    return np.bincount(steps["pe"], numbers[kinds], grid.size).astype(np.int64)


def _few_of_each_kind(kinds: Ints) -> Bools:
    order = np.argsort(kinds, kind="stable")
    edges = np.flatnonzero(np.diff(kinds[order], prepend=-1, append=-1))
    near = edges[:, None] + np.arange(-_PES_OF_A_KIND, _PES_OF_A_KIND)
    chosen = np.zeros(kinds.size, bool)
    chosen[order[near.clip(0, kinds.size - 1)]] = True
    return chosen


def _streams_of(chosen: Bools, steps: Steps) -> Steps:
    """Keep only the streams to the chosen PEs, and the onward streams that keep those in order.

    A step that both receives and sends loses the half whose stream is dropped.
    """
    senders, pe = steps["sender"], steps["pe"]
    unicast = (senders >= 0) & (np.bincount(senders + 1)[senders + 1] == 1)
    onward = np.full(chosen.size, -1)
    onward[pe[senders[unicast]]] = pe[unicast]
    downstream = _reached.sized(chosen.size // 64)(np.flatnonzero(chosen), onward)
    receives = (senders >= 0) & (chosen[pe] | (unicast & downstream[pe[senders]]))
    sends = np.zeros(steps.size, bool)
    sends[senders[receives]] = True
    stays = np.flatnonzero(sends | receives)
    new_index = np.full(steps.size + 1, -1)  # the extra entry maps an index of -1 to -1
    new_index[stays] = np.arange(stays.size)
    kept = steps[stays]
    # A step that no longer receives must still wait for its PE's earlier receives.
    kept["after"] = np.maximum(new_index[kept["after"]], previous_on_port(kept, RECEIVES))
    kept["action"] &= SENDS * sends[stays] | (RECEIVES | ADDS) * receives[stays]
    kept["sender"] = np.where(receives[stays], new_index[kept["sender"]], -1)
    return kept


@kernel
def _reached(starts: Ints, onward: Ints) -> Bools:
    reached = np.zeros(onward.size, np.bool_)
    for pe in starts:
        while pe >= 0 and not reached[pe]:
            reached[pe], pe = True, onward[pe]
    return reached
