"""The sparsity section of a Model Zoo YAML, as the one level that a prediction is for."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.errors import InputError, quoted

# Of a name against a pattern. A hundred layers with a pattern for each matrix take half of these.
MAX_MATCHES = 10**6

# The regular expressions that a glob can stand for, token by token.
_TOKEN = re.compile(r"\.[*+]?|\\\.|\[[\w-]+]|\w")
_WILDCARDS = {".*": "*", ".+": "?*", ".": "?", "\\.": "."}

Globs = tuple[str, ...]


def one_level(section: object, shape: ModelShape) -> float | None:
    """None unless one level plainly holds for the whole run, and for every layer's matrices."""
    groups = list(_groups(section, ("*",))) if section else [(0.0, ("*",))]
    levels = {level for level, _ in groups}
    if len(levels) != 1:
        return None
    level, globs = levels.pop(), {glob for _, some in groups for glob in some}
    return level if level == 0 or _cover(globs, _matrix_names(shape)) else None


def _cover(globs: set[str], names: list[str]) -> bool:
    if len(globs) * len(names) > MAX_MATCHES:
        return False
    return all(any(fnmatchcase(name, glob) for glob in globs) for name in names)


def _matrix_names(shape: ModelShape) -> list[str]:
    """As in release 2.10 of the Zoo, with its default implementation of experts."""
    attention = [f"self_attn.proj_{part}_dense_layer.weight" for part in ("q", "k", "v", "output")]
    linear = ["0.linear_layer", "1.linear_layer", *["0.linear_layer_for_glu"] * shape.gated]
    ffn = "ffn.experts.fused_ffns.{}.expert_weights" if shape.experts else "ffn.ffn.{}.weight"
    return [
        f"model.transformer_decoder.layers.{layer}.{matrix}"
        for layer in range(shape.layers)
        for matrix in (*attention, *map(ffn.format, linear))
    ]


def _groups(value: object, globs: Globs) -> Iterator[tuple[float | None, Globs]]:
    """Each group's level, or None for a schedule, and the weights that it is for."""
    if isinstance(value, list) and value:
        for group in value:
            yield from _groups(group, globs)
    elif isinstance(value, dict):
        keys = ["groups", "sparsity", *["value"] * (value.get("type") in (None, "constant"))]
        key = next((key for key in keys if key in value), None)
        if key is None or value.get("sparsity_schedule"):
            yield None, globs
        else:
            yield from _groups(value[key], _filter(value, globs))
    else:
        try:
            yield float(str(value)), globs  # YAML reads 75e-2 as text
        except ValueError:
            raise InputError(
                f"sparsity must be a number, such as 0.75, not {quoted(value)}."
            ) from None


def _filter(group: dict[object, object], inherited: Globs) -> Globs:
    given = group.get("param_filter") or group.get("param_name_patterns")
    if not given:
        return inherited
    texts = [t for t in (given if isinstance(given, list) else [given]) if isinstance(t, str)]
    return tuple(texts if group.get("param_filter") else map(_as_glob, texts))


def _as_glob(expression: str) -> str:
    """The old layout's pattern, in a form that cannot run for long. Empty if it has none."""
    body = expression.removeprefix("^").removesuffix("$")
    tokens = _TOKEN.findall(body)
    if "".join(tokens) != body:
        return ""
    glob = "".join(_WILDCARDS.get(token, token) for token in tokens)
    return "*" * (not expression.startswith("^")) + glob + "*" * (not expression.endswith("$"))
