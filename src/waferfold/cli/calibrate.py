"""`waferfold calibrate`."""

from typing import Annotated

from typer import Argument, Option

import waferfold
from waferfold.cli import completion, options
from waferfold.support.activity import doing


def calibrate(
    timings: Annotated[
        str,
        Argument(
            metavar="TIMINGS.csv",
            help="Columns: algorithm, grid, length, cycles, and maybe collective, root, axis...",
        ),
    ],
    machine: Annotated[
        str,
        Option(
            "--machine",
            metavar="BASE",
            autocompletion=completion.machines,
            help="The machine to start from: a name or file.",
        ),
    ] = "wse2",
    set: options.Set = None,
    fit: Annotated[
        str | None,
        Option(
            "--fit",
            metavar="LIST",
            help="Some of hop,ramp,gap,launch,word.  [default: gap,launch, and more if needed]",
        ),
    ] = None,
    out: Annotated[
        str | None, Option("--out", metavar="FILE.toml", help="Write the fitted machine.")
    ] = None,
    format: options.Format = "text",
) -> None:
    """Fit a machine's timing constants to your own measurements."""
    with doing("calibrating") as work:
        result = waferfold.calibrate(
            timings, machine=options.changed(machine, set), fit=fit, out=out, progress=work.update
        )
    options.show(result, format)
