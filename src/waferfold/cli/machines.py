"""`waferfold machines`."""

from typing import Annotated

from typer import Argument

import waferfold
from waferfold.cli import completion
from waferfold.cli.options import Format, Set, changed, show
from waferfold.support.errors import InputError


def machines(
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME|FILE]",
            autocompletion=completion.machines,
            help="A built-in machine, or a TOML file.",
        ),
    ] = None,
    set: Set = None,
    format: Format = "text",
) -> None:
    """List the machines, or show one with the source of each figure."""
    if set and name is None:
        raise InputError("--set changes one machine. Name it, as in: machines wse2 --set ramp=0.")
    show(waferfold.machines(changed(name, set)), format)
