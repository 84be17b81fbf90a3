"""`waferfold train` and `waferfold compare train`, which take the same options."""

from typing import Annotated

from typer import Option

import waferfold
from waferfold.cli import options
from waferfold.cli import training_options as training
from waferfold.support.errors import InputError


@options.with_groups
def train(
    *,
    model: training.Model = None,
    machine: options.Machine = "cs2",
    set: options.Set = None,
    count: Annotated[
        str | None,
        Option(
            "--count",
            metavar="LIST",
            help="Systems or devices. 1,2,4 or 1..64 gives a table.  [default: 1, or the file's]",
        ),
    ] = None,
    job: training.JobFlags,
    shape: training.ShapeFlags,
    details: training.DetailFlags,
    out: Annotated[str | None, options.picture("--out", "Plot the scaling, or a step")] = None,
    format: options.Format = "text",
) -> None:
    """Predict training throughput, and what limits it."""
    from waferfold.api.train.streaming import StreamingTraining
    from waferfold.perfmodel.machine.device_cluster import running

    on = options.changed(running(waferfold.load_machine(machine), job.software), set)
    result = waferfold.train(shape.applied_to(model), machine=on, count=count, **vars(job))
    asked = details.asked()
    if asked and not isinstance(result, StreamingTraining):
        raise InputError(f"--{asked[0]} needs one count, on a weight-streaming machine.")
    options.save_plot(result.plot, out)
    options.show(result, format, {name: getattr(result, name) for name in asked})


@options.with_groups
def compare_train(
    *,
    model: training.Model = None,
    machine: options.Machines = None,
    set: options.Set = None,
    count: Annotated[
        str | None,
        Option(
            "--count", metavar="LIST", help="Systems or devices.  [default: 16, or all if fewer]"
        ),
    ] = None,
    job: training.JobFlags,
    shape: training.ShapeFlags,
    details: training.DetailFlags,
    out: options.Plot = None,
    format: options.Format = "text",
) -> None:
    """Time, devices and power for a training step on each machine, with its fastest software.

    Try: waferfold compare train llama3-8b --batch 1024 --machine cs3:16 --machine dgx-h100:256
    """
    from waferfold.api.compare.run import with_settings

    machines = with_settings("train", machine or [], set, job.software) if set else machine or None
    result = waferfold.compare(
        "train", shape.applied_to(model), machines=machines, count=count, **vars(job)
    )
    more = {name: result.on_wafers(name) for name in details.asked()}
    options.save_plot(result.plot, out)
    options.show(result, format, more)
