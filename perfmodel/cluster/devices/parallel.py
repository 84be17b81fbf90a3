"""A training step with tensor, pipeline and data parallelism, as Megatron-LM runs it.

The schedule and the traffic follow Narayanan et al. (arXiv:2104.04473), and the activation sizes
Korthikanti et al. (arXiv:2205.05198). Values are 16-bit, attention's scores are written to memory,
and no communication overlaps compute.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from waferfold.perfmodel.cluster.devices.machine import DeviceCluster, DoesNotFitError
from waferfold.perfmodel.cluster.devices.network import allreduce, message_seconds
from waferfold.perfmodel.cluster.job import Job
from waferfold.support.errors import InputError
from waferfold.support.units import in_units

RECOMPUTE = ("none", "selective", "full")

_VALUE_BYTES = 2
_LARGEST_MICROBATCH = 256


@dataclass(frozen=True)
class Parallelism:
    """tp, pp, dp: the ways of tensor, pipeline and data parallelism
    interleave: the chunks of layers on each pipeline stage
    recompute:  "none"; "selective" redoes attention's scores, with sequence parallelism; or "full"
    """

    tp: int
    pp: int
    dp: int
    microbatch: int
    interleave: int
    recompute: str

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in vars(self).items())


@dataclass(frozen=True)
class FixedParallelism:
    """The parts of a split that the user fixed. The rest is searched."""

    tp: int | None = None
    pp: int | None = None
    microbatch: int | None = None
    interleave: int | None = None
    recompute: str | None = None


def step_parts(job: Job, machine: DeviceCluster, split: Parallelism) -> dict[str, float]:
    """Seconds by cause. They sum to the step."""
    model, tp, pp = job.model, split.tp, split.pp
    tokens, microbatches = split.microbatch * job.seq, _microbatches(job, split)
    layers, flops = -(-model.layers // pp), (machine.peak_flops or 0) * machine.efficiency
    # The backward pass costs two forward ones, and what is recomputed one more.
    passes, score_passes = 3 + (split.recompute == "full"), 3 + (split.recompute != "none")
    products = layers * passes * model.used_weights / model.layers
    products += layers * score_passes * 2 * job.seq * model.attention_width
    products += 3 * model.vocab_weights * model.vocab_projection  # the last stage sets the pace
    plain, scores = _activation_bytes(job, split)
    traffic = layers * (passes * plain + score_passes * scores) * machine.activation_passes
    boundary = _VALUE_BYTES * tokens * model.hidden
    sends = 2 * split.interleave * message_seconds(machine, pp, boundary / tp, tp) if pp > 1 else 0
    a_microbatch = {
        "compute": 2 * products * tokens / tp / flops,
        "layer overhead": layers * passes * machine.layer_seconds,
        "memory traffic": traffic / (machine.memory_bytes_per_second or 1),
        # Two allreduces a layer in each pass; sequence parallelism splits them but moves as much.
        "tensor parallelism": layers * 2 * (passes - 1) * allreduce(machine, tp, boundary).seconds,
        "pipeline messages": sends,
    }
    gradients = _VALUE_BYTES * model.parameters / (tp * pp)
    return {
        **{cause: microbatches * seconds for cause, seconds in a_microbatch.items()},
        "pipeline bubble": (pp - 1) / split.interleave * sum(a_microbatch.values()),
        "gradient allreduce": allreduce(machine, split.dp, gradients, tp * pp).seconds,
    }


def memory_needed(job: Job, machine: DeviceCluster, split: Parallelism) -> float:
    """Bytes on a device of the first stage, which holds the most micro-batches in flight."""
    model, pp, tokens = job.model, split.pp, split.microbatch * job.seq
    layers, embedding = -(-model.layers // pp), model.vocab_weights
    weights = (
        model.parameters if pp == 1 else model.stored_weights * layers / model.layers + embedding
    )
    plain, scores = _activation_bytes(job, split)
    kept = {
        "none": plain + scores,
        "selective": plain,
        "full": _VALUE_BYTES * tokens * model.hidden,
    }
    in_flight = min(
        _microbatches(job, split), pp + (pp - 1) / split.interleave * (split.interleave > 1)
    )
    activations = (
        kept[split.recompute] * layers * in_flight + plain + scores - kept[split.recompute]
    )
    logits = 4 * tokens * model.vocab * model.vocab_projection / split.tp * (pp == 1)
    return machine.state_bytes * weights / split.tp + activations + logits


def best_split(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> Parallelism:
    """The fastest split that fits in memory, among those that keep the fixed parts."""
    _check_fixed(job, machine, fixed)
    needs = {split: memory_needed(job, machine, split) for split in _splits(job, machine, fixed)}
    if not needs:
        raise InputError(
            f"no split of {job.count:,} devices suits a batch of {job.batch:,}. Each data-parallel "
            "copy needs a whole micro-batch, and an interleaved pipeline needs layers in whole "
            "chunks and micro-batches in multiples of pp. Change the batch, the count or the split."
        )
    fitting = [split for split, needed in needs.items() if needed <= (machine.memory_bytes or 0)]
    if not fitting:
        leanest = min(needs, key=needs.__getitem__)
        cure = "Use more devices" + ", or leave the split to the search" * (
            fixed != FixedParallelism()
        )
        if machine.training == "data":
            cure = "Each device holds the whole model here, so only a smaller one will do"
        raise DoesNotFitError(
            f"{job.model.name} does not fit in memory on {job.count:,} x {machine.name}: it needs "
            f"{in_units(needs[leanest], 'B')} a device at best ({leanest}), and each has "
            f"{in_units(machine.memory_bytes or 0, 'B')}. {cure}."
        )

    def seconds(split: Parallelism) -> float:
        """Rounded, so that a tie goes to the first and simplest split."""
        return float(f"{sum(step_parts(job, machine, split).values()):.12g}")

    return min(fitting, key=seconds)


def _microbatches(job: Job, split: Parallelism) -> int:
    return -(-job.batch // (split.dp * split.microbatch))


def _activation_bytes(job: Job, split: Parallelism) -> tuple[float, float]:
    """What one layer keeps of a micro-batch on a device: all but attention's scores, and those."""
    model, tokens = job.model, split.microbatch * job.seq
    # Norms and dropout are whole on every device, unless the sequence is split too.
    whole = 10 * model.hidden / (split.tp if split.recompute == "selective" else 1)
    attention = 2 * (model.heads + model.kv_heads) * model.head_dim
    ffn = model.used_weights / model.layers / model.hidden - attention  # its matrices' widths
    shared = _VALUE_BYTES * (attention + ffn) / split.tp
    return tokens * (whole + shared), 5 * tokens * model.heads * job.seq / split.tp


