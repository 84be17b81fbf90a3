"""Lists and ranges, as in `1,4..512`. A range grows by a factor, and keeps both its ends."""

import re
import warnings
from collections.abc import Callable, Iterable
from functools import partial

from waferfold.support.errors import InputError, quoted, whole_number

Sizes = tuple[int, ...]


def is_list(value: object) -> bool:
    return "," in value or ".." in value if isinstance(value, str) else isinstance(value, Iterable)


def items(what: str, value: object) -> Iterable[object]:
    """The items of a list, of text with commas, or one value by itself."""
    if isinstance(value, str):
        if re.search(r",\s*0[0-9]", value):
            raise InputError(
                f"commas part the {what}, so write {quoted(value)} with no thousands separator."
            )
        pair = re.search(r"(?:^|\.\.)([0-9]{1,3},[0-9]{3})(?:$|\.\.)", value)
        if pair and int(pair[1].replace(",", "")).bit_count() == 1:  # as 8,192
            warnings.warn(f"{pair[1]} is read as two {what}, since commas part them.", stacklevel=1)
        return value.split(",")
    return value if isinstance(value, Iterable) and not isinstance(value, bytes) else [value]


def id_span(text: str, digits: int) -> range:
    """Read one id, or a run such as `4-7` or `4..7`. The range is empty if the text is neither."""
    number = rf"\s*([0-9]{{1,{digits}}})\s*"
    ends = re.fullmatch(rf"{number}(?:(?:-|\.\.){number})?", text)
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)


def expand(
    what: str, value: object, read: Callable[[object], Sizes], most: int, factor: int = 2
) -> list[Sizes]:
    """Each item once, in the order given. An item is a few sizes that grow together: `4x4..8x32`.

    >>> expand("grids", "4x4..8x32", lambda text: tuple(map(int, text.split("x"))), most=10)
    [(4, 4), (8, 8), (8, 16), (8, 32)]
    """
    found: dict[Sizes, None] = {}
    for item in items(what, value):
        ends = item.split("..", 1) if isinstance(item, str) else [item]
        sizes, last = read(ends[0]), read(ends[-1])
        if any(size > end for size, end in zip(sizes, last, strict=True)):
            raise InputError(f"the range {quoted(item)} runs backwards. Put the smaller first.")
        while sizes != last:
            found[sizes] = None
            sizes = tuple(
                min(size * factor or 1, end) for size, end in zip(sizes, last, strict=True)
            )
        found[last] = None
        if len(found) > most:
            break
    if not 1 <= len(found) <= most:
        raise InputError(f"give from 1 to {most:,} {what}.")
    return list(found)


def whole_numbers(noun: str, value: object, most: int) -> list[int]:
    """Numbers of 1 or more, where a range doubles.

    >>> whole_numbers("length", "1,4..20", most=10)
    [1, 4, 8, 16, 20]
    """
    return numbers(f"{noun}s", value, partial(whole_number, f"the {noun}"), most)


def numbers(
    what: str, value: object, read: Callable[[object], int], most: int, factor: int = 2
) -> list[int]:
    """As `expand`, for items that are one number each."""
    return [size for (size,) in expand(what, value, lambda item: (read(item),), most, factor)]
