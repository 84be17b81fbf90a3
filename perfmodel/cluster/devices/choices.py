"""The splits that a job can run with, and why those that a user fixed cannot."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from waferfold.perfmodel.cluster.devices.split import RECOMPUTE, FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.errors import InputError

_LARGEST_MICROBATCH = 256
# The search leaves a device this many tokens of a sample, as the measured run did. Attention's
# kernels slow down on shorter pieces, which is not modelled.
_LEAST_CONTEXT = 4096


def check_fixed(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> None:
    tp, pp, cp, ep, model = fixed.tp or 1, fixed.pp or 1, fixed.cp or 1, fixed.ep or 1, job.model
    if machine.training == "data" and tp * pp * cp * ep > 1:
        raise InputError(f"{machine.title} has data parallelism only. Drop tp, pp, cp and ep.")
    if cp > 1 and not machine.has_flash_attention:
        raise InputError(
            f"cp needs FlashAttention, which {machine.title} lacks. Drop it, or change software."
        )
    if model.heads % tp:
        raise InputError(f"tp, {tp}, must divide the model's {model.heads} heads.")
    if pp > model.layers:
        raise InputError(f"pp, {pp}, must be at most the model's {model.layers} layers.")
    if cp > job.seq:
        raise InputError(f"cp, {cp:,}, must be at most a sample's {job.seq:,} tokens.")
    if ep > 1 and not model.experts:
        raise InputError(f"{model.name} has no experts to share out. Drop ep.")
    if model.experts % ep:
        raise InputError(f"ep, {ep:,}, must divide the model's {model.experts:,} experts.")
    if (fixed.microbatch or 1) > job.batch:
        raise InputError(f"the microbatch must be at most the batch of {job.batch:,}.")
    if (chunks := fixed.interleave or 1) > 1:
        if fixed.pp == 1 or machine.training == "data":
            raise InputError("interleave needs a pipeline of 2 stages or more. Drop it.")
        if fixed.pp and (fullest := -(-model.layers // pp)) % chunks:
            raise InputError(
                f"interleave must divide the fullest stage's {fullest} of the model's "
                f"{model.layers} layers."
            )
    # What another count would cure comes last.
    for ways in ({"tp": tp, "pp": pp, "cp": cp}, {"ep": ep, "pp": pp}):
        if job.count % (product := math.prod(ways.values())):
            named = " times ".join(name for name, way in ways.items() if way > 1)
            raise InputError(f"{named}, {product:,}, must divide the count of {job.count:,}.")
    if machine.training == "data" and job.batch < job.count:
        raise InputError(f"{job.count:,} devices need a batch of at least {job.count:,}.")


def layouts(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> Iterator[Parallelism]:
    """Yield each way to divide the count into tp, cp, pp and dp, with its leanest other choices.

    Tensor parallelism stays within the innermost level, unless the user fixes a larger `tp`.
    """
    model, is_3d = job.model, machine.training == "3d"
    size, recompute = fixed.microbatch or 1, fixed.recompute or "full"

    def ways(given: int | None, devices: int, most: int) -> list[int]:
        free = [n for n in _divisors(devices) if n == 1 or (is_3d and n <= most)]
        return free if given is None else _kept(given, _divisors(devices))

    most_cp = job.seq // _LEAST_CONTEXT if machine.has_flash_attention else 1
    for tp in ways(fixed.tp, math.gcd(job.count, model.heads), machine.network[0].size):
        for cp in ways(fixed.cp, job.count // tp, most_cp):
            for pp in ways(fixed.pp, job.count // (tp * cp), model.layers):
                dp = job.count // (tp * cp * pp)
                is_fed = dp <= job.batch and size <= -(-job.batch // dp)
                if is_fed and (eps := expert_ways(job, machine, fixed, pp)):
                    yield Parallelism(tp, pp, dp, size, 1, recompute, cp, eps[-1])


def expert_ways(job: Job, machine: DeviceCluster, fixed: FixedParallelism, pp: int) -> list[int]:
    experts = job.model.experts if machine.training == "3d" else 0
    return _kept(fixed.ep, _divisors(math.gcd(experts or 1, job.count // pp)))


def recomputations(machine: DeviceCluster, fixed: FixedParallelism) -> Sequence[str]:
    if fixed.recompute:
        return [fixed.recompute]
    # FlashAttention keeps no scores, so there "selective" is the same as "none".
    return ("none", "full") if machine.has_flash_attention else RECOMPUTE


def schedules(job: Job, fixed: FixedParallelism, layout: Parallelism) -> Iterator[tuple[int, int]]:
    """Yield each size of micro-batch with each interleaving that it allows, smallest first."""
    share = -(-job.batch // layout.dp)
    chunks = _divisors(layout.stage_layers(job) if layout.pp > 1 else 1)
    for size in _microbatch_sizes(share) if fixed.microbatch is None else [fixed.microbatch]:
        in_rounds = -(-share // size) % layout.pp == 0
        for interleave in chunks if in_rounds else [1]:
            if size <= share and fixed.interleave in (None, interleave):
                yield size, interleave


def _kept(given: int | None, valid: Sequence[int]) -> list[int]:
    return [n for n in valid if given in (None, n)]


@lru_cache(4096)
def _divisors(number: int) -> tuple[int, ...]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return tuple(sorted({*small, *(number // n for n in small)}))


@lru_cache(4096)
def _microbatch_sizes(share: int) -> tuple[int, ...]:
    """Return the smallest micro-batch size for each number of micro-batches in `share` samples.

    The last micro-batch is padded to the full size.
    """
    sizes = range(1, min(share, _LARGEST_MICROBATCH) + 1)
    return tuple(b for b in sizes if b == 1 or -(-share // b) < -(-share // (b - 1)))
