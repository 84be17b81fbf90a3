"""The shape in a Hugging Face config.json, with each family's defaults as in `transformers`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.settings import Settings, unsupported_family
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, choose, quoted, whole_number

# A longer context is as a rule reached after pre-training, so it is no default for the length.
LONGEST_DEFAULT_SEQ = 8192

_EXPERT_KEYS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")


def from_hugging_face(document: Document) -> ModelShape:
    config = Settings(document)
    family = config.text("model_type")
    if not family:
        raise InputError("the key 'model_type' is missing, so the family is unknown. Add it.")
    if family.lower() not in _FAMILIES:
        raise unsupported_family(quoted(family), _FAMILIES)
    if config.flag("add_cross_attention", False):
        raise InputError("add_cross_attention is set, and cross-attention is not supported.")
    read = _FAMILIES[family.lower()]
    if read not in (_mixtral, _qwen2_moe, _qwen3_moe):
        for key in _EXPERT_KEYS:
            if (config.optional_size(key, least=0) or 0) > 1:
                raise InputError(
                    f"{key} is set, and the family {quoted(family)} has no experts. Remove the "
                    "key, and give --experts and --experts-used."
                )
    shape = read(config)
    # Falcon's and SantaCoder's files name code whose shapes are known.
    known = read is _falcon or (read is _gpt2 and config.has("attention_head_type"))
    if config.has("auto_map") and not known:
        warnings.warn(
            f"auto_map names the model's own code, which is not read. It is counted as a plain "
            f"{family.lower()}, with {shape.parameters:,} parameters.",
            stacklevel=2,
        )
    return shape


def _shape(config: Settings, *, tied: bool, **fields: Any) -> ModelShape:
    """What all families share. Where a file has two spellings, the order is `transformers`'."""
    return ModelShape(
        layers=config.size("num_hidden_layers", "n_layer"),
        hidden=config.size("n_embed", "hidden_size", "n_embd"),
        heads=config.size("num_attention_heads", "n_head"),
        vocab=config.size("vocab_size"),
        tied=config.flag("tie_word_embeddings", tied),
        seq=_training_length(config),
        **fields,
    )


def _training_length(config: Settings) -> int | None:
    original = "original_max_position_embeddings"
    length = (
        config.section("rope_scaling").optional_size(original)
        or config.section("rope_parameters").optional_size(original)
        or config.optional_size("max_position_embeddings", "n_positions", "seq_length")
    )
    return length if length and length <= LONGEST_DEFAULT_SEQ else None


def _gpt2(config: Settings) -> ModelShape:
    kinds = {"multihead": 0, "multiquery": 1}  # the second is SantaCoder's
    kind = choose("attention_head_type", config.text("attention_head_type", "multihead"), kinds)
    ffn = config.optional_size("n_inner") or 0
    shape = _shape(config, tied=True, ffn=ffn, kv_heads=kinds[kind])
    return small.like_gpt(shape, config.size("max_position_embeddings", "n_positions"))


def _gptj(config: Settings) -> ModelShape:
    shape = _shape(config, tied=False, ffn=config.optional_size("n_inner") or 0)
    norm = 2 * shape.hidden
    return small.with_small(shape, a_layer=norm + small.ffn_biases(shape), once=norm + shape.vocab)


def _neox(config: Settings) -> ModelShape:
    shape = _shape(config, tied=False, ffn=config.size("intermediate_size"))
    absent = 0 if config.flag("attention_bias", True) else small.attention_biases(shape)
    a_layer = small.classic_layer(shape) - absent
    return small.with_small(shape, a_layer=a_layer, once=2 * shape.hidden)


def _opt(config: Settings) -> ModelShape:
    width = config.optional_size("word_embed_proj_dim") or 0
    shape = _shape(config, tied=True, ffn=config.size("ffn_dim"), embedding_dim=width)
    norm = 2 * shape.hidden * config.flag("layer_norm_elementwise_affine", True)
    biases = small.attention_biases(shape) + small.ffn_biases(shape)
    once = (config.size("max_position_embeddings") + 2) * shape.hidden  # positions count from 2
    if config.flag("do_layer_norm_before", True):
        once += 0 if config.flag("_remove_final_layer_norm", False) else norm
    if shape.embedding_dim != shape.hidden:  # projected in, and out again
        once += 2 * shape.embedding_dim * shape.hidden
    a_layer = 2 * norm + biases * config.flag("enable_bias", True)
    return small.with_small(shape, a_layer=a_layer, once=once)


def _bloom(config: Settings) -> ModelShape:
    shape = _shape(config, tied=True)
    return small.with_small(shape, a_layer=small.classic_layer(shape), once=4 * shape.hidden)


