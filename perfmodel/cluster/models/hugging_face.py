"""The shape in a Hugging Face config.json, with each family's defaults as in `transformers`."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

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
from waferfold.support.documents import Document
from waferfold.support.errors import InputError, choose, quoted

# A longer context is as a rule reached after pre-training, so it is no default for the length.
LONGEST_DEFAULT_SEQ = 8192


def from_hugging_face(document: Document) -> ModelShape:
    header = _Header.read(document)
    family = header.model_type
    if not family:
        raise InputError("the key 'model_type' is missing, so the family is unknown. Add it.")
    if family.lower() not in _FAMILIES:
        raise unsupported_family(quoted(family), _FAMILIES)
    if header.add_cross_attention:
        raise InputError("add_cross_attention is set, and cross-attention is not supported.")
    kind = _FAMILIES[family.lower()]
    if not kind.has_experts:
        for key, experts in _ExpertCounts.read(document):
            if experts > 1:
                raise InputError(
                    f"{key} is set, and the family {quoted(family)} has no experts. Remove the "
                    "key, and give --experts and --experts-used."
                )
    config = kind.read(document)
    shape = config.shape()
    if header.auto_map is not None and not config.own_code_is_known():
        warnings.warn(
            f"auto_map names the model's own code, which is not read. It is counted as a plain "
            f"{family.lower()}, with {shape.parameters:,} parameters.",
            stacklevel=2,
        )
    return shape


class _Header(Settings):
    model_type: str = ""
    add_cross_attention: Flag = False
    auto_map: Any = None


class _ExpertCounts(Settings):
    num_local_experts: Count = 0
    num_experts: Count = 0
    n_routed_experts: Count = 0
    moe_num_experts: Count = 0


class _Rope(Settings):
    original_max_position_embeddings: Size = 0


class _Family(Settings):
    """What all families share. Where a file has two spellings, the order is `transformers`'."""

    has_experts: ClassVar[bool] = False

    layers: Size = spelled("num_hidden_layers", "n_layer")
    hidden: Size = spelled("n_embed", "hidden_size", "n_embd")
    heads: Size = spelled("num_attention_heads", "n_head")
    vocab_size: Size
    tie_word_embeddings: Flag | None = None
    context: Size = spelled("max_position_embeddings", "n_positions", "seq_length", default=0)
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None

    @abstractmethod
    def shape(self) -> ModelShape:
        """The model, with every parameter counted."""

    def own_code_is_known(self) -> bool:
        """Whether the code that `auto_map` names is known to have this shape."""
        return False

    def matrices(self, *, tied: bool, **fields: Any) -> ModelShape:
        """The shape without its small parameters. `tied` is the family's default."""
        ropes = (rope for rope in (self.rope_scaling, self.rope_parameters) if rope)
        lengths = (rope.original_max_position_embeddings for rope in ropes)
        length = next(filter(None, lengths), self.context)
        return ModelShape(
            layers=self.layers,
            hidden=self.hidden,
            heads=self.heads,
            vocab=self.vocab_size,
            tied=tied if self.tie_word_embeddings is None else self.tie_word_embeddings,
            seq=length if 0 < length <= LONGEST_DEFAULT_SEQ else None,
            **fields,
        )


class _Gpt2(_Family):
    attention_head_type: str | None = None  # only SantaCoder's files have it
    n_inner: Size = 0
    positions: Size = spelled("max_position_embeddings", "n_positions")

    def shape(self) -> ModelShape:
        kv_heads = {"multihead": 0, "multiquery": 1}
        kind = choose("attention_head_type", self.attention_head_type or "multihead", kv_heads)
        shape = self.matrices(tied=True, ffn=self.n_inner, kv_heads=kv_heads[kind])
        return small.like_gpt(shape, self.positions)

    def own_code_is_known(self) -> bool:
        return self.attention_head_type is not None


class _GptJ(_Family):
    n_inner: Size = 0

    def shape(self) -> ModelShape:
        shape = self.matrices(tied=False, ffn=self.n_inner)
        norm = 2 * shape.hidden
        a_layer = norm + small.ffn_biases(shape)
        return small.with_small(shape, a_layer=a_layer, once=norm + shape.vocab)


class _NeoX(_Family):
    intermediate_size: Size
    attention_bias: Flag = True

    def shape(self) -> ModelShape:
        shape = self.matrices(tied=False, ffn=self.intermediate_size)
        absent = 0 if self.attention_bias else small.attention_biases(shape)
        a_layer = small.classic_layer(shape) - absent
        return small.with_small(shape, a_layer=a_layer, once=2 * shape.hidden)


