"""One layer's attention over earlier tokens: plain, grouped or latent."""

from waferfold.perfmodel.cluster.models.config import Config, LayerSizes
from waferfold.perfmodel.cluster.models.families import Family
from waferfold.perfmodel.cluster.models.mixing import Mixing, matrices, output
from waferfold.perfmodel.cluster.models.settings import required
from waferfold.perfmodel.cluster.models.shape import ModelShape


def attention(
    shape: ModelShape, config: Config, family: Family, layer: int, is_windowed: bool
) -> Mixing:
    if family.latent:
        return latent(config) + _scores(shape.heads, shape.head_dim, is_windowed)
    hidden, own = shape.hidden, config.per_layer_config.get(layer, LayerSizes())
    heads = own.num_attention_heads or shape.heads
    kv_heads = own.num_key_value_heads or shape.kv_heads
    kv_heads *= family.window_kv_factor if is_windowed else 1
    key = own.head_dim or shape.head_dim
    value = config.v_head_dim or key
    has_keys = layer < shape.layers - config.num_kv_shared_layers
    has_values = has_keys and (is_windowed or not config.attention_k_eq_v)
    keys, values = has_keys * kv_heads * key, has_values * kv_heads * value
    gate = {"none": 0, "head": heads, "value": heads * value}[family.output_gate]

    normed = config.says(family.head_norms) * (1 + has_keys) * key * family.norm_size
    normed += config.says(family.all_heads_norms) * (heads * key + keys)
    has_sinks = family.sinks == "all" or (family.sinks == "windows" and is_windowed)
    return (
        matrices(hidden, heads * key, keys, values, bias=config.says(family.qkv_bias))
        + matrices(hidden, gate, bias=config.says(family.output_gate_bias))
        + output(heads * value, hidden, config.says(family.output_bias))
        + _scores(heads, mean_width(key, value), is_windowed)
        + Mixing(small=normed + has_sinks * heads)
    )


def mean_width(key: int, value: int) -> int:
    return -(-(key + value) // 2)


def latent_head(config: Config) -> tuple[int, int]:
    """Return the widths of a key and of a value in latent attention."""
    key = config.qk_nope_head_dim + config.qk_rope_head_dim
    return key, config.v_head_dim or config.hidden // config.heads


def latent(config: Config) -> Mixing:
    """DeepSeek's attention makes queries, keys and values from narrow projections of a token."""
    hidden, heads, bias = config.hidden, config.heads, config.attention_bias
    q_rank, kv_rank, (key, value) = config.q_lora_rank, config.kv_lora_rank, latent_head(config)
    return (
        matrices(hidden, q_rank, kv_rank + config.qk_rope_head_dim, bias=bias)
        + matrices(q_rank or hidden, heads * key)
        + matrices(kv_rank, heads * (config.qk_nope_head_dim + value))
        + output(heads * value, hidden, bias)
        + Mixing(small=q_rank + kv_rank)
    )


def indexer(config: Config) -> Mixing:
    """Sparse attention's indexer scores every earlier token, to pick those that attention sees."""
    heads, key = config.index_n_heads, config.index_head_dim
    return (
        matrices(required("q_lora_rank", config.q_lora_rank or None), heads * key)
        + matrices(config.hidden, key, heads)
        + Mixing(small=2 * key, heads=heads, full_width=heads * mean_width(key, 0))
    )


def _scores(heads: int, head_width: int, is_windowed: bool) -> Mixing:
    width = heads * head_width
    windowed = is_windowed * width
    return Mixing(heads=heads, full_width=width - windowed, window_width=windowed)
