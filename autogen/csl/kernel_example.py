"""The arrays of a kernel's example, which gives each run its own so that all can be checked.

Where a PE has no room for that, the order is run in *legs* of a few stages, which share arrays.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from waferfold.autogen.csl.module import Module
from waferfold.autogen.kernel.calls import Outline, Run
from waferfold.perfmodel.machine.vector import DTYPE_BYTES
from waferfold.support.errors import NotApplicableError


@dataclass(frozen=True)
class Example:
    """arrays:  the name, type and length of each
    symbols: for each run, the name and length of the array that serves each of its own
    """

    legs: list[range]
    arrays: list[tuple[str, str, int]]
    symbols: dict[Run, dict[str, tuple[str, int]]]

    @property
    def bytes(self) -> int:
        return sum(DTYPE_BYTES[dtype] * length for _, dtype, length in self.arrays)


def example_of(
    outline: Outline, modules: Sequence[Module], functions: Sequence[str], room: int
) -> Example:
    """Return the example with the longest legs whose arrays take at most `room` bytes."""
    stages = len(outline.order)
    while (found := _in_legs(outline, modules, functions, stages)).bytes > room and stages > 1:
        stages = (stages + 1) // 2
    if found.bytes > room:
        raise NotApplicableError(
            f"the example needs {found.bytes:,} bytes for arrays of each type, and a PE has "
            f"{room:,} left. Write just the module, with --module-only."
        )
    return found


def _in_legs(
    outline: Outline, modules: Sequence[Module], functions: Sequence[str], stages: int
) -> Example:
    count = len(outline.order)
    legs = [range(first, min(first + stages, count)) for first in range(0, count, stages)]
    # The longest of each type in each leg share an array, and so do the next longest.
    users = defaultdict[tuple[str, int], list[tuple[int, Run, str]]](list)
    for leg in legs:
        wanted = defaultdict[str, list[tuple[int, Run, str]]](list)
        for run in (each for each in outline.runs() if each.stage in leg):
            for name, dtype, length in modules[run.call].arrays():
                wanted[dtype].append((length, run, name))
        for dtype, own in wanted.items():
            for rank, user in enumerate(sorted(own, key=lambda each: -each[0])):
                users[dtype, rank].append(user)
    arrays, symbols = [], defaultdict[Run, dict[str, tuple[str, int]]](dict)
    for (dtype, _), own in sorted(users.items(), key=lambda each: each[1][0][1:]):
        (_, run, name), length = own[0], max(each[0] for each in own)
        arrays.append((symbol := f"{functions[run.call]}_{name}_{run.stage}", dtype, length))
        for _, run, name in own:
            symbols[run][name] = symbol, length
    return Example(legs, arrays, symbols)
