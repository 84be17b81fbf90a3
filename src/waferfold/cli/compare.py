"""`waferfold compare`."""

from typing import Annotated

from typer import Option, Typer

import waferfold
from waferfold.cli import options
from waferfold.cli.train import compare_train

app = Typer(help="Put machines side by side, on an allreduce or on training.")


@app.command()
def allreduce(
    size: Annotated[
        str,
        Option(
            "--bytes",
            metavar="SIZE[,SIZE...]",
            help="On each participant: 1MiB, 4KB or 1e6. A range, 1KiB..1GiB, grows fourfold.",
        ),
    ],
    machine: options.Machines = None,
    set: options.Set = None,
    count: Annotated[
        str | None,
        Option("--count", metavar="N", help="PEs, systems or devices.  [default: all]"),
    ] = None,
    out: options.Plot = None,
    format: options.Format = "text",
) -> None:
    """Time an allreduce on each machine, and say what each time rests on."""
    from waferfold.api.compare.run import with_settings

    machines = with_settings("allreduce", machine or [], set) if set else machine or None
    result = waferfold.compare("allreduce", bytes=size, machines=machines, count=count)
    options.save_plot(result.plot, out)
    options.show(result, format)


app.command("train")(compare_train)
