"""`waferfold train` and `waferfold compare train`, which take the same options."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from typer import Option

import waferfold
from waferfold.cli import options
from waferfold.cli import training_options as training
from waferfold.cli.progress import say
from waferfold.support.errors import InputError, choose
from waferfold.support.report import Reportable

if TYPE_CHECKING:
    from waferfold import Scaling, Training, TrainingComparison

Format = Annotated[
    str,
    Option(
        "--format",
        metavar="text|json|csv",
        callback=lambda name: choose("format", name, ("text", "json", "csv")),
        help="How to print the result.",
    ),
]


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
            help="Systems or devices. 1..64 or 8..64:8 gives a table.  [default: 1, or the file's]",
        ),
    ] = None,
    job: training.JobFlags,
    price: Annotated[
        str | None, Option("--price", metavar="P", help="What a system or device costs an hour.")
    ] = None,
    shape: training.ShapeFlags,
    details: training.DetailFlags,
    out: Annotated[str | None, options.picture("--out", "Plot the scaling, or a step")] = None,
    format: Format = "text",
) -> None:
    """Predict training throughput, and what limits it."""
    from waferfold.api.train.streaming import StreamingTraining
    from waferfold.perfmodel.machine.device_cluster import running

    on = options.changed(running(waferfold.load_machine(machine), job.software), set)
    result = waferfold.train(
        shape.applied_to(model), machine=on, count=count, price=price, **vars(job)
    )
    asked = details.asked()
    if asked and not isinstance(result, StreamingTraining):
        raise InputError(f"--{asked[0]} needs one count, on a weight-streaming machine.")
    options.save_plot(result.plot, out)
    _show(result, format, {name: getattr(result, name) for name in asked})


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
    price: Annotated[
        list[str] | None,
        Option(
            "--price",
            metavar="[NAME=]P",
            help="What a system or device costs an hour. Repeat it for each machine.",
        ),
    ] = None,
    shape: training.ShapeFlags,
    details: training.DetailFlags,
    out: options.Plot = None,
    format: Format = "text",
) -> None:
    """Time, devices and power for a training step on each machine, with its fastest software.

    Try: waferfold compare train llama3-8b --batch 1024 --machine cs3:16 --machine dgx-h100:256
    """
    from waferfold.api.compare.run import with_settings

    machines = with_settings("train", machine or [], set, job.software) if set else machine or None
    result = waferfold.compare(
        "train",
        shape.applied_to(model),
        machines=machines,
        count=count,
        price=_prices(price),
        **vars(job),
    )
    more = {name: result.on_wafers(name) for name in details.asked()}
    options.save_plot(result.plot, out)
    _show(result, format, more)


def _prices(given: list[str] | None) -> str | dict[str, str] | None:
    """Read `--price`: one for every machine, or a `NAME=P` for each."""
    if not given or (len(given) == 1 and "=" not in given[0]):
        return given[0] if given else None
    named = {name.strip(): price for name, _, price in (each.rpartition("=") for each in given)}
    if "" in named or len(named) < len(given):
        raise InputError("give one --price for all, or one for each machine, as in dgx-h100=2.50.")
    return named


def _show(
    result: "Training | Scaling | TrainingComparison", format: str, more: Mapping[str, Reportable]
) -> None:
    if format != "csv":
        options.show(result, format, more)
    elif more:
        raise InputError(f"--{next(iter(more))} has no place in a CSV. Use text or json.")
    else:
        say(result.to_csv(), end="")
