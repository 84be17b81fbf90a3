"""What the program is busy with, so that a command can show it while the user waits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Activity:
    """Some work that is under way. `total` is None until it is known how much there is."""

    label: str
    done: int = 0
    total: int | None = None

    def update(self, done: int, total: int) -> None:
        self.done, self.total = done, total


_under_way: list[Activity] = []


@contextmanager
def doing(label: str) -> Iterator[Activity]:
    """Name the work inside, as in `with doing("routing"):`. It also serves as a decorator."""
    activity = Activity(label)
    _under_way.append(activity)
    try:
        yield activity
    finally:
        _under_way.remove(activity)


def under_way() -> list[Activity]:
    """The activities that have begun and not ended, from the outermost."""
    return _under_way.copy()
