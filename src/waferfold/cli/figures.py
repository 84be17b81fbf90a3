"""`waferfold figures`."""

from typing import Annotated

from typer import Argument, Option

import waferfold
from waferfold.cli import completion, options
from waferfold.support.activity import doing


def figures(
    out: Annotated[str, Option("--out", metavar="FOLDER", help="Where to write.")],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            autocompletion=completion.figures,
            help="Such as ratio-to-bound or claims.  [default: all]",
        ),
    ] = None,
    width: Annotated[
        str,
        Option(
            "--width",
            metavar="page|column|LENGTH",
            help="page is 7in, column 3.33in. Or such as 88mm.",
        ),
    ] = "page",
    no_title: Annotated[
        bool, Option("--no-title", help="Leave out each heading, for a caption of your own.")
    ] = False,
    format: options.Format = "text",
) -> None:
    """Draw figures for print, each with its numbers as CSV, and the table of the paper's claims."""
    with doing("drawing") as work:
        result = waferfold.figures(
            names, out=out, width=width, title=not no_title, progress=work.update
        )
    options.show(result, format)
