"""`waferfold emit`."""

from typing import Annotated

from typer import Option

import waferfold
from waferfold.cli import options
from waferfold.cli import plan_options as shared


@options.with_groups
def emit(
    *,
    out: Annotated[str, Option("--out", metavar="FOLDER", help="Where to write.")],
    collective: Annotated[str | None, shared.COLLECTIVE] = None,
    grid: Annotated[str | None, shared.GRID] = None,
    length: Annotated[str | None, shared.LENGTH] = None,
    machine: shared.Machine = None,
    set: options.Set = None,
    algorithm: shared.Algorithm = None,
    flags: shared.PlanFlags,
    plan: Annotated[
        str | None, Option("--plan", metavar="PLAN.json", help="Write exactly this saved plan.")
    ] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Start the module's file names with this."),
    ] = None,
    task_id: Annotated[
        str | None, Option("--task-id", metavar="N[,M]", help="The module's local task ids.")
    ] = None,
    dsr_id: Annotated[
        str | None, Option("--dsr-id", metavar="N[,M]", help="The module's DSR ids, 1 to 7.")
    ] = None,
    origin: Annotated[
        str, Option("--origin", metavar="X,Y", help="Where the rectangle sits in the example.")
    ] = "0,0",
    module_only: Annotated[
        bool, Option("--module-only", help="Write just the module's two files, with no example.")
    ] = False,
    force: options.Force = False,
    format: options.Format = "text",
) -> None:
    """Write a plan as a CSL module, with an example that runs it."""
    result = waferfold.emit(
        collective,
        grid,
        length,
        plan=plan,
        out=out,
        name=name,
        task_id=task_id,
        dsr_id=dsr_id,
        origin=origin,
        module_only=module_only,
        force=force,
        **flags.given(machine=options.changed(machine, set), algorithm=algorithm),
    )
    options.show(result, format)
