"""Where in a user's code a call was made, for messages."""

import linecache
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from waferfold.support.report import printable


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        file = Path(self.file)
        # Jupyter names each cell's file by a long number, which would tell the reader nothing.
        where = "the cell" if file.stem.isdigit() else file.name
        code = linecache.getline(self.file, self.number).strip()
        shown = f" (`{code if len(code) <= 100 else code[:97] + '...'}`)" if code else ""
        return printable(f"line {self.number} of {where}{shown}")


def calling_line(outside: str) -> SourceLine:
    """Return the line that called into the file `outside`. Call this only from that file."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename == outside and frame.f_back is not None:
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def function_name(function: Callable[..., object]) -> str:
    """The name of a function, of the one inside a `partial`, or of a callable object's class."""
    inner = _unwrapped(function)
    return printable(str(getattr(inner, "__name__", type(inner).__name__))).strip("<> ")[:100]


def definition(function: Callable[..., object]) -> str:
    """Return the function's name, and the line where it is defined if that is known."""
    code, name = getattr(_unwrapped(function), "__code__", None), function_name(function)
    return f"{name}, at {SourceLine(code.co_filename, code.co_firstlineno)}" if code else name


def _unwrapped(function: Callable[..., object]) -> Callable[..., object]:
    return _unwrapped(function.func) if isinstance(function, partial) else function
