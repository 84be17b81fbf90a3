"""`waferfold simulate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import waferfold
from waferfold.cli import options
from waferfold.support.activity import doing
from waferfold.support.errors import CheckError
from waferfold.support.outputs import check_output

if TYPE_CHECKING:
    from waferfold import Plan, Simulation


def simulate(
    plan: options.SavedPlan,
    machine: options.OtherMachine = None,
    set: options.Set = None,
    links: Annotated[
        str,
        Option("--links", metavar="round-robin|earliest", help="How colours share a link."),
    ] = "round-robin",
    seed: Annotated[str, Option("--seed", metavar="N", help="For the random data.")] = "0",
    trace: Annotated[
        str | None, Option("--trace", metavar="FILE", help="Write a .json trace for Perfetto.")
    ] = None,
    space_time: Annotated[
        str | None,
        options.picture("--space-time", "Draw the root's row, or with --explain the path"),
    ] = None,
    link_load: Annotated[
        str | None,
        Option(
            "--link-load", metavar="FILE", help="The words on each link: .csv, .svg, .png or .pdf."
        ),
    ] = None,
    explain: options.Explain = False,
    format: options.Format = "text",
) -> None:
    """Run a saved plan word by word on a simulated mesh."""
    from waferfold.api.simulate import LINK_LOAD_SUFFIXES

    for path, suffixes in ((trace, [".json"]), (link_load, LINK_LOAD_SUFFIXES)):
        if path is not None:
            check_output(path, suffixes)
    options.check_apart(
        {"the plan": plan, "--trace": trace, "--space-time": space_time, "--link-load": link_load}
    )
    loaded = waferfold.load_plan(plan)
    if trace is not None:
        from waferfold.validation.simulator.trace import check_trace_size

        check_trace_size(loaded.schedule().steps.size)
    on = options.changed(machine or loaded.machine, set) if set else machine
    result = run_with_bar(loaded, machine=on, links=links, seed=seed)
    if trace is not None:
        result.save_trace(trace)
    more = options.explained(result.plan.explain, explain, space_time if explain else None)
    options.save_plot(result.plot_space_time, None if explain else space_time)
    if link_load is not None:
        result.save_link_load(link_load)
    options.show(result, format, more)
    fail_if_wrong(result)


def run_with_bar(plan: Plan, **how: Any) -> Simulation:
    with doing("simulating") as work:
        return waferfold.simulate(plan, progress=work.update, **how)


def fail_if_wrong(result: Simulation) -> None:
    if not result.correct:
        raise CheckError("the simulated result differs from NumPy's.")