class _Opt(_Family):
    ffn_dim: Size
    max_position_embeddings: Size
    word_embed_proj_dim: Size = 0
    layer_norm_elementwise_affine: Flag = True
    do_layer_norm_before: Flag = True
    no_final_norm: Flag = spelled("_remove_final_layer_norm", default=False)
    enable_bias: Flag = True

    def shape(self) -> ModelShape:
        shape = self.matrices(tied=True, ffn=self.ffn_dim, embedding_dim=self.word_embed_proj_dim)
        norm = 2 * shape.hidden * self.layer_norm_elementwise_affine
        biases = small.attention_biases(shape) + small.ffn_biases(shape)
        once = (self.max_position_embeddings + 2) * shape.hidden  # positions count from 2
        if self.do_layer_norm_before and not self.no_final_norm:
            once += norm
        if shape.embedding_dim != shape.hidden:  # projected in, and out again
            once += 2 * shape.embedding_dim * shape.hidden
        return small.with_small(shape, a_layer=2 * norm + biases * self.enable_bias, once=once)


class _Bloom(_Family):
    def shape(self) -> ModelShape:
        shape = self.matrices(tied=True)
        return small.with_small(shape, a_layer=small.classic_layer(shape), once=4 * shape.hidden)


class _Falcon(_Family):
    new_decoder_architecture: Flag | None = None
    kv_heads: Count = spelled("num_kv_heads", "n_head_kv", default=0)
    multi_query: Flag = True
    parallel_attn: Flag = True
    num_ln_in_parallel_attn: Size = 0
    ffn_hidden_size: Size = 0
    bias: Flag = False

    def shape(self) -> ModelShape:
        grouped = self.is_grouped()
        kv_heads = self.kv_heads if grouped else int(self.multi_query)
        shape = self.matrices(tied=True, kv_heads=kv_heads, ffn=self.ffn_hidden_size)
        norms = (self.num_ln_in_parallel_attn or 1 + grouped) if self.parallel_attn else 2
        biases = small.attention_biases(shape) + small.ffn_biases(shape)
        a_layer = 2 * norms * shape.hidden + biases * self.bias
        return small.with_small(shape, a_layer=a_layer, once=2 * shape.hidden)

    def is_grouped(self) -> bool:
        return bool(self.new_decoder_architecture)

    def own_code_is_known(self) -> bool:
        return True


class _RefinedWeb(_Falcon):
    """These files predate `transformers`' Falcon, and their switches are off by default."""

    multi_query: Flag = False
    parallel_attn: Flag = False
    n_head_kv: Count | None = None

    def is_grouped(self) -> bool:
        told = self.new_decoder_architecture
        return self.n_head_kv is not None if told is None else told


class _Mistral(_Family):
    """The plainest of Llama's descendants, on which the others here build."""

    may_be_null = ("num_key_value_heads",)

    intermediate_size: Size
    num_key_value_heads: Size | None
    head_dim: Size = 0

    def shape(self) -> ModelShape:
        shape = self.matrices(
            tied=False,
            gated=True,
            ffn=self.intermediate_size,
            kv_heads=self.num_key_value_heads or 0,
            head_dim=self.head_dim,
        )
        return small.like_llama(shape, self.small_in_a_layer(shape))

    def small_in_a_layer(self, shape: ModelShape) -> int:
        """A layer's parameters outside its matrices and its two norms."""
        return 0


class _Llama(_Mistral):
    num_key_value_heads: Size | None = None  # only Llama's own files may leave it out
    attention_bias: Flag = False
    mlp_bias: Flag = False

    def small_in_a_layer(self, shape: ModelShape) -> int:
        attention = small.attention_biases(shape) * self.attention_bias
        return attention + small.ffn_biases(shape) * self.mlp_bias


class _Mixtral(_Mistral):
    has_experts = True

    experts: Size = spelled("num_local_experts", "num_experts")
    num_experts_per_tok: Size

    def shape(self) -> ModelShape:
        return replace(super().shape(), experts=self.experts, experts_used=self.num_experts_per_tok)


class _Qwen2(_Mistral):
    def small_in_a_layer(self, shape: ModelShape) -> int:
        return small.qkv_biases(shape)