def _check_fixed(job: Job, machine: DeviceCluster, fixed: FixedParallelism) -> None:
    tp, pp, model = fixed.tp or 1, fixed.pp or 1, job.model
    if machine.training == "data" and tp * pp > 1:
        raise InputError(f"{machine.name} is modelled with data parallelism only. Drop tp and pp.")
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
    """Tensor parallelism stays within the innermost level, unless the user says otherwise."""
    model, three_ways = job.model, machine.training == "3d"

    def options(wish: int | None, free: Sequence[int]) -> Sequence[int]:
        return free if wish is None else [wish]

    tps = options(
        fixed.tp, range(1, min(machine.network[0].size, model.heads) + 1 if three_ways else 2)
    )
    pps = options(fixed.pp, range(1, min(model.layers, job.count) + 1 if three_ways else 2))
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
                for recompute in [fixed.recompute] if fixed.recompute else RECOMPUTE:
                    yield Parallelism(tp, pp, dp, microbatch, interleave, recompute)


def _microbatch_sizes(share: int) -> list[int]:
    """The smallest for each number of micro-batches. The last one is padded to the full size."""
    sizes = range(1, min(share, _LARGEST_MICROBATCH) + 1)
    return [b for b in sizes if b == 1 or -(-share // b) < -(-share // (b - 1))]
