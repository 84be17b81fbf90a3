"""The options of `train`, which `compare train` takes too."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from waferfold.perfmodel.cluster.models.shape import ModelShape


def _number(flag: str, about: str) -> Any:
    return Option(flag, metavar="N", help=about)


Model = Annotated[
    str | None,
    Argument(metavar="MODEL", help="A name such as llama3-8b, a config.json or a Model Zoo YAML."),
]
Batch = Annotated[str | None, _number("--batch", "Samples in a step, over all systems.")]
Seq = Annotated[str | None, _number("--seq", "Tokens in a sample.")]
Sparsity = Annotated[
    str | None, Option("--sparsity", metavar="F", help="The share of zero weights.")
]
Tokens = Annotated[str | None, _number("--tokens", "Give the days for this many: 300B.")]
Software = Annotated[
    str | None, Option("--software", metavar="NAME", help="On GPUs: megatron or fsdp.")
]

Tp = Annotated[str | None, _number("--tp", "Devices that share each layer (tensor parallelism).")]
Pp = Annotated[str | None, _number("--pp", "Stages of the pipeline.")]
Microbatch = Annotated[str | None, _number("--microbatch", "Samples that a device takes at once.")]
Interleave = Annotated[str | None, _number("--interleave", "Chunks of layers in each stage.")]
Recompute = Annotated[
    str | None,
    Option("--recompute", metavar="HOW", help="Activations to recompute: none, selective or full."),
]

Layers = Annotated[str | None, _number("--layers", "The model's layers.")]
Hidden = Annotated[str | None, _number("--hidden", "The model's hidden size.")]
Heads = Annotated[str | None, _number("--heads", "Attention heads.")]
KvHeads = Annotated[str | None, _number("--kv-heads", "Key and value heads.")]
HeadDim = Annotated[str | None, _number("--head-dim", "The width of a head.")]
Ffn = Annotated[str | None, _number("--ffn", "The width of a feed-forward layer.")]
Vocab = Annotated[str | None, _number("--vocab", "Tokens in the vocabulary.")]
Experts = Annotated[str | None, _number("--experts", "Experts in a layer.")]
ExpertsUsed = Annotated[str | None, _number("--experts-used", "Experts that a token uses.")]
Gated = Annotated[bool, Option("--gated", help="The feed-forward layers are gated.")]
Untied = Annotated[bool, Option("--untied", help="The input and output embeddings differ.")]

Formula = Annotated[bool, Option("--formula", help="Also print the formula of a step on wafers.")]
Timeline = Annotated[bool, Option("--timeline", help="Also print each layer's times on wafers.")]


def shape_of(given: Mapping[str, Any]) -> "ModelShape":
    """The model that a command's arguments describe."""
    from waferfold.perfmodel.cluster.models.files import load_model
    from waferfold.perfmodel.cluster.models.shape_options import OPTIONS, shape_from_options

    base = None if given["model"] is None else load_model(given["model"])
    return shape_from_options(base, **{key: given[key] for key in OPTIONS})


def job_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that go on to the library. A count that was not given keeps its default."""
    from waferfold.api.train.run import JobOptions

    keys = (*JobOptions.__annotations__, "count")
    return {key: given[key] for key in keys if given[key] is not None}


def extras_of(given: Mapping[str, Any]) -> list[str]:
    return [name for name in ("formula", "timeline") if given[name]]
