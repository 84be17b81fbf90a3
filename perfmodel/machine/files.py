"""Finding a machine by its name or its file."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from waferfold.perfmodel.machine.base import FORMAT, Machine
from waferfold.perfmodel.machine.changes import as_file_keys, changed_name, read_changes
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.perfmodel.machine.wafer import RATE_KEYS, TIMING_KEYS, Wafer
from waferfold.support.documents import Document, check_format, in_lower_case, read_toml, validated
from waferfold.support.errors import InputError, choose, located, nearest, quoted
from waferfold.support.files import PathLike


@dataclass(frozen=True)
class Changed:
    """A machine with `--set` applied. Each of the `settings` is `NAME=VALUE`.

    It keeps the machine as it was named, so that a report can print the command again.
    """

    machine: Machine | PathLike
    settings: tuple[str, ...]


MachineLike = Machine | PathLike | Changed

DEFAULT_WAFER = "wse2"
KINDS: dict[str, type[Machine]] = {
    kind.kind: kind for kind in (Wafer, StreamingCluster, DeviceCluster)
}

_FOLDER = Path(__file__).parent / "built_in"


@cache
def built_in_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


def load_machine(machine: MachineLike, **overrides: Any) -> Machine:
    """Load a built-in machine by its name, or your own from a TOML file.

    Parameters
    ----------
    machine
        A built-in name, the path of a machine file, or a machine that is already loaded.
    **overrides
        Keys of a machine file, whose values replace the machine's. They are checked as a file's
        would be. Unless `name` is one of them, the machine's name then lists them.

    Returns
    -------
    Machine
        A `Wafer`, a weight-streaming cluster or a cluster of other devices, by the file's `kind`.

    Examples
    --------
    >>> import waferfold as wf
    >>> changed = wf.load_machine("wse2", gap_cycles=12)
    >>> changed.name, changed.gap_cycles
    ('wse2 (gap_cycles=12)', 12)
    """
    found = _find(machine)
    if not overrides:
        return found
    keys = {"name": changed_name(found.name, overrides), **as_file_keys(found, overrides)}
    return machine_from_dict(_override(found.to_dict(), keys), found.name)


def load_wafer(machine: MachineLike) -> Wafer:
    """Load the wafer that a collective runs on. For a weight-streaming cluster, load its wafer."""
    if isinstance(machine, Changed):
        machine = Changed(load_wafer(machine.machine), machine.settings)
    found = load_machine(machine)
    if isinstance(found, StreamingCluster):
        found = load_machine(found.wafer)
    if not isinstance(found, Wafer):
        raise wrong_kind(found, "a collective on a mesh", Wafer)
    return found


def wrong_kind(
    machine: Machine, use: str, *kinds: type[Machine], to_train: bool = False
) -> InputError:
    """Return the error for a machine of the wrong kind. It lists the built-in ones that suit."""
    suited = [name for name in built_in_names() if isinstance(_built_in(name), kinds)]
    if to_train:
        suited = [name for name in suited if getattr(_built_in(name), "training", "") != "none"]
    return InputError(
        f"{machine.name} is of kind {machine.kind!r}, and {use} needs "
        f"{' or '.join(repr(kind.kind) for kind in kinds)}. Choose from: {', '.join(suited)}."
    )


def machine_from_dict(document: Mapping[str, Any], where: object) -> Machine:
    """A machine from the keys of a file, or of a saved plan."""
    keys = dict(document)
    with located(where):
        if "base" in keys:
            base = _built_in(choose("base", keys.pop("base"), built_in_names()))
            if choose("kind", keys.get("kind", base.kind), KINDS) != base.kind:
                raise InputError(f"its base, {base.name}, is of kind {base.kind!r}. Remove kind.")
            keys = _override(base.to_dict(), {"description": f"Based on {base.name}", **keys})
        check_format(keys.pop("format", FORMAT), FORMAT)
        if "kind" not in keys:
            raise InputError('the key \'kind\' is missing. Add kind = "wafer", or base = "wse2".')
        kind = KINDS[choose("kind", keys.pop("kind"), KINDS)]
    machine = validated(kind, keys, where)
    for table in (machine, *getattr(machine, "profiles", ())):
        names = [field.name for field in fields(table)]
        for key in table.sources:
            if key.partition(".")[0] not in names:
                raise InputError(
                    f"{where}: unknown key {quoted(key)} in sources. {nearest(key, names)}"
                )
    return machine


def _find(machine: MachineLike) -> Machine:
    if isinstance(machine, Machine):
        return machine
    if isinstance(machine, Changed):
        base = _find(machine.machine)
        return load_machine(base, **read_changes(base, machine.settings))
    if isinstance(machine, str) and machine in built_in_names():
        return _built_in(machine)
    if not isinstance(machine, str | os.PathLike):
        raise InputError(f"a machine is a name, a TOML file or a Machine, not {quoted(machine)}.")
    path = Path(machine)
    if isinstance(machine, str) and path.name == machine and path.suffix.lower() != ".toml":
        try:
            return _built_in(choose("machine", machine, built_in_names()))
        except InputError:
            if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long name)
                raise
    keys = in_lower_case(read_toml(path), path)
    if str(keys.get("wafer")).lower().endswith(".toml"):
        keys["wafer"] = str(path.parent / str(keys["wafer"]))  # beside the file that names it
    return machine_from_dict({"name": path.stem, **keys}, path)


def _override(base: Document, changes: Mapping[str, Any]) -> Document:
    """Return the keys of `base` with `changes` applied.

    A changed figure loses its source, which described the old value. A changed timing constant also
    drops `timed_on`, as the machine is no longer the one that was timed.
    """
    changed = {key for key, value in changes.items() if value != base.get(key)}
    if changed & {*TIMING_KEYS, *RATE_KEYS, "descriptor_cycles"}:
        base = {key: value for key, value in base.items() if key != "timed_on"}
    kept = {k: source for k, source in base["sources"].items() if k.split(".")[0] not in changed}
    own = changes.get("sources", {})
    return {**base, **changes, "sources": {**kept, **own} if isinstance(own, dict) else own}


@cache
def _built_in(name: str) -> Machine:
    keys = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return machine_from_dict(keys, name)
