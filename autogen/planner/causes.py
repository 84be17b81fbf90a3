"""Where a plan's cycles go: its critical path, and the share of each cause."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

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
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats
from waferfold.support.report import plain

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
    *firsts, last = costs_of_passes(part.request, part.recipe, costs)
    for own in firsts:
        passes.append(first := Pass(schedule, own, pes, ended + own.launch))
        ended = np.where(first.is_busy, first.ended, ended)
    return [*passes, Pass(schedule, last, pes, ended + last.launch, for_all=False)]


def parts_of_path(path: Iterable[Leg]) -> Parts:
    parts = dict.fromkeys(CAUSES, 0.0)
    for leg in path:
        parts[leg.cause] += leg.ended - leg.began
    return parts


def parts_by_slopes(part: Part, costs: Costs, cycles: float) -> Parts:
    """Return the parts of a plan with no path, from how its time grows with each constant."""
    request, recipe = part.request, part.recipe
    passes, parts = costs_of_passes(request, recipe, costs), dict.fromkeys(CAUSES, 0.0)
    for own in passes:
        machine, growth = own.machine, partial(_growth, part, own)
        gap, hop, ramp = machine.gap_cycles, machine.hop_cycles, machine.ramp_cycles
        parts[LAUNCH] += own.launch
        parts[GAPS] += growth(replace(machine, gap_cycles=gap + 1)) * gap
        parts[HOPS] += growth(replace(machine, hop_cycles=hop + 1)) * hop
        parts[RAMPS] += growth(replace(machine, ramp_cycles=ramp + 1)) / 2 * (2 * ramp + 1)
        parts[WORDS] += growth(replace(machine, word_cycles=2 * own.word))
    # What grows with no constant is the set-up of the vendor's calls, or a wait for a late start.
    rest, late = max(cycles - sum(parts.values()), 0), 0.0
    if request.ready is not None:
        late = min(cycles - sum(recipe.cycles(own, request.words) for own in passes), rest)
    parts[WAITING] = late if part.choice.traits.costed_only else rest
    parts[LAUNCH] += rest - parts[WAITING]
    return parts


def _growth(part: Part, costs: Costs, slower: Wafer) -> float:
    """Return the cycles that a slower machine adds to a part's time."""
    words, starts = part.request.words, part.request.ready
    after = part.recipe.cycles(replace(costs, machine=slower), words, starts)
    return max(after - part.recipe.cycles(costs, words, starts), 0)


def summing_to(cycles: float, parts: Parts) -> Parts:
    """Return parts that sum to about `cycles`, rounded so that they do exactly.

    They are whole if `cycles` is. Rounding the running total keeps each within a cycle.
    """
    totals = np.round(np.cumsum([*parts.values()]), 0 if cycles % 1 == 0 else 6).clip(max=cycles)
    totals[totals == totals[-1]] = cycles
    shares = np.diff(totals, prepend=0).round(6)
    return dict(zip(parts, map(plain, shares), strict=True))
