"""What an average layer keeps of one token for the backward pass, after Korthikanti et al.

Their paper is arXiv:2205.05198, and its values are 16-bit.
"""

from waferfold.perfmodel.cluster.models.shape import ModelShape

VALUE_BYTES = 2


def norm_bytes(model: ModelShape) -> int:
    """Return the bytes kept around norms and dropouts, which tensor parallelism does not split."""
    blocks = model.mixing_blocks + model.layers - model.layers_without_ffn  # two a layer, as a rule
    return round(5 * model.hidden * blocks / model.layers)


def matrix_bytes(model: ModelShape) -> float:
    """Return the bytes kept between the layer's matrices."""
    usual = 2 * (model.heads + model.kv_heads) * model.head_dim
    attention = model.mixing.kept / model.layers if model.mixing else usual
    routers = model.expert_layers * model.experts
    feed_forward = (routers + (2 + model.gated) * model.used_ffn_width) / model.layers
    return VALUE_BYTES * (attention + feed_forward)


def score_bytes(model: ModelShape, seq: int) -> int:
    """Return the bytes of attention's scores, for software that writes them to memory."""
    heads = model.mixing.heads / model.layers if model.mixing else model.heads
    return round(5 * heads * seq)
