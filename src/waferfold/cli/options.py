"""The options that commands share, and the one way to print a result.

Sizes arrive as text and the library reads them, so both give the same messages.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from waferfold.cli import completion
from waferfold.cli.progress import say
from waferfold.support.activity import doing
from waferfold.support.errors import InputError, choose
from waferfold.support.outputs import IMAGE_SUFFIXES, check_output
from waferfold.support.report import Report, Reportable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from waferfold import Explanation
    from waferfold.perfmodel.machine.base import Machine as Loaded


def _format(name: str) -> str:
    return choose("format", name, ("text", "json"))


def _picture(path: str | None) -> str | None:
    if path is not None:
        check_output(path, IMAGE_SUFFIXES)
    return path


def picture(flag: str, about: str) -> Any:
    """An option that names a picture to write. A bad path is refused before the work."""
    return Option(flag, metavar="FILE", callback=_picture, help=f"{about}: .svg, .png or .pdf.")


Plot = Annotated[str | None, picture("--out", "Plot it")]
WithBroadcast = Annotated[
    str | None,
    Option(
        "--collective",
        metavar="NAME",
        help="allreduce follows a reduce with its broadcast. For streaming, say which it does.",
    ),
]
Format = Annotated[
    str, Option("--format", metavar="text|json", callback=_format, help="How to print the result.")
]
Machine = Annotated[
    str,
    Option(
        "--machine",
        metavar="NAME|FILE",
        autocompletion=completion.machines,
        help="A built-in machine, or a TOML file.",
    ),
]
Machines = Annotated[
    list[str] | None,
    Option(
        "--machine",
        metavar="NAME|FILE[:COUNT]",
        autocompletion=completion.machines,
        help="Repeat it for each machine.  [default: the built-in ones]",
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Change a figure of the machine, such as ramp_cycles=0. Repeat it for each.",
    ),
]
Force = Annotated[
    bool, Option("--force", help="Also replace files that are your own, or that you edited.")
]
SavedPlan = Annotated[str, Argument(metavar="PLAN.json", help="What plan --out saved.")]
OtherMachine = Annotated[
    str | None,
    Option(
        "--machine",
        metavar="NAME|FILE",
        autocompletion=completion.machines,
        help="Replay on this machine, not the plan's own.",
    ),
]
GroupSize = Annotated[
    str | None,
    Option("--group-size", metavar="S", help="PEs in a section of two-phase.  [default: sqrt P]"),
]


def changed(machine: "Loaded | str | None", settings: list[str] | None) -> Any:
    """Return what the library takes for `--machine` with its `--set`s."""
    if not settings:
        return machine
    from waferfold.perfmodel.machine.files import DEFAULT_WAFER, Changed

    return Changed(DEFAULT_WAFER if machine is None else machine, tuple(settings))


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one argument. Typer sees each of its fields."""
    own = signature(command).parameters
    groups: dict[str, Any] = {k: p.annotation for k, p in own.items() if is_dataclass(p.annotation)}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, one in own.items()
        for each in (signature(groups[name]).parameters.values() if name in groups else [one])
    ]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    return run


def check_apart(paths: Mapping[str, str | None]) -> None:
    """Refuse two options that name one file, since the second would write over the first."""
    taken = dict[str, str]()
    for option, path in paths.items():
        if path and (owner := taken.setdefault(os.path.realpath(path), option)) != option:
            raise InputError(f"{option} and {owner} both name {path}. Choose another file.")


def save_plot(plot: Callable[[], "Figure"], path: str | None) -> None:
    """Draw only if a file was named."""
    if path is not None:
        from waferfold.support.pictures import save_figure

        with doing("drawing"):
            save_figure(plot(), path)


def show(
    result: Reportable,
    format: str,
    more: Mapping[str, Reportable] | None = None,
    report: Callable[[], Report] | None = None,
) -> None:
    """Print a result, as JSON or as text. `report` gives the text, if not the usual one.

    The results in `more` follow it as text, and go inside it under their names as JSON.
    """
    more = more or {}
    with doing("writing the report"):
        if format == "json":
            parts = {key: part.to_dict() for key, part in more.items()}
            text = json.dumps(result.to_dict() | parts)
        else:
            text = "\n\n".join(map(str, (report() if report else result, *more.values())))
    say(text)


Explain = Annotated[
    bool, Option("--explain", help="Say where the cycles go, and what a better chip would gain.")
]
PathPicture = Annotated[str | None, picture("--space-time", "Draw the critical path against time")]


def explained(
    explain: Callable[[], "Explanation"], is_wanted: bool, picture: str | None
) -> dict[str, Reportable]:
    """Draw the critical path if a picture is named, and return the `more` that `show` takes."""
    if not is_wanted and picture is None:
        return {}
    explanation = explain()
    save_plot(explanation.plot, picture)
    return {"explanation": explanation} if is_wanted else {}
