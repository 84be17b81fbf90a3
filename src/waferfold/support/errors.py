"""The one family of exceptions, and the checks that word them."""

import difflib
import numbers
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import cast


class WaferfoldError(Exception):
    """The base of every error that waferfold raises on purpose.

    Examples
    --------
    >>> import waferfold as wf
    >>> try:
    ...     wf.plan("reduse", grid=8, length=4)
    ... except wf.WaferfoldError as error:
    ...     print(error)
    unknown collective 'reduse'. Did you mean 'reduce'?
    """

    def reworded(self, message: str) -> "WaferfoldError":
        return type(self)(message)


class InputError(WaferfoldError, ValueError):
    """The request or a file is wrong. The message names the cause and the cure."""


class NotApplicableError(InputError):
    """An algorithm cannot serve this request. The message says why."""


class CheckError(WaferfoldError):
    """A tree, schedule or fabric program does not do what it claims."""


class WorkersLostError(WaferfoldError):
    """The processes or the cluster that were doing the work have gone."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file or a line in front of the message of any error raised inside."""
    try:
        yield
    except WaferfoldError as error:
        raise error.reworded(f"{where}: {error}") from None


def quoted(value: object) -> str:
    """Show a user's value in a message, cut short if it is long."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest of the known names, or lists them."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def choose(
    what: str, name: object, known: Iterable[str], aliases: Mapping[str, str] | None = None
) -> str:
    """The known spelling of a name, whatever its case, hyphens and underscores."""
    names = list(known)
    spellings = {**(aliases or {}), **{known_name: known_name for known_name in names}}
    for spelling, meant in spellings.items():
        if _bare(spelling) == _bare(str(name)):
            return meant
    raise InputError(f"unknown {what} {quoted(name)}. {nearest(str(name), names)}")


def choose_some(what: str, names: str | Iterable[str] | None, known: Collection[str]) -> list[str]:
    """Each of the names once, in its known spelling; or all, if there are none."""
    asked = [names] if isinstance(names, str) else names or known
    return list(dict.fromkeys(choose(what, name, known) for name in asked))


def _bare(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def whole_number(what: str, value: object, least: int = 1) -> int:
    """An integer of at least `least`, from a number or its digits."""
    digits = isinstance(value, str) and re.fullmatch(r"\s*\+?[0-9]{1,30}(_[0-9]{3}){0,9}\s*", value)
    integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    number = int(cast(int, value)) if digits or integer else None
    if number is None or number < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {quoted(value)}.")
    return number
