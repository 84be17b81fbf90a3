"""Lists and ranges, as in `1,4..512`.

A range grows by a factor, and keeps both its ends. With a step, as in `8..64:8`, it grows by that.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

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
        found |= dict.fromkeys(islice(_spanned(item, read, factor), most + 1))
        if len(found) > most:
            break
    if not 1 <= len(found) <= most:
        raise InputError(f"give from 1 to {most:,} {what}.")
    return list(found)


def _spanned(item: object, read: Callable[[object], Sizes], factor: int) -> Iterator[Sizes]:
    """Yield the sizes of a range, or of one item."""
    if not isinstance(item, str) or ".." not in item:
        yield read(item)
        return
    span, has_step, given = item.partition(":")
    sizes, last = map(read, span.split("..", 1))
    if any(size > end for size, end in zip(sizes, last, strict=True)):
        raise InputError(f"the range {quoted(item)} runs backwards. Put the smaller first.")
    step = 0
    if has_step:
        with suppress(InputError):
            step = max(read(given))
        if step < 1:
            raise InputError(f"the step of the range {quoted(item)} must be one number, 1 or more.")

    def grown(size: int, end: int) -> int:
        if step:
            return size + step if size + step <= end else size
        return min(size * factor or 1, end)

    yield sizes
    while (following := tuple(map(grown, sizes, last))) != sizes:
        yield (sizes := following)


def whole_numbers(noun: str, value: object, most: int) -> list[int]:
    """Numbers of 1 or more, where a range doubles unless it has a step.

    >>> whole_numbers("length", "1,4..20", most=10)
    [1, 4, 8, 16, 20]
    >>> whole_numbers("count", "8..36:8", most=10)
    [8, 16, 24, 32]
    """
    return numbers(f"{noun}s", value, partial(whole_number, f"the {noun}"), most)


def numbers(
    what: str, value: object, read: Callable[[object], int], most: int, factor: int = 2
) -> list[int]:
    """As `expand`, for items that are one number each."""
    return [size for (size,) in expand(what, value, lambda item: (read(item),), most, factor)]
