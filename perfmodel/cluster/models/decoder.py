"""A decoder's shape from its config.json and its family's entry, with every parameter counted."""

from dataclasses import replace

from waferfold.perfmodel.cluster.models import attention
from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.families import Family
from waferfold.perfmodel.cluster.models.layer_kinds import (
    expert_layers,
    indexer_layers,
    layer_kinds,
)
from waferfold.perfmodel.cluster.models.mixing import Mixing, matrices, output, total
from waferfold.perfmodel.cluster.models.recurrent import RECURRENT
from waferfold.perfmodel.cluster.models.settings import required
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.errors import choose

# The activation functions that have parameters, and how many.
LEARNED_ACTIVATIONS = {"prelu": 1, "xielu": 2}


def decoder(config: Config, family: Family, more: Mixing | None = None) -> ModelShape:
    """Return the shape. `more` is any further matrices that the family's layers have in all."""
    shape = _sizes(config, family)
    kinds = layer_kinds(config, family)
    shape = _with_experts(shape, config, family, kinds)
    if windowed := kinds.count("window"):
        shape = replace(shape, window=config.window, window_layers=windowed)
    mixing = _mixing(shape, config, family, kinds) + (more or Mixing())
    if not _is_usual(mixing, shape):
        shape = replace(shape, mixing=mixing, caveats=_caveats(mixing, config, family))

    norms = family.norms + sum(n for key, n in family.more_norms.items() if config.says(key))
    in_layers = shape.layers * norms * family.norm_size * shape.hidden
    in_layers += mixing.small + _small_in_feed_forward(shape, config, family)
    once = family.outer_norms * family.norm_size * shape.hidden
    once += config.says(family.head_bias) * shape.vocab
    once += family.learned_positions * config.context * shape.hidden
    return replace(shape, other_parameters=in_layers + once, other_in_layers=in_layers)


def _sizes(config: Config, family: Family) -> ModelShape:
    head_type = choose(
        "attention_head_type", config.attention_head_type, ("multihead", "multiquery")
    )
    heads = config.heads or config.hidden  # with no attention, every channel is on its own
    head_dim = config.head_dim
    if family.latent:
        head_dim = attention.mean_width(*attention.latent_head(config))
    elif family.rounds_head_dim:
        head_dim = head_dim or config.hidden // heads
    return ModelShape(
        family=family.name,
        layers=config.layers,
        hidden=config.hidden,
        heads=heads,
        kv_heads=1 if config.multi_query or head_type == "multiquery" else config.kv_heads,
        head_dim=head_dim,
        ffn=config.dense_ffn or config.ffn,
        vocab=config.vocab_size,
        embedding_dim=config.word_embed_proj_dim,
        gated=family.gated,
        tied=config.tie_word_embeddings,
        latent_weights=attention.latent(config).weights if family.latent else 0,
    )


def _with_experts(
    shape: ModelShape, config: Config, family: Family, kinds: list[str]
) -> ModelShape:
    if family.single_blocks:
        plain = len(kinds) - kinds.count("dense") - kinds.count("experts")
        shape = replace(shape, layers_without_ffn=plain)
    mixed = expert_layers(config, family)
    if not mixed or not (config.experts or family.single_blocks):
        return shape
    width = config.moe_intermediate_size or config.ffn
    return replace(
        shape,
        experts=required("n_routed_experts", config.experts or None),
        experts_used=required("num_experts_per_tok", config.experts_used or None),
        expert_layers=mixed,
        expert_ffn=width,
        expert_hidden=config.moe_latent_size,
        shared_ffn=config.shared_ffn or config.shared_experts * width,
    )


def _mixing(shape: ModelShape, config: Config, family: Family, kinds: list[str]) -> Mixing:
    parts = [
        attention.attention(shape, config, family, layer, kind == "window")
        for layer, kind in enumerate(kinds)
        if kind in ("full", "window")
    ]
    parts.append(Mixing(blocks=len(parts) + kinds.count("recurrent")))
    if family.recurrent:
        count = len(kinds) if family.side_by_side else kinds.count("recurrent")
        parts += count * [RECURRENT[family.recurrent](config, family)]
    if indexers := indexer_layers(config):
        parts += indexers * [attention.indexer(config)]
    if narrow := shape.expert_hidden:  # the way to narrow experts, and back
        bias = config.says(family.ffn_bias)
        there_and_back = matrices(shape.hidden, narrow, bias=bias) + output(
            narrow, shape.hidden, bias
        )
        parts += shape.expert_layers * [there_and_back]
    return total(parts)


def _is_usual(mixing: Mixing, shape: ModelShape) -> bool:
    """Whether the shape's own sizes already say all that `mixing` does."""
    layers, windowed, width = shape.layers, shape.window_layers, shape.attention_width
    found = (mixing.weights, mixing.full_width, mixing.window_width)
    return found == (
        layers * shape.attention_weights,
        (layers - windowed) * width,
        windowed * width,
    )


def _caveats(mixing: Mixing, config: Config, family: Family) -> tuple[str, ...]:
    if mixing.state_products:
        return (f"no run with {family.recurrent} layers was measured",)
    return ("no run with sparse attention was measured",) if config.index_topk else ()


def _small_in_feed_forward(shape: ModelShape, config: Config, family: Family) -> int:
    """Count the feed-forward blocks' biases, norms and gates, over all the layers."""
    has_biases = config.says(family.ffn_bias)
    dense = has_biases * small.ffn_biases(shape, shape.ffn)
    dense += LEARNED_ACTIVATIONS.get(config.hidden_act, 0) + family.ffn_norm * shape.ffn
    mixed = has_biases * small.ffn_biases(shape, shape.shared_ffn)
    mixed += family.shared_expert_gate * shape.hidden + family.router_bias * shape.experts
    mixed += family.expert_biases * shape.experts * small.ffn_biases(shape, shape.expert_ffn)
    return shape.dense_layers * dense + shape.expert_layers * mixed
