"""A model's shape from options, alone or as changes to another."""

from dataclasses import replace
from typing import Any

from waferfold.perfmodel.cluster.models.files import ModelLike, load_model
from waferfold.perfmodel.cluster.models.named import GPT3_VOCAB
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.small_parameters import like_gpt, like_llama
from waferfold.support.errors import InputError, whole_number

_ATTENTION_SIZES = ("hidden", "heads", "kv_heads", "head_dim")


def shape_from_options(
    model: ModelLike | None, gated: bool = False, untied: bool = False, **sizes: str | None
) -> ModelShape:
    """A shape from the command line's options, alone or as changes to `model`.

    A size that is None counts as not given, and so does a switch that is False.
    """
    base = None if model is None else load_model(model)
    changes: dict[str, Any] = {
        key: whole_number(f"--{key.replace('_', '-')}", size, least=0 if key == "experts" else 1)
        for key, size in sizes.items()
        if size is not None
    }
    if gated:
        changes["gated"] = True
    if untied:
        changes["tied"] = False
    if base is not None:
        return _changed(base, changes) if changes else base
    missing = [f"--{key}" for key in ("layers", "hidden", "heads") if key not in changes]
    if missing:
        raise InputError(
            f"give a model's name or file, or its shape, which lacks {', '.join(missing)}."
        )
    shape = ModelShape(**{"vocab": GPT3_VOCAB, **changes})
    return like_llama(shape) if shape.gated else like_gpt(shape)


def _changed(base: ModelShape, changes: dict[str, Any]) -> ModelShape:
    """Return `base` with the changes applied.

    A size that had its usual value, such as an `ffn` of 4 * hidden, follows the new sizes. Any
    other size stays as it was.
    """
    if base.latent_weights and (key := next((k for k in _ATTENTION_SIZES if k in changes), None)):
        raise InputError(
            f"{base.name} has latent attention, whose other sizes cannot follow "
            f"--{key.replace('_', '-')}. Change them in its file."
        )
    fixed = (*_ATTENTION_SIZES, "layers", "ffn", "gated")
    if base.mixing and (key := next((k for k in fixed if k in changes), None)):
        raise InputError(
            f"{base.name} has layers with sizes of their own, which cannot follow "
            f"--{key.replace('_', '-')}. Change them in its file."
        )
    usual = {
        "kv_heads": base.kv_heads == base.heads,
        "head_dim": base.heads * base.head_dim == base.hidden,
        "ffn": base.ffn == 4 * base.hidden,
        "embedding_dim": base.embedding_dim == base.hidden,
        "expert_ffn": base.expert_ffn == base.ffn or "ffn" in changes,
    }
    fields: dict[str, Any] = {key: 0 for key, follows in usual.items() if follows}
    layers, hidden = changes.get("layers", base.layers), changes.get("hidden", base.hidden)
    if changes.get("experts", base.experts) == 0:
        fields |= {"experts_used": 0, "expert_layers": 0, "expert_ffn": 0, "shared_ffn": 0}
        fields["expert_hidden"] = 0
    elif base.experts:
        fields["expert_layers"] = max(1, base.expert_layers * layers // base.layers)
    elif not base.dense_layers:
        raise InputError(
            f"{base.name} has no feed-forward blocks to make experts of. Drop --experts."
        )
    elif base.layers_without_ffn:
        fields["expert_layers"] = base.dense_layers
    if base.window:
        fields["window_layers"] = max(1, base.window_layers * layers // base.layers)
    if changes.get("gated", base.gated) != base.gated:
        fields["family"] = ""
    shape = replace(base, **{"name": f"{base.name} (changed)", **fields, **changes})
    # Biases, norms and tables of positions all grow with the width.
    in_layers = base.other_in_layers * layers * hidden // (base.layers * base.hidden)
    once = (base.other_parameters - base.other_in_layers) * hidden // base.hidden
    return replace(shape, other_parameters=in_layers + once, other_in_layers=in_layers)
