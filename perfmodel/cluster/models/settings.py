"""The keys of a model file that matter, as pydantic models. All other keys are ignored."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from waferfold.support.errors import InputError, quoted, whole_number


def _whole(value: object, least: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole_number("", value, least)  # `Settings.read` puts the key in front of the message


Size = Annotated[int, BeforeValidator(partial(_whole, least=1))]
Count = Annotated[int, BeforeValidator(partial(_whole, least=0))]
Flag = Annotated[bool, Field(strict=True), BeforeValidator(lambda v: bool(v) if v in (0, 1) else v)]

_EXPECTED = {
    "bool_type": "be true or false",
    "string_type": "be a name",
    "int_parsing": "be in whole numbers",
    "float_parsing": "be a number",
    "float_type": "be a number",
    "greater_than": "be above 0",
    "greater_than_equal": "be larger",
    "int_type": "be a whole number",
    "less_than_equal": "be smaller",
    "less_than": "be smaller",
    "list_type": "be a list",
    "dict_type": "hold keys and their values",
    "model_type": "hold keys and their values",
}


def spelled(*keys: str, default: Any = ...) -> Any:
    """Declare a field that files give under several keys. The first key that is present wins."""
    return Field(default, validation_alias=AliasChoices(*keys))


class Settings(BaseModel):
    """A section of a file. A null counts as absent."""

    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True, protected_namespaces=())

    @classmethod
    def read(cls, section: object) -> Self:
        """Return the settings, or raise an InputError that names the first key that is wrong."""
        try:
            return cls.model_validate(section)
        except ValidationError as error:
            first = error.errors()[0]
        names = [part for part in first["loc"] if isinstance(part, str) and part.isidentifier()]
        key = names[-1] if names else "a section"
        if first["type"] == "missing":
            raise InputError(f"the key {cls._spellings(key)} is missing. Add it.")
        if first["type"] == "value_error":
            raise InputError(f"{key}{first['ctx']['error']}")
        expected = _EXPECTED.get(first["type"], "have another type")
        raise InputError(f"{key} must {expected}, not {quoted(first['input'])}.")

    @classmethod
    def keys_of(cls, field: str) -> list[str]:
        """Return the keys under which files give a field."""
        alias = cls.model_fields[field].validation_alias
        return [str(key) for key in alias.choices] if isinstance(alias, AliasChoices) else [field]

    @classmethod
    def _spellings(cls, key: str) -> str:
        for name, field in cls.model_fields.items():
            if field.is_required() and key in cls.keys_of(name):
                return " or ".join(map(repr, cls.keys_of(name)))
        return repr(key)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, section: object) -> object:
        if not isinstance(section, dict):
            return section
        return {k: v for k, v in section.items() if v is not None}


def required(key: str, value: int | None) -> int:
    """Return the value of a key that is usually optional but that this file needs, or raise."""
    if value is None:
        raise InputError(f"the key {key!r} is missing. Add it.")
    return value


def warn_of_defaults(taken: Mapping[str, int | str]) -> None:
    """Warn of the defaults taken for missing sizes, since their keys may only be misspelled."""
    if taken:
        sizes = ", ".join(
            f"{key} {value:,}" if isinstance(value, int) else f"{key} {value!r}"
            for key, value in taken.items()
        )
        warnings.warn(f"the file omits sizes, so its family's are taken: {sizes}.", stacklevel=2)


def unsupported_family(which: str, families: Iterable[str]) -> InputError:
    return InputError(
        f"the model family {which} is not supported, and a shape given by options would not "
        f"stand for it. The supported families are: {', '.join(families)}."
    )
