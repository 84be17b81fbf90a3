"""The one reader of TOML and of JSON, and one way to check what was read."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from waferfold.support.errors import InputError, nearest, quoted
from waferfold.support.files import MAX_FILE_BYTES, PathLike, read_text

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Document = dict[str, Any]
T = TypeVar("T")

MAX_NESTING = 32

_KEY_AND_DOT = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_DEEP_KEY = rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY_AND_DOT}){{{MAX_NESTING + 1}}}"


def read_toml(path: PathLike) -> Document:
    """The tables of a TOML file."""
    text = read_text(path)
    if re.search(_DEEP_KEY, text, re.MULTILINE):  # tomllib is quadratic in a key's dots
        raise too_deep(path)
    try:
        return shallow(tomllib.loads(text), path)
    except RecursionError:
        raise too_deep(path) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_line_of(error, text)}.") from None
    except InputError:
        raise
    except ValueError:  # Python's own limit on the digits of an integer
        raise InputError(f"{path} holds a number with too many digits. Shorten it.") from None


def read_json(path: PathLike, max_bytes: int = MAX_FILE_BYTES) -> Document:
    """The object of a JSON file. A key given twice with two values is an error."""

    def unique(pairs: list[tuple[str, Any]]) -> Document:
        found: Document = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                raise InputError(f"{path} gives {quoted(key)} twice. Keep one.")
        return found

    text = read_text(path, max_bytes)
    try:
        return shallow(json.loads(text, object_pairs_hook=unique), path)
    except RecursionError:
        raise too_deep(path) from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def in_lower_case(table: Mapping[Any, Any], where: object) -> Document:
    """Return a table with its keys in lower case."""
    found = {str(key).lower(): value for key, value in table.items()}
    if len(found) < len(table):
        raise InputError(f"{where} gives a key twice, in two letter cases. Keep one.")
    return found


def check_format(found: object, known: int) -> None:
    """Refuse a stored file of a format that this version does not know."""
    if type(found) is not int or found < 1:
        raise InputError(f"format should be a whole number such as {known}, not {quoted(found)}.")
    if found > known:
        raise InputError(f"format is {found}, and this waferfold reads up to {known}. Upgrade it.")


@cache  # one takes milliseconds to build, and a table of families has a hundred records
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def validated(kind: type[T], document: Mapping[str, Any], where: object) -> T:
    """Build a dataclass from a user's document, or name the first key that is wrong."""
    from pydantic import ValidationError

    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    for key in document:
        if key not in names:
            raise InputError(f"{where}: unknown key {quoted(key)}. {nearest(str(key), names)}")
    adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]
    try:
        # Strict JSON mode takes lists for tuples, but neither "2" nor true for a number.
        return adapter.validate_json(json.dumps(document, default=_as_json), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        if first["type"] == "missing":
            problem = f"the key {key!r} is missing. Add it."
        elif first["type"] == "unexpected_keyword_argument":
            problem = f"unknown key {quoted(key)}. Remove it."
        elif first["type"] == "value_error":
            problem = f"{key}{key and ': '}{first['ctx']['error']}"
        else:
            should = first["msg"].removeprefix("Input ")
            should = re.sub(r"[0-9.]{12,}", lambda long: f"{float(long[0]):g}", should)
            problem = f"{key} {should[:1].lower()}{should[1:]}, not {quoted(first['input'])}."
        raise InputError(f"{where}: {problem}") from None


def _as_json(value: Any) -> Any:
    """NumPy's numbers count as Python's. Anything else is checked as its text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def shallow(document: object, path: PathLike) -> Document:
    if not isinstance(document, dict):
        raise InputError(f"{path} should hold keys and their values at its top level.")
    level: list[Any] = [document]
    for _ in range(MAX_NESTING):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    if level:
        raise too_deep(path)
    return document


def too_deep(path: PathLike) -> InputError:
    return InputError(f"{path} is nested deeper than the limit of {MAX_NESTING} levels.")


def _line_of(error: Exception, text: str) -> str:
    """The line that a TOML error points at, which names the key."""
    _, found, rest = str(error).rpartition("(at line ")
    lines = text.rstrip().split("\n")
    number = int(rest.split(",")[0]) if found else len(lines)
    return f", in {quoted(lines[min(number, len(lines)) - 1].strip())}"
