"""Changes to a machine's figures: reading `NAME=VALUE`, and naming the machine that results."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

from waferfold.perfmodel.machine.base import MAX_NAME, Machine
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, Level
from waferfold.support.errors import InputError, choose, quoted
from waferfold.support.ranges import id_span
from waferfold.support.report import id_ranges, plain

_TABLES = ("sources", "network", "profiles", "fitted_runs")  # one value cannot give these
_LEVEL_KEYS = tuple(field.name for field in fields(Level))
_TRUTHS = {"1": "true", "0": "false"}
_CHANGED_NAME = re.compile(r"(.+) \(([\w.]+=[^()]*)\)")


def name_and_value(setting: object, form: str = "VALUE, such as ramp_cycles=0") -> tuple[str, str]:
    """Split what one `--set` was given."""
    name, equals, value = str(setting).partition("=")
    if not equals or "=" in value:
        raise InputError(f"each --set takes one NAME={form}, not {quoted(setting)}.")
    return name.strip(), value


def key_called(name: object, keys: Iterable[str], what: str = "constant") -> str:
    """Return the key that a name means. `ramp` is short for `ramp_cycles`."""
    known = list(keys)
    return choose(what, name, known, {key.removesuffix("_cycles"): key for key in known})


def settable_keys(machine: Machine) -> list[str]:
    """The keys that one value can give. `network.KEY` is of every level, `network.2.KEY` of one."""
    keys = [field.name for field in fields(machine) if field.name not in _TABLES]
    if isinstance(machine, DeviceCluster):
        levels = ["", *(f"{level + 1}." for level in range(len(machine.network)))]
        keys += [f"network.{level}{key}" for level in levels for key in _LEVEL_KEYS]
    return keys


def read_changes(machine: Machine, settings: Iterable[str]) -> dict[str, Any]:
    """Read `NAME=VALUE` for each setting, as the keywords of `load_machine`."""
    changes: dict[str, Any] = {}
    for name, text in map(name_and_value, settings):
        if (key := key_called(name, settable_keys(machine), f"key of {machine.name}")) in changes:
            raise InputError(f"{key} is set twice. Keep one.")
        changes[key] = read_value(type(machine), key, text)
    return changes


def read_value(kind: type[Machine], key: str, text: str) -> Any:
    """Read a value by the type of its key. What is no such value stays text, to be refused."""
    types = _types_in(get_type_hints(Level if "." in key else kind)[key.rpartition(".")[2]])
    text = text.strip()
    if text.lower() == "none" and types & {NoneType, tuple}:
        return None if NoneType in types else []
    if tuple in types:
        return _list_of(key, text)
    if bool in types:
        return choose(f"value of {key}", text, _TRUTHS.values(), _TRUTHS) == "true"
    if not types & {int, float}:
        return text
    if "," in text or ".." in text:
        raise InputError(f"{key} takes one value here, not {quoted(text)}. Only sweep takes lists.")
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return plain(number)
    return text


def _types_in(hint: object) -> set[object]:
    return {get_origin(hint) or hint}.union(*map(_types_in, get_args(hint)))


def _list_of(key: str, text: str) -> list[int]:
    found: list[int] = []
    for part in text.split(","):
        if not (span := id_span(part, digits=4)):
            raise InputError(f"{key} takes a list, such as 2,4-7, not {quoted(text)}.")
        found += span
    return found


def as_file_keys(machine: Machine, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes with those to a network's levels gathered into one `network`."""
    keys = {key: value for key, value in changes.items() if "." not in key}
    dotted = [key for key in changes if "." in key]
    for name in sorted(dotted, key=lambda key: key.count(".")):  # one level's own value wins
        _, *place, key = key_called(name, settable_keys(machine), "key").split(".")
        keys["network"] = [
            {**level, key: changes[name]} if place in ([], [str(number)]) else level
            for number, level in enumerate(keys.get("network", machine.figures()["network"]), 1)
        ]
    return keys


def changed_name(name: str, changes: Mapping[str, Any]) -> str:
    """Name a machine for its changes, as `wse2 (ramp_cycles=0)`, so that reports show them."""
    base, earlier = base_and_settings(name)
    settings = {setting.partition("=")[0]: setting for setting in earlier}
    for key, value in changes.items():
        if key not in ("description", "sources"):
            settings[key] = f"{key}={_as_typed(value)}"
    full = f"{base} ({', '.join(settings.values())})"
    short = f"{base[: MAX_NAME - len(' (changed)')]} (changed)"
    return full if settings and len(full) <= MAX_NAME else short


def base_and_settings(name: str) -> tuple[str, tuple[str, ...]]:
    """Undo `changed_name`. Any other name has no settings."""
    match = _CHANGED_NAME.fullmatch(name)
    return (match[1], tuple(match[2].split(", "))) if match else (name, ())


def _as_typed(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    if isinstance(value, list | tuple):
        is_ids = all(isinstance(item, int) for item in value)
        return (id_ranges(value) or "none") if is_ids else "..."
    if isinstance(value, bool | None):
        return str(value).lower()
    if isinstance(value, int | float) and 1e6 <= value <= 1e24 and float(f"{value:g}") == value:
        return f"{value:g}".replace("e+0", "e").replace("e+", "e")
    return str(value)
