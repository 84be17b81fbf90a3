"""The search for the fastest *split*: the way that a training step is shared among devices."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from waferfold.perfmodel.cluster.devices import choices
from waferfold.perfmodel.cluster.devices.floor import Floor
from waferfold.perfmodel.cluster.devices.memory import memory_needed
from waferfold.perfmodel.cluster.devices.split import RECOMPUTE, FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import microbatch_floor, own_seconds, step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, DoesNotFitError
from waferfold.support.errors import InputError
from waferfold.support.units import in_units

_NEAR_COUNTS = 16  # an error suggests a count that runs, if there is one within this many
_TIE = 1 + 1e-9  # times within this ratio are equal, and the simpler split is taken


def best_split(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> Parallelism:
    """The fastest split that fits in memory, among those that keep the fixed parts."""
    choices.check_fixed(job, machine, fixed)
    if (fastest := fastest_split(job, machine, fixed)) is not None:
        return fastest
    needs = {split: memory_needed(job, machine, split) for split in _lean(job, machine, fixed)}
    if not needs:
        raise InputError(
            f"no split of {job.count:,} devices suits a batch of {job.batch:,}. Each data-parallel "
            "copy needs a whole micro-batch, and an interleaved pipeline needs layers in whole "
            f"chunks and micro-batches in multiples of pp. {_runs_on(job, machine, fixed)}"
            "Change the batch, the count or the split."
        )
    leanest = min(needs, key=needs.__getitem__)
    raise DoesNotFitError(
        f"{job.model.name} does not fit in memory on {job.count:,} x {machine.title}: it needs "
        f"{in_units(needs[leanest], 'B')} a device at best ({leanest}), and each has "
        f"{in_units(machine.memory_bytes or 0, 'B')}. {_advice(job, machine, fixed)}"
    )


def fastest_split(
    job: Job, machine: DeviceCluster, fixed: FixedParallelism, most: float = math.inf
) -> Parallelism | None:
    """As `best_split`, but None if no split runs in `most` seconds or fewer.

    It is exact, though it times only the splits whose floor is below the best time so far.
    """
    times, least = {}, most
    for lowest, outline in sorted(_outlines(job, machine, fixed, most), key=lambda one: one[0]):
        if lowest > least * _TIE:
            break
        for ep in reversed(choices.expert_ways(job, machine, fixed, outline.pp)):
            if not fits_in_memory(job, machine, leanest := replace(outline, ep=ep)):
                break
            floor = Floor.of(job, machine, leanest, microbatch_floor)
            if floor.lowest > least * _TIE:
                continue
            for microbatch, interleave in choices.schedules(job, fixed, outline):
                if floor.at(microbatch, interleave) > least * _TIE:
                    continue
                split = replace(leanest, microbatch=microbatch, interleave=interleave)
                if fits_in_memory(job, machine, split):
                    times[split] = sum(step_parts(job, machine, split).values())
                    least = min(least, times[split])
                elif interleave == 1:
                    break  # the schedules that follow need more memory still
    fastest = (split for split, seconds in times.items() if seconds <= least * _TIE)
    return min(fastest, key=_complexity, default=None)


def fits_in_memory(job: Job, machine: DeviceCluster, split: Parallelism) -> bool:
    return memory_needed(job, machine, split) <= (machine.memory_bytes or 0)


def _complexity(split: Parallelism) -> tuple[int, ...]:
    ways = split.cp, split.tp, split.pp, split.ep
    return *ways, split.microbatch, split.interleave, RECOMPUTE.index(split.recompute)


def sample_seconds(job: Job, machine: DeviceCluster) -> float:
    """Return the device-seconds that a sample takes at least, however it is shared out."""
    alone = Parallelism(1, 1, 1, 1, 1, "none")
    return Floor.of(job, machine, alone, own_seconds).per_sample


def _outlines(
    job: Job, machine: DeviceCluster, fixed: FixedParallelism, most: float
) -> Iterator[tuple[float, Parallelism]]:
    """Yield each layout and recomputation that may fit, after a floor that holds for any ep."""
    layer_seconds = sample_seconds(job, machine) / job.model.layers
    for layout in choices.layouts(job, machine, fixed):
        # This rough floor costs next to nothing, which tells when thousands of counts are tried.
        layers = layout.microbatches(job) * layout.stage_layers(job) + layout.pp - 1
        if layers * layout.microbatch * layer_seconds / (layout.tp * layout.cp) > most * _TIE:
            continue
        for recompute in choices.recomputations(machine, fixed):
            if fits_in_memory(job, machine, outline := replace(layout, recompute=recompute)):
                yield Floor.of(job, machine, outline, own_seconds).lowest, outline


def _lean(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> Iterator[Parallelism]:
    """Yield the split of each layout that needs the least memory."""
    for layout in choices.layouts(job, machine, fixed):
        if first := next(choices.schedules(job, fixed, layout), None):
            yield replace(layout, microbatch=first[0], interleave=first[1])


@lru_cache(4096)  # the errors of neighbouring counts ask about the same ones
def _runs(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> bool:
    return any(fits_in_memory(job, machine, split) for split in _lean(job, machine, fixed))


def _advice(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> str:
    """What to do about a job that does not fit."""
    if machine.training == "data" and machine.sharding is None:
        return "Each device holds the whole model here, so only a smaller one will do."
    if other := _runs_on(job, machine, fixed):
        return other.strip()
    or_search = "" if fixed == FixedParallelism() else ", or leave the split to the search"
    return f"No larger count was found to help. Use shorter samples or a smaller model{or_search}."


def _runs_on(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> str:
    """A sentence that names a count that can run the job, or "" if none was found.

    The nearest counts are tried first, and then doublings of this one and of 1.
    """
    near = [job.count + sign * n for n in range(1, _NEAR_COUNTS + 1) for sign in (-1, 1)]
    powers = [2**n for n in range(machine.devices.bit_length())]
    larger = {*(job.count * n for n in powers), *powers, machine.devices}
    for count in (*near, *sorted(count for count in larger if count > job.count)):
        if 1 <= count <= machine.devices and _runs(replace(job, count=count), machine, fixed):
            return f"It runs on {count:,} devices. "
    return ""
