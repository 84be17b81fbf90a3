"""Running many calls on a Dask cluster, which may lose its workers or its scheduler meanwhile."""

import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from waferfold.support.activity import doing
from waferfold.support.errors import InputError, WorkersLostError, quoted
from waferfold.support.parallel import Item, Result, in_batches

# How long a scheduler may take to answer, and a lost worker to be replaced.
PATIENCE_SECONDS = 10.0
_ASKED_EVERY_SECONDS = 1.0


def in_batches_on_dask(
    function: Callable[[Item], Result], items: Iterable[Item], address: str, ahead: int
) -> Generator[list[Result], None, None]:
    """As `in_batches`, on the workers of the scheduler at `address`.

    Dask itself would wait for ever for a worker, so losing the last one raises WorkersLostError.
    """
    with _connected(address) as client:
        if not _has_workers(client, address):
            warnings.warn(f"{address} has no workers yet. Waiting for one.", stacklevel=1)
            with doing("waiting for a worker"):
                while not _has_workers(client, address):
                    time.sleep(_ASKED_EVERY_SECONDS)
        asked = seen = time.monotonic()
        executor = client.get_executor(pure=False)
        with closing(in_batches(function, items, executor, ahead)) as batches:
            while (batch := _next_batch(batches, client, address)) is not None:
                yield batch
                if time.monotonic() < asked + _ASKED_EVERY_SECONDS:
                    continue
                asked = time.monotonic()
                if _has_workers(client, address):
                    seen = asked
                elif asked > seen + PATIENCE_SECONDS:
                    raise WorkersLostError(
                        f"the Dask cluster at {address} has lost its last worker. Start another."
                    )


def _next_batch(batches: Iterator[list[Result]], client: Any, address: str) -> list[Result] | None:
    from distributed import KilledWorker

    try:
        return next(batches, None)
    except KilledWorker:
        raise WorkersLostError(
            f"workers of the Dask cluster at {address} keep dying, perhaps for want of memory."
        ) from None
    except Exception:
        # Dask reports a lost scheduler in many ways, so ask whether that is the cause.
        _has_workers(client, address)
        raise


def _has_workers(client: Any, address: str) -> bool:
    """Raises WorkersLostError if the scheduler does not answer."""
    with suppress(OSError):  # which a timeout is too
        if client.status == "running":
            return bool(client.sync(client.scheduler.ncores, callback_timeout=PATIENCE_SECONDS))
    raise WorkersLostError(f"the Dask scheduler at {address} no longer answers. Start it again.")


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask. Install waferfold[dask].") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("the scheduler's address is empty. Give one, as tcp://HOST:8786.")
    try:
        client = Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"no Dask scheduler answers at {quoted(address)}. Give its address as tcp://HOST:8786."
        ) from None
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=1)
