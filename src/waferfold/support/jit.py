"""Loops that run as Python while that is cheaper than loading numba, and compiled after.

Loading numba and a cached function takes most of a second, which a plan for 64 PEs should not pay.
A kernel counts the work that it is given, and switches once the total would have repaid the load.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from pickle import UnpicklingError
from typing import Any, Generic, ParamSpec, TypeVar, cast

from waferfold.support.activity import doing
from waferfold.support.memory import require_room

Args = ParamSpec("Args")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Passes through a simple loop that take the interpreter about a quarter of a second.
BREAK_EVEN = 100_000
_NUMBA_BYTES, _COMPILER_BYTES = 300e6, 150e6  # a little over the address space that they take
_CACHE_FAULTS = OSError, EOFError, UnpicklingError

_unregistered: list[Callable[..., Any]] = []
_loading = threading.Lock()


class Kernel(Generic[Args, Result]):
    """A function in the subset of Python that numba compiles."""

    def __init__(self, function: Callable[Args, Result]) -> None:
        self.interpreted = function
        self._jitted: Any = None
        self._work = 0

    def sized(self, work: int) -> Callable[Args, Result]:
        """Return the function, compiled if that pays for `work` passes through its inner loop."""
        self._work += work
        # Once numba is loaded, one more function costs little to load.
        enough = BREAK_EVEN // 20 if "numba" in sys.modules else BREAK_EVEN
        return self.compiled if self._work > enough else self.interpreted

    def compiled(self, *args: Args.args, **kwargs: Args.kwargs) -> Result:
        """Run the compiled function. A fault in numba's cache costs only time."""
        jitted = self._jitted = self._jitted or _jit(self.interpreted, cached=True)
        with nullcontext() if jitted.signatures else doing("loading or compiling a loop"):
            try:
                return cast(Result, jitted(*args, **kwargs))
            except Exception as error:
                if jitted.signatures and not isinstance(error, _CACHE_FAULTS):
                    raise  # with no signature the function has not run, so the cache is suspect
            with suppress(OSError):  # this empties the cache, for the next process to fill
                _jit(self.interpreted, cached=True).recompile()
            self._jitted = _jit(self.interpreted, cached=False)
            return cast(Result, self._jitted(*args, **kwargs))


def kernel(function: Callable[Args, Result]) -> Kernel[Args, Result]:
    """Mark a hot loop."""
    return Kernel(function)


def inline(function: Function) -> Function:
    """Mark a helper of a kernel. It lives in the kernel's file, the only one the cache watches."""
    _unregistered.append(function)
    return function


def pointer(array: Any) -> Any:
    """A flat view of a C-ordered array, which must outlive it. Index it by 64-bit integers only.

    Compiled, it is a bare pointer, so numba neither counts references to it nor wraps an index.
    Interpreted, it yields Python's numbers, which do not overflow as NumPy's narrow ones do.
    """
    return memoryview(array.reshape(-1))


def prefetch(items: object, index: int) -> None:
    """In a kernel, start loading an item of a `pointer`. The index may be out of range."""


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set. In a kernel it is one instruction."""
    return (bits & -bits).bit_length() - 1


def _jit(function: Callable[..., Any], cached: bool) -> Any:
    require_room(_COMPILER_BYTES if "numba" in sys.modules else _NUMBA_BYTES + _COMPILER_BYTES)
    from numba import njit
    from numba.extending import register_jitable

    with _loading:
        _define_instructions()
        while _unregistered:
            register_jitable(forceinline=True)(_unregistered.pop())
    try:
        # Without the GIL, a command's status line keeps moving during a long loop.
        return njit(function, nogil=True, cache=cached)
    except RuntimeError:  # numba found no folder that it can write to
        return njit(function, nogil=True)


@cache
def _define_instructions() -> None:
    """Tell numba how to compile `pointer`, `prefetch` and `lowest_bit`."""
    from llvmlite import ir  # type: ignore[import-untyped]
    from numba import types
    from numba.extending import intrinsic, lower_builtin, overload, type_callable

    def as_pointer(_context: Any, address: Any) -> Any:
        kind = types.CPointer(address.dtype)
        return kind(kind), lambda _context, _builder, _signature, args: args[0]

    def lower_prefetch(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), ir.IntType(8).as_pointer())
        # LLVM's flags for: a read, to keep in every level of the cache, of data and not code.
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *flags])
        return context.get_dummy_value()

    def lower_lowest_bit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    converted = intrinsic(as_pointer)
    overload(pointer)(lambda array: lambda array: converted(array.ctypes))
    type_callable(lowest_bit)(lambda _context: lambda bits: types.int64)
    lower_builtin(lowest_bit, types.int64)(lower_lowest_bit)
    type_callable(prefetch)(lambda _context: lambda items, index: types.none)
    lower_builtin(prefetch, types.CPointer, types.int64)(lower_prefetch)
