"""The built-in machines, or one machine with the source of each figure."""

from dataclasses import dataclass
from typing import Any

from waferfold.perfmodel.machine import Machine
from waferfold.perfmodel.machine_files import MachineLike, built_in_names, load_machine
from waferfold.support.report import Report, Reportable, Table


@dataclass(frozen=True, repr=False)
class MachineList(Reportable):
    """Several machines, a line each."""

    machines: tuple[Machine, ...]

    def report(self) -> Report:
        rows = [(machine.name, machine.kind, machine.description) for machine in self.machines]
        hint = "`waferfold machines NAME` shows one's figures. A TOML file can stand for any NAME."
        return Report("Machines", [Table(("name", "kind", "description"), rows, "lll"), hint])

    def to_dict(self) -> dict[str, Any]:
        return {"machines": [machine.to_dict() for machine in self.machines]}


@dataclass(frozen=True, repr=False)
class MachineSheet(Reportable):
    """One machine: each figure, its basis and its note."""

    machine: Machine

    def report(self) -> Report:
        machine = self.machine
        notes = {key: source.note for key, source in machine.sources.items()}
        rows = [
            (label, text, machine.basis(key), "" if line else notes.get(key, ""))
            for key, value in machine.figures().items()
            for line, (label, text) in enumerate(_lines(key, value))
        ]
        table = Table(("key", "value", "basis", "note"), rows, "llll")
        return Report(f"{machine.name} ({machine.kind})", [machine.description, table])

    def to_dict(self) -> dict[str, Any]:
        return self.machine.to_dict()


def machines(name: MachineLike | None = None) -> MachineList | MachineSheet:
    """The built-in machines, or the one that a name or a TOML file gives.

    >>> machines("wse3").to_dict()["hop_cycles"]
    2
    """
    if name is None:
        return MachineList(tuple(load_machine(known) for known in built_in_names()))
    return MachineSheet(load_machine(name))


def _lines(key: str, value: object) -> list[tuple[str, str]]:
    """A figure's label and text. A table of figures takes a line for each."""
    if isinstance(value, dict):
        return [line for name, inner in value.items() for line in _lines(f"{key}.{name}", inner)]
    if isinstance(value, list) and all(isinstance(item, dict) for item in value) and value:
        return _lines(key, {str(index + 1): item for index, item in enumerate(value)})
    if isinstance(value, list):
        is_ids = all(isinstance(item, int) for item in value)
        return [(key, (_runs(value) if is_ids else ", ".join(map(str, value))) or "none")]
    # Not report.number, which would round a figure such as 0.0045 away.
    return [(key, f"{value:,.15g}" if type(value) in (int, float) else str(value))]


def _runs(ids: list[int]) -> str:
    """`0-9,12-13,20`."""
    runs: list[list[int]] = []
    for item in ids:
        if runs and item == runs[-1][1] + 1:
            runs[-1][1] = item
        else:
            runs.append([item, item])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
