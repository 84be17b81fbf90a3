"""The shape and training defaults in a Cerebras Model Zoo YAML, in either layout."""

from dataclasses import replace

from waferfold.perfmodel.cluster.models import small_parameters as small
from waferfold.perfmodel.cluster.models.settings import Settings, unsupported_family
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


def from_model_zoo(document: Document) -> ModelShape:
    if "trainer" not in document:
        top = Settings(document)
        return _run(top, top.section("train_input"))
    phases = document["trainer"]
    shapes = {_phase(phase) for phase in (phases if isinstance(phases, list) else [phases])}
    if len(shapes) != 1:
        raise InputError(f"trainer lists {len(shapes)} different phases. Keep one.")
    return shapes.pop()


def _phase(phase: object) -> ModelShape:
    trainer = Settings({"trainer": phase}).section("trainer")
    if trainer.has("trainer"):
        trainer = trainer.section("trainer")
    return _run(trainer.section("init"), trainer.section("fit").section("train_dataloader"))


def _run(setup: Settings, loader: Settings) -> ModelShape:
    if not setup.has("model"):
        raise InputError(
            "there is no 'model' section. A Model Zoo file has one at the top or in trainer.init."
        )
    model = setup.section("model")
    family = _family(model, loader)
    shape = _matrices(model, family)
    shape = _bert(shape, model) if family == "bert" else _decoder(shape, model, family)
    return replace(
        shape,
        batch=loader.optional_size("batch_size"),
        seq=loader.optional_size("max_sequence_length", "max_seq_length")
        or model.optional_size("max_position_embeddings"),
        sparsity=one_level(setup.values.get("sparsity"), shape),
    )


def _family(model: Settings, loader: Settings) -> str:
    name = model.text("name") or model.text("model_name")
    if name:
        family = name.lower().replace("_", "-")
        if family not in _FAMILIES:
            raise unsupported_family(quoted(name), _FAMILIES)
        return family
    for key, foreign in _FOREIGN_KEYS.items():
        if key in model.values:
            raise unsupported_family(f"with the key {key!r} ({foreign})", _FAMILIES)
    processor = loader.text("data_processor")
    if model.has("encoder_nonlinearity") or processor.startswith("Bert"):
        if processor and not processor.startswith(("BertCSV", "BertHDF5")):
            raise unsupported_family(f"that trains on {quoted(processor)}", _FAMILIES)
        return "bert"
    parallel = model.has("use_untied_layer_norm") or model.has("residual_dropout_rate")
    return "gptj" if parallel else "gpt2"


def _matrices(model: Settings, family: str) -> ModelShape:
    hidden, heads = model.size("hidden_size"), model.size("num_heads")
    inner = model.optional_size("attention_inner_dim") or 0
    if inner % heads:
        raise InputError(
            f"attention_inner_dim ({inner}) must be a multiple of num_heads ({heads})."
        )
    activation = model.text("encoder_nonlinearity" if family == "bert" else "nonlinearity")
    shape = ModelShape(
        layers=model.size("num_hidden_layers"),
        hidden=hidden,
        heads=heads,
        vocab=model.size("vocab_size"),
        kv_heads=_kv_heads(model),
        head_dim=inner // heads,
        ffn=model.size("filter_size"),
        gated=activation.lower() in _GATED,
        tied=model.flag("share_embedding_weights", True),
        vocab_projection=family != "bert",
    )
    moe = model.section("moe" if model.has("moe") else "moe_params")
    experts = moe.optional_size("num_experts") or 1
    if experts == 1:
        return shape
    shared = moe.optional_size("num_shared_experts", least=0) or 0
    used = moe.size("top_k")
    return replace(shape, experts=experts, experts_used=used, shared_ffn=shared * shape.ffn)


def _kv_heads(model: Settings) -> int:
    module = model.text("attention_module", "aiayn_attention")
    if module == "multiquery_attention":
        return model.section("extra_attention_params").optional_size("num_kv_groups") or 1
    if module != "aiayn_attention":
        raise InputError(
            f"the attention_module {quoted(module)} is not supported. "
            "Use aiayn_attention or multiquery_attention."
        )
    return 0


def _biases(shape: ModelShape, model: Settings, in_ffn: bool) -> int:
    qkv = small.qkv_biases(shape) * model.flag("use_projection_bias_in_attention", True)
    output = shape.hidden * model.flag("use_ffn_bias_in_attention", True)
    ffn = small.ffn_biases(shape) * model.flag("use_ffn_bias", in_ffn)
    return qkv + output + ffn * max(1, shape.experts + shape.shared_ffn // shape.ffn)


def _positions(shape: ModelShape, model: Settings, usual: str) -> int:
    learned = model.text("position_embedding_type", usual).lower() == "learned"
    if not learned or not model.flag("use_position_embedding", True):
        return 0
    offset = model.optional_size("position_embedding_offset", least=0) or 0
    return (model.size("max_position_embeddings") + offset) * shape.hidden


def _decoder(shape: ModelShape, model: Settings, family: str) -> ModelShape:
    parallel = family in _PARALLEL
    only_scales = model.text("norm_type").lower() in ("rmsnorm", "biasless-layernorm")
    norm = shape.hidden * (1 if only_scales or model.flag("use_rms_norm", False) else 2)
    if parallel:
        norms = 1 + model.flag("use_untied_layer_norm", False)
    else:
        norms = 4 if model.flag("norm_first_sandwich", False) else 2
    rotary = parallel or family in ("gemma2", "llama", "mistral", "mixtral")
    usual = "rotary" if rotary else "alibi" if family in ("bloom", "mpt") else "learned"
    once = _positions(shape, model, usual) + norm * (1 + model.flag("embedding_layer_norm", False))
    once += shape.vocab * model.flag("use_bias_in_output", False)
    biases = _biases(shape, model, in_ffn=not parallel)
    return small.with_small(shape, a_layer=norms * norm + biases, once=once)


def _bert(shape: ModelShape, model: Settings) -> ModelShape:
    once = _positions(shape, model, "learned") + 2 * shape.hidden + small.masked_head(shape)
    if not model.flag("disable_nsp", False):  # two segments, the pooler and a choice of two
        once += 2 * shape.hidden + small.pooler(shape) + 2 * (shape.hidden + 1)
    biases = _biases(shape, model, in_ffn=True)
    return small.with_small(shape, a_layer=4 * shape.hidden + biases, once=once)
