"""The built-in machines, or one machine with the source of each figure."""

import re
from dataclasses import dataclass
from typing import Any

from waferfold.perfmodel.machine.base import Machine
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.files import MachineLike, built_in_names, load_machine
from waferfold.perfmodel.machine.software import SOFTWARE_KEYS
from waferfold.support.report import Block, Report, Reportable, Table, id_ranges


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
        blocks: list[Block] = [machine.description, _table(machine, machine.figures())]
        if isinstance(machine, DeviceCluster):
            for other in map(machine.with_software, machine.software_names[1:]):
                own = {key: value for key, value in other.figures().items() if key in SOFTWARE_KEYS}
                blocks += [f"With --software {other.software}:", _table(other, own)]
        return Report(f"{machine.name} ({machine.kind})", blocks)

    def to_dict(self) -> dict[str, Any]:
        return self.machine.to_dict()


def machines(name: MachineLike | None = None) -> MachineList | MachineSheet:
    """List the built-in machines, or describe one machine with the source of each figure.

    Parameters
    ----------
    name
        A built-in name, a TOML file or a loaded machine. By default all built-in ones are listed.

    Returns
    -------
    MachineList or MachineSheet
        A result to print, or to read with `to_dict()`. The list has `machines`, and the sheet has
        `machine`.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.machines("wse3").to_dict()["hop_cycles"]
    2
    """
    if name is None:
        return MachineList(tuple(load_machine(known) for known in built_in_names()))
    return MachineSheet(load_machine(name))


def _table(machine: Machine, figures: dict[str, Any]) -> Table:
    """Return a table of the figures. A source's note appears only on the first line it covers."""
    rows, noted = [], set()
    for key, value in figures.items():
        for label, text in _lines(key, value):
            # "network.2.size" takes its own source, or that of "network.size", or of "network".
            names = label, re.sub(r"\.\d+", "", label), key
            name = next((name for name in names if name in machine.sources), None)
            source = None if name is None else machine.sources[name]
            note = source.note if source and name not in noted else ""
            rows.append((label, text, source.basis if source else "given", note))
            noted.add(name)
    return Table(("key", "value", "basis", "note"), rows, "llll")


def _lines(key: str, value: object) -> list[tuple[str, str]]:
    """A figure's label and text. A table of figures takes a line for each."""
    if isinstance(value, dict):
        return [line for name, inner in value.items() for line in _lines(f"{key}.{name}", inner)]
    if isinstance(value, list) and all(isinstance(item, dict) for item in value) and value:
        return _lines(key, {str(index + 1): item for index, item in enumerate(value)})
    if isinstance(value, list):
        is_ids = all(isinstance(item, int) for item in value)
        if is_ids and key.startswith("fitted_runs."):  # the least and the most
            return [(key, " to ".join(f"{item:,}" for item in value))]
        return [(key, (id_ranges(value) if is_ids else ", ".join(map(str, value))) or "none")]
    # Not report.number, which would round a figure such as 0.0045 away.
    return [(key, f"{value:,.15g}" if type(value) in (int, float) else str(value))]
