"""The `model` section of a Cerebras Model Zoo YAML, with the defaults of the Zoo's release 2.10."""

import re
from dataclasses import replace

from pydantic import Field

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.settings import Count, Flag, Settings, Size, spelled
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, choose, quoted

# These families run attention beside the feed-forward layer, and have defaults of their own.
PARALLEL = ("falcon", "gpt-neox", "gptj")
DEFAULT_SIZES = {
    "hidden_size": 768,
    "num_heads": 12,
    "num_hidden_layers": 12,
    "vocab_size": 50257,
    "filter_size": 3072,
}

_GATED = ("swiglu", "swiglu_clamped", "geglu", "reglu", "liglu")
_UNGATED = (
    *("gelu", "gelu_new", "gelu_fast", "quick_gelu", "relu", "squared_relu", "leaky_relu"),
    *("silu", "swish", "mish", "tanh", "sigmoid", "linear", "squared_gelu", "relu6"),
)
_NORM_SIZES = {"layernorm": 2, "biasless-layernorm": 1, "rmsnorm": 1, "nonparametric-layernorm": 0}
_POSITIONS = ("learned", "fixed", "relative", "rotary", "alibi")

# Keys with one of these in their name change no matrix and no multiply worth counting.
_HARMLESS = re.compile(
    r"dropout|pdrop|initializer|^mup_|scal|alpha$|eps|rope|rotary|loss|dtype|precision|fp16|bfloat16"
    r"|softmax|softcapping|^lr_|casting|metrics|name$|kernel|^attention_type$|^rel_distance|flex_api|^mlm_"
    r"|^pooler_|^mask_padding|_implementation$|^(router|expert|sinkhorn|null_expert)_"
    r"|^(start_token|stop_\w+|max_tokens|temperature|top_[kp]|loop_dim|pad_token_id|use_cache)$"
)


class _Experts(Settings):
    num_experts: Count = 1
    num_shared_experts: Count = 0
    top_k: Size = 1
    router_use_bias: Flag = False
    routing_algorithm: str = "learned"


class _ExtraAttention(Settings):
    num_kv_groups: Size = 1


class Model(Settings):
    """The keys of the `model` section. Where a default is None, the family decides the value."""

    hidden_size: Size
    num_heads: Size
    num_hidden_layers: Size
    vocab_size: Size
    filter_size: Size
    num_extra_input_vocab_tokens: Count = 0
    attention_inner_dim: Size = 0
    attention_module: str = "aiayn_attention"
    extra_attention_params: _ExtraAttention = Field(default_factory=_ExtraAttention)
    attention_sliding_window_length: Count = 0
    sliding_window_every_other_decoder_layer: Flag = False
    use_sink_token: Flag = False
    nonlinearity: str = ""
    encoder_nonlinearity: str = ""
    share_embedding_weights: Flag = True
    moe: _Experts = spelled("moe", "moe_params", default=_Experts())

    use_projection_bias_in_attention: Flag = True
    use_ffn_bias_in_attention: Flag = True
    use_ffn_bias: Flag | None = None
    use_bias_in_output: Flag = False

    max_position_embeddings: Size = 1024
    position_embedding_type: str | None = None
    position_embedding_offset: Count = 0
    use_position_embedding: Flag = True
    alibi_trainable_slopes: Flag = False
    num_relative_attention_buckets: Count = 32

    norm_type: str = "layernorm"
    use_rms_norm: Flag = False
    attention_qk_norm_layer: str | None = None
    use_untied_layer_norm: Flag = False
    norm_first_sandwich: Flag = False
    embedding_layer_norm: Flag = False
    disable_nsp: Flag = False


def shape_of(model: Model, family: str) -> ModelShape:
    shape = _matrices(model, family)
    return _bert(shape, model) if family == "bert" else _decoder(shape, model, family)


def unread_keys(section: Document) -> list[str]:
    """Return the keys that are set, are not read here, and might change the job."""
    read = (*Model.model_fields, "moe_params", *_Experts.model_fields)
    experts = section.get("moe") or section.get("moe_params") or {}
    keys = (str(key) for key, value in (*section.items(), *experts.items()) if value)
    return [key for key in keys if key not in read and not _HARMLESS.search(key)]


