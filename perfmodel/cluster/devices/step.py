"""The time of a training step with tensor, pipeline, data, context and expert parallelism.

The schedule and the traffic follow Narayanan et al. (arXiv:2104.04473). Values are 16-bit. The
work is counted first and timed afterwards, so that a fit need not count it again for each trial.
"""

from dataclasses import dataclass, field, replace

from waferfold.perfmodel.cluster.activations import VALUE_BYTES
from waferfold.perfmodel.cluster.devices import experts, network
from waferfold.perfmodel.cluster.devices.memory import copies, layer_bytes
from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster

_BUSY = ("compute", "memory traffic", "small multiplies")  # what a message can hide behind


@dataclass(frozen=True)
class Work:
    """What the slowest device does for one micro-batch, before any fitted constant of the software.

    microbatches:     how many there are in a step
    idle:             the pipeline bubble, in micro-batches
    layer_passes:     layers times passes, where the backward pass counts as two
    expert_bytes:     the operands of the experts' multiplies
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
    expert_bytes: float
    messages: dict[str, float] = field(default_factory=dict)
    gradient_seconds: float = 0.0


def step_parts(job: Job, machine: DeviceCluster, split: Parallelism) -> dict[str, float]:
    """Return the seconds of each cause, which sum to the step."""
    return timed(work_of(job, machine, split), machine)


def own_seconds(job: Job, machine: DeviceCluster, split: Parallelism) -> float:
    """Return a micro-batch's seconds if its messages took no time."""
    return sum(_microbatch_parts(_own_work(job, machine, split), machine).values())


def microbatch_floor(job: Job, machine: DeviceCluster, split: Parallelism) -> float:
    """Return a floor on a micro-batch's seconds that is convex in its size."""
    messages = _messages(job, machine, split)
    if not machine.has_flash_attention:
        del messages["tensor parallelism"]  # the fastest of several allreduces is not convex
    alone = replace(_own_work(job, machine, split), microbatches=1, idle=0, messages=messages)
    return sum(timed(alone, machine).values())


def timed(work: Work, machine: DeviceCluster) -> dict[str, float]:
    """Return the seconds of each cause. A message counts only for the time it adds to the step."""
    per_microbatch = _microbatch_parts(work, machine)
    busy = sum(per_microbatch.get(cause, 0) for cause in _BUSY)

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


def _microbatch_parts(work: Work, machine: DeviceCluster) -> dict[str, float]:
    flops = work.matrix_flops / machine.efficiency
    flops += work.attention_flops / (machine.attention_efficiency or machine.efficiency)
    traffic = work.activation_bytes * machine.activation_passes
    traffic += work.logit_bytes * (machine.logit_passes or 0)
    memory_rate = machine.memory_bytes_per_second or 1
    parts = {
        "compute": flops / (machine.peak_flops or 0),
        "layer overhead": work.layer_passes * machine.layer_seconds,
        "memory traffic": traffic / memory_rate,
    }
    if work.expert_bytes:
        parts["small multiplies"] = work.expert_bytes * (machine.expert_passes or 0) / memory_rate
    return parts


def work_of(job: Job, machine: DeviceCluster, split: Parallelism) -> Work:
    return replace(
        _own_work(job, machine, split),
        messages=_messages(job, machine, split),
        gradient_seconds=_gradient_seconds(job, machine, split),
    )


def _own_work(job: Job, machine: DeviceCluster, split: Parallelism) -> Work:
    model, layers = job.model, split.stage_layers(job)
    tokens, passes = split.tokens(job), split.passes
    if machine.has_flash_attention:
        # FlashAttention's backward pass recomputes the scores, which costs half a forward pass.
        score_passes, attended = passes + 0.5, model.tokens_attended(job.seq)
    else:
        score_passes, attended = 3 + (split.recompute != "none"), job.seq
    weights = layers * passes * (model.used_weights + model.state_products) / model.layers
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
        expert_bytes=layers * passes * experts.operand_bytes(job, split),
    )


def _messages(job: Job, machine: DeviceCluster, split: Parallelism) -> dict[str, float]:
    model, tp, pp, layers = job.model, split.tp, split.pp, split.stage_layers(job)
    boundary = VALUE_BYTES * split.microbatch * job.seq / split.cp * model.hidden
    if machine.has_flash_attention:
        # Sequence parallelism runs each allreduce as a reduce-scatter and an allgather.
        one = 2 * network.gather_seconds(machine, tp, boundary)
    else:
        one = network.allreduce(machine, tp, boundary).seconds
    # A layer has an allreduce for attention, and one for a feed-forward block that tp divides.
    allreduces = (model.mixing_blocks + model.unrouted_blocks) / model.layers
    send = network.message_seconds(machine, pp, boundary / tp, split.stage_devices) if pp > 1 else 0
    messages = {
        "tensor parallelism": allreduces * layers * (split.passes - 1) * one,
        "pipeline messages": 2 * split.interleave * send,
    }
    if split.ep > 1:
        routing = experts.routing_seconds(job, machine, split)
        messages["expert parallelism"] = layers * (split.passes - 1) * routing
    if split.cp > 1:
        # Keys and values go round a ring in each direction, and their gradients go round once.
        # A layer with a recurrence in place of attention has none.
        attending = model.attention_width / (model.heads * model.head_dim)
        width = 2 * max(1, model.kv_heads / tp) * model.head_dim * attending
        size = VALUE_BYTES * split.microbatch * job.seq * width
        ring = network.gather_seconds(machine, split.cp, size, tp)
        messages["context parallelism"] = layers * split.passes * ring
    if machine.sharding == "all":
        # A layer's weights are gathered for each direction, and its gradients are scattered.
        gradient, seconds = machine.gradient_bytes or VALUE_BYTES, 0.0
        for parameters, devices, stride in copies(job, split, model.parameters / model.layers, 1):
            gather = network.gather_seconds(machine, devices, VALUE_BYTES * parameters, stride)
            scatter = network.gather_seconds(machine, devices, gradient * parameters, stride)
            seconds += 2 * gather + scatter
        messages["sharded state"] = layers * seconds
    return messages


def _gradient_seconds(job: Job, machine: DeviceCluster, split: Parallelism) -> float:
    if machine.sharding == "all":
        return 0.0  # gradients are sent layer by layer, and counted as "sharded state"
    model, gradient, seconds = job.model, machine.gradient_bytes or VALUE_BYTES, 0.0
    on_stage = model.parameters / split.pp, model.layers / split.pp
    for parameters, devices, stride in copies(job, split, *on_stage):
        if machine.sharding == "optimiser":
            # Gradients are scattered to their owners, and the new weights gathered from them.
            sizes = gradient * parameters, VALUE_BYTES * parameters
            seconds += sum(network.gather_seconds(machine, devices, s, stride) for s in sizes)
        else:
            seconds += network.allreduce(machine, devices, gradient * parameters, stride).seconds
    return seconds
