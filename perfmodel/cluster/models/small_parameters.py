"""Counting what no layer's matrix holds: biases, norms and tables of positions."""

from dataclasses import replace

from waferfold.perfmodel.cluster.models.shape import ModelShape

GPT3_POSITIONS = 2048


def qkv_biases(shape: ModelShape) -> int:
    return (shape.heads + 2 * shape.kv_heads) * shape.head_dim


def attention_biases(shape: ModelShape) -> int:
    return qkv_biases(shape) + shape.hidden


def ffn_biases(shape: ModelShape, width: int) -> int:
    """Of one feed-forward block of this width. A width of 0 means that there is none."""
    return (1 + shape.gated) * width + shape.hidden if width else 0


def classic_layer(shape: ModelShape) -> int:
    """A bias on every matrix, and two norms that each scale and shift."""
    return attention_biases(shape) + ffn_biases(shape, shape.ffn) + 4 * shape.hidden


def masked_head(shape: ModelShape) -> int:
    """BERT's dense layer, norm and bias on the way to the vocabulary."""
    return shape.hidden * (shape.hidden + 3) + shape.vocab


def pooler(shape: ModelShape) -> int:
    return shape.hidden * (shape.hidden + 1)


def with_more(shape: ModelShape, *, a_layer: int = 0, once: int = 0) -> ModelShape:
    """With these added to the small parameters that it has."""
    in_layers = shape.layers * a_layer
    return replace(
        shape,
        other_parameters=shape.other_parameters + in_layers + once,
        other_in_layers=shape.other_in_layers + in_layers,
    )


def like_gpt(shape: ModelShape, positions: int = GPT3_POSITIONS) -> ModelShape:
    """Classic layers, learned positions and a final norm."""
    return with_more(shape, a_layer=classic_layer(shape), once=(positions + 2) * shape.hidden)


def like_llama(shape: ModelShape) -> ModelShape:
    """Norms that only scale: two in a layer and a final one."""
    return with_more(shape, a_layer=2 * shape.hidden, once=shape.hidden)
