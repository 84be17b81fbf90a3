"""What a device holds in a training step."""

from typing import NamedTuple

from waferfold.perfmodel.cluster import activations
from waferfold.perfmodel.cluster.activations import VALUE_BYTES
from waferfold.perfmodel.cluster.devices import experts
from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.software import Software

_LOGIT_BYTES = 4
_GATHERED_LAYERS = 2  # the layer being computed, and the next, which is fetched meanwhile


class Copies(NamedTuple):
    """Parameters that `devices` devices all work with, which are every `stride`-th."""

    parameters: float
    devices: int
    stride: int


def copies(job: Job, split: Parallelism, parameters: float, layers: float) -> list[Copies]:
    """Return a device's part of `parameters`, which include the experts of `layers` layers."""
    routed = layers * experts.layer_weights(job.model)
    found = [Copies((parameters - routed) / split.tp, split.cp * split.dp, split.tp)]
    if routed:
        found.append(Copies(routed / split.ep, split.stage_devices // split.ep, split.ep))
    return found


def memory_needed(job: Job, machine: Software, split: Parallelism) -> float:
    return sum(memory_parts(job, machine, split).values())


def memory_parts(job: Job, machine: Software, split: Parallelism) -> dict[str, float]:
    """Bytes on the fullest device.

    That is in the first stage, with the most micro-batches in flight, or in the last, with logits.
    """
    model, layers = job.model, split.stage_layers(job)
    layer_weights = (model.stored_weights + model.other_in_layers) / model.layers
    on_stage = model.parameters if split.pp == 1 else layer_weights * layers + model.vocab_weights
    own = copies(job, split, on_stage, layers)
    whole = sum(one.parameters for one in own)
    shard = sum(one.parameters / one.devices for one in own)
    sizes = state_bytes_by_part(machine)
    sharded = {None: [], "optimiser": ["optimiser"], "all": list(sizes)}[machine.sharding]
    held = {part: size * (shard if part in sharded else whole) for part, size in sizes.items()}
    if machine.sharding == "all":
        layer = copies(job, split, layer_weights, 1)
        gathered = sum(one.parameters for one in layer if one.devices > 1)
        held["weights"] += _GATHERED_LAYERS * VALUE_BYTES * gathered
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
    model, flash = job.model, machine.has_flash_attention
    tokens = split.microbatch * job.seq / split.cp
    # Sequence parallelism splits the norms too. Software with FlashAttention always uses it.
    norm_ways = split.tp if flash or split.recompute == "selective" else 1
    between_matrices = activations.matrix_bytes(model) + experts.routed_bytes(model)
    plain = activations.norm_bytes(model) / norm_ways + between_matrices / split.tp
    scores = 0 if flash else activations.score_bytes(model, job.seq) / split.tp
    return tokens * plain, tokens * scores


def _activations(job: Job, machine: Software, split: Parallelism) -> float:
    model, pp, tokens = job.model, split.pp, split.microbatch * job.seq / split.cp
    plain, scores = layer_bytes(job, machine, split)
    inputs = VALUE_BYTES * tokens * model.hidden
    kept = {"none": plain + scores, "selective": plain, "full": inputs}[split.recompute]
    recomputed = plain + scores - kept  # for one layer at a time
    chunks, layers = split.interleave, split.stage_layers(job)
    microbatches = -(-job.batch // split.dp) / split.microbatch
    on_first = min(microbatches, pp + ((pp - 1) / chunks if chunks > 1 else 0))
    on_last = min(microbatches, pp - (pp - 1) / chunks)
    logits = _LOGIT_BYTES * tokens * model.vocab / split.tp * model.vocab_projection
    return recomputed + max(kept * layers * on_first, kept * layers * on_last + logits)
