"""The sparsity section of a Model Zoo YAML, as the one level that a prediction is for."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.errors import InputError, quoted

# The most times that a name is matched against a pattern. A hundred layers with a pattern for each
# matrix take half of this.
MAX_MATCHES = 10**6

# The regular expressions that a glob can stand for, token by token.
_TOKEN = re.compile(r"\.[*+]?|\\\.|\[[\w-]+]|\w")
_WILDCARDS = {".*": "*", ".+": "?*", ".": "?", "\\.": "."}

Globs = tuple[str, ...]


def one_level(section: object, shape: ModelShape) -> float | None:
    """Return the sparsity level, or None unless one holds for the whole run and every matrix."""
    groups = list(_groups(section, ("*",))) if section else [(0.0, ("*",))]
    levels = {level for level, _ in groups}
    if len(levels) != 1:
        return None
    level, globs = levels.pop(), {glob for _, some in groups for glob in some}
    return level if level == 0 or _match_all(globs, _matrix_names(shape)) else None


def _match_all(globs: set[str], names: list[str]) -> bool:
    if len(globs) * len(names) > MAX_MATCHES:
        return False
    return all(any(fnmatchcase(name, glob) for glob in globs) for name in names)


def _matrix_names(shape: ModelShape) -> list[str]:
    """Return the layers' matrices as Zoo 2.10 names them, with its default kind of experts."""
    attention = [f"self_attn.proj_{part}_dense_layer.weight" for part in ("q", "k", "v", "output")]
    linear = ["0.linear_layer", "1.linear_layer"]
    if shape.gated:
        linear.append("0.linear_layer_for_glu")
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
        keys = ["groups", "sparsity"]
        if value.get("type") in (None, "constant"):
            keys.append("value")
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
    """Turn the old layout's regular expression into a glob, which cannot take long to match.

    Return "" if no glob can stand for it.
    """
    body = expression.removeprefix("^").removesuffix("$")
    tokens = _TOKEN.findall(body)
    if "".join(tokens) != body:
        return ""
    glob = "".join(_WILDCARDS.get(token, token) for token in tokens)
    before = "" if expression.startswith("^") else "*"
    after = "" if expression.endswith("$") else "*"
    return before + glob + after
