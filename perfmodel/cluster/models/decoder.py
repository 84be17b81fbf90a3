"""A decoder's shape from its config.json and its family's entry, with every parameter counted."""

from dataclasses import replace

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.families import Family
from waferfold.perfmodel.cluster.models.settings import required
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.errors import choose


def decoder(config: Config, family: Family) -> ModelShape:
    head_type = choose(
        "attention_head_type", config.attention_head_type, ("multihead", "multiquery")
    )
    shape = ModelShape(
        family=family.name,
        layers=config.layers,
        hidden=config.hidden,
        heads=config.heads,
        kv_heads=1 if config.multi_query or head_type == "multiquery" else config.kv_heads,
        head_dim=config.head_dim,
        ffn=config.intermediate_size_mlp or config.ffn,
        vocab=config.vocab_size,
        embedding_dim=config.word_embed_proj_dim,
        gated=family.gated,
        tied=config.tie_word_embeddings,
    )
    shape = _with_windows(_with_experts(shape, config), config)
    in_layers = shape.layers * _small_in_attention(shape, config, family)
    in_layers += _small_in_feed_forward(shape, config, family)
    once = family.outer_norms * family.norm_size * shape.hidden + family.head_bias * shape.vocab
    once += family.learned_positions * config.context * shape.hidden
    return replace(shape, other_parameters=in_layers + once, other_in_layers=in_layers)


def _with_experts(shape: ModelShape, config: Config) -> ModelShape:
    """Add the experts to a shape.

    Several keys can say which layers are dense. Each family uses only some, so all are applied.
    """
    step = config.experts_every
    chosen = range(step - 1, shape.layers, step) if config.moe_layers is None else config.moe_layers
    mixed = set(chosen) & set(range(config.first_k_dense_replace, shape.layers))
    mixed -= set(config.mlp_only_layers)
    if not config.experts or not mixed:
        return shape
    width = config.moe_intermediate_size or config.ffn
    return replace(
        shape,
        experts=config.experts,
        experts_used=required("num_experts_per_tok", config.num_experts_per_tok or None),
        expert_layers=len(mixed),
        expert_ffn=width,
        shared_ffn=config.shared_expert_intermediate_size or config.n_shared_experts * width,
    )


def _with_windows(shape: ModelShape, config: Config) -> ModelShape:
    if config.layer_types:
        windowed = [kind != "full_attention" for kind in config.layer_types[: shape.layers]]
    else:
        every, layers = config.full_attention_every, range(config.first_window_layer, shape.layers)
        windowed = [not every or (layer + 1) % every > 0 for layer in layers]
    if not (config.window and config.use_sliding_window and any(windowed)):
        return shape
    return replace(shape, window=config.window, window_layers=sum(windowed))


def _small_in_attention(shape: ModelShape, config: Config, family: Family) -> int:
    """Count one layer's norms, and the biases and sinks of its attention."""
    normed = family.norms * shape.hidden + config.says(family.head_norms) * 2 * shape.head_dim
    normed += config.says(family.all_heads_norms) * (shape.heads + shape.kv_heads) * shape.head_dim
    biases = config.says(family.qkv_bias) * small.qkv_biases(shape)
    biases += config.says(family.output_bias) * shape.hidden
    return family.norm_size * normed + biases + family.sinks * shape.heads


def _small_in_feed_forward(shape: ModelShape, config: Config, family: Family) -> int:
    """Count the feed-forward biases and shared experts' gates, over all the layers."""
    has_biases = config.says(family.ffn_bias)
    dense = has_biases * small.ffn_biases(shape, shape.ffn)
    mixed = has_biases * small.ffn_biases(shape, shape.shared_ffn)
    mixed += family.shared_expert_gate * shape.hidden
    if family.expert_biases:  # and each expert has one more in the router
        mixed += shape.experts * (small.ffn_biases(shape, shape.expert_ffn) + 1)
    return (shape.layers - shape.expert_layers) * dense + shape.expert_layers * mixed
