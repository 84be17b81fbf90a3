"""`waferfold validate`."""

from typing import Annotated

from typer import Argument

import waferfold
from waferfold.cli import options
from waferfold.support.activity import doing
from waferfold.support.errors import CheckError


def validate(
    studies: Annotated[
        list[str] | None,
        Argument(metavar="[STUDY]...", help="Such as wse2-reduce.  [default: all]"),
    ] = None,
    format: options.Format = "text",
) -> None:
    """Hold the models against published measurements."""
    with doing("validating") as work:
        result = waferfold.validate(studies, progress=work.update)
    options.show(result, format)
    if not result.passed:
        raise CheckError(f"{'; '.join(result.failures)}.")
