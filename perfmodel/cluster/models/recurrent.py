"""The blocks that stand in for attention at a cost that does not grow with a sample's length.

Each keeps a state of fixed size. Its multiply-adds are those of the recurrence, token by token: one
to write each value of the state and one to read it, and a delta rule reads it twice. Kernels that
work in chunks do somewhat more, and recompute the states instead of keeping them.
"""

from collections.abc import Callable

from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.families import Family
from waferfold.perfmodel.cluster.models.mixing import Mixing, matrices, output


def _convolution(config: Config, channels: int) -> Mixing:
    taps = channels * config.conv_kernel
    return Mixing(small=taps + config.conv_bias * channels, kept=channels, state_products=taps)


def _gated_delta_net(config: Config, _: Family) -> Mixing:
    key_heads = config.linear_num_key_heads or config.heads
    heads = config.linear_num_value_heads or config.heads
    key = config.linear_key_head_dim or 3 * config.hidden // (4 * key_heads)  # OLMo's usual sizes
    value = config.linear_value_head_dim or 2 * key
    keys, values = key_heads * key, heads * value
    return (
        matrices(config.hidden, keys, keys, values, values, heads, heads)
        + _convolution(config, 2 * keys + values)
        + Mixing(small=2 * heads + value, kept=values, state_products=3 * key * values)
        + output(values, config.hidden)
    )


def _kimi_delta(config: Config, _: Family) -> Mixing:
    """A gated delta net whose two gates, each of low rank, have a value for every channel."""
    heads, size = config.linear_num_value_heads, config.linear_value_head_dim
    width = heads * size
    return (
        matrices(config.hidden, width, width, width, size, size, heads)
        + matrices(size, width, width)
        + _convolution(config, 3 * width)
        + Mixing(small=width + heads + size, kept=width, state_products=3 * size * width)
        + output(width, config.hidden)
    )


def _lightning(config: Config, _: Family) -> Mixing:
    size = config.head_dim or config.hidden // config.heads
    width = config.heads * size
    return (
        matrices(config.hidden, width, width, width, width)
        + Mixing(small=width, kept=width, state_products=2 * size * width)
        + output(width, config.hidden)
    )


def _mamba(config: Config, family: Family) -> Mixing:
    inner, state = config.mamba_expand * config.hidden, config.mamba_state
    rank = config.mamba_dt_rank or -(-config.hidden // 16)
    small = inner * (state + 1) + config.says(family.state_norms) * (rank + 2 * state)
    return (
        matrices(config.hidden, 2 * inner, bias=config.mamba_bias)
        + _convolution(config, inner)
        + matrices(inner, rank + 2 * state)
        + matrices(rank, inner, bias=True)
        + Mixing(small=small, kept=inner, state_products=2 * state * inner)
        + output(inner, config.hidden, config.mamba_bias)
    )


def _mamba2(config: Config, family: Family) -> Mixing:
    heads, state = config.mamba_heads, config.mamba_state
    inner = config.mamba_d_ssm or heads * config.mamba_head_dim
    inner = inner or config.mamba_expand * config.hidden
    channels = inner + 2 * config.mamba_groups * state
    small = 3 * heads + config.says(family.state_norms) * inner
    output_bias = config.mamba_bias if config.projectors_bias is None else config.projectors_bias
    return (
        matrices(config.hidden, inner + channels + heads, bias=config.mamba_bias)
        + _convolution(config, channels)
        + Mixing(small=small, kept=inner, state_products=2 * state * inner)
        + output(inner, config.hidden, output_bias)
    )


def _short_convolution(config: Config, _: Family) -> Mixing:
    hidden = config.hidden
    return (
        matrices(hidden, 3 * hidden, bias=config.conv_bias)
        + _convolution(config, hidden)
        + output(hidden, hidden, config.conv_bias)
    )


RECURRENT: dict[str, Callable[[Config, Family], Mixing]] = {
    "gated delta net": _gated_delta_net,
    "Kimi delta attention": _kimi_delta,
    "lightning attention": _lightning,
    "Mamba": _mamba,
    "Mamba-2": _mamba2,
    "short convolution": _short_convolution,
}
