"""The table of Hugging Face families, which families.toml holds."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from waferfold.perfmodel.machine.base import Record
from waferfold.support.documents import validated

# True, false, or the key of a config.json that says which.
Switch = bool | str

_TABLE = Path(__file__).with_name("families.toml")
_NOT_INHERITED = ("name", "text_model_of")


@dataclass(frozen=True, kw_only=True)
class Family(Record):
    """What a family's layers are made of, beyond the sizes that its files give.

    name:               the family's name in `fitted_runs`; by default its `model_type`
    layout:             the function in layouts.py that applies rules which no key here can state
    norms, outer_norms: how many norms a layer has, and how many stand outside the layers
    head_norms:         queries and keys have a norm each, which all heads share
    all_heads_norms:    queries and keys have a norm each, as wide as all the heads together
    head_bias:          the vocabulary projection has a bias
    expert_biases:      each expert's matrices have biases, and so has the router
    shared_expert_gate: the shared expert's output is scaled by a gate computed from each token
    sinks:              each head has a learned score for attending to nothing
    own_code_is_known:  the code that its files name in `auto_map` is known to have this shape
    text_model_of:      multimodal families whose `text_config` is of this family by default
    """

    name: str
    defaults: dict[str, Any]
    layout: Literal["opt", "falcon", "refinedweb", "mpt", "bert", "latent"] | None = None
    gated: bool = False
    norm: Literal["none", "scale", "scale and shift"] = "scale"
    norms: int = 2
    outer_norms: int = 1
    head_norms: Switch = False
    all_heads_norms: Switch = False
    qkv_bias: Switch = False
    output_bias: Switch = False
    ffn_bias: Switch = False
    head_bias: bool = False
    expert_biases: bool = False
    shared_expert_gate: bool = False
    sinks: bool = False
    learned_positions: bool = False
    own_code_is_known: bool = False
    text_model_of: tuple[str, ...] = ()

    @property
    def norm_size(self) -> int:
        """A norm's parameters for each value that it norms."""
        return ("none", "scale", "scale and shift").index(self.norm)


@cache
def families() -> dict[str, Family]:
    """Return every family, by its `model_type`."""
    entries: dict[str, dict[str, Any]] = {}
    for model_type, own in tomllib.loads(_TABLE.read_text(encoding="utf-8")).items():
        base = entries[own.pop("like")] if "like" in own else {}
        inherited = {key: value for key, value in base.items() if key not in _NOT_INHERITED}
        defaults = base.get("defaults", {}) | own.get("defaults", {})
        entries[model_type] = inherited | {"name": model_type} | own | {"defaults": defaults}
    return {key: validated(Family, entry, _TABLE) for key, entry in sorted(entries.items())}
