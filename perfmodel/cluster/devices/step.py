"""The time of a training step with tensor, pipeline and data parallelism.

The schedule and the traffic follow Narayanan et al. (arXiv:2104.04473). Values are 16-bit. The
work is counted first and timed afterwards, so that a fit need not count it again for each trial.
"""

from dataclasses import dataclass

from waferfold.perfmodel.cluster.activations import VALUE_BYTES
from waferfold.perfmodel.cluster.devices import network
from waferfold.perfmodel.cluster.devices.memory import layer_bytes
from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster


@dataclass(frozen=True)
class Work:
    """What the slowest device does for one micro-batch, before any fitted constant of the software.

    microbatches:     how many there are in a step
    idle:             the pipeline bubble, in micro-batches
    layer_passes:     layers times passes, where the backward pass counts as two
    messages:         seconds by cause, if nothing overlapped them
    gradient_seconds: the seconds of what is sent once a step, if nothing overlapped it
    """

    microbatches: int
    idle: float
    matrix_flops: float
    attention_flops: float
    activation_bytes: float
    logit_bytes: float
    layer_passes: int
    messages: dict[str, float]
    gradient_seconds: float


def step_parts(job: Job, machine: DeviceCluster, split: Parallelism) -> dict[str, float]:
    """Return the seconds of each cause, which sum to the step."""
    return timed(work_of(job, machine, split), machine)


def timed(work: Work, machine: DeviceCluster) -> dict[str, float]:
    """Return the seconds of each cause. A message counts only for the time it adds to the step."""
    flops = work.matrix_flops / machine.efficiency
    flops += work.attention_flops / (machine.attention_efficiency or machine.efficiency)
    traffic = work.activation_bytes * machine.activation_passes
    traffic += work.logit_bytes * (machine.logit_passes or 0)
    per_microbatch = {
        "compute": flops / (machine.peak_flops or 0),
        "layer overhead": work.layer_passes * machine.layer_seconds,
        "memory traffic": traffic / (machine.memory_bytes_per_second or 1),
    }
    busy = per_microbatch["compute"] + per_microbatch["memory traffic"]

    def exposed(seconds: float) -> float:
        """The share of a message's time that is not hidden behind a micro-batch's own work."""
        return 1 - (machine.overlap or 0) * min(1, busy / seconds) if seconds else 0

    share = exposed(sum(work.messages.values()))
    per_microbatch |= {cause: share * seconds for cause, seconds in work.messages.items()}
    return {
        **{cause: work.microbatches * seconds for cause, seconds in per_microbatch.items()},
        "pipeline bubble": work.idle * sum(per_microbatch.values()),
        "gradient allreduce": exposed(work.gradient_seconds) * work.gradient_seconds,
    }


def work_of(job: Job, machine: DeviceCluster, split: Parallelism) -> Work:
    model, layers = job.model, split.stage_layers(job)
    tokens = split.microbatch * job.seq / split.tp
    # The backward pass costs two forward ones, and what is recomputed one more.
    passes = 3 + (split.recompute == "full")
    if machine.has_flash_attention:
        # FlashAttention's backward pass recomputes the scores, which costs half a forward pass.
        score_passes, attended = passes + 0.5, model.tokens_attended(job.seq)
    else:
        score_passes, attended = 3 + (split.recompute != "none"), job.seq
    weights = layers * passes * model.used_weights / model.layers
    weights += 3 * model.vocab_weights * model.vocab_projection  # the last stage sets the pace
    plain, scores = layer_bytes(job, machine, split)
    return Work(
        microbatches=split.microbatches(job),
        idle=(split.pp - 1) / split.interleave,
        matrix_flops=2 * tokens * weights,
        attention_flops=4 * tokens * layers * score_passes * attended * model.attention_width,
        activation_bytes=layers * (passes * plain + score_passes * scores),
        logit_bytes=VALUE_BYTES * tokens * model.vocab * model.vocab_projection,
        layer_passes=layers * passes,
        messages=_messages(job, machine, split, passes),
        gradient_seconds=_gradient_seconds(job, machine, split),
    )


def _messages(
    job: Job, machine: DeviceCluster, split: Parallelism, passes: int
) -> dict[str, float]:
    tp, pp, layers = split.tp, split.pp, split.stage_layers(job)
    boundary = VALUE_BYTES * split.microbatch * job.seq * job.model.hidden
    if machine.has_flash_attention:
        # Sequence parallelism runs each allreduce as a reduce-scatter and an allgather.
        one = 2 * network.gather_seconds(machine, tp, boundary)
    else:
        one = network.allreduce(machine, tp, boundary).seconds
    send = network.message_seconds(machine, pp, boundary / tp, tp) if pp > 1 else 0
    messages = {
        "tensor parallelism": 2 * layers * (passes - 1) * one,  # two allreduces a layer a pass
        "pipeline messages": 2 * split.interleave * send,
    }
    if machine.sharding == "all":
        # A layer's weights are gathered for each direction, and its gradients are scattered.
        layer_parameters = job.model.parameters / job.model.layers / tp
        sizes = VALUE_BYTES, VALUE_BYTES, machine.gradient_bytes or VALUE_BYTES
        each = (
            network.gather_seconds(machine, split.dp, s * layer_parameters, tp * pp) for s in sizes
        )
        messages["sharded state"] = layers * sum(each)
    return messages


def _gradient_seconds(job: Job, machine: DeviceCluster, split: Parallelism) -> float:
    ways = split.tp * split.pp
    parameters, gradient = job.model.parameters / ways, machine.gradient_bytes or VALUE_BYTES
    if machine.sharding == "all":
        return 0.0  # gradients are sent layer by layer, and counted as "sharded state"
    if machine.sharding == "optimiser":
        # Gradients are scattered to their owners, and the new weights gathered from them.
        sizes = gradient * parameters, VALUE_BYTES * parameters
        return sum(network.gather_seconds(machine, split.dp, size, ways) for size in sizes)
    return network.allreduce(machine, split.dp, gradient * parameters, ways).seconds
