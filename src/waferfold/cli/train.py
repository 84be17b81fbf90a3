"""`waferfold train`."""

from typing import Annotated, Any

from typer import Option

import waferfold
from waferfold.cli import options
from waferfold.support.errors import InputError


def _size(flag: str, about: str) -> Any:
    return Option(flag, metavar="N", help=about)


def train(
    model: Annotated[str | None, options.MODEL] = None,
    machine: options.Machine = "cs2",
    count: Annotated[
        str,
        Option("--count", metavar="LIST", help="Systems or devices. 1,2,4 or 1..64 gives a table."),
    ] = "1",
    batch: options.Batch = None,
    seq: options.Seq = None,
    sparsity: Annotated[
        str | None, Option("--sparsity", metavar="F", help="The share of zero weights.")
    ] = None,
    tokens: options.Tokens = None,
    tp: Annotated[str | None, _size("--tp", "Split: tensor-parallel ways.")] = None,
    pp: Annotated[str | None, _size("--pp", "Split: pipeline stages.")] = None,
    microbatch: Annotated[str | None, _size("--microbatch", "Split: samples at a time.")] = None,
    interleave: Annotated[str | None, _size("--interleave", "Split: chunks a stage.")] = None,
    recompute: Annotated[
        str | None, Option("--recompute", metavar="HOW", help="Split: none, selective or full.")
    ] = None,
    layers: Annotated[str | None, _size("--layers", "Shape: layers.")] = None,
    hidden: Annotated[str | None, _size("--hidden", "Shape: hidden size.")] = None,
    heads: Annotated[str | None, _size("--heads", "Shape: attention heads.")] = None,
    kv_heads: Annotated[str | None, _size("--kv-heads", "Shape: key and value heads.")] = None,
    ffn: Annotated[str | None, _size("--ffn", "Shape: feed-forward width.")] = None,
    vocab: Annotated[str | None, _size("--vocab", "Shape: vocabulary.")] = None,
    experts: Annotated[str | None, _size("--experts", "Shape: experts stored.")] = None,
    experts_used: Annotated[
        str | None, _size("--experts-used", "Shape: experts a token uses.")
    ] = None,
    gated: Annotated[bool, Option("--gated", help="Shape: gated feed-forward layers.")] = False,
    untied: Annotated[bool, Option("--untied", help="Shape: untied embeddings.")] = False,
    formula: Annotated[bool, Option("--formula", help="Also print the step's formula.")] = False,
    timeline: Annotated[bool, Option("--timeline", help="Also print each layer's times.")] = False,
    out: Annotated[str | None, options.picture("--out", "Plot the scaling, or a step")] = None,
    format: options.Format = "text",
) -> None:
    """Predict training throughput, and what limits it."""
    from waferfold.api.train.streaming import StreamingTraining
    from waferfold.perfmodel.cluster.models.files import load_model
    from waferfold.perfmodel.cluster.models.shape_options import shape_from_options

    sizes = {"layers": layers, "hidden": hidden, "heads": heads, "kv_heads": kv_heads, "ffn": ffn}
    sizes |= {"vocab": vocab, "experts": experts, "experts_used": experts_used}
    base = None if model is None else load_model(model)
    shape = shape_from_options(base, **sizes, gated=gated or None, untied=untied or None)
    result = waferfold.train(
        shape,
        machine=machine,
        count=count,
        batch=batch,
        seq=seq,
        sparsity=sparsity,
        tokens=tokens,
        tp=tp,
        pp=pp,
        microbatch=microbatch,
        interleave=interleave,
        recompute=recompute,
    )
    asked = [name for name, wanted in (("formula", formula), ("timeline", timeline)) if wanted]
    if asked and not isinstance(result, StreamingTraining):
        raise InputError(f"--{asked[0]} needs one count, on a weight-streaming machine.")
    options.save_plot(result.plot, out)
    options.show(result, format, **{name: getattr(result, name) for name in asked})
