"""Counting the *small parameters*, which no layer's matrix holds: biases, norms and positions."""

from dataclasses import replace

from waferfold.perfmodel.cluster.models.shape import ModelShape

GPT3_POSITIONS = 2048


def qkv_biases(shape: ModelShape) -> int:
    return (shape.heads + 2 * shape.kv_heads) * shape.head_dim


def ffn_biases(shape: ModelShape, width: int) -> int:
    """Count the biases of one feed-forward block. A width of 0 means that there is no block."""
    return (1 + shape.gated) * width + shape.hidden if width else 0


def masked_head(shape: ModelShape) -> int:
    """Count the dense layer, norm and bias that BERT has on the way to the vocabulary."""
    return shape.hidden * (shape.hidden + 3) + shape.vocab


def pooler(shape: ModelShape) -> int:
    return shape.hidden * (shape.hidden + 1)


def with_more(shape: ModelShape, *, per_layer: int = 0, once: int = 0) -> ModelShape:
    """Return the shape with more small parameters: `per_layer` in each layer, plus `once`."""
    in_layers = shape.layers * per_layer
    return replace(
        shape,
        other_parameters=shape.other_parameters + in_layers + once,
        other_in_layers=shape.other_in_layers + in_layers,
    )


def like_gpt(shape: ModelShape, positions: int = GPT3_POSITIONS) -> ModelShape:
    """Add GPT's small parameters: a bias on every matrix, learned positions, and norms.

    The norms scale and shift. There are two in a layer, and a final one.
    """
    biases = qkv_biases(shape) + shape.hidden + ffn_biases(shape, shape.ffn)
    return with_more(
        shape, per_layer=biases + 4 * shape.hidden, once=(positions + 2) * shape.hidden
    )


def like_llama(shape: ModelShape) -> ModelShape:
    """Add Llama's small parameters, which are scale-only norms: two a layer and a final one."""
    return with_more(shape, per_layer=2 * shape.hidden, once=shape.hidden)
