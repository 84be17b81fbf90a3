"""numba's cache of compiled loops, made so that a fault in it costs only time."""

import pickle
import zlib
from contextlib import ExitStack, suppress
from typing import Any

from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from waferfold.support.activity import doing
from waferfold.support.memory import require_room

_COMPILER_BYTES = 120e6  # a little over the address space that compiling takes (measured)


class _CheckedEntries(CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code would load, and then crash. zlib's checksum makes it raise instead."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(dumps(super().reduce(compiled)), level=1)

    def rebuild(self, context: Any, entry: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(entry)))


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's own raises on a file that is damaged, and on one that it cannot write."""

    _impl_class = _CheckedEntries

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba would first import all that it can compile, which takes a third of a second.
            # Compiled code needs only the runtime. A kernel must not hash a string, though: that
            # reads a key which only those imports set up.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()  # an empty index lets the new code replace the damaged files
            return None

    def save_overload(self, *args: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(*args)


def keep_on_disk(dispatcher: Any) -> None:
    """Do what `cache=True` does. With nowhere to write, each process compiles for itself."""
    with suppress(RuntimeError, OSError):
        dispatcher._cache = _ForgivingCache(dispatcher.py_func)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Names the wait while numba compiles. Compilations nest, and run one at a time."""

    def __init__(self) -> None:
        self._open: list[ExitStack] = []

    def on_start(self, _event: object) -> None:
        self._open.append(ExitStack())
        self._open[-1].enter_context(doing("compiling a loop, to keep for later runs"))
        if len(self._open) == 1:
            require_room(_COMPILER_BYTES)

    def on_end(self, _event: object) -> None:
        self._open.pop().close()


event.register("numba:compile", _Compiling())