def _falcon(config: Settings) -> ModelShape:
    # The RefinedWeb files predate `transformers`' Falcon, and their switches are off by default.
    current = config.text("model_type").lower() == "falcon"
    grouped = config.flag("new_decoder_architecture", not current and config.has("n_head_kv"))
    if grouped:
        kv_heads = config.optional_size("num_kv_heads", "n_head_kv") or 0
    else:
        kv_heads = 1 if config.flag("multi_query", current) else 0
    ffn = config.optional_size("ffn_hidden_size") or 0
    shape = _shape(config, tied=True, kv_heads=kv_heads, ffn=ffn)
    norms = 2
    if config.flag("parallel_attn", current):
        norms = config.optional_size("num_ln_in_parallel_attn") or 1 + grouped
    biases = small.attention_biases(shape) + small.ffn_biases(shape)
    a_layer = 2 * norms * shape.hidden + biases * config.flag("bias", False)
    return small.with_small(shape, a_layer=a_layer, once=2 * shape.hidden)


def _gated(config: Settings, head_dim: int = 0) -> ModelShape:
    """Llama and its descendants. Only Llama's own files may leave out the key-value heads."""
    key = "num_key_value_heads"
    optional = key in config.values or config.text("model_type").lower() == "llama"
    return _shape(
        config,
        tied=False,
        gated=True,
        ffn=config.size("intermediate_size"),
        kv_heads=(config.optional_size(key) or 0) if optional else config.size(key),
        head_dim=config.optional_size("head_dim") or head_dim,
    )


def _llama(config: Settings) -> ModelShape:
    shape = _gated(config)
    biases = small.attention_biases(shape) * config.flag("attention_bias", False)
    biases += small.ffn_biases(shape) * config.flag("mlp_bias", False)
    return small.like_llama(shape, biases)


def _mistral(config: Settings) -> ModelShape:
    return small.like_llama(_gated(config))


def _mixtral(config: Settings) -> ModelShape:
    experts = config.size("num_local_experts", "num_experts")
    used = config.size("num_experts_per_tok")
    return replace(_mistral(config), experts=experts, experts_used=used)


def _qwen2(config: Settings) -> ModelShape:
    shape = _gated(config)
    return small.like_llama(shape, small.qkv_biases(shape))


def _qwen2_moe(config: Settings) -> ModelShape:
    shape = _gated(config)
    shape = small.like_llama(shape, small.qkv_biases(shape) * config.flag("qkv_bias", True))
    shape = _with_qwen_experts(shape, config)
    if not shape.experts:
        return shape
    gates = shape.expert_layers * shape.hidden  # each shared expert is weighed by one number
    return replace(
        shape,
        shared_ffn=config.size("shared_expert_intermediate_size", least=0),
        other_parameters=shape.other_parameters + gates,
        other_in_layers=shape.other_in_layers + gates,
    )


def _qwen3(config: Settings, head_dim: int = 128) -> ModelShape:
    shape = _gated(config, head_dim)
    biases = small.attention_biases(shape) * config.flag("attention_bias", False)
    return small.like_llama(shape, biases + 2 * shape.head_dim)  # queries and keys have norms


def _qwen3_moe(config: Settings) -> ModelShape:
    return _with_qwen_experts(_qwen3(config, head_dim=0), config)


def _with_qwen_experts(shape: ModelShape, config: Settings) -> ModelShape:
    experts = config.size("num_experts", "num_local_experts", least=0)
    step = config.optional_size("decoder_sparse_step") or 1
    dense = {whole_number("mlp_only_layers", layer, 0) for layer in config.items("mlp_only_layers")}
    expert_layers = len(set(range(step - 1, shape.layers, step)) - dense)
    if not experts or not expert_layers:
        return shape
    return replace(
        shape,
        experts=experts,
        experts_used=config.size("num_experts_per_tok"),
        expert_layers=expert_layers,
        expert_ffn=config.size("moe_intermediate_size"),
    )


def _bert(config: Settings) -> ModelShape:
    shape = _shape(config, tied=True, ffn=config.size("intermediate_size"))
    task = str(next(iter(config.items("architectures")), "BertModel"))
    labels = config.optional_size("num_labels") or len(config.section("id2label").values) or 2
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
    positions = config.size("max_position_embeddings")
    a_layer = small.classic_layer(shape)
    if config.text("position_embedding_type").startswith("relative_key"):
        a_layer += (2 * positions - 1) * shape.head_dim
    tables = (positions + config.size("type_vocab_size") + 2) * shape.hidden
    return small.with_small(shape, a_layer=a_layer, once=tables + tops[task])


_FAMILIES: dict[str, Callable[[Settings], ModelShape]] = {
    "bert": _bert,
    "bloom": _bloom,
    "falcon": _falcon,
    "gpt2": _gpt2,
    "gpt_neox": _neox,
    "gptj": _gptj,
    "llama": _llama,
    "mistral": _mistral,
    "mixtral": _mixtral,
    "opt": _opt,
    "qwen2": _qwen2,
    "qwen2_moe": _qwen2_moe,
    "qwen3": _qwen3,
    "qwen3_moe": _qwen3_moe,
    "refinedweb": _falcon,
    "refinedwebmodel": _falcon,
}
