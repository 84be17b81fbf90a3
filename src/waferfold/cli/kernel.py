"""`waferfold kernel`."""

from typing import Annotated

from typer import Argument, Option

import waferfold
from waferfold.cli import completion, options
from waferfold.support.errors import CheckError, InputError


def kernel(
    file: Annotated[str, Argument(metavar="FILE.toml", help="The kernel's calls and their order.")],
    machine: Annotated[
        str | None,
        Option(
            "--machine",
            metavar="NAME|FILE",
            autocompletion=completion.machines,
            help="Plan for this machine, not the file's.",
        ),
    ] = None,
    set: options.Set = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Also run the whole order word by word.")
    ] = False,
    explain: options.Explain = False,
    space_time: options.PathPicture = None,
    timeline: Annotated[str | None, options.picture("--timeline", "Draw the timeline")] = None,
    out: Annotated[
        str | None, Option("--out", metavar="FOLDER", help="Write the module and an example here.")
    ] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Start the module's file names with this."),
    ] = None,
    module_only: Annotated[
        bool, Option("--module-only", help="Write just the module, with no example.")
    ] = False,
    force: options.Force = False,
    format: options.Format = "text",
) -> None:
    """Plan all the calls of a kernel together, and write them as one CSL module."""
    if module_only and out is None:
        raise InputError("--module-only says what to write. Add --out FOLDER.")
    options.check_apart({"--timeline": timeline, "--space-time": space_time})
    from waferfold.api.kernel.files import machine_of

    result = waferfold.kernel(
        file,
        machine=options.changed(machine or machine_of(file), set) if set else machine,
        name=name,
        simulate=simulate,
        out=out,
        module_only=module_only,
        force=force,
    )
    options.save_plot(result.plot, timeline)
    options.show(result, format, options.explained(result.explain, explain, space_time))
    if result.simulation and not result.simulation.correct:
        raise CheckError("the simulated results differ from NumPy's.")
