"""The `waferfold` command: its subcommands, and what each way to fail exits with."""

import errno
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import waferfold
from waferfold.cli import (
    calibrate,
    check,
    compare,
    crossover,
    emit,
    figures,
    formula,
    kernel,
    machines,
    plan,
    simulate,
    sweep,
    train,
    validate,
)
from waferfold.cli.progress import say, status_line
from waferfold.support.errors import CheckError, InputError, WaferfoldError
from waferfold.support.files import reason_for

_FAILED_WRITES = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO)

# Plain help, because rich's takes longer to import than all the rest.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    plan.plan,
    simulate.simulate,
    check.check,
    emit.emit,
    kernel.kernel,
    sweep.sweep,
    formula.formula,
    crossover.crossover,
    calibrate.calibrate,
    validate.validate,
    train.train,
    figures.figures,
    machines.machines,
):
    app.command()(command)
app.add_typer(compare.app, name="compare")


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Cost, search and check collectives for wafer-scale meshes.

    Try: waferfold plan reduce --grid 750x994 --length 256
    """
    if version:
        print(f"waferfold {waferfold.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
    else:
        context.with_resource(status_line.shown(context.invoked_subcommand))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 for a failed check, or 2 for bad input."""
    try:
        _check_one_machine(sys.argv[1:] if arguments is None else arguments)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(app(arguments, prog_name="waferfold", standalone_mode=False) or 0)
    except CheckError as error:
        return _fail(f"check failed: {error}", 1)
    except WaferfoldError as error:
        return _fail(f"error: {error}", 2)
    except typer.TyperException as error:
        return _fail(f"error: {_sentence(error.format_message())} See --help.", 2)
    except MemoryError:
        return _fail("error: ran out of memory. Try smaller sizes, or raise any ulimit.", 2)
    except (KeyboardInterrupt, typer.Abort):
        return 130


def run() -> None:
    """The console script."""
    # Imports make many objects and no garbage, so collecting less saves a fifth of a plan.
    gc.set_threshold(500_000)
    # numba loads a BLAS, whose threads would spin at the start and never get work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _prepare_streams()
    # Batch schedulers stop a job by SIGTERM. An exception lets a sweep save, and removes drafts.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = 0
    try:
        status = main()
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in _FAILED_WRITES:
            raise
        if error.errno != errno.EPIPE:  # a reader such as `head` has simply seen enough
            status = _fail(f"error: cannot write the result: {reason_for(error)}.", 2)
        _discard(sys.stdout.fileno())
    gc.freeze()  # spares a last collection on the way out
    sys.exit(status)


def _prepare_streams() -> None:
    """Python makes a stream None if it was closed at the start. Its text is then discarded."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            _discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w"))
        getattr(sys, name).reconfigure(errors="replace")


def _discard(descriptor: int) -> None:
    """From now on, send whatever is written to a descriptor nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _check_one_machine(arguments: Sequence[str]) -> None:
    """`compare` teaches users to repeat --machine, and elsewhere typer would keep only the last."""
    given = sum(argument.partition("=")[0] == "--machine" for argument in arguments)
    if given > 1 and arguments[0] != "compare":
        raise InputError("only compare takes --machine more than once. Name one, or use compare.")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _tell(f"warning: {message}")


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", ")")) else f"{text}."


def _fail(message: str, status: int) -> int:
    _tell(message)
    return status


def _tell(message: str) -> None:
    try:
        say(f"waferfold: {message}", sys.stderr)
        sys.stderr.flush()  # `say` hides a closed pipe, which would fail again on the way out
    except OSError:  # a message that cannot be shown must not cost the result or its exit code
        _discard(sys.stderr.fileno())
