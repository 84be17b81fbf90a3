"""Where a plan's cycles go: its critical path, and the share of each cause."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from waferfold.autogen.analysis.critical_path import (
    CAUSES,
    GAPS,
    HOPS,
    LAUNCH,
    RAMPS,
    WAITING,
    WORDS,
    Leg,
)
from waferfold.autogen.analysis.passes import Pass
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.timing import costs_of_passes
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats

Parts = dict[str, float]


def has_path(part: Part) -> bool:
    """Whether it has steps to follow. The vendor's library has none, and a long ring too many."""
    words = part.request.words
    return all(stage.has_steps and not stage.outline(words) for stage in part.recipe.stages)


def passes_of(part: Part, costs: Costs, starts: Floats | None) -> list[Pass]:
    """Return the passes of the part's slowest group. `starts` is for the whole grid."""
    if not part.recipe.stages:
        return []
    pes = part.pes[0 if starts is None else np.argmax(starts[part.groups.corners])]
    ended, passes = np.zeros(pes.size) if starts is None else starts[pes], []
    schedule = part.schedule()
    for own in costs_of_passes(part.request, part.recipe, costs):
        passes.append(last := Pass(schedule, own, pes, ended + own.launch))
        ended = np.where(last.is_busy, last.ended, ended)
    return passes


def parts_of_path(path: Iterable[Leg]) -> Parts:
    parts = dict.fromkeys(CAUSES, 0.0)
    for leg in path:
        parts[leg.cause] += leg.ended - leg.began
    return parts


def parts_by_slopes(part: Part, costs: Costs) -> Parts:
    """Return the parts of a plan with no path, from how its time grows with each constant."""
    request, recipe = part.request, part.recipe
    passes, parts = costs_of_passes(request, recipe, costs), dict.fromkeys(CAUSES, 0.0)
    for own in passes:
        machine = own.machine

        def growth(own: Costs = own, **changes: float) -> float:
            changed = replace(own, machine=replace(own.machine, **changes))
            before, after = (recipe.cycles(c, request.words, request.ready) for c in (own, changed))
            return max(after - before, 0)

        parts[LAUNCH] += own.launch
        parts[GAPS] += growth(gap_cycles=machine.gap_cycles + 1) * machine.gap_cycles
        parts[HOPS] += growth(hop_cycles=machine.hop_cycles + 1) * machine.hop_cycles
        parts[RAMPS] += growth(ramp_cycles=machine.ramp_cycles + 1) * (machine.ramp_cycles + 0.5)
        parts[WORDS] += (
            growth(word_cycles=own.word + machine.word_cycles) * own.word / machine.word_cycles
        )
    return parts


def summing_to(cycles: float, parts: Parts, rest: str = WAITING) -> Parts:
    """Return the parts, made to sum to `cycles`, and whole if that is.

    What they lack goes to the cause `rest`. What they have too much comes off that first.
    """
    parts = {cause: round(own, None if cycles % 1 == 0 else 6) for cause, own in parts.items()}
    left = cycles - sum(parts.values())
    for cause in dict.fromkeys([rest, WAITING, WORDS, GAPS, RAMPS, HOPS, LAUNCH]):
        own = parts[cause] + left
        parts[cause], left = max(own, 0), min(own, 0)
    return parts
