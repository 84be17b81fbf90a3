"""The shape in a Hugging Face config.json."""

import warnings
from dataclasses import replace
from typing import Any

from waferfold.perfmodel.cluster.models.config import EXPERTS, Config, given
from waferfold.perfmodel.cluster.models.decoder import LEARNED_ACTIVATIONS
from waferfold.perfmodel.cluster.models.families import (
    Family,
    Multimodal,
    families,
    multimodal_families,
)
from waferfold.perfmodel.cluster.models.layouts import LAYOUTS
from waferfold.perfmodel.cluster.models.settings import (
    Count,
    Flag,
    Settings,
    Size,
    warn_of_defaults,
)
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.unknown import unknown_family
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, located, quoted

# A longer context is usually reached after pre-training, so it is not used as the default length.
LONGEST_DEFAULT_SEQ = 8192

_ACTIVATIONS = ("hidden_act", "hidden_activation", "mlp_hidden_act", "activation_function")
_MAIN_SIZES = ("layers", "hidden", "heads", "ffn", "vocab_size", "experts")


class _Rope(Settings):
    original_max_position_embeddings: Size = 0


class _Header(Settings):
    model_type: str = ""
    text_config: dict[Any, Any] | None = None
    add_cross_attention: Flag = False
    auto_map: Any = None
    tie_word_embeddings: Flag | None = None
    rope_scaling: _Rope = _Rope()
    rope_parameters: _Rope = _Rope()


class _ExpertCounts(Settings):
    num_local_experts: Count = 0
    num_experts: Count = 0
    n_routed_experts: Count = 0
    moe_num_experts: Count = 0


def from_hugging_face(document: Document) -> ModelShape:
    header = _Header.read(document)
    outer = multimodal_families().get(header.model_type.lower())
    if header.text_config is not None:
        with located("text_config"):
            shape = _text_model(header, outer, header.text_config)
    elif outer is None:
        return _shape(document)
    elif outer.flat:
        text = {key: value for key, value in document.items() if key != "tie_word_embeddings"}
        shape = _text_model(header, outer, text | {"model_type": outer.text})
    else:
        raise InputError(
            f"the family {quoted(header.model_type)} keeps its text model's sizes in "
            "text_config, and the file has none. Add it."
        )
    caveat = f"only the text model of {header.model_type or 'the file'} is counted"
    return replace(shape, caveats=(caveat, *shape.caveats))


def _text_model(header: _Header, outer: Multimodal | None, text: Document) -> ModelShape:
    inner, tied = _Header.read(text), header.tie_word_embeddings
    if outer is None and not inner.model_type:
        cause = "it has no model_type"
        if header.model_type:
            cause += f", and the family {quoted(header.model_type)} around it is not supported"
        raise unknown_family(cause, "", text)
    shape = _shape(text | {"model_type": inner.model_type or (outer.text if outer else "")})
    if outer is None:
        if tied is None or tied == shape.tied:
            return shape
        if inner.tie_word_embeddings is not None:
            warnings.warn(
                "the file and its text_config differ in tie_word_embeddings. The file's is taken.",
                stacklevel=2,
            )
        return replace(shape, tied=tied)
    tied = outer.tied if tied is None else tied
    rules = {"file": tied, "text": shape.tied, "either": tied or shape.tied}
    return replace(shape, tied=rules[outer.tied_by])


def _shape(document: Document) -> ModelShape:
    header = _Header.read(document)
    family = _family(header.model_type, document)
    _refuse_what_is_not_modelled(document, header, family)
    config = Config.of(document, family)
    shape = LAYOUTS[family.layout](config, family)
    warn_of_defaults(_omitted(document, family))
    if document.get("use_bidirectional_attention") in (True, "all"):
        caveat = "attention that looks both ways is costed as if it looked only back"
        shape = replace(shape, caveats=(*shape.caveats, caveat))
    is_santacoder = "attention_head_type" in document
    if header.auto_map is not None and not (family.own_code_is_known or is_santacoder):
        warnings.warn(
            f"auto_map names the model's own code, which is not read. It is counted as a plain "
            f"{header.model_type.lower()}, with {shape.parameters:,} parameters.",
            stacklevel=2,
        )
    return _with_length(shape, header, config)


def _omitted(document: Document, family: Family) -> dict[str, int | str]:
    """Return the main sizes for which the family's defaults stand in."""
    omitted: dict[str, int | str] = {}
    lists_layers = (*Config.keys_of("layer_pattern"), *Config.keys_of("layer_types"))
    for spellings in (*map(Config.keys_of, _MAIN_SIZES), lists_layers):
        keys = [key for key in spellings if key in family.defaults]
        if not any(given(document, key) for key in keys):
            omitted |= {key: family.defaults[key] for key in keys if family.defaults[key]}
    return omitted


def _family(model_type: str, document: Document) -> Family:
    if not model_type:
        cause = "the key 'model_type' is missing, so this is not a Hugging Face config.json"
        raise unknown_family(cause, "", document)
    if model_type.lower() not in families():
        cause = f"the model family {quoted(model_type)} is not supported"
        raise unknown_family(cause, model_type, document)
    return families()[model_type.lower()]


def _refuse_what_is_not_modelled(document: Document, header: _Header, family: Family) -> None:
    name = quoted(header.model_type)
    if header.add_cross_attention:
        raise InputError("add_cross_attention is set, and cross-attention is not supported.")
    for key in (*family.refused, "per_layer_config"):
        if document.get(key) and key not in family.defaults:
            raise InputError(f"{key} is set, which is not modelled in the family {name}.")
    for key in family.needed:
        if not document.get(key, family.defaults[key]):
            raise InputError(
                f"the family {name} is modelled only if {key} is set. Give it a value."
            )
    if len({str(count) for count in given(document, EXPERTS[0]).values() if count}) > 1:
        keys = " and ".join(given(document, EXPERTS[0]))
        raise InputError(f"{keys} give different numbers of experts. Keep one.")
    for key in _ACTIVATIONS:
        if str(document.get(key)) in LEARNED_ACTIVATIONS and key not in family.defaults:
            raise InputError(
                f"{key} is {document[key]}, whose parameters are not counted in the family {name}."
            )
    if not any(key in family.defaults for key in Config.keys_of("experts")):
        for key, experts in _ExpertCounts.read(document):
            if experts > 1:
                raise InputError(
                    f"{key} is set, and the family {name} has no experts. "
                    "Remove the key, and give --experts and --experts-used."
                )


def _with_length(shape: ModelShape, header: _Header, config: Config) -> ModelShape:
    before_scaling = (header.rope_scaling, header.rope_parameters, config)
    original = next(
        filter(None, (one.original_max_position_embeddings for one in before_scaling)), 0
    )
    length = original or config.context
    if not 0 < length <= LONGEST_DEFAULT_SEQ:
        return shape
    which = " before RoPE scaling" if 0 < original < config.context else ""
    doubt = f"a length of {length:,} is taken, which is only the model's maximum{which}"
    return replace(shape, seq=length, seq_doubt=doubt)
