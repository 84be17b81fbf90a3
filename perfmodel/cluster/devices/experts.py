"""What a mixture of experts adds to a step.

Each expert is whole on one device, whatever the tensor parallelism, and the router is taken to
spread tokens evenly. Every figure is for an average layer, and is 0 for a dense model.
"""

from waferfold.perfmodel.cluster.activations import VALUE_BYTES
from waferfold.perfmodel.cluster.devices.network import all_to_all_seconds
from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.machine.device_cluster import DeviceCluster


def layer_weights(model: ModelShape) -> float:
    """Return the weights of the experts that tokens are routed to. A shared one counts as dense."""
    return model.experts * model.expert_weights * model.expert_layers / model.layers


def routed_bytes(model: ModelShape) -> float:
    """Return the bytes of the copies of one token that its experts keep for the backward pass."""
    return (
        VALUE_BYTES * model.routed_width * model.experts_used * model.expert_layers / model.layers
    )


def operand_bytes(job: Job, split: Parallelism) -> float:
    """Return the bytes that a device's expert multiplies read and write in one pass.

    A multiply is small if its expert is narrow or gets few tokens. Either way it moves more bytes
    for each FLOP, which is why it is less efficient than a dense layer's.
    """
    model = job.model
    rows = split.tokens(job) * model.experts_used
    values = _matrices(model) * rows * (model.routed_width + model.expert_ffn)
    return VALUE_BYTES * (values + layer_weights(model) / split.ep)


def routing_seconds(job: Job, machine: DeviceCluster, split: Parallelism) -> float:
    """Time the two all-to-alls that take a micro-batch's tokens to their experts, and back."""
    model = job.model
    size = VALUE_BYTES * split.tokens(job) * model.routed_width
    one = all_to_all_seconds(machine, split.ep, size, model.experts_used)
    return 2 * one * model.expert_layers / model.layers


def _matrices(model: ModelShape) -> float:
    return (2 + model.gated) * model.expert_layers / model.layers