class _Qwen3(_Mistral):
    head_dim: Size = 128
    attention_bias: Flag = False

    def small_in_a_layer(self, shape: ModelShape) -> int:
        query_and_key_norms = 2 * shape.head_dim
        return small.attention_biases(shape) * self.attention_bias + query_and_key_norms


class _QwenExperts(_Mistral):
    """Some layers may be dense. If all are, the experts' sizes may be left out."""

    has_experts = True

    experts: Count = spelled("num_experts", "num_local_experts")
    decoder_sparse_step: Size = 1
    mlp_only_layers: list[Count] = Field(default_factory=list)
    num_experts_per_tok: Size | None = None
    moe_intermediate_size: Size | None = None

    def shape(self) -> ModelShape:
        shape, step = super().shape(), self.decoder_sparse_step
        expert_layers = len(set(range(step - 1, shape.layers, step)) - set(self.mlp_only_layers))
        if not self.experts or not expert_layers:
            return shape
        return replace(
            shape,
            experts=self.experts,
            experts_used=required("num_experts_per_tok", self.num_experts_per_tok),
            expert_layers=expert_layers,
            expert_ffn=required("moe_intermediate_size", self.moe_intermediate_size),
        )


class _Qwen2Moe(_QwenExperts):
    qkv_bias: Flag = True
    shared_expert_intermediate_size: Count | None = None

    def shape(self) -> ModelShape:
        shape = super().shape()
        if not shape.experts:
            return shape
        gates = shape.expert_layers * shape.hidden  # each shared expert is weighed by one number
        return replace(
            shape,
            shared_ffn=required(
                "shared_expert_intermediate_size", self.shared_expert_intermediate_size
            ),
            other_parameters=shape.other_parameters + gates,
            other_in_layers=shape.other_in_layers + gates,
        )

    def small_in_a_layer(self, shape: ModelShape) -> int:
        return small.qkv_biases(shape) * self.qkv_bias


class _Qwen3Moe(_QwenExperts, _Qwen3):
    head_dim: Size = 0


class _Bert(_Family):
    intermediate_size: Size
    max_position_embeddings: Size
    type_vocab_size: Size
    architectures: list[str] = Field(default_factory=list)
    num_labels: Size = 0
    id2label: dict[Any, Any] = Field(default_factory=dict)
    position_embedding_type: str = ""

    def shape(self) -> ModelShape:
        shape = self.matrices(tied=True, ffn=self.intermediate_size)
        task = next(iter(self.architectures), "BertModel")
        labels = self.num_labels or len(self.id2label) or 2
        pooler, masked, output = small.pooler(shape), small.masked_head(shape), shape.hidden + 1
        tops = {
            "BertModel": pooler,
            "BertForMaskedLM": masked,
            "BertLMHeadModel": masked,
            "BertForPreTraining": pooler + masked + 2 * output,
            "BertForNextSentencePrediction": pooler + 2 * output,
            "BertForSequenceClassification": pooler + labels * output,
            "BertForMultipleChoice": pooler + output,
            "BertForTokenClassification": labels * output,
            "BertForQuestionAnswering": labels * output,
        }
        if task not in tops:
            raise InputError(
                f"the architecture {quoted(task)} is not supported. Use one of: {', '.join(tops)}."
            )
        predicts_words = task in ("BertForMaskedLM", "BertLMHeadModel", "BertForPreTraining")
        shape = replace(
            shape, tied=shape.tied or not predicts_words, vocab_projection=task == "BertLMHeadModel"
        )
        a_layer = small.classic_layer(shape)
        if self.position_embedding_type.startswith("relative_key"):
            a_layer += (2 * self.max_position_embeddings - 1) * shape.head_dim
        tables = (self.max_position_embeddings + self.type_vocab_size + 2) * shape.hidden
        return small.with_small(shape, a_layer=a_layer, once=tables + tops[task])


_FAMILIES: dict[str, type[_Family]] = {
    "bert": _Bert,
    "bloom": _Bloom,
    "falcon": _Falcon,
    "gpt2": _Gpt2,
    "gpt_neox": _NeoX,
    "gptj": _GptJ,
    "llama": _Llama,
    "mistral": _Mistral,
    "mixtral": _Mixtral,
    "opt": _Opt,
    "qwen2": _Qwen2,
    "qwen2_moe": _Qwen2Moe,
    "qwen3": _Qwen3,
    "qwen3_moe": _Qwen3Moe,
    "refinedweb": _RefinedWeb,
    "refinedwebmodel": _RefinedWeb,
}
