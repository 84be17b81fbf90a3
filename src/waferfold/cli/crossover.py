"""`waferfold crossover`."""

from typing import Annotated

from typer import Argument, Option

import waferfold
from waferfold.cli.completion import formulas_and_algorithms
from waferfold.cli.cost_model import OwnCosts
from waferfold.cli.options import Format, GroupSize, Machine, Set, changed, show, with_groups
from waferfold.cli.plan_options import Root
from waferfold.support.activity import doing


@with_groups
def crossover(
    first: Annotated[
        str,
        Argument(
            metavar="NAME",
            autocompletion=formulas_and_algorithms,
            help="An algorithm, or a name that formula takes.",
        ),
    ],
    second: Annotated[
        str,
        Argument(
            metavar="OTHER",
            autocompletion=formulas_and_algorithms,
            help="The one to compare it with.",
        ),
    ],
    grid: Annotated[
        str | None,
        Option("--grid", metavar="P|WxH", help="Without it, the answer is a formula in P."),
    ] = None,
    collective: Annotated[
        str | None,
        Option(
            "--collective", metavar="NAME", help="What both do.  [default: reduce, if they can]"
        ),
    ] = None,
    machine: Machine = "wse2",
    set: Set = None,
    group_size: GroupSize = None,
    root: Root = None,
    *,
    costs: OwnCosts,
    format: Format = "text",
) -> None:
    """Find the length at which one algorithm overtakes another."""
    with doing("planning each length") as work:
        result = waferfold.crossover(
            first,
            second,
            grid,
            collective=collective,
            machine=changed(machine, set),
            group_size=group_size,
            root=root,
            cost_model=costs.model,
            values=costs.values(),
            progress=work.update,
        )
        _ = result.exact  # worked out here, while the bar is up
    show(result, format)
