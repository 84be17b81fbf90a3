"""The shape and training defaults in a Cerebras Model Zoo YAML, in either layout."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.settings import (
    Count,
    Flag,
    Settings,
    Size,
    required,
    spelled,
    unsupported_family,
)
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.zoo_sparsity import one_level
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, quoted

# Decoders that share the Zoo's keys. The parallel ones run attention beside the feed-forward layer.
_SERIAL = ("bloom", "btlm", "gemma2", "gpt2", "gpt3", "jais", "llama", "mistral", "mixtral", "mpt")
_PARALLEL = ("falcon", "gpt-neox", "gptj")
_FAMILIES = sorted(("bert", "santacoder", "starcoder", *_SERIAL, *_PARALLEL))

# The old layout names no family, so the others are told by keys that only they have.
_FOREIGN_KEYS = {
    "encoder_num_hidden_layers": "T5 or another encoder-decoder",
    "d_kv": "T5",
    "image_model": "multimodal",
    "image_model_list": "multimodal",
    "q_encoder": "DPR",
    "dpo": "DPO",
    "token_dropout": "ESM-2",
    "patch_size": "vision transformer",
    "num_labels": "classifier",
    "num_classes": "classifier",
}
_GATED = ("swiglu", "geglu", "reglu", "liglu")


class _Loader(Settings):
    batch_size: Size | None = None
    seq: Size | None = spelled("max_sequence_length", "max_seq_length", default=None)
    data_processor: str = ""


class _Fit(Settings):
    train_dataloader: dict[Any, Any] = Field(default_factory=dict)


class _Trainer(Settings):
    trainer: "_Trainer | None" = None  # a list of phases names it twice
    init: dict[Any, Any] = Field(default_factory=dict)
    fit: _Fit = Field(default_factory=_Fit)


class _Setup(Settings):
    model: dict[Any, Any] | None = None
    sparsity: Any = None
    train_input: dict[Any, Any] = Field(default_factory=dict)  # only the old layout has it here


class _Name(Settings):
    name: str = ""
    model_name: str = ""


class _Experts(Settings):
    num_experts: Size = 1
    num_shared_experts: Count = 0
    top_k: Size | None = None


class _ExtraAttention(Settings):
    num_kv_groups: Size = 1


class _Model(Settings):
    """A default of None depends on the family."""

    hidden_size: Size
    num_heads: Size
    num_hidden_layers: Size
    vocab_size: Size
    filter_size: Size
    attention_inner_dim: Size = 0
    attention_module: str = "aiayn_attention"
    extra_attention_params: _ExtraAttention = Field(default_factory=_ExtraAttention)
    nonlinearity: str = ""
    encoder_nonlinearity: str = ""
    share_embedding_weights: Flag = True
    moe: _Experts | None = spelled("moe", "moe_params", default=None)

    use_projection_bias_in_attention: Flag = True
    use_ffn_bias_in_attention: Flag = True
    use_ffn_bias: Flag | None = None
    use_bias_in_output: Flag = False

    max_position_embeddings: Size | None = None
    position_embedding_type: str | None = None
    position_embedding_offset: Count = 0
    use_position_embedding: Flag = True

    norm_type: str = ""
    use_rms_norm: Flag = False
    use_untied_layer_norm: Flag = False
    norm_first_sandwich: Flag = False
    embedding_layer_norm: Flag = False
    disable_nsp: Flag = False


def from_model_zoo(document: Document) -> ModelShape:
    if "trainer" not in document:
        setup = _Setup.read(document)
        return _run(setup, _Loader.read(setup.train_input))
    phases = document["trainer"]
    shapes = {_phase(phase) for phase in (phases if isinstance(phases, list) else [phases])}
    if len(shapes) != 1:
        raise InputError(f"trainer lists {len(shapes)} different phases. Keep one.")
    return shapes.pop()


def _phase(phase: object) -> ModelShape:
    trainer = _Trainer.read({"trainer": phase})
    while trainer.trainer is not None:
        trainer = trainer.trainer
    return _run(_Setup.read(trainer.init), _Loader.read(trainer.fit.train_dataloader))


def _run(setup: _Setup, loader: _Loader) -> ModelShape:
    if setup.model is None:
        raise InputError(
            "there is no 'model' section. A Model Zoo file has one at the top or in trainer.init."
        )
    family, model = _family(setup.model, loader), _Model.read(setup.model)
    shape = _matrices(model, family)
    shape = _bert(shape, model) if family == "bert" else _decoder(shape, model, family)
    return replace(
        shape,
        batch=loader.batch_size,
        seq=loader.seq or model.max_position_embeddings,
        sparsity=one_level(setup.sparsity, shape),
    )


def _family(model: Document, loader: _Loader) -> str:
    names = _Name.read(model)
    if name := names.name or names.model_name:
        family = name.lower().replace("_", "-")
        if family not in _FAMILIES:
            raise unsupported_family(quoted(name), _FAMILIES)
        return family
    for key, foreign in _FOREIGN_KEYS.items():
        if key in model:
            raise unsupported_family(f"with the key {key!r} ({foreign})", _FAMILIES)
    given = {key for key, value in model.items() if value is not None}
    processor = loader.data_processor
    if "encoder_nonlinearity" in given or processor.startswith("Bert"):
        if processor and not processor.startswith(("BertCSV", "BertHDF5")):
            raise unsupported_family(f"that trains on {quoted(processor)}", _FAMILIES)
        return "bert"
    return "gptj" if given & {"use_untied_layer_norm", "residual_dropout_rate"} else "gpt2"


def _matrices(model: _Model, family: str) -> ModelShape:
    inner, heads = model.attention_inner_dim, model.num_heads
    if inner % heads:
        raise InputError(
            f"attention_inner_dim ({inner}) must be a multiple of num_heads ({heads})."
        )
    activation = model.encoder_nonlinearity if family == "bert" else model.nonlinearity
    shape = ModelShape(
        layers=model.num_hidden_layers,
        hidden=model.hidden_size,
        heads=heads,
        vocab=model.vocab_size,
        kv_heads=_kv_heads(model),
        head_dim=inner // heads,
        ffn=model.filter_size,
        gated=activation.lower() in _GATED,
        tied=model.share_embedding_weights,
        vocab_projection=family != "bert",
    )
    if model.moe is None or model.moe.num_experts == 1:
        return shape
    return replace(
        shape,
        experts=model.moe.num_experts,
        experts_used=required("top_k", model.moe.top_k),
        shared_ffn=model.moe.num_shared_experts * shape.ffn,
    )


def _kv_heads(model: _Model) -> int:
    if model.attention_module == "multiquery_attention":
        return model.extra_attention_params.num_kv_groups
    if model.attention_module != "aiayn_attention":
        raise InputError(
            f"the attention_module {quoted(model.attention_module)} is not supported. "
            "Use aiayn_attention or multiquery_attention."
        )
    return 0


def _biases(shape: ModelShape, model: _Model, in_ffn: bool) -> int:
    qkv = small.qkv_biases(shape) * model.use_projection_bias_in_attention
    output = shape.hidden * model.use_ffn_bias_in_attention
    ffn = small.ffn_biases(shape) * (in_ffn if model.use_ffn_bias is None else model.use_ffn_bias)
    return qkv + output + ffn * max(1, shape.experts + shape.shared_ffn // shape.ffn)


def _positions(shape: ModelShape, model: _Model, usual: str) -> int:
    learned = (model.position_embedding_type or usual).lower() == "learned"
    if not learned or not model.use_position_embedding:
        return 0
    positions = required("max_position_embeddings", model.max_position_embeddings)
    return (positions + model.position_embedding_offset) * shape.hidden


def _decoder(shape: ModelShape, model: _Model, family: str) -> ModelShape:
    parallel = family in _PARALLEL
    only_scales = model.norm_type.lower() in ("rmsnorm", "biasless-layernorm")
    norm = shape.hidden * (1 if only_scales or model.use_rms_norm else 2)
    norms = 4 if model.norm_first_sandwich else 2
    if parallel:
        norms = 1 + model.use_untied_layer_norm
    rotary = parallel or family in ("gemma2", "llama", "mistral", "mixtral")
    usual = "rotary" if rotary else "alibi" if family in ("bloom", "mpt") else "learned"
    once = _positions(shape, model, usual) + norm * (1 + model.embedding_layer_norm)
    once += shape.vocab * model.use_bias_in_output
    biases = _biases(shape, model, in_ffn=not parallel)
    return small.with_small(shape, a_layer=norms * norm + biases, once=once)


def _bert(shape: ModelShape, model: _Model) -> ModelShape:
    once = _positions(shape, model, "learned") + 2 * shape.hidden + small.masked_head(shape)
    if not model.disable_nsp:  # two segments, the pooler and a choice of two
        once += 2 * shape.hidden + small.pooler(shape) + 2 * (shape.hidden + 1)
    biases = _biases(shape, model, in_ffn=True)
    return small.with_small(shape, a_layer=4 * shape.hidden + biases, once=once)
