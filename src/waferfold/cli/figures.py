"""`waferfold figures`."""

from typing import Annotated

from typer import Argument, Option

import waferfold
from waferfold.cli import options
from waferfold.support.activity import doing


def figures(
    out: Annotated[str, Option("--out", metavar="FOLDER", help="Where to write.")],
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="Such as ratio-to-bound or claims.  [default: all]"),
    ] = None,
    format: options.Format = "text",
) -> None:
    """Compute every figure, and the table of the paper's claims."""
    with doing("drawing") as work:
        result = waferfold.figures(names, out=out, progress=work.update)
    options.show(result, format)
