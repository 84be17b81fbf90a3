"""The options of `train`, which `compare train` takes too."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from waferfold.perfmodel.cluster.models.shape import ModelShape


def _number(about: str) -> Any:
    return Option(metavar="N", help=about)


Model = Annotated[
    str | None,
    Argument(metavar="MODEL", help="A name such as llama3-8b, a config.json or a Model Zoo YAML."),
]


@dataclass
class JobFlags:
    """The options that go on to the library as they are."""

    batch: Annotated[str | None, _number("Samples in a step, over all systems.")] = None
    seq: Annotated[str | None, _number("Tokens in a sample.")] = None
    sparsity: Annotated[str | None, Option(metavar="F", help="The share of zero weights.")] = None
    tokens: Annotated[str | None, _number("Give the days for this many: 300B.")] = None
    days: Annotated[
        str | None, Option(metavar="D", help="Find the fewest that train on --tokens in D days.")
    ] = None
    software: Annotated[str | None, Option(metavar="NAME", help="On GPUs: megatron or fsdp.")] = (
        None
    )
    tp: Annotated[str | None, _number("Devices that share each layer (tensor parallelism).")] = None
    pp: Annotated[str | None, _number("Stages of the pipeline.")] = None
    cp: Annotated[str | None, _number("Devices that share a sample (context parallelism).")] = None
    ep: Annotated[str | None, _number("Devices that share the experts (expert parallelism).")] = (
        None
    )
    microbatch: Annotated[str | None, _number("Samples that a device takes at once.")] = None
    interleave: Annotated[str | None, _number("Chunks of layers in each stage.")] = None
    recompute: Annotated[
        str | None, Option(metavar="HOW", help="Activations to recompute: none, selective or full.")
    ] = None


@dataclass
class ShapeFlags:
    """The options that give a model's shape, or change it."""

    layers: Annotated[str | None, _number("The model's layers.")] = None
    hidden: Annotated[str | None, _number("The model's hidden size.")] = None
    heads: Annotated[str | None, _number("Attention heads.")] = None
    kv_heads: Annotated[str | None, _number("Key and value heads.")] = None
    head_dim: Annotated[str | None, _number("The width of a head.")] = None
    ffn: Annotated[str | None, _number("The width of a feed-forward layer.")] = None
    vocab: Annotated[str | None, _number("Tokens in the vocabulary.")] = None
    experts: Annotated[str | None, _number("Experts in a layer.")] = None
    experts_used: Annotated[str | None, _number("Experts that a token uses.")] = None
    gated: Annotated[bool, Option("--gated", help="The feed-forward layers are gated.")] = False
    untied: Annotated[bool, Option("--untied", help="The input and output embeddings differ.")] = (
        False
    )

    def applied_to(self, model: str | None) -> "ModelShape":
        from waferfold.perfmodel.cluster.models.shape_options import shape_from_options

        return shape_from_options(model, **vars(self))


@dataclass
class DetailFlags:
    """The options that add to the report of a step on wafers."""

    formula: Annotated[
        bool, Option("--formula", help="Also print the formula of a step on wafers.")
    ] = False
    timeline: Annotated[
        bool, Option("--timeline", help="Also print each layer's times on wafers.")
    ] = False

    def asked(self) -> list[str]:
        return [name for name, wanted in vars(self).items() if wanted]
