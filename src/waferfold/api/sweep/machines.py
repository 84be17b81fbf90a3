"""The machines of a sweep: several by name, and each with every value of some of its constants."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product

from waferfold.formats.sweep_rows import CONSTANTS, Constants
from waferfold.perfmodel.machine.changes import key_called, name_and_value, read_value
from waferfold.perfmodel.machine.files import MachineLike, load_machine, load_wafer
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support import ranges
from waferfold.support.errors import InputError, whole_number
from waferfold.support.report import printable

MAX_MACHINES = 1024

MachinesLike = MachineLike | Iterable[MachineLike]
SetLike = str | Iterable[str] | Mapping[str, object]


@dataclass(frozen=True)
class WhatIf:
    """`wafer` is the machine called `name`, with these `constants` in place of its own.

    Its times are compared with those on `base`: the same machine with no constant set, or else the
    first of several. A sweep of one machine as it is has none.
    """

    name: str
    constants: Constants
    wafer: Wafer
    base: "WhatIf | None" = None


def what_ifs(machines: MachinesLike, set: SetLike | None) -> list[WhatIf]:
    wafers, lists = _wafers(machines), _lists_by_constant(set or {})
    if (count := len(wafers) * math.prod(map(len, lists.values()))) > MAX_MACHINES:
        raise InputError(f"{count:,} machines are past the limit of {MAX_MACHINES:,}. Set fewer.")
    found, first = [], next(iter(wafers))
    for (name, wafer), values in product(wafers.items(), product(*lists.values())):
        constants = tuple(zip(lists, values, strict=True))
        changed = load_machine(wafer, **dict(constants))
        base = WhatIf(name, (), wafer) if constants else WhatIf(first, (), wafers[first])
        is_alone = count == 1 and not constants
        found.append(WhatIf(name, constants, load_wafer(changed), None if is_alone else base))
    return found


def _wafers(machines: MachinesLike) -> dict[str, Wafer]:
    """Load the wafers, keyed by the names that their rows will have."""
    listed = machines if isinstance(machines, Iterable) else [machines]
    if isinstance(machines, str):  # a file's own name may hold a comma
        is_file = os.path.isfile(machines)  # noqa: PTH113 (Path.is_file raises on a long name)
        listed = [machines] if is_file else [each.strip() for each in machines.split(",")]
    found: dict[str, Wafer] = {}
    for wafer in map(load_wafer, listed):
        if found.setdefault(printable(wafer.name).strip(), wafer).figures() != wafer.figures():
            raise InputError(
                f"two machines are called {wafer.name}, and their rows could not be told apart. "
                "Give each a name of its own."
            )
    if not found:
        raise InputError("the list of machines is empty. Name one, such as wse2.")
    return found


def _lists_by_constant(given: SetLike) -> dict[str, list[float]]:
    """Read the values for each constant that is set, in the order of the machine's own keys."""
    found: dict[str, list[float]] = {}
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    pairs = given.items() if isinstance(given, Mapping) else map(_name_and_list, texts)
    for name, values in pairs:
        if (key := key_called(name, CONSTANTS)) in found:
            raise InputError(f"{key} is set twice. List its values together, as in {key}=1,2.")
        each = (_values(key, item) for item in ranges.items(f"values of {key}", values))
        found[key] = list(dict.fromkeys(value for values in each for value in values))
        if not found[key]:
            raise InputError(f"the list for {key} is empty. Give it a value.")
    return {key: found[key] for key in CONSTANTS if key in found}


def _name_and_list(setting: object) -> tuple[str, object]:
    return name_and_value(setting, "LIST, such as ramp_cycles=1..8")


def _values(key: str, item: object) -> list[float]:
    """Read the values of one number, a range that doubles, or a range with a step: `0..40:10`."""
    text = str(item).strip()
    if ".." not in text and not isinstance(value := read_value(Wafer, key, text), str):
        return [value]

    def read(value: object) -> int:
        return whole_number(key, value, least=0)

    return list(ranges.numbers(f"values of {key}", text, read, MAX_MACHINES))
