"""The training job in a Cerebras Model Zoo YAML.

The *new layout* keeps everything under `trainer`, and the *old layout* has `model` at the top.
"""

import re
from dataclasses import replace
from typing import Any

from pydantic import Field

from waferfold.perfmodel.cluster.models import zoo_model
from waferfold.perfmodel.cluster.models.settings import (
    Settings,
    Size,
    required,
    spelled,
    unsupported_family,
    warn_of_defaults,
)
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.zoo_sparsity import one_level
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, quoted

# These families run the feed-forward layer after attention, unlike those of `zoo_model.PARALLEL`.
_SERIAL_FAMILIES = (
    *("bloom", "btlm", "gemma2", "gpt2", "gpt3"),
    *("jais", "llama", "mistral", "mixtral", "mpt"),
)
_FAMILIES = sorted(("bert", "santacoder", "starcoder", *_SERIAL_FAMILIES, *zoo_model.PARALLEL))

# The old layout often names no family, so unsupported ones are recognised by their own keys.
_FOREIGN_KEYS = {
    "encoder_num_hidden_layers": "T5 or another encoder-decoder",
    "d_kv": "T5",
    "cross_attention_layers": "cross-attention",
    "image_model": "multimodal",
    "image_model_list": "multimodal",
    "q_encoder": "DPR",
    "dpo": "DPO",
    "token_dropout": "ESM-2",
    "patch_size": "vision transformer",
    "num_labels": "classifier",
    "num_classes": "classifier",
}
# How other trainers spell the Zoo's sizes.
_OTHER_SPELLINGS = {
    **dict.fromkeys(("d_model", "n_embd", "dim"), "hidden_size"),
    **dict.fromkeys(("num_attention_heads", "n_heads", "n_head"), "num_heads"),
    **dict.fromkeys(("num_layers", "n_layers", "n_layer"), "num_hidden_layers"),
    **dict.fromkeys(("intermediate_size", "ffn_hidden_size"), "filter_size"),
}
_LORA = "LoRA is costed as training every weight, so a real run is faster"
_FROZEN = "frozen weights are costed as if they were trained"
_COMPRESSED = "compressed weights are costed at their full size"
# Each key is the name of a callback in the new layout, or a key of the model in the old.
_CAVEATS = {
    "lora": _LORA,
    "lora_params": _LORA,
    "selectivegrad": _FROZEN,
    "selective_grad": _FROZEN,
    "weightcompression": _COMPRESSED,
    "compression": _COMPRESSED,
}


class _Loader(Settings):
    batch_size: Size | None = None
    seq: Size | None = spelled("max_sequence_length", "max_seq_length", default=None)
    data_processor: str = ""
    data_dir: Any = None
    mixture: Any = None


class _Fit(Settings):
    train_dataloader: dict[Any, Any] = Field(default_factory=dict)


class _Trainer(Settings):
    init: dict[Any, Any] = Field(default_factory=dict)
    fit: _Fit = Field(default_factory=_Fit)


class _Cluster(Settings):
    num_csx: Size | None = None


class _Backend(Settings):
    cluster_config: _Cluster = Field(default_factory=_Cluster)


class _Setup(Settings):
    model: dict[Any, Any]
    sparsity: Any = None
    backend: _Backend = Field(default_factory=_Backend)
    callbacks: list[dict[Any, Any]] = Field(default_factory=list)
    # Only the old layout has these two here.
    train_input: dict[Any, Any] = Field(default_factory=dict)
    runconfig: _Cluster = Field(default_factory=_Cluster)


class _Name(Settings):
    name: str = ""
    model_name: str = ""


def from_model_zoo(document: Document) -> ModelShape:
    if "trainer" not in document:
        _check_layout(document, "the file has no 'model', 'trainer' or 'model_type' key")
        setup = _Setup.read(document)
        return _run(setup, _Loader.read(setup.train_input))
    phases = document["trainer"]
    shapes = {_phase(phase) for phase in (phases if isinstance(phases, list) else [phases])}
    if len(shapes) != 1:
        raise InputError(f"trainer lists {len(shapes)} different phases. Keep one.")
    return shapes.pop()


def _phase(phase: object) -> ModelShape:
    while isinstance(phase, dict) and phase.get("trainer") is not None:
        phase = phase["trainer"]  # in a list of phases, each has its own `trainer` key
    _check_layout(
        phase.get("init") if isinstance(phase, dict) else None, "trainer has no init.model"
    )
    trainer = _Trainer.read(phase)
    return _run(_Setup.read(trainer.init), _Loader.read(trainer.fit.train_dataloader))


