"""`waferfold train` and `waferfold compare train`, which take the same options."""

from typing import Annotated

from typer import Context, Option

import waferfold
from waferfold.cli import options
from waferfold.cli import training_options as training
from waferfold.support.errors import InputError


def train(
    context: Context,
    model: training.Model = None,
    machine: options.Machine = "cs2",
    count: Annotated[
        str | None,
        Option(
            "--count",
            metavar="LIST",
            help="Systems or devices. 1,2,4 or 1..64 gives a table.  [default: 1, or the file's]",
        ),
    ] = None,
    batch: training.Batch = None,
    seq: training.Seq = None,
    sparsity: training.Sparsity = None,
    tokens: training.Tokens = None,
    software: training.Software = None,
    tp: training.Tp = None,
    pp: training.Pp = None,
    microbatch: training.Microbatch = None,
    interleave: training.Interleave = None,
    recompute: training.Recompute = None,
    layers: training.Layers = None,
    hidden: training.Hidden = None,
    heads: training.Heads = None,
    kv_heads: training.KvHeads = None,
    head_dim: training.HeadDim = None,
    ffn: training.Ffn = None,
    vocab: training.Vocab = None,
    experts: training.Experts = None,
    experts_used: training.ExpertsUsed = None,
    gated: training.Gated = False,
    untied: training.Untied = False,
    formula: training.Formula = False,
    timeline: training.Timeline = False,
    out: Annotated[str | None, options.picture("--out", "Plot the scaling, or a step")] = None,
    format: options.Format = "text",
) -> None:
    """Predict training throughput, and what limits it."""
    from waferfold.api.train.streaming import StreamingTraining

    given = context.params
    result = waferfold.train(training.shape_of(given), machine=machine, **training.job_of(given))
    asked = training.extras_of(given)
    if asked and not isinstance(result, StreamingTraining):
        raise InputError(f"--{asked[0]} needs one count, on a weight-streaming machine.")
    options.save_plot(result.plot, out)
    options.show(result, format, {name: getattr(result, name) for name in asked})


def compare_train(
    context: Context,
    model: training.Model = None,
    machine: options.Machines = None,
    count: Annotated[
        str | None,
        Option(
            "--count", metavar="LIST", help="Systems or devices.  [default: 16, or all if fewer]"
        ),
    ] = None,
    batch: training.Batch = None,
    seq: training.Seq = None,
    sparsity: training.Sparsity = None,
    tokens: training.Tokens = None,
    software: training.Software = None,
    tp: training.Tp = None,
    pp: training.Pp = None,
    microbatch: training.Microbatch = None,
    interleave: training.Interleave = None,
    recompute: training.Recompute = None,
    layers: training.Layers = None,
    hidden: training.Hidden = None,
    heads: training.Heads = None,
    kv_heads: training.KvHeads = None,
    head_dim: training.HeadDim = None,
    ffn: training.Ffn = None,
    vocab: training.Vocab = None,
    experts: training.Experts = None,
    experts_used: training.ExpertsUsed = None,
    gated: training.Gated = False,
    untied: training.Untied = False,
    formula: training.Formula = False,
    timeline: training.Timeline = False,
    out: options.Plot = None,
    format: options.Format = "text",
) -> None:
    """Time, devices and power for a training step on each machine, with its fastest software.

    Try: waferfold compare train llama3-8b --batch 1024 --machine cs3:16 --machine dgx-h100:256
    """
    given = context.params
    shape, job = training.shape_of(given), training.job_of(given)
    result = waferfold.compare("train", shape, machines=machine or None, **job)
    more = {name: result.on_wafers(name) for name in training.extras_of(given)}
    options.save_plot(result.plot, out)
    options.show(result, format, more)