def _matrices(model: Model, family: str) -> ModelShape:
    inner, heads, layers = model.attention_inner_dim, model.num_heads, model.num_hidden_layers
    if inner % heads:
        raise InputError(
            f"attention_inner_dim ({inner}) must be a multiple of num_heads ({heads})."
        )
    activation = model.encoder_nonlinearity if family == "bert" else model.nonlinearity
    window = model.attention_sliding_window_length
    windowed = -(-layers // 2) if model.sliding_window_every_other_decoder_layer else layers
    shape = ModelShape(
        layers=layers,
        hidden=model.hidden_size,
        heads=heads,
        vocab=model.vocab_size,
        kv_heads=_kv_heads(model),
        head_dim=inner // heads,
        ffn=model.filter_size,
        gated=choose("nonlinearity", activation or "gelu", _GATED + _UNGATED) in _GATED,
        tied=model.share_embedding_weights,
        vocab_projection=family != "bert",
        window=window,
        window_layers=windowed if window else 0,
    )
    if model.moe.num_experts <= 1:
        return shape
    if model.moe.routing_algorithm.lower() != "learned":
        raise InputError(
            f"the routing_algorithm {quoted(model.moe.routing_algorithm)} is not supported. Use "
            "learned, which differs only by its router."
        )
    return replace(
        shape,
        experts=model.moe.num_experts,
        experts_used=model.moe.top_k,
        shared_ffn=model.moe.num_shared_experts * shape.ffn,
    )


def _kv_heads(model: Model) -> int:
    if model.attention_module == "multiquery_attention":
        return model.extra_attention_params.num_kv_groups
    if model.attention_module != "aiayn_attention":
        raise InputError(
            f"the attention_module {quoted(model.attention_module)} is not supported. "
            "Use aiayn_attention or multiquery_attention."
        )
    return 0


def _biases(shape: ModelShape, model: Model, in_ffn: bool) -> int:
    qkv = small.qkv_biases(shape) * model.use_projection_bias_in_attention
    output = shape.hidden * model.use_ffn_bias_in_attention
    has_ffn_bias = in_ffn if model.use_ffn_bias is None else model.use_ffn_bias
    ffn = has_ffn_bias * small.ffn_biases(shape, shape.ffn)
    router = shape.experts * model.moe.router_use_bias
    return qkv + output + router + ffn * max(1, shape.experts + shape.shared_ffn // shape.ffn)


def _positions(shape: ModelShape, model: Model, usual: str) -> int:
    kind = choose("position_embedding_type", model.position_embedding_type or usual, _POSITIONS)
    by_kind = {
        "learned": (model.max_position_embeddings + model.position_embedding_offset) * shape.hidden,
        "relative": model.num_relative_attention_buckets * shape.heads,
        "alibi": model.alibi_trainable_slopes * shape.heads,
    }
    return by_kind.get(kind, 0) * model.use_position_embedding


def _norm_size(key: str, name: str) -> int:
    """A norm's parameters for each value that it norms."""
    return _NORM_SIZES[choose(key, name, _NORM_SIZES)]


def _decoder(shape: ModelShape, model: Model, family: str) -> ModelShape:
    parallel = family in PARALLEL
    norm = shape.hidden * (1 if model.use_rms_norm else _norm_size("norm_type", model.norm_type))
    norms = 4 if model.norm_first_sandwich else 2
    if parallel:
        norms = 1 + model.use_untied_layer_norm
    per_layer = norms * norm + _biases(shape, model, in_ffn=not parallel)
    per_layer += model.use_sink_token * shape.heads
    if qk_norm := model.attention_qk_norm_layer:
        per_layer += 2 * shape.head_dim * _norm_size("attention_qk_norm_layer", qk_norm)
    once = _positions(shape, model, "rotary" if parallel else "learned")
    extra = model.num_extra_input_vocab_tokens
    once += norm * (1 + model.embedding_layer_norm) + extra * shape.hidden
    once += (shape.vocab + extra * shape.tied) * model.use_bias_in_output
    return small.with_more(shape, per_layer=per_layer, once=once)


def _bert(shape: ModelShape, model: Model) -> ModelShape:
    once = _positions(shape, model, "learned") + 2 * shape.hidden + small.masked_head(shape)
    if not model.disable_nsp:  # next-sentence prediction: two segments, a pooler and a classifier
        once += 2 * shape.hidden + small.pooler(shape) + 2 * (shape.hidden + 1)
    biases = _biases(shape, model, in_ffn=True)
    return small.with_more(shape, per_layer=4 * shape.hidden + biases, once=once)
