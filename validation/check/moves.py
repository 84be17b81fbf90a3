"""Following words that only move, over the copies of a schedule's tasks.

Memory is cut into cells of one size. For each cell that is written, an array says whose cell every
PE has there.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from waferfold.autogen.ir.cells import cells_of, check_cell_count
from waferfold.autogen.ir.schedule import Copies, Schedule
from waferfold.autogen.ir.steps import ADDS, SEND, stacked
from waferfold.autogen.spec.collectives import Contract
from waferfold.support.arrays import Ints, occurring, spread
from waferfold.support.errors import CheckError
from waferfold.validation.check.task import refuse_at, run_task


def follow_moves(schedule: Schedule, contract: Contract) -> None:
    """Raise CheckError unless each word is seen to end where it is due, and no other changes."""
    assert contract.list_moves is not None
    grid, first = schedule.grid, next(contract.list_moves())
    slices = [task.steps[name] for task in schedule.tasks for name in ("offset", "words")]
    if any(np.any(task.steps["stride"] != 1) for task in schedule.tasks):
        slices.append(np.ones(1, np.int64))
    unit = int(np.gcd.reduce(np.concatenate([[schedule.words], first.words[:1], *slices])))
    count, result = schedule.buffers.words // unit, contract.result_address(schedule.words) // unit
    if sum(copies.corners.size for _, copies in schedule) == 1:
        raise CheckError("a task that is not repeated is quicker to follow by its steps.")

    written: dict[int, Ints] = {}

    def sources(cell: int, pes: Ints) -> Ints:
        """What the PEs have in a cell, as the PE and the cell where it began."""
        return written[cell][pes] if cell in written else pes * count + cell

    everywhere = np.arange(grid.size)
    for phase in schedule.phases:
        effects = [(copies, _effect(schedule, copies, unit)) for copies in phase.copies]
        _refuse_races(phase.copies, unit, schedule)
        cells = {to for _, effect in effects for to, _ in effect}
        check_cell_count(grid.size * len(cells | written.keys()))
        updates = [
            (to, copies.pes(grid, takers), sources(cell, copies.pes(grid, givers)))
            for copies, effect in effects
            for (to, cell), (takers, givers) in effect.items()
        ]
        for cell, pes, values in updates:
            if cell not in written:
                written[cell] = sources(cell, everywhere)
            written[cell][pes] = values

    for batch in contract.list_moves():
        members, lands, origins, leaves = batch.each(unit)
        for cell in occurring(lands).tolist():
            own, at = lands == cell, cell + result
            pes = members[own]
            wrong = sources(at, pes) != origins[own] * count + leaves[own]
            refuse_at(grid, wrong, "ends with wrong words in its output", pes)
            written[at][pes] = pes * count + at  # seen, so now as if it had never changed
    for cell in written.keys() & range((schedule.words + contract.output_words) // unit):
        changed = sources(cell, everywhere) != everywhere * count + cell
        refuse_at(grid, changed, "has words written over that must stay as they were")


def _effect(schedule: Schedule, copies: Copies, unit: int) -> dict[tuple[int, int], Ints]:
    """Run a task. For each cell that it writes from another, return [taker or giver, pair]."""
    task = replace(copies.task, words=schedule.words, output_words=schedule.output_words)
    steps = task.steps
    is_plain = (steps["action"] & ADDS == 0) & (steps["by_columns"] == 0)
    if copies.offsets.any() or task.has_windows or not is_plain.all():
        raise CheckError("only plain copies of words can be followed by their tasks.")
    cells = cells_of(task, np.array([unit]), alike=True)
    before = np.arange(task.members.size * cells.count, dtype=np.uint64).reshape(-1, cells.count)
    after = run_task(task, cells, before.copy())
    takers, to = np.nonzero(after != before)
    givers, cell = np.divmod(after[takers, to].astype(np.int64), cells.count)
    pairs, keys = task.members[np.stack([takers, givers])], to * cells.count + cell
    return {divmod(key, cells.count): pairs[:, keys == key] for key in np.unique(keys).tolist()}


def _refuse_races(phase: Sequence[Copies], unit: int, schedule: Schedule) -> None:
    """Copies may share a PE only if none of them writes a cell that any of them sends."""
    pes = np.concatenate(
        [copies.pes(schedule.grid, copies.task.members).ravel() for copies in phase]
    )
    if (shared := np.bincount(pes) > 1).any():
        steps = stacked([copies.task.steps for copies in phase])
        which, nth = spread(steps["words"] // unit)
        cells, sends = (
            schedule.buffers.addresses(steps)[which] // unit + nth * steps["stride"][which],
            steps["action"][which] == SEND,
        )
        races = np.isin(cells[sends], cells[~sends]).any()
        refuse_at(schedule.grid, shared & races, "may write over words that it has yet to send")
