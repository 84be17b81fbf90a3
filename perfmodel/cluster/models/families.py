"""The tables of Hugging Face families, which families.toml and multimodal.toml hold."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from waferfold.perfmodel.machine.base import Record
from waferfold.support.documents import validated

# True, false, or the key of a config.json that says which.
Switch = bool | str

_TABLE = Path(__file__).with_name("families.toml")
_MULTIMODAL = Path(__file__).with_name("multimodal.toml")


@dataclass(frozen=True, kw_only=True)
class Family(Record):
    """What a family's layers are made of, beyond the sizes that its files give.

    name:               the family's name in `fitted_runs`; by default its `model_type`
    defaults:           the keys of a file that the family reads, and their values if it omits them
    fixed:              values of keys that the family's files cannot change
    refused:            keys that change the model in a way that is not modelled, if they are set
    needed:             keys that a file may not leave empty or 0, as what follows is not modelled
    layout:             the function in layouts.py that applies rules which no key here can state
    latent:             attention is latent, as DeepSeek's is
    recurrent:          the block of recurrent.py in the layers that have no full attention
    side_by_side:       every layer has that block beside its attention
    single_blocks:      a layer either mixes tokens or is a feed-forward block, not both
    last_is_full:       when the last layer has full attention, whatever the period says
    rounds_head_dim:    the heads need not divide the width
    window_kv_factor:   layers with a window have this many times the key and value heads
    output_gate:        attention's output is gated, by one number a head or one a value
    norms, outer_norms: how many norms a layer has, and how many stand outside the layers
    more_norms:         how many norms a layer gains if a key is set
    head_norms:         queries and keys have a norm each, which all heads share
    all_heads_norms:    queries and keys have a scale each, as wide as all the heads together
    state_norms:        a Mamba block has norms inside it
    ffn_norm:           a feed-forward block has a norm inside it
    head_bias:          the vocabulary projection has a bias
    expert_biases:      each expert's matrices have biases
    router_bias:        the router has a bias or a scale for each expert
    shared_expert_gate: the shared expert's output is scaled by a gate computed from each token
    sinks:              the layers whose heads have a learned score for attending to nothing
    own_code_is_known:  the code that its files name in `auto_map` is known to have this shape
    """

    name: str
    defaults: dict[str, Any]
    fixed: dict[str, Any] = field(default_factory=dict)
    refused: tuple[str, ...] = ()
    needed: tuple[str, ...] = ()
    layout: str | None = None
    gated: bool = False
    latent: bool = False
    recurrent: str | None = None
    side_by_side: bool = False
    single_blocks: bool = False
    last_is_full: Literal["never", "if no other", "always"] = "never"
    rounds_head_dim: bool = False
    window_kv_factor: int = 1
    output_gate: Literal["none", "head", "value"] = "none"
    norm: Literal["none", "scale", "scale and shift"] = "scale"
    norms: int = 2
    outer_norms: int = 1
    more_norms: dict[str, int] = field(default_factory=dict)
    head_norms: Switch = False
    all_heads_norms: Switch = False
    state_norms: Switch = True
    ffn_norm: bool = False
    qkv_bias: Switch = False
    output_bias: Switch = False
    output_gate_bias: Switch = False
    ffn_bias: Switch = False
    head_bias: Switch = False
    expert_biases: bool = False
    router_bias: bool = False
    shared_expert_gate: bool = False
    sinks: Literal["none", "windows", "all"] = "none"
    learned_positions: bool = False
    own_code_is_known: bool = False

    @property
    def norm_size(self) -> int:
        """A norm's parameters for each value that it norms."""
        return ("none", "scale", "scale and shift").index(self.norm)


@dataclass(frozen=True, kw_only=True)
class Multimodal(Record):
    """How a multimodal family holds its text model.

    text:    the text model's family, unless `text_config` names another
    tied_by: whose `tie_word_embeddings` counts: the file's, its `text_config`'s, or either if true
    tied:    the file's `tie_word_embeddings` if it omits the key
    flat:    the text model's keys may stand at the top of the file
    """

    text: str
    tied_by: Literal["file", "text", "either"] = "file"
    tied: bool = False
    flat: bool = False


@cache
def multimodal_families() -> dict[str, Multimodal]:
    entries = tomllib.loads(_MULTIMODAL.read_text(encoding="utf-8"))
    return {key: validated(Multimodal, entry, _MULTIMODAL) for key, entry in entries.items()}


@cache
def families() -> dict[str, Family]:
    """Return every family, by its `model_type`."""
    entries: dict[str, dict[str, Any]] = {}
    for model_type, own in tomllib.loads(_TABLE.read_text(encoding="utf-8")).items():
        base = entries[own.pop("like")] if "like" in own else {}
        defaults = base.get("defaults", {}) | own.get("defaults", {})
        entries[model_type] = base | {"name": model_type} | own | {"defaults": defaults}
    return {key: validated(Family, entry, _TABLE) for key, entry in sorted(entries.items())}
