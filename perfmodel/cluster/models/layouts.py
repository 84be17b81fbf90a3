"""The families whose sizes follow rules that an entry in families.toml cannot state."""

from collections.abc import Callable
from dataclasses import replace

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.decoder import decoder
from waferfold.perfmodel.cluster.models.families import Family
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


def _latent(config: Config, family: Family) -> ModelShape:
    """DeepSeek's attention makes queries, keys and values from narrow projections of a token."""
    hidden, heads, q_rank = config.hidden, config.heads, config.q_lora_rank
    key, value = config.qk_nope_head_dim + config.qk_rope_head_dim, config.v_head_dim
    latent = config.kv_lora_rank + config.qk_rope_head_dim
    queries = q_rank * (hidden + heads * key) if q_rank else hidden * heads * key
    keys_and_values = hidden * latent + config.kv_lora_rank * heads * (
        config.qk_nope_head_dim + value
    )
    shape = decoder(config.model_copy(update={"head_dim": -(-(key + value) // 2)}), family)
    shape = replace(shape, latent_weights=queries + keys_and_values + heads * value * hidden)
    norms, biases = q_rank + config.kv_lora_rank, q_rank + latent + hidden
    return small.with_more(shape, per_layer=norms + biases * config.attention_bias)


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
    "latent": _latent,
    "bert": _bert,
}
