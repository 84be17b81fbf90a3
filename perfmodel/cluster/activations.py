"""What a layer keeps of one token for the backward pass, after Korthikanti et al.

Their paper is arXiv:2205.05198, and its values are 16-bit.
"""

from waferfold.perfmodel.cluster.models.shape import ModelShape

VALUE_BYTES = 2


def norm_bytes(model: ModelShape) -> int:
    """Return the bytes kept around norms and dropouts, which tensor parallelism does not split."""
    return 10 * model.hidden


def matrix_bytes(model: ModelShape) -> float:
    """Return the bytes kept between the layer's matrices."""
    attention = 2 * (model.heads + model.kv_heads) * model.head_dim
    feed_forward = (model.used_weights / model.layers - model.attention_weights) / model.hidden
    return VALUE_BYTES * (attention + feed_forward)


def score_bytes(model: ModelShape, seq: int) -> int:
    """Return the bytes of attention's scores, for software that writes them to memory."""
    return 5 * model.heads * seq
