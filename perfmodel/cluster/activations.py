"""What a layer keeps of one token for the backward pass, after Korthikanti et al.

Their paper is arXiv:2205.05198, and its values are 16-bit.
"""

from waferfold.perfmodel.cluster.models.shape import ModelShape

VALUE_BYTES = 2


def norm_bytes(model: ModelShape) -> int:
    """Around the norms and dropouts, which tensor parallelism does not split."""
    return 10 * model.hidden


def matrix_bytes(model: ModelShape) -> float:
    """Between the layer's matrices."""
    attention = 2 * (model.heads + model.kv_heads) * model.head_dim
    feed_forward = (model.used_weights / model.layers - model.attention_weights) / model.hidden
    return VALUE_BYTES * (attention + feed_forward)


def score_bytes(model: ModelShape, seq: int) -> int:
    """Attention's scores, where they are written to memory."""
    return 5 * model.heads * seq
