"""Numbers in code, marked so that code which differs only in them can be told to be alike."""

import re
from collections.abc import Iterable

OFFSET, COUNT, OTHER = "o", "c", "n"
_MARKED = re.compile(r"«([ocn])(\d+)»")


def marked(number: int, kind: str = OTHER) -> str:
    return f"«{kind}{number}»"


def masked(text: str, kinds: str = OFFSET + COUNT + OTHER) -> str:
    """The text without the values of its numbers of some kinds."""
    return re.sub(rf"«[{kinds}]\d+»", "«»", text) if kinds else text


def numbers_in(text: str) -> list[int]:
    return [int(digits) for _, digits in _MARKED.findall(text)]


def filled(text: str, values: Iterable[str]) -> str:
    """The text with each of its numbers replaced by the next of `values`."""
    following = iter(values)
    return _MARKED.sub(lambda _: next(following), text)
