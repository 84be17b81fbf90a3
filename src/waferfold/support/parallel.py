"""Running many calls on any `concurrent.futures.Executor`, and a pool of processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing.connection import Connection
from typing import TypeVar

from waferfold.support.errors import WorkersLostError

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_batches(
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor, ahead: int
) -> Generator[list[Result], None, None]:
    """Yield the results as they finish, with at most `ahead` calls out at once.

    It yields at least once a second, if only an empty batch, so that the caller can save its work.
    """
    waiting, running = iter(items), set[Future[Result]]()
    try:
        while True:
            running |= {executor.submit(function, i) for i in islice(waiting, ahead - len(running))}
            if not running:
                return
            done, running = wait(running, 1, FIRST_COMPLETED)
            # `wait` overlooks a call that was cancelled before a worker saw it.
            done |= {future for future in running if future.cancelled()}
            yield [f.result() for f in done if not f.cancelled() and f.exception() is None]
            for future in done:
                future.result()  # a failed call raises only once the good results are handed over
    except CancelledError:
        raise WorkersLostError("the workers were shut down before they had finished.") from None
    except BrokenExecutor:
        raise WorkersLostError(
            "a worker died, perhaps for want of memory. Try fewer jobs. A script that asks for "
            'jobs needs `if __name__ == "__main__":`.'
        ) from None
    finally:
        for future in running:
            future.cancel()


@contextmanager
def process_pool(jobs: int) -> Iterator[Executor]:
    """Workers that leave Ctrl-C to their parent, and stop at once when it does."""
    context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
    listening, alive = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, context, _live_while_open, (listening,))
    with listening, pool, alive:
        yield pool
        pool.shutdown()


def _live_while_open(pipe: Connection) -> None:
    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
