"""Loops that run as Python while that is cheaper than loading numba, and compiled after.

Loading numba and a cached function takes most of a second, which a plan for 64 PEs should not pay.
A kernel counts the work that it is given, and switches once the total would have repaid the load.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

from waferfold.support.memory import require_room

Args = ParamSpec("Args")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Passes through a simple loop that take the interpreter about a quarter of a second.
BREAK_EVEN = 100_000
_NUMBA_BYTES = 250e6  # a little over the address space that it takes (measured)

_unregistered: list[Callable[..., Any]] = []
_registering = threading.Lock()
_without_blas = threading.Event()


class Kernel(Generic[Args, Result]):
    """A function in the subset of Python that numba compiles."""

    def __init__(self, function: Callable[Args, Result], allocates: bool = True) -> None:
        self.interpreted = function
        self._options = {} if allocates else {"_nrt": False}
        self._compiled: Callable[Args, Result] | None = None
        self._work = 0

    def sized(self, work: int) -> Callable[Args, Result]:
        """Return the function, compiled if that pays for `work` passes through its inner loop."""
        self._work += work
        # Once numba is loaded, one more function costs little to load.
        enough = BREAK_EVEN // 20 if "numba" in sys.modules else BREAK_EVEN
        return self.compiled if self._work > enough else self.interpreted

    @property
    def compiled(self) -> Callable[Args, Result]:
        if self._compiled is None:
            if "numba" not in sys.modules:
                require_room(_NUMBA_BYTES)
            import numba
            from numba.extending import register_jitable

            from waferfold.support.jit_cache import keep_on_disk

            with _registering:
                if _without_blas.is_set():
                    _import_array_math_without_blas()
                _define_instructions()
                while _unregistered:
                    register_jitable(_nrt=False, forceinline=True)(_unregistered.pop())
            # Without the GIL, a command's status line keeps moving during a long loop.
            self._compiled = numba.njit(nogil=True, **self._options)(self.interpreted)
            keep_on_disk(self._compiled)
        return self._compiled


def kernel(function: Callable[Args, Result]) -> Kernel[Args, Result]:
    """Mark a hot loop."""
    return Kernel(function)


def bare_kernel(function: Callable[Args, Result]) -> Kernel[Args, Result]:
    """Mark a hot loop that allocates nothing, and so need not count references to its arrays."""
    return Kernel(function, allocates=False)


def inline(function: Function) -> Function:
    """Mark a helper of a kernel. It allocates nothing, and lives in the kernel's own file,
    because that is the only file that numba's cache watches."""
    _unregistered.append(function)
    return function


def prefetch(array: object, index: int) -> None:
    """In a kernel, start loading an item of a C-ordered array, by its flat index.

    It is only a hint to the processor, so the index may be out of range.
    """


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set. In a kernel it is one instruction."""
    return (bits & -bits).bit_length() - 1


def do_without_blas() -> None:
    """Keep numba from loading SciPy's BLAS, which takes a fifth of a second and no kernel uses.

    It would slow other code's `np.convolve` under numba, so it is only for our own command.
    """
    _without_blas.set()


@cache
def _import_array_math_without_blas() -> None:
    blas = "scipy.linalg.cython_blas"
    if blas not in sys.modules:
        sys.modules[blas] = None  # type: ignore[assignment]  # importing it now fails at once
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[blas]


@cache
def _define_instructions() -> None:
    """Tell numba how to compile `prefetch` and `lowest_bit`."""
    from llvmlite import ir  # type: ignore[import-untyped]
    from numba import types
    from numba.extending import lower_builtin, type_callable

    def lower_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        # LLVM's flags for: a read, to keep in every level of the cache, of data and not code.
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *flags])
        return context.get_dummy_value()

    def lower_lowest_bit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.and_(builder.cttz(args[0], ir.IntType(1)(0)), args[0].type(63))

    type_callable(lowest_bit)(lambda _context: lambda bits: types.int64)
    lower_builtin(lowest_bit, types.int64)(lower_lowest_bit)
    type_callable(prefetch)(lambda _context: lambda array, index: types.none)
    lower_builtin(prefetch, types.Array, types.int64)(lower_prefetch)
