"""The families whose sizes follow rules that an entry in families.toml cannot state."""

from collections.abc import Callable
from dataclasses import replace

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.config import Config, LayerSizes
from waferfold.perfmodel.cluster.models.decoder import decoder
from waferfold.perfmodel.cluster.models.families import Family
from waferfold.perfmodel.cluster.models.layer_kinds import layer_kinds, one_a_layer
from waferfold.perfmodel.cluster.models.mixing import matrices, output, total
from waferfold.perfmodel.cluster.models.settings import required
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.errors import InputError, quoted


def _opt(config: Config, family: Family) -> ModelShape:
    final_norm = config.do_layer_norm_before and not config.no_final_norm
    norm = family.norm if config.layer_norm_elementwise_affine else "none"
    shape = decoder(config, replace(family, norm=norm, outer_norms=final_norm))
    once = 2 * shape.hidden  # OPT numbers its positions from 2, so their table has two more rows
    if shape.embedding_dim != shape.hidden:  # the embedding is projected in, and out again
        once += 2 * shape.embedding_dim * shape.hidden
    return small.with_more(shape, once=once)


def _falcon(config: Config, family: Family) -> ModelShape:
    grouped = bool(config.new_decoder_architecture)
    norms = (config.num_ln_in_parallel_attn or 1 + grouped) if config.parallel_attn else 2
    ignored = {"multi_query": False} if grouped else {"kv_heads": 0}
    return decoder(config.model_copy(update=ignored), replace(family, norms=norms))


def _refinedweb(config: Config, family: Family) -> ModelShape:
    """Read a file as Falcon's. Unless it says, attention is grouped if it has `n_head_kv`."""
    told = config.new_decoder_architecture
    grouped = config.n_head_kv is not None if told is None else told
    return _falcon(config.model_copy(update={"new_decoder_architecture": grouped}), family)


def _mpt(config: Config, family: Family) -> ModelShape:
    if (kind := config.attn_config.attn_type) != "multihead_attention":
        raise InputError(f"the attn_type {quoted(kind)} is not supported. Use multihead_attention.")
    ffn = max(1, int(config.expansion_ratio * config.hidden))
    return decoder(config.model_copy(update={"ffn": ffn}), family)


def _qwen2_moe(config: Config, family: Family) -> ModelShape:
    """Every other layer has a window, up to `max_window_layers`."""
    full = [i for i in range(config.layers) if i % 2 or i >= config.first_window_layer]
    return decoder(config.model_copy(update={"full_layers": full}), family)


def _deepseek_v2(config: Config, family: Family) -> ModelShape:
    """A shared expert of no width still has its output's bias."""
    shape = decoder(config, family)
    biases = config.mlp_bias * (not shape.shared_ffn) * shape.expert_layers * shape.hidden
    return small.with_more(shape, once=biases)


def _jamba(config: Config, family: Family) -> ModelShape:
    """A single expert is a dense block, with no router."""
    experts = config.experts if config.experts > 1 else 0
    return decoder(config.model_copy(update={"experts": experts}), family)


def _granite(config: Config, family: Family) -> ModelShape:
    """With no experts, the shared one is the layer's feed-forward block."""
    if config.experts:
        return decoder(config, family)
    ffn = required("shared_intermediate_size", config.shared_ffn or None)
    return decoder(config.model_copy(update={"ffn": ffn}), family)


def _nemotron_h(config: Config, family: Family) -> ModelShape:
    """The list or the pattern of the layers says how many there are."""
    layers = len(config.layer_types or config.layer_pattern)
    required("hybrid_override_pattern", layers or None)
    return decoder(config.model_copy(update={"layers": layers}), family)


def _kimi_linear(config: Config, family: Family) -> ModelShape:
    """The sizes of linear attention may have a section of their own, which counts layers from 1."""
    own = config.linear_attn_config
    full = list(range(4, config.layers, 4))
    if own.full_attn_layers is not None and own.kda_layers is not None:
        full = [layer - 1 for layer in own.full_attn_layers if layer not in own.kda_layers]
    sizes = {
        "linear_value_head_dim": own.head_dim or config.linear_value_head_dim,
        "linear_num_value_heads": own.num_heads or config.linear_num_value_heads,
        "conv_kernel": own.short_conv_kernel_size or config.conv_kernel,
    }
    return decoder(config.model_copy(update={"full_layers": full, **sizes}), family)


