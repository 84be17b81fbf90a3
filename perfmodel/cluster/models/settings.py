"""Typed look-ups in a model file, where most keys are of no interest and some have aliases."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from waferfold.support.documents import Document
from waferfold.support.errors import InputError, quoted, whole_number


@dataclass(frozen=True)
class Settings:
    """A null counts as absent. Of several keys for one value, the first that is present holds."""

    values: Document

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def size(self, *keys: str, least: int = 1) -> int:
        size = self.optional_size(*keys, least=least)
        if size is None:
            names = " or ".join(repr(key) for key in keys)
            raise InputError(f"the key {names} is missing. Add it.")
        return size

    def optional_size(self, *keys: str, least: int = 1) -> int | None:
        for key in filter(self.has, keys):
            value = self.values[key]
            whole = isinstance(value, float) and value.is_integer()
            return whole_number(key, int(value) if whole else value, least)
        return None

    def flag(self, key: str, default: bool) -> bool:
        value = self._get(key, default)
        if value not in (True, False):
            raise InputError(f"{key} must be true or false, not {quoted(value)}.")
        return bool(value)

    def text(self, key: str, default: str = "") -> str:
        value = self._get(key, default)
        if not isinstance(value, str):
            raise InputError(f"{key} must be a name, not {quoted(value)}.")
        return value.strip()

    def items(self, key: str) -> list[Any]:
        value = self._get(key, [])
        if not isinstance(value, list):
            raise InputError(f"{key} must be a list, not {quoted(value)}.")
        return value

    def section(self, key: str) -> "Settings":
        value = self._get(key, {})
        if not isinstance(value, dict):
            raise InputError(f"{key} must hold keys and their values, not {quoted(value)}.")
        return Settings(value)

    def _get(self, key: str, default: object) -> object:
        return self.values[key] if self.has(key) else default


def unsupported_family(which: str, families: Iterable[str]) -> InputError:
    return InputError(
        f"the model family {which} is not supported. Give its shape by --layers, --hidden and "
        f"--heads, or use one of: {', '.join(families)}."
    )
