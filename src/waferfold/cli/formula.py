"""`waferfold formula`."""

from typing import Annotated, Any

from typer import Argument, Option

import waferfold
from waferfold.cli import completion
from waferfold.cli.cost_model import OwnCosts
from waferfold.cli.options import GroupSize, Machine, Set, WithBroadcast, changed, show, with_groups
from waferfold.cli.plan_options import Radius
from waferfold.cli.progress import say
from waferfold.support.errors import InputError, choose


def _term(name: str, meaning: str) -> Any:
    return Option(f"--{name}", metavar="EXPR", help=f"Of your own pattern: {meaning}.")


@with_groups
def formula(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            autocompletion=completion.formulas,
            help="A pattern such as chain, tree, two-phase, folded-ring, streaming or phases; a "
            "collective; split or twins; floor; autogen; lower-bound; or a name for your own.",
        ),
    ],
    grid: Annotated[
        str | None, Option("--grid", metavar="P|WxH", help="A row of P PEs, or a rectangle.")
    ] = None,
    length: Annotated[
        str | None, Option("--length", metavar="B", help="32-bit words in the vector.")
    ] = None,
    collective: WithBroadcast = None,
    root: Annotated[
        str | None, Option("--root", metavar="X[,Y]", help="Where a broadcast starts.")
    ] = None,
    machine: Machine = "wse2",
    set: Set = None,
    group_size: GroupSize = None,
    offset: Annotated[
        str | None,
        Option("--offset", metavar="D", help="A shift's hops along a row.  [default: 1]"),
    ] = None,
    radius: Radius = None,
    depth: Annotated[str | None, _term("depth", "the longest chain of dependent sends")] = None,
    distance: Annotated[str | None, _term("distance", "the most hops on such a chain")] = None,
    energy: Annotated[str | None, _term("energy", "hops, summed over all words")] = None,
    contention: Annotated[str | None, _term("contention", "the most words at one PE")] = None,
    links: Annotated[str | None, _term("links", "the directed links in use")] = None,
    exact: Annotated[str | None, _term("exact", "its exact time on a row, less o")] = None,
    *,
    costs: OwnCosts,
    latex: Annotated[bool, Option("--latex", help="The same as --format latex.")] = False,
    format: Annotated[
        str, Option("--format", metavar="text|json|latex", help="How to print the result.")
    ] = "text",
) -> None:
    """Print a pattern's exact time as a formula, and its five terms.

    For a pattern of your own, give all five terms as expressions in P, B, S and any --symbol.
    """
    format = choose("format", format, ("text", "json", "latex"))
    own = {
        "depth": depth,
        "distance": distance,
        "energy": energy,
        "contention": contention,
        "links": links,
    }
    missing = [f"--{term}" for term, text in own.items() if text is None]
    if missing and (len(missing) < len(own) or exact is not None):
        raise InputError(f"a pattern of your own needs all five terms. Add {', '.join(missing)}.")
    symbols = costs.names_in([*own.values(), exact])
    pattern = (
        name if missing else waferfold.Pattern(name, *own.values(), exact=exact, symbols=symbols)
    )
    result = waferfold.formula(
        pattern,
        grid,
        length,
        collective=collective,
        root=root,
        machine=changed(machine, set),
        group_size=group_size,
        offset=offset,
        radius=radius,
        cost_model=costs.model,
        values=costs.values(*own.values(), exact),
    )
    if format == "latex" or (latex and format == "text"):  # the JSON holds the LaTeX already
        say(result.typeset())
    else:
        show(result, format)
