"""What each run of a call is charged, and which root it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from waferfold.autogen.kernel.calls import Outline, Run, Variant
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.timing import costs_of_passes
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints


def passes(variant: Variant, part: Part) -> list[Costs]:
    """Return the costs of each pass through a part's steps. An argmax makes two."""
    return costs_of_passes(part.request, part.recipe, variant.costs)


def launch_of(variant: Variant) -> Ints:
    """Return the launch of each PE of a call's rectangle."""
    found = np.zeros(variant.request.grid.size, np.int64)
    for part in variant.parts:
        found[part.pes] = passes(variant, part)[0].machine.launch_cycles
    return found


def launched_runs(
    outline: Outline, variants: Sequence[Variant]
) -> Iterator[tuple[Run, Variant, Ints]]:
    """Yield each run, and for each PE the cycles from the start of its stage until it can begin.

    A PE makes the calls of a stage one after another, and counts those that may run at once.
    """
    grid, machine = outline.grid, outline.machine
    mirrors = {each: _mirrored(each) for each in variants}
    made, spent = [0] * len(variants), np.zeros(grid.size, np.int64)
    for run in outline.runs():
        variant = variants[run.call]
        if not run.place:
            spent = _skipping(outline, [variants[call] for call in outline.order[run.stage]])
        counting = machine.descriptor_cycles // 2 * outline.at_once[run.call].any()
        spent[variant.pes(grid)] += launch_of(variant) + counting
        launch = np.maximum(spent, machine.launch_cycles)
        # With the same root each time, a run would follow close behind the last. Real kernels move
        # the root, so every second run has it at the other end.
        yield run, mirrors[variant] if made[run.call] % 2 else variant, launch
        made[run.call] += 1


def _skipping(outline: Outline, stage: Sequence[Variant]) -> Ints:
    """Return the cycles in which each PE skips those calls of a stage that it is outside of.

    Each takes a test, and all together one task. That is charged before its own calls.
    """
    skipped = np.full(outline.grid.size, len(stage))
    for variant in stage:
        skipped[variant.pes(outline.grid)] -= 1
    return np.where(skipped > 0, (skipped + 2) * (outline.machine.descriptor_cycles // 4), 0)


def _mirrored(variant: Variant) -> Variant:
    """Return a call that names its root, with that at the other end. Any other call is itself."""
    if not any(program.cases for program in variant.programs):
        return variant
    parts = []
    for part in variant.parts:
        (x, y), grid = part.recipe.root, part.recipe.grid
        recipe = part.recipe.from_root((grid.width - 1 - x, grid.height - 1 - y))
        parts.append(replace(part, choice=replace(part.choice, recipe=recipe)))
    return replace(variant, parts=parts)