def _lfm2(config: Config, family: Family) -> ModelShape:
    ffn, step = config.ffn, config.block_multiple_of
    if config.block_auto_adjust_ff_dim:
        ffn = 2 * ffn // 3
        if config.block_ffn_dim_multiplier is not None:
            ffn = -(-int(config.block_ffn_dim_multiplier * ffn) // step) * step
    return decoder(config.model_copy(update={"ffn": max(1, ffn)}), family)


def _laguna(config: Config, family: Family) -> ModelShape:
    heads = config.num_attention_heads_per_layer or [config.heads] * config.layers
    listed = one_a_layer("num_attention_heads_per_layer", heads, config.layers)
    own = {layer: LayerSizes(num_attention_heads=count) for layer, count in enumerate(listed)}
    if config.gating not in (True, "per-head"):
        family = replace(family, output_gate="value")
    return decoder(config.model_copy(update={"per_layer_config": own}), family)


def _gemma4(config: Config, family: Family) -> ModelShape:
    """Gemma 4's full layers have wider heads, and each layer may have an embedding of its own."""
    hidden, layers, narrow = config.hidden, config.layers, config.hidden_size_per_layer_input
    changes: dict[str, object] = {"experts": 0}
    if config.enable_moe_block:  # the experts stand beside the dense block
        experts = required("num_experts", config.experts or None)
        changes = {"experts": experts, "shared_ffn": config.ffn}
    if "per_layer_config" not in config.model_fields_set:
        kv_heads = config.num_global_key_value_heads * config.attention_k_eq_v
        full = {"head_dim": config.global_head_dim, "num_key_value_heads": kv_heads or None}
        kinds = enumerate(layer_kinds(config, family))
        changes["per_layer_config"] = {i: LayerSizes.read(full) for i, k in kinds if k == "full"}
    for sizes in config.per_layer_config.values():
        for key in sizes.model_extra or ():
            raise InputError(f"per_layer_config sets {quoted(key)}, which is not modelled.")
    if config.num_kv_shared_layers > layers:
        raise InputError(f"num_kv_shared_layers must be at most the model's {layers} layers.")
    more = []
    if narrow:
        more += layers * [matrices(hidden, narrow, narrow) + output(narrow, hidden)]
    if config.use_double_wide_mlp:
        second_half = matrices(hidden, config.ffn, config.ffn) + output(config.ffn, hidden)
        more += config.num_kv_shared_layers * [second_half]
    shape = decoder(config.model_copy(update=changes), family, total(more))
    return small.with_more(shape, per_layer=config.vocab_size_per_layer_input * narrow, once=narrow)


def _bert(config: Config, family: Family) -> ModelShape:
    shape = decoder(config, family)
    task = next(iter(config.architectures), "BertModel")
    labels = config.num_labels or len(config.id2label) or 2
    pooler, masked, output = small.pooler(shape), small.masked_head(shape), shape.hidden + 1
    tops = {
        "BertModel": pooler,
        "BertForMaskedLM": masked,
        "BertLMHeadModel": masked,
        "BertForPreTraining": pooler + masked + 2 * output,
        "BertForNextSentencePrediction": pooler + 2 * output,
        "BertForSequenceClassification": pooler + labels * output,
        "BertForMultipleChoice": pooler + output,
        "BertForTokenClassification": labels * output,
        "BertForQuestionAnswering": labels * output,
    }
    if task not in tops:
        raise InputError(
            f"the architecture {quoted(task)} is not supported. Use one of: {', '.join(tops)}."
        )
    predicts_words = task in ("BertForMaskedLM", "BertLMHeadModel", "BertForPreTraining")
    shape = replace(
        shape, tied=shape.tied or not predicts_words, vocab_projection=task == "BertLMHeadModel"
    )
    is_relative = config.position_embedding_type.startswith("relative_key")
    distances = is_relative * (2 * config.context - 1) * shape.head_dim
    segments = config.type_vocab_size * shape.hidden
    return small.with_more(shape, per_layer=distances, once=segments + tops[task])


LAYOUTS: dict[str | None, Callable[[Config, Family], ModelShape]] = {
    None: decoder,
    "opt": _opt,
    "falcon": _falcon,
    "refinedweb": _refinedweb,
    "mpt": _mpt,
    "qwen2_moe": _qwen2_moe,
    "deepseek_v2": _deepseek_v2,
    "jamba": _jamba,
    "granite": _granite,
    "nemotron_h": _nemotron_h,
    "kimi_linear": _kimi_linear,
    "lfm2": _lfm2,
    "laguna": _laguna,
    "gemma4": _gemma4,
    "bert": _bert,
}
