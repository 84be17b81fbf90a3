"""`waferfold sweep`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

import waferfold
from waferfold.cli import completion, options
from waferfold.cli import plan_options as shared
from waferfold.cli.progress import say
from waferfold.support.activity import doing
from waferfold.support.errors import CheckError, InputError, WorkersLostError, choose
from waferfold.support.outputs import IMAGE_SUFFIXES
from waferfold.support.report import quantity


@options.with_groups
def sweep(
    *,
    collective: Annotated[str, shared.COLLECTIVE],
    grid: Annotated[
        str, Option("--grid", metavar="LIST", help="Such as 4..512 or 8x8,16x4. A range doubles.")
    ],
    length: Annotated[
        str | None,
        Option("--length", metavar="LIST", help="Such as 1,64..4096. A tile needs none."),
    ] = None,
    machine: Annotated[
        str | None,
        Option(
            "--machine",
            metavar="LIST",
            autocompletion=completion.machines,
            help="Built-in machines, or files.  [default: wse2]",
        ),
    ] = None,
    set: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=LIST",
            help="Values for a machine's constant: ramp_cycles=1..8 doubles, and 1..8:1 steps.",
        ),
    ] = None,
    algorithm: Annotated[
        str,
        Option(
            "--algorithm",
            metavar="LIST",
            autocompletion=completion.algorithms,
            help="Names that plan takes, or all.",
        ),
    ] = "best",
    flags: shared.PlanFlags,
    simulate: shared.Simulate = False,
    jobs: Annotated[str, Option("--jobs", metavar="N", help="Processes to run in.")] = "1",
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    out: Annotated[
        str | None,
        Option("--out", metavar="FILE.csv", help="Save rows as they finish, and resume from them."),
    ] = None,
    plot: Annotated[str | None, options.picture("--plot", "Plot the cycles")] = None,
    format: Annotated[
        str | None,
        Option("--format", metavar="csv|text|json", help="[default: csv, or text with --out]"),
    ] = None,
) -> None:
    """Plan a collective over lists of machines, grids, lengths and algorithms."""
    format = choose("format", format or ("text" if out else "csv"), ("csv", "text", "json"))
    if out and out.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"a sweep's --out takes its rows, as .csv. For {out}, use --plot.")
    with _resumable(out), _without_logs(), doing("sweeping") as work:
        result = waferfold.sweep(
            collective,
            grid,
            length,
            set=set,
            simulate=simulate,
            out=out,
            jobs=jobs,
            scheduler=scheduler,
            progress=work.update,
            **flags.given(machine=machine, algorithm=algorithm),
        )
    if format == "csv":
        say(result.to_csv(), end="")
    else:
        options.show(result, format)
    options.save_plot(result.plot, plot)
    if wrong := sum(row.correct is False for row in result.rows):
        raise CheckError(f"{quantity(wrong, 'row')} failed. The reason column says how.")


@contextmanager
def _without_logs() -> Iterator[None]:
    """Dask logs a traceback for each call that a lost connection breaks, where we say it once."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def _resumable(out: str | None) -> Iterator[None]:
    """If the sweep is cut short, say what has become of its rows."""
    try:
        yield
    except KeyboardInterrupt:
        if out is not None:
            say("waferfold: interrupted. The same command resumes the sweep.", sys.stderr)
        raise
    except WorkersLostError as error:
        kept = "Give --out to keep the rows as they finish."
        if out is not None:
            kept = f"The finished rows are in {out}, and the same command resumes the sweep."
        raise WorkersLostError(f"{error} {kept}") from None
