"""What a device holds in a training step."""

from waferfold.perfmodel.cluster import activations
from waferfold.perfmodel.cluster.activations import VALUE_BYTES
from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.software import Software

_LOGIT_BYTES = 4
_GATHERED_LAYERS = 2  # the layer being computed, and the next, which is fetched meanwhile


def memory_needed(job: Job, machine: Software, split: Parallelism) -> float:
    return sum(memory_parts(job, machine, split).values())


def memory_parts(job: Job, machine: Software, split: Parallelism) -> dict[str, float]:
    """Bytes on a device of the first stage, which holds the most micro-batches in flight."""
    model = job.model
    layer_weights = model.stored_weights / model.layers
    on_stage = layer_weights * split.stage_layers(job) + model.vocab_weights
    parameters = (model.parameters if split.pp == 1 else on_stage) / split.tp
    held = {part: size * parameters for part, size in state_bytes_by_part(machine).items()}
    sharded = {None: [], "optimiser": ["optimiser"], "all": list(held)}[machine.sharding]
    for part in sharded:
        held[part] /= split.dp
    if machine.sharding == "all" and split.dp > 1:
        held["weights"] += _GATHERED_LAYERS * VALUE_BYTES * layer_weights / split.tp
    return held | {"activations": _activations(job, machine, split)}


def state_bytes_by_part(machine: Software) -> dict[str, int]:
    """Return one parameter's bytes by part. A 32-bit copy of the weight is optimiser state."""
    gradient = min(machine.gradient_bytes or VALUE_BYTES, machine.state_bytes - VALUE_BYTES)
    optimiser = machine.state_bytes - VALUE_BYTES - gradient
    return {"weights": VALUE_BYTES, "gradients": gradient, "optimiser": optimiser}


def layer_bytes(job: Job, machine: Software, split: Parallelism) -> tuple[float, float]:
    """Return a device's activation bytes for one layer and micro-batch, in two parts.

    The first is everything but attention's scores, and the second is those scores.
    """
    model, tokens, flash = job.model, split.microbatch * job.seq, machine.has_flash_attention
    # Sequence parallelism splits the norms too. Software with FlashAttention always uses it.
    norm_ways = split.tp if flash or split.recompute == "selective" else 1
    plain = activations.norm_bytes(model) / norm_ways + activations.matrix_bytes(model) / split.tp
    scores = 0 if flash else activations.score_bytes(model, job.seq) / split.tp
    return tokens * plain, tokens * scores


def _activations(job: Job, machine: Software, split: Parallelism) -> float:
    model, pp, tokens = job.model, split.pp, split.microbatch * job.seq
    plain, scores = layer_bytes(job, machine, split)
    inputs = VALUE_BYTES * tokens * model.hidden
    kept = {"none": plain + scores, "selective": plain, "full": inputs}[split.recompute]
    recomputed = plain + scores - kept  # for one layer at a time
    more_when_interleaved = (pp - 1) / split.interleave if split.interleave > 1 else 0
    in_flight = min(split.microbatches(job), pp + more_when_interleaved)
    logits = _LOGIT_BYTES * tokens * model.vocab / split.tp
    has_logits = model.vocab_projection and pp == 1
    return kept * split.stage_layers(job) * in_flight + recomputed + logits * has_logits
