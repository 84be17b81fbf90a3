"""The keys of a Hugging Face config.json that bear on a model's shape."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from waferfold.perfmodel.cluster.models.families import Family, Switch
from waferfold.perfmodel.cluster.models.settings import Count, Flag, Settings, Size, spelled
from waferfold.perfmodel.cluster.models.shape import MOST_LAYERS
from waferfold.support.documents import Document

# Every family takes any of these spellings. If a file has two, the first wins, as in transformers.
LAYERS = ("num_hidden_layers", "n_layer", "n_layers")
HIDDEN = ("n_embed", "hidden_size", "n_embd", "d_model")
HEADS = ("num_attention_heads", "n_head", "n_heads")
EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts")
_CONTEXT = ("max_position_embeddings", "n_positions", "seq_length", "max_seq_len")
_FALCON_KV_HEADS = ("num_kv_heads", "n_head_kv")
_SPELLINGS = (LAYERS, HIDDEN, HEADS, EXPERTS, _CONTEXT, _FALCON_KV_HEADS)

# For these keys a null means "none". For any other key, a null counts as absent.
_NULL_IS_NONE = (
    *("num_key_value_heads", "q_lora_rank", "sliding_window", "attention_chunk_size"),
    *("n_routed_experts", "n_shared_experts", "head_dim", "mamba_d_ssm"),
    "block_ffn_dim_multiplier",
)

_Ratio = Annotated[float, Field(gt=0, lt=1e6)]
_CountOrAuto = Annotated[Count, BeforeValidator(lambda value: 0 if value == "auto" else value)]
_Letters = Annotated[
    list[str], BeforeValidator(lambda value: list(value) if isinstance(value, str) else value)
]


def _period(value: object) -> object:
    """EXAONE writes a period of 4 as "LLLG": three local layers and a global one."""
    return len(value) if isinstance(value, str) and re.fullmatch("L*G", value) else value


def _same_in_every_layer(value: object) -> object:
    """Hunyuan writes some sizes once for each layer."""
    is_repeated = isinstance(value, list) and value and value.count(value[0]) == len(value)
    return value[0] if isinstance(value, list) and is_repeated else value


_Repeated = Annotated[Count, BeforeValidator(_same_in_every_layer)]


class LayerSizes(Settings):
    """The sizes in which one layer's attention differs from the model's."""

    model_config = ConfigDict(extra="allow")  # so that any other can be refused by name

    head_dim: Size = 0
    num_attention_heads: Size = 0
    num_key_value_heads: Size = 0


class _KimiLinear(Settings):
    head_dim: Size = 0
    num_heads: Size = 0
    short_conv_kernel_size: Size = 0
    full_attn_layers: list[Size] | None = None
    kda_layers: list[Size] | None = None


class _MptAttention(Settings):
    attn_type: str = "multihead_attention"


class Config(Settings):
    """The values of a config.json. A key that a family does not read keeps a neutral default."""

    layers: Annotated[Size, Field(le=MOST_LAYERS)] = spelled("num_layers", *LAYERS, default=0)
    hidden: Size = spelled(*HIDDEN)
    heads: Size = spelled(*HEADS, "num_heads", default=0)
    vocab_size: Size
    tie_word_embeddings: Flag = spelled("tie_embedding", "tie_word_embeddings")
    context: Count = spelled(*_CONTEXT, "model_max_length", default=0)
    original_max_position_embeddings: Count = 0
    ffn: Size = spelled(
        "block_ff_dim", "intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", default=0
    )
    head_dim: Count = 0
    kv_heads: Count = spelled("num_key_value_heads", *_FALCON_KV_HEADS, default=0)
    multi_query: Flag = False
    attention_head_type: str = "multihead"  # only SantaCoder's files have it

    attention_bias: Flag = False
    mlp_bias: Flag = False
    qkv_bias: Flag = spelled("qkv_bias", "use_qkv_bias", default=False)
    attention_out_bias: Flag = False
    lm_head_bias: Flag = False
    use_bias: Flag = False
    enable_bias: Flag = False
    bias: Flag = False
    qk_layernorm: Flag = False
    use_qk_norm: Flag = False
    use_post_norm: Flag = spelled("use_post_norm", "use_sandwich_norm", default=False)
    use_parallel_residual: Flag = False
    hidden_act: str = ""

    # Which layers attend to what. An indexer's choice of tokens is costed as a window.
    window: Count = spelled("sliding_window", "attention_chunk_size", "index_topk", default=0)
    use_sliding_window: Flag = True
    first_window_layer: Count = spelled("max_window_layers", default=0)
    full_attention_every: Annotated[Count, BeforeValidator(_period)] = spelled(
        *("sliding_window_pattern", "no_rope_layer_interval", "full_attention_interval"),
        *("global_attn_every_n_layers", "attn_layer_period"),
        default=0,
    )
    full_attention_offset: Count | None = spelled("attn_layer_offset", default=None)
    full_layers: list[Count] | None = spelled("attn_layer_indices", "full_attn_idxs", default=None)
    layer_types: list[str] = spelled("layer_types", "layers_block_type", default=[])
    layer_pattern: str = spelled("hybrid_override_pattern", default="")
    per_layer_config: dict[int, LayerSizes] = Field(default_factory=dict)

    experts: _Repeated = spelled(*EXPERTS, "moe_num_experts", default=0)
    experts_used: _Repeated = spelled(
        *("num_experts_per_token", "num_experts_per_tok", "moe_k", "moe_topk", "top_k_experts"),
        default=0,
    )
    moe_intermediate_size: Size = 0
    moe_latent_size: Size = 0
    # Some families give their dense layers' width here, and an expert's as `intermediate_size`.
    dense_ffn: Size = spelled("intermediate_size_mlp", "prefix_dense_intermediate_size", default=0)
    shared_experts: Count = spelled(
        "num_shared_experts", "moe_num_shared_experts", "n_shared_experts", default=0
    )
    shared_ffn: Count = spelled(
        *("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
        "shared_intermediate_size",
        default=0,
    )
    first_expert_layer: Count = spelled(
        "first_k_dense_replace", "num_dense_layers", "moe_layer_start_index", default=0
    )
    last_expert_layer: Annotated[int, Field(ge=-1)] = spelled("moe_layer_end_index", default=-1)
    experts_every: Size = spelled(
        *("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"),
        "expert_layer_period",
        default=1,
    )
    experts_offset: Count | None = spelled("expert_layer_offset", default=None)
    mlp_only_layers: list[Count] = Field(default_factory=list)
    moe_layers: list[Count] | None = None
    mlp_layer_types: list[str] = Field(default_factory=list)

    # Linear attention and convolutions
    linear_num_key_heads: Size = 0
    linear_num_value_heads: Size = spelled("linear_num_value_heads", "linear_num_heads", default=0)
    linear_key_head_dim: Size = 0
    linear_value_head_dim: Size = spelled("linear_value_head_dim", "linear_head_dim", default=0)
    linear_attn_config: _KimiLinear = Field(default_factory=_KimiLinear)
    conv_kernel: Size = spelled(
        "mamba_d_conv", "conv_kernel", "linear_conv_kernel_dim", "conv_l_cache", default=0
    )
    conv_bias: Flag = spelled("mamba_conv_bias", "use_conv_bias", "conv_bias", default=False)
    # Mamba
    mamba_expand: Size = spelled("mamba_expand", "expand", default=0)
    mamba_d_ssm: Size = 0
    mamba_heads: Size = spelled("mamba_n_heads", "mamba_num_heads", "num_heads", default=0)
    mamba_head_dim: Size = 0
    mamba_groups: Size = spelled("mamba_n_groups", "n_groups", default=0)
    mamba_state: Size = spelled("mamba_d_state", "ssm_state_size", "state_size", default=0)
    mamba_dt_rank: _CountOrAuto = spelled("mamba_dt_rank", "time_step_rank", default=0)
    mamba_bias: Flag = spelled("mamba_proj_bias", "use_bias", default=False)
    mamba_rms_norm: Flag = False
    projectors_bias: Flag | None = None
    # Sparse attention
    index_topk: Size = 0
    index_n_heads: Size = 0
    index_head_dim: Size = 0
    indexer_types: _Letters = spelled("indexer_types", "index_topk_pattern", default=[])
    index_topk_freq: Count = 1
    index_skip_topk_offset: Count = 2
    # Gemma 4
    global_head_dim: Size = 0
    num_global_key_value_heads: Size = 0
    attention_k_eq_v: Flag = False
    num_kv_shared_layers: Count = 0
    use_double_wide_mlp: Flag = False
    enable_moe_block: Flag = False
    hidden_size_per_layer_input: Count = 0
    vocab_size_per_layer_input: Count = 0
    # Laguna
    gating: Any = True
    num_attention_heads_per_layer: list[Size] = Field(default_factory=list)
    # LFM
    use_attention_gate: Flag = False
    block_auto_adjust_ff_dim: Flag = False
    block_ffn_dim_multiplier: _Ratio | None = None
    block_multiple_of: Size = 1
    # Latent attention
    q_lora_rank: Count = 0
    kv_lora_rank: Size = 0
    qk_nope_head_dim: Count = 0
    qk_rope_head_dim: Count = 0
    v_head_dim: Size = 0
    # OPT
    word_embed_proj_dim: Size = 0
    layer_norm_elementwise_affine: Flag = True
    do_layer_norm_before: Flag = True
    no_final_norm: Flag = spelled("_remove_final_layer_norm", default=False)
    # Falcon
    new_decoder_architecture: Flag | None = None
    n_head_kv: Count | None = None
    parallel_attn: Flag = False
    num_ln_in_parallel_attn: Size = 0
    # MPT
    expansion_ratio: _Ratio = 4
    attn_config: _MptAttention = Field(default_factory=_MptAttention)
    # BERT
    type_vocab_size: Size = 0
    architectures: list[str] = Field(default_factory=list)
    num_labels: Size = 0
    id2label: dict[Any, Any] = Field(default_factory=dict)
    position_embedding_type: str = ""

    @classmethod
    def of(cls, document: Document, family: Family) -> Self:
        """Read the keys that the family uses, with its defaults for those that are absent."""
        keys: Document = {}
        for key, default in family.defaults.items():
            is_null = type(default) is int and default == 0
            keys |= given(document, key) or ({} if is_null else {key: default})
        return cls.read(keys | family.fixed)

    def says(self, switch: Switch) -> bool:
        """Return a family's switch as a bool, looking it up here if it names a key."""
        return bool(getattr(self, switch)) if isinstance(switch, str) else switch


def given(document: Document, key: str) -> Document:
    """What a file has for a key, in each of its spellings."""
    spellings = next((group for group in _SPELLINGS if key in group), (key,))
    present = {name: document[name] for name in spellings if name in document}
    return {k: value for k, value in present.items() if value is not None or k in _NULL_IS_NONE}
