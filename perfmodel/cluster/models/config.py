"""The keys of a Hugging Face config.json that bear on a model's shape."""

from typing import Annotated, Any, Self

from pydantic import Field

from waferfold.perfmodel.cluster.models.families import Family, Switch
from waferfold.perfmodel.cluster.models.settings import Count, Flag, Settings, Size, spelled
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
    *("n_routed_experts", "n_shared_experts"),
)


class _MptAttention(Settings):
    attn_type: str = "multihead_attention"


class Config(Settings):
    """The values of a config.json. A key that a family does not read keeps a neutral default."""

    layers: Size = spelled(*LAYERS)
    hidden: Size = spelled(*HIDDEN)
    heads: Size = spelled(*HEADS)
    vocab_size: Size
    tie_word_embeddings: Flag
    context: Count = spelled(*_CONTEXT, default=0)
    original_max_position_embeddings: Count = 0
    ffn: Size = spelled("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", default=0)
    head_dim: Count = 0
    kv_heads: Count = spelled("num_key_value_heads", *_FALCON_KV_HEADS, default=0)
    multi_query: Flag = False
    attention_head_type: str = "multihead"  # only SantaCoder's files have it

    attention_bias: Flag = False
    mlp_bias: Flag = False
    qkv_bias: Flag = False
    use_bias: Flag = False
    enable_bias: Flag = False
    bias: Flag = False
    qk_layernorm: Flag = False
    use_qk_norm: Flag = False

    window: Count = spelled("sliding_window", "attention_chunk_size", default=0)
    use_sliding_window: Flag = True
    first_window_layer: Count = spelled("max_window_layers", default=0)
    full_attention_every: Count = spelled(
        "sliding_window_pattern", "no_rope_layer_interval", default=0
    )
    layer_types: list[str] = Field(default_factory=list)

    experts: Count = spelled(*EXPERTS, default=0)
    num_experts_per_tok: Count = 0
    moe_intermediate_size: Size = 0
    # Llama 4 gives its dense layers' width here, and an expert's as `intermediate_size`.
    intermediate_size_mlp: Size = 0
    n_shared_experts: Count = 0
    shared_expert_intermediate_size: Count = 0
    first_k_dense_replace: Count = 0
    experts_every: Size = spelled("decoder_sparse_step", "interleave_moe_layer_step", default=1)
    mlp_only_layers: list[Count] = Field(default_factory=list)
    moe_layers: list[Count] | None = None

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
    expansion_ratio: Annotated[float, Field(gt=0, lt=1e6)] = 4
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
        return cls.read(keys)

    def says(self, switch: Switch) -> bool:
        """Return a family's switch as a bool, looking it up here if it names a key."""
        return bool(getattr(self, switch)) if isinstance(switch, str) else switch


def given(document: Document, key: str) -> Document:
    """What a file has for a key, in each of its spellings."""
    spellings = next((group for group in _SPELLINGS if key in group), (key,))
    present = {name: document[name] for name in spellings if name in document}
    return {k: value for k, value in present.items() if value is not None or k in _NULL_IS_NONE}
