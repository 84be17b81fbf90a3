"""The shape in a Hugging Face config.json."""

import warnings
from dataclasses import replace
from typing import Any

from waferfold.perfmodel.cluster.models.config import EXPERTS, HEADS, HIDDEN, LAYERS, Config, given
from waferfold.perfmodel.cluster.models.families import Family, families
from waferfold.perfmodel.cluster.models.layouts import LAYOUTS
from waferfold.perfmodel.cluster.models.settings import (
    Count,
    Flag,
    Settings,
    Size,
    unsupported_family,
    warn_of_defaults,
)
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, quoted

# A longer context is usually reached after pre-training, so it is not used as the default length.
LONGEST_DEFAULT_SEQ = 8192

_MAIN_SIZES = (*LAYERS, *HIDDEN, *HEADS, "intermediate_size", "ffn_dim", "vocab_size")


class _Rope(Settings):
    original_max_position_embeddings: Size = 0


class _Header(Settings):
    model_type: str = ""
    text_config: dict[Any, Any] | None = None
    add_cross_attention: Flag = False
    auto_map: Any = None
    rope_scaling: _Rope = _Rope()
    rope_parameters: _Rope = _Rope()


class _ExpertCounts(Settings):
    num_local_experts: Count = 0
    num_experts: Count = 0
    n_routed_experts: Count = 0
    moe_num_experts: Count = 0


def from_hugging_face(document: Document) -> ModelShape:
    header = _Header.read(document)
    if header.text_config is not None:
        return _text_model(document, header.model_type, header.text_config)
    return _shape(document)


def _text_model(document: Document, outer: str, text: Document) -> ModelShape:
    usual = (key for key, family in families().items() if outer.lower() in family.text_model_of)
    inherited = {"model_type": next(usual, ""), **given(document, "tie_word_embeddings")}
    shape = _shape(inherited | text)
    return replace(shape, caveats=(f"only the text model of {outer or 'the file'} is counted",))


def _shape(document: Document) -> ModelShape:
    header = _Header.read(document)
    family = _family(header.model_type)
    if header.add_cross_attention:
        raise InputError("add_cross_attention is set, and cross-attention is not supported.")
    if not any(key in family.defaults for key in EXPERTS):
        for key, experts in _ExpertCounts.read(document):
            if experts > 1:
                raise InputError(
                    f"{key} is set, and the family {quoted(header.model_type)} has no experts. "
                    "Remove the key, and give --experts and --experts-used."
                )
    config = Config.of(document, family)
    shape = LAYOUTS[family.layout](config, family)
    omitted = [key for key in family.defaults if key in _MAIN_SIZES and not given(document, key)]
    warn_of_defaults({key: family.defaults[key] for key in omitted})
    is_santacoder = "attention_head_type" in document
    if header.auto_map is not None and not (family.own_code_is_known or is_santacoder):
        warnings.warn(
            f"auto_map names the model's own code, which is not read. It is counted as a plain "
            f"{header.model_type.lower()}, with {shape.parameters:,} parameters.",
            stacklevel=2,
        )
    return _with_length(shape, header, config)


def _family(model_type: str) -> Family:
    if not model_type:
        raise InputError("the key 'model_type' is missing, so the family is unknown. Add it.")
    if model_type.lower() not in families():
        raise unsupported_family(quoted(model_type), families())
    return families()[model_type.lower()]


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
