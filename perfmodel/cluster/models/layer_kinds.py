"""Which layers of a model have which blocks. Files say so by a list, a pattern or a period."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.families import Family
from waferfold.support.errors import InputError, quoted

T = TypeVar("T")

_FULL = dict.fromkeys(("full_attention", "attention"), "full")
_WINDOWS = dict.fromkeys(("sliding_attention", "chunked_attention"), "window")
_SPARSE = dict.fromkeys(("indexed_attention", "deepseek_sparse_attention"), "window")
_RECURRENT = dict.fromkeys(("linear_attention", "mamba", "conv"), "recurrent")
_FEED_FORWARD = {"mlp": "dense", "moe": "experts"}
_LETTERS = {"M": "recurrent", "*": "full", "-": "dense", "E": "experts"}


def layer_kinds(config: Config, family: Family) -> list[str]:
    """Return how each layer mixes tokens: "full", "window" or "recurrent".

    Where a layer is a single block, it may instead be "dense" or "experts", and mix nothing.
    """
    if family.single_blocks and config.layer_pattern and not config.layer_types:
        return _named("hybrid_override_pattern", config.layer_pattern, _LETTERS, config.layers)
    if config.layer_types:
        known = _FULL | (_RECURRENT if family.recurrent else {})
        known |= _WINDOWS if config.window or not family.recurrent else {}
        known |= _FEED_FORWARD if family.single_blocks else {}
        known = _SPARSE if config.index_topk else known
        kinds = _named("layer_types", config.layer_types, known, config.layers)
    else:
        usual = "recurrent" if family.recurrent else "window"
        kinds = ["full" if _is_full(config, layer) else usual for layer in range(config.layers)]
        if family.last_is_full == "if no other" and "full" not in kinds:
            kinds[-1] = "full"
    if family.last_is_full == "always":
        kinds[-1] = "full"
    has_window = config.window and config.use_sliding_window
    return [kind if has_window or kind != "window" else "full" for kind in kinds]


def _is_full(config: Config, layer: int) -> bool:
    if config.full_layers is not None:
        return layer in config.full_layers
    is_due = _is_due(layer, config.full_attention_every, config.full_attention_offset)
    return is_due or layer < config.first_window_layer


def _is_due(layer: int, period: int, offset: int | None) -> bool:
    """Whether a layer is the chosen one of its period, which by default is the last."""
    return period > 0 and layer % period == (period - 1 if offset is None else offset)


def expert_layers(config: Config, family: Family) -> int:
    """Count the layers with experts. Each family uses only some of the keys, so all are applied."""
    if family.single_blocks:
        return layer_kinds(config, family).count("experts")
    if config.mlp_layer_types:
        known = {"dense": 0, "sparse": 1}
        return sum(_named("mlp_layer_types", config.mlp_layer_types, known, config.layers))
    last = config.layers if config.last_expert_layer == -1 else config.last_expert_layer
    layers = set(range(config.first_expert_layer, min(last + 1, config.layers)))
    layers -= set(config.mlp_only_layers)
    if config.moe_layers is not None:
        return len(layers & set(config.moe_layers))
    return sum(_is_due(layer, config.experts_every, config.experts_offset) for layer in layers)


def indexer_layers(config: Config) -> int:
    """Count the layers that have an indexer. The others reuse an earlier layer's choice."""
    if not config.index_topk:
        return 0
    if config.indexer_types:
        known = {"full": 1, "F": 1, "shared": 0, "S": 0}
        return sum(_named("indexer_types", config.indexer_types, known, config.layers))
    period, first = max(1, config.index_topk_freq), config.index_skip_topk_offset
    return sum(max(layer - first + 1, 0) % period == 0 for layer in range(config.layers))


def one_a_layer(key: str, values: Sequence[T], layers: int) -> Sequence[T]:
    if len(values) < layers:
        raise InputError(f"{key} lists {len(values)} layers, and the model has {layers}.")
    return values[:layers]


def _named(key: str, names: Sequence[str], known: Mapping[str, T], layers: int) -> list[T]:
    for name in names:
        if name not in known:
            raise InputError(
                f"{key} has {quoted(name)}, which is not modelled in this family. "
                f"Those that are: {', '.join(known)}."
            )
    return [known[name] for name in one_a_layer(key, names, layers)]
