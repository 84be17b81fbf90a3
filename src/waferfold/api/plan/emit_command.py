"""The `waferfold emit` command that writes a plan, which the plan's report shows."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields

from waferfold.api.plan.options import PlanOptions
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.changes import base_and_settings
from waferfold.perfmodel.machine.files import Changed, built_in_names, load_wafer
from waferfold.perfmodel.machine.grid import as_grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError


def emit_command(arguments: Iterable[str]) -> str:
    """Return the command, quoted for a shell."""
    return shlex.join(["waferfold", "emit", *arguments, "--out", "kernel/"])


def emit_arguments(request: Request, options: PlanOptions) -> tuple[str, ...]:
    """Return the arguments with which `emit` makes the same plan as these options did.

    There are none if an option is a Python object that no flag can give, such as a function.
    """
    grid, lengths = request.grid, request.lengths or (request.vector.length,)
    arguments = [request.collective, "--grid", str(grid.width if grid.height == 1 else grid)]
    arguments += [] if request.motion.tile else ["--length", ",".join(map(str, lengths))]
    for option in fields(options):
        value, flag = getattr(options, option.name), f"--{option.name.replace('_', '-')}"
        value, settings = _as_named(value) if option.name == "machine" else (value, ())
        if value is None or (isinstance(value, str) and value == option.default):
            pass
        elif isinstance(option.default, bool):
            arguments += [flag] if value else []
        elif (text := _as_typed(option.name, value, request)) is not None:
            arguments += [flag, text]
        else:
            return ()
        arguments += [word for setting in settings for word in ("--set", setting)]
    return tuple(arguments)


def _as_named(machine: object) -> tuple[object, tuple[str, ...]]:
    """Return what `--machine` and each `--set` would be given, where they can make the machine."""
    if isinstance(machine, Changed):
        return machine.machine, machine.settings
    if isinstance(machine, Wafer):
        base, settings = base_and_settings(machine.name)
        with suppress(InputError):  # a name of the user's may only look like a changed machine's
            if base in built_in_names() and load_wafer(Changed(base, settings)) == machine:
                return base, settings
    return machine, ()


def _as_typed(name: str, value: object, request: Request) -> str | None:
    """Return an option's value as it would be typed, or None if it cannot be."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if name in ("machine", "algorithm", "cost_model", "tree", "starts", "moves"):
        return None
    if name == "dtype":  # it may be NumPy's type
        return request.vector.dtype
    if name in ("block", "tile"):
        return str(as_grid(value))  # type: ignore[arg-type]
    # These may have been given as iterators, which are used up by now.
    if name == "op":
        value = request.all_ops
    elif name in ("colors", "queues") and request.budget is not None:
        value = getattr(request.budget, name)
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)
