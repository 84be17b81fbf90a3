"""The time of a kernel's order, in which each PE begins a stage when its last has ended there.

The timer follows each PE through the order. It gives each call the chip to itself, so those that
run at once are stretched by what they share. As for a plan, the simulator has the last word
wherever the kernel is small enough.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from waferfold.autogen.analysis.passes import Pass
from waferfold.autogen.analysis.traffic import words_on_links
from waferfold.autogen.fabric.run import Run as Simulated
from waferfold.autogen.ir.program import RAMP
from waferfold.autogen.ir.schedule import Copies, Schedule, spread_over
from waferfold.autogen.ir.steps import RECEIVES, SENDS
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.joint import Joint, joint_program
from waferfold.autogen.kernel.runs import launch_of, launched_runs, passes
from waferfold.autogen.kernel.sharing import Shares
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.timing import WHOLE_MOVES, agree, moves_of
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.activity import doing
from waferfold.support.arrays import Floats, Ints

# The model is least sure of calls that run at once, so more work is spent on simulating those.
_MOVES_AT_ONCE = 4 * WHOLE_MOVES


@dataclass(frozen=True)
class Timeline:
    """For each run, the cycles at which the first PE begins it and the last PE ends it."""

    began: tuple[int, ...]
    ended: tuple[int, ...]
    basis: str

    @property
    def cycles(self) -> int:
        return max(self.ended)


def timeline_of(outline: Outline, variants: Sequence[Variant], shares: Shares) -> Timeline:
    modelled = modelled_timeline(outline, variants)
    work = [sum(moves_of(p.schedule()) * len(p.pes) for p in each.parts) for each in variants]
    most = _MOVES_AT_ONCE if any(calls[1:] for calls in outline.order) else WHOLE_MOVES
    if len(modelled.ended) == 1 or sum(work[run.call] for run in outline.runs()) > most:
        return modelled
    with doing("simulating, to time it"):
        joint = joint_program(outline, variants, shares, is_checked=False)
        memory = np.zeros((outline.grid.size, joint.program.buffers.words), np.int32)
        simulated = _simulated_timeline(joint, joint.run(memory))
    is_close = all(map(agree, simulated.ended, modelled.ended))
    return modelled if is_close else simulated


def _simulated_timeline(joint: Joint, run: Simulated) -> Timeline:
    firsts = np.flatnonzero(np.diff(joint.run_of, prepend=-1))
    began, ended = np.minimum.reduceat(run.began, firsts), np.maximum.reduceat(run.ended, firsts)
    return Timeline(tuple(began.tolist()), tuple(ended.tolist()), "simulated")


def modelled_timeline(outline: Outline, variants: Sequence[Variant]) -> Timeline:
    began, ended = [], []
    for own, lost in timed_runs(outline, variants):
        began.append(math.ceil(min(_busy(each, each.ready).min(initial=np.inf) for each in own)))
        last = max(_busy(each, each.ended).max(initial=0) for each in own)
        ended.append(math.ceil(round(last + lost, 1)))
    return Timeline(tuple(began), tuple(ended), "modelled")


def timed_runs(outline: Outline, variants: Sequence[Variant]) -> Iterator[tuple[list[Pass], float]]:
    """Yield the passes of each run, and the cycles that it loses beyond their steps."""
    grid, schedules = outline.grid, cache(_schedules)

    @cache
    def stretches(calls: tuple[int, ...]) -> list[float]:
        if not calls[1:]:
            return [0.0]
        return _stretches([_loads(outline, variants[n], schedules(variants[n])) for n in calls])

    @cache
    def unmodelled(variant: Variant) -> float:
        """What the call's printed time has beyond the timer's, as where it was simulated."""
        starts = launch_of(variant).astype(np.float64)
        own = _passes(variant, schedules(variant), variant.pes(grid), 0 * starts, starts)
        return variant.cycles - max(float(_busy(each, each.ended).max(initial=0)) for each in own)

    free = before = np.zeros(grid.size)
    for run, variant, launch in launched_runs(outline, variants):
        before = before if run.place else free
        starts, pes = before + launch, variant.pes(grid)
        name = outline.names[run.call]
        own = _passes(variant, schedules(variant), pes, before[pes], starts[pes], name)
        lost = unmodelled(variants[run.call]) + stretches(outline.order[run.stage])[run.place]
        free = np.maximum(free, starts)
        for each in own:
            busy = pes[each.is_busy]
            free[busy] = np.maximum(free[busy], _busy(each, each.ended) + lost)
        yield own, lost


def _schedules(variant: Variant) -> list[Schedule]:
    """Return each part's schedule, for all its groups in the call's rectangle."""
    return [_for_all_groups(part, variant.request.grid) for part in variant.parts]


def _for_all_groups(part: Part, grid: Grid) -> Schedule:
    own = part.schedule()

    def repeated(copies: Copies) -> Copies:
        corners = np.add.outer(part.groups.corners, spread_over(own.grid, grid, copies.corners))
        offsets = np.tile(copies.offsets, len(corners))
        return replace(copies, corners=corners.ravel(), offsets=offsets)

    phases = [replace(phase, copies=list(map(repeated, phase.copies))) for phase in own.phases]
    return replace(own, grid=grid, phases=phases)


def _passes(
    variant: Variant,
    schedules: list[Schedule],
    pes: Ints,
    free: Floats,
    starts: Floats,
    name: str = "",
) -> list[Pass]:
    """Return the passes of each part of a call, whose PEs launch from `free` to `starts`."""
    found = []
    for part, schedule in zip(variant.parts, schedules, strict=True):
        ends = starts
        for number, costs in enumerate(passes(variant, part)):
            ready = ends + costs.launch * number
            found.append(own := Pass(schedule, costs, pes, ready, name, ends if number else free))
            ends = np.where(own.is_busy, own.ended, ends)
    return found


def _busy(own: Pass, cycles: Floats) -> Floats:
    return cycles[own.is_busy]


def _stretches(loads: list[Floats]) -> list[float]:
    """Return the cycles that each call of a stage loses to the others.

    Calls take turns at a link or a port, so each waits there for as many of another's words as it
    has of its own, at most.
    """
    shared = (sum(np.minimum(own, other) for other in loads) for own in loads)
    return [float(np.max(all_) - own.max()) for all_, own in zip(shared, loads, strict=True)]


def _loads(outline: Outline, variant: Variant, schedules: list[Schedule]) -> Floats:
    """Return [link or port, PE]: the cycles for which a call's words hold each."""
    grid, machine = variant.request.grid, outline.machine
    own = np.zeros((RAMP + 2, grid.size))
    for schedule in schedules:
        for _, copies in schedule:
            task, steps = copies.task, copies.task.steps[~copies.is_fused]
            receives, sends = (steps["action"] & port > 0 for port in (RECEIVES, SENDS))
            uses = (receives, sends) if machine.full_duplex else (receives | sends,)
            ports = [
                np.bincount(steps["pe"], steps["words"] * each, task.grid.size) for each in uses
            ]
            for row, words in zip(own, [*words_on_links(task), *ports], strict=False):
                row[copies.pes(grid)] += words.ravel()
    found = np.zeros((len(own), outline.grid.size))
    found[:, variant.pes(outline.grid)] = own * machine.word_cycles
    return found * variant.request.passes
