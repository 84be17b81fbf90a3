"""numba's cache of compiled loops, made so that a fault in it costs only time."""

from contextlib import ExitStack, suppress
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from waferfold.support.activity import doing


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's own raises on a file that is damaged, and on one that it cannot write."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba would first import all that it can compile, which takes a third of a second.
            # Code that is compiled already needs only the runtime, as long as it hashes no text.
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

    def on_end(self, _event: object) -> None:
        self._open.pop().close()


event.register("numba:compile", _Compiling())
