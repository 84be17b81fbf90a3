"""`waferfold plan`."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

import waferfold
from waferfold.cli import options
from waferfold.cli import plan_options as shared
from waferfold.cli.simulate import fail_if_wrong, run_with_bar
from waferfold.support.outputs import check_output


def plan(
    collective: Annotated[str, Argument(metavar="COLLECTIVE", help=shared.COLLECTIVES)],
    grid: Annotated[str, shared.GRID],
    length: Annotated[str, shared.LENGTH],
    machine: shared.Machine = None,
    algorithm: shared.Algorithm = None,
    group_size: options.GroupSize = None,
    root: shared.Root = None,
    axis: shared.Axis = None,
    block: shared.Block = None,
    starts: shared.Starts = None,
    skew: shared.Skew = None,
    op: shared.Op = None,
    dtype: shared.Dtype = None,
    packed: shared.Packed = False,
    max_fan_in: shared.MaxFanIn = None,
    routing: shared.Routing = None,
    colors: shared.Colors = None,
    queues: shared.Queues = None,
    offset: shared.Offset = None,
    wrap: shared.Wrap = False,
    folded: shared.Folded = False,
    radius: shared.Radius = None,
    simulate: shared.Simulate = False,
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
    result = waferfold.plan(collective, grid, length, **shared.given(locals()))
    simulation = run_with_bar(result) if simulate else None
    if out is not None:
        result.save(out)
    more = {} if simulation is None else {"simulation": simulation}
    options.show(result, format, more, partial(result.report, verbose))
    if simulation is not None:
        fail_if_wrong(simulation)
