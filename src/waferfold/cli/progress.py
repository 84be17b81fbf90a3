"""Printing, and the line on a terminal that says what a long command is doing meanwhile."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, TextIO

from waferfold.support.activity import under_way
from waferfold.support.report import printable

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0  # a command that ends sooner shows nothing
_REFRESH_SECONDS = 0.1


class _StatusLine:
    """A spinner with the current activities, the time so far and, if known, the work left."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._line: Progress | None = None
        self._due = 0.0

    @contextmanager
    def shown(self, command: str) -> Iterator[None]:
        """Keep the line up to date from another thread, if standard error is a terminal."""
        if not sys.stderr.isatty():
            yield
            return
        self._line, ended = _new_line(command), threading.Event()
        self._due = time.monotonic() + QUIET_SECONDS
        thread = threading.Thread(target=self._refresh_until, args=(ended, command), daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            with self.hidden():
                self._line = None

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the line off the screen, so that other text can be printed."""
        with self._lock:
            if self._line is not None and self._line.live.is_started:
                self._line.stop()
            yield
            self._due = time.monotonic() + QUIET_SECONDS

    def _refresh_until(self, ended: threading.Event, command: str) -> None:
        while not ended.wait(_REFRESH_SECONDS):
            with self._lock:
                if self._line is not None and time.monotonic() >= self._due:
                    _draw(self._line, command)


def _new_line(command: str) -> Progress:
    from rich import console, progress

    line = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(12),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    line.add_task(command, total=None, left="")
    return line


def _draw(line: Progress, command: str) -> None:
    activities, task = under_way(), line.tasks[0]
    outer_and_inner = dict.fromkeys(each.label for each in activities[:1] + activities[-1:])
    task.description = printable(": ".join(outer_and_inner) or f"running {command}")
    if sized := next((each for each in activities if each.total), None):
        line.update(task.id, completed=sized.done, total=sized.total)
    else:
        task.completed, task.total = 0, None
    seconds = task.time_remaining if sized else None
    task.fields["left"] = f"so far, about {timedelta(seconds=seconds)} to go" if seconds else ""
    line.start()
    line.refresh()


status_line = _StatusLine()


def say(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    """Print to standard output, or to `stream`, without garbling the status line."""
    # A reader such as `head` may leave when it has seen enough. That is no failure.
    with status_line.hidden(), suppress(BrokenPipeError):
        print(text, file=stream, end=end, flush=True)
