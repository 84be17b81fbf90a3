"""The search for the fastest *split*: the way that a training step is shared among devices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from waferfold.perfmodel.cluster.devices.memory import memory_needed
from waferfold.perfmodel.cluster.devices.split import RECOMPUTE, FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, DoesNotFitError
from waferfold.support.errors import InputError
from waferfold.support.units import in_units

_LARGEST_MICROBATCH = 256
_NEAR_COUNTS = 16  # an error suggests a count that runs, if there is one within this many


def best_split(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> Parallelism:
    """The fastest split that fits in memory, among those that keep the fixed parts."""
    _check_fixed(job, machine, fixed)
    needs = {split: memory_needed(job, machine, split) for split in _splits(job, machine, fixed)}
    if not needs:
        raise InputError(
            f"no split of {job.count:,} devices suits a batch of {job.batch:,}. Each data-parallel "
            "copy needs a whole micro-batch, and an interleaved pipeline needs layers in whole "
            f"chunks and micro-batches in multiples of pp. {_near_count(job, machine, fixed)}"
            "Change the batch, the count or the split."
        )
    fitting = [split for split, needed in needs.items() if needed <= (machine.memory_bytes or 0)]
    if not fitting:
        leanest = min(needs, key=needs.__getitem__)
        raise DoesNotFitError(
            f"{job.model.name} does not fit in memory on {job.count:,} x {machine.title}: it needs "
            f"{in_units(needs[leanest], 'B')} a device at best ({leanest}), and each has "
            f"{in_units(machine.memory_bytes or 0, 'B')}. {_advice(job, machine, fixed, leanest)}"
        )

    def seconds(split: Parallelism) -> float:
        """Return the step time, rounded so that a tie goes to the first, simplest split."""
        return float(f"{sum(step_parts(job, machine, split).values()):.12g}")

    return min(fitting, key=seconds)


def fits_in_memory(job: Job, machine: DeviceCluster, split: Parallelism) -> bool:
    return memory_needed(job, machine, split) <= (machine.memory_bytes or 0)


def _advice(job: Job, machine: DeviceCluster, fixed: FixedParallelism, leanest: Parallelism) -> str:
    """What to do about a job that does not fit."""
    if machine.training == "data" and machine.sharding is None:
        return "Each device holds the whole model here, so only a smaller one will do."
    if near := _near_count(job, machine, fixed):
        return near.strip()
    or_search = "" if fixed == FixedParallelism() else ", or leave the split to the search"
    on_all = replace(leanest, dp=machine.devices // (leanest.tp * leanest.pp))
    if machine.training == "data" and not fits_in_memory(job, machine, on_all):
        return f"More devices would not help. Use shorter samples or a smaller model{or_search}."
    return f"Use more devices{or_search}."


def _near_count(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> str:
    """A sentence that names the nearest count that can run the job, or "" if none is near."""
    for distance, sign in product(range(1, _NEAR_COUNTS + 1), (-1, 1)):
        near = replace(job, count=job.count + sign * distance)
        exists = 1 <= near.count <= machine.devices
        if exists and any(
            fits_in_memory(near, machine, split) for split in _splits(near, machine, fixed)
        ):
            return f"It runs on {near.count:,} devices. "
    return ""


def _check_fixed(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> None:
    tp, pp, model = fixed.tp or 1, fixed.pp or 1, job.model
    if machine.training == "data" and tp * pp > 1:
        raise InputError(f"{machine.title} has data parallelism only. Drop tp and pp.")
    if job.count % (tp * pp):
        raise InputError(f"tp times pp, {tp * pp:,}, must divide the count of {job.count:,}.")
    if model.heads % tp:
        raise InputError(f"tp, {tp}, must divide the model's {model.heads} heads.")
    if pp > model.layers:
        raise InputError(f"pp, {pp}, must be at most the model's {model.layers} layers.")
    if machine.training == "data" and job.batch < job.count:
        raise InputError(f"{job.count:,} devices need a batch of at least {job.count:,}.")
    if (fixed.microbatch or 1) > job.batch:
        raise InputError(f"the microbatch must be at most the batch of {job.batch:,}.")
    if (chunks := fixed.interleave or 1) > 1:
        if fixed.pp == 1 or machine.training == "data":
            raise InputError("interleave needs a pipeline of 2 stages or more. Drop it.")
        if model.layers % (pp * chunks):
            raise InputError(f"pp times interleave must divide the model's {model.layers} layers.")


def _splits(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> Iterator[Parallelism]:
    """Yield every valid split that keeps the fixed parts.

    Tensor parallelism stays within the innermost level, unless the user fixes a larger `tp`.
    """
    model, is_3d = job.model, machine.training == "3d"
    # FlashAttention keeps no scores, so there "selective" is the same as "none".
    ways_to_recompute = ("none", "full") if machine.has_flash_attention else RECOMPUTE

    def options(given: int | None, free: Sequence[int]) -> Sequence[int]:
        return free if given is None else [given]

    tps = options(fixed.tp, range(1, min(machine.network[0].size, model.heads) + 1 if is_3d else 2))
    pps = options(fixed.pp, range(1, min(model.layers, job.count) + 1 if is_3d else 2))
    for tp, pp in product(tps, pps):
        dp, over = divmod(job.count, tp * pp)
        if over or model.heads % tp or dp > job.batch:
            continue
        share, stage = -(-job.batch // dp), model.layers // pp
        chunks = [1]
        if pp > 1 and model.layers % pp == 0:
            chunks = [n for n in range(1, stage + 1) if stage % n == 0]
        for microbatch, interleave in product(
            options(fixed.microbatch, _microbatch_sizes(share)), options(fixed.interleave, chunks)
        ):
            in_rounds = interleave == 1 or -(-share // microbatch) % pp == 0
            if microbatch <= share and interleave in chunks and in_rounds:
                for recompute in [fixed.recompute] if fixed.recompute else ways_to_recompute:
                    yield Parallelism(tp, pp, dp, microbatch, interleave, recompute)


def _microbatch_sizes(share: int) -> list[int]:
    """Return the smallest micro-batch size for each number of micro-batches in `share` samples.

    The last micro-batch is padded to the full size.
    """
    sizes = range(1, min(share, _LARGEST_MICROBATCH) + 1)
    return [b for b in sizes if b == 1 or -(-share // b) < -(-share // (b - 1))]


def may_take(seconds: float, job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> bool:
    return True
