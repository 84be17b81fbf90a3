"""`waferfold plan`."""

from functools import partial
from typing import Annotated

from typer import Option

import waferfold
from waferfold.cli import options
from waferfold.cli import plan_options as shared
from waferfold.cli.simulate import fail_if_wrong, run_with_bar
from waferfold.support.outputs import check_output


@options.with_groups
def plan(
    *,
    collective: Annotated[str, shared.COLLECTIVE],
    grid: Annotated[str, shared.GRID],
    length: Annotated[str | None, shared.LENGTH] = None,
    machine: shared.Machine = None,
    set: options.Set = None,
    algorithm: shared.Algorithm = None,
    flags: shared.PlanFlags,
    simulate: shared.Simulate = False,
    explain: options.Explain = False,
    space_time: options.PathPicture = None,
    out: Annotated[
        str | None,
        Option("--out", metavar="FILE", help="Save as .json, .dot, .graphml, .svg, .png or .pdf."),
    ] = None,
    format: options.Format = "text",
    verbose: Annotated[
        bool,
        Option("--verbose", "-v", help="Add the tree's shape, the five terms and the constants."),
    ] = False,
) -> None:
    """Find the fastest way to run a collective."""
    from waferfold.api.plan.result import PLAN_SUFFIXES

    if out is not None:
        check_output(out, PLAN_SUFFIXES)
    options.check_apart({"--out": out, "--space-time": space_time})
    result = waferfold.plan(
        collective,
        grid,
        length,
        **flags.given(machine=options.changed(machine, set), algorithm=algorithm),
    )
    simulation = run_with_bar(result) if simulate else None
    if out is not None:
        result.save(out)
    more = options.explained(result.explain, explain, space_time)
    more |= {} if simulation is None else {"simulation": simulation}
    options.show(result, format, more, partial(result.report, verbose))
    if simulation is not None:
        fail_if_wrong(simulation)