def _check_layout(setup: object, if_absent: str) -> None:
    """Refuse another program's file as such, before any of its keys is taken for the Zoo's."""
    model = setup.get("model") if isinstance(setup, dict) else None
    if cause := if_absent if model is None else _foreign_layout(model):
        raise InputError(
            f"this is not a Model Zoo file: {cause}. Give a Hugging Face config.json, or the shape "
            "by --layers, --hidden, --heads, --ffn and --vocab."
        )


def _foreign_layout(model: object) -> str:
    """Return why a `model` section is not the Zoo's, or "" if it may be."""
    if not isinstance(model, dict):
        return f"model is {quoted(model)}, not a section of sizes"
    if any(key in model for key in _FOREIGN_KEYS):  # the Zoo's, and refused for what it is
        return ""
    for theirs, ours in _OTHER_SPELLINGS.items():
        if theirs in model and ours not in model:
            return f"model has {theirs!r}, where the Zoo has {ours!r}"
    sizes = {*zoo_model.DEFAULT_SIZES, *_OTHER_SPELLINGS}
    if sizes & set(model):
        return ""
    for key, inner in model.items():
        if isinstance(inner, dict) and sizes & set(inner):
            return f"its sizes are under model's {quoted(key)}, not in model itself"
    return "" if {"name", "model_name"} & set(model) else "model has no name and no sizes"


def _run(setup: _Setup, loader: _Loader) -> ModelShape:
    section = {key: value for key, value in setup.model.items() if value is not None}
    _refuse_other_jobs(section, loader)
    named = _named_family(section)
    family = named or _likely_family(section, loader)
    if family == "bert":
        required("max_position_embeddings", section.get("max_position_embeddings"))
    elif named:  # a model with no name may not be one of the Zoo's decoders, so gets no sizes
        warn_of_defaults({k: v for k, v in zoo_model.DEFAULT_SIZES.items() if k not in section})
        section = zoo_model.DEFAULT_SIZES | section
    model = zoo_model.Model.read(section)
    shape = zoo_model.shape_of(model, family)
    known_as = "" if not named and family == "gpt2" else family.replace("-", "_")
    return replace(
        shape,
        family="gpt" if known_as in ("gpt2", "gpt3") else known_as,
        batch=loader.batch_size,
        seq=loader.seq or model.max_position_embeddings,
        seq_doubt="" if loader.seq else _seq_doubt(model.max_position_embeddings, loader),
        sparsity=one_level(setup.sparsity, shape),
        systems=setup.backend.cluster_config.num_csx or setup.runconfig.num_csx,
        caveats=_caveats(section, setup),
    )


def _refuse_other_jobs(section: Document, loader: _Loader) -> None:
    for key, foreign in _FOREIGN_KEYS.items():
        if section.get(key, []) != []:
            raise unsupported_family(f"with the key {key!r} ({foreign})", _FAMILIES)
    if loader.data_processor.lower().startswith("dpo"):
        raise unsupported_family(f"that trains on {quoted(loader.data_processor)}", _FAMILIES)


def _named_family(section: Document) -> str:
    names = _Name.read(section)
    name = names.name or names.model_name
    family = name.lower().replace("_", "-")
    if name and family not in _FAMILIES:
        raise unsupported_family(quoted(name), _FAMILIES)
    return family


def _likely_family(section: Document, loader: _Loader) -> str:
    processor = loader.data_processor
    if "encoder_nonlinearity" in section or processor.startswith("Bert"):
        if processor and not processor.startswith(("BertCSV", "BertHDF5")):
            raise unsupported_family(f"that trains on {quoted(processor)}", _FAMILIES)
        return "bert"
    return "gptj" if {"use_untied_layer_norm", "residual_dropout_rate"} & set(section) else "gpt2"


def _seq_doubt(longest: int, loader: _Loader) -> str:
    """Return why `longest` may not be the training length, or "" if the data's folder agrees.

    Prepared data sets the length, and by custom its folder's name says it, as in "msl2048".
    """
    folders = f"{loader.data_dir} {loader.mixture}".lower()
    hints = {int(digits) for digits in re.findall(r"msl_?(\d{1,9})(?![\dk])", folders)}
    if hints == {longest}:
        return ""
    hint = f", and the data's folder suggests {hints.pop():,}" if len(hints) == 1 else ""
    return f"a length of {longest:,} is taken, which is only the model's maximum{hint}"


def _caveats(section: Document, setup: _Setup) -> tuple[str, ...]:
    unread = zoo_model.unread_keys(section)
    callbacks = [name for callback in setup.callbacks for name in callback]
    found = dict.fromkeys(_CAVEATS[name] for name in (*callbacks, *unread) if name in _CAVEATS)
    others = ", ".join(quoted(key) for key in unread if key not in _CAVEATS)
    if others:
        return (*found, f"the file sets {others}, which is not modelled")
    return tuple(found)
