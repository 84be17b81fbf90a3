"""What is known of where some cycles go, apart from how it is shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from waferfold.autogen.analysis.critical_path import Leg
from waferfold.autogen.analysis.passes import Pass
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import LEAST_WORD_CYCLES, TIMING_KEYS, Wafer
from waferfold.support.activity import doing
from waferfold.support.report import plain

ALWAYS_CHANGED = ("launch_cycles", "gap_cycles", "hop_cycles", "ramp_cycles", "word_cycles")
# Few plans pay for these, so each is changed only for one that does.
SELDOM_PAID = ("descriptor_cycles", "add_cycles", "max_cycles", "max16_cycles", "negate_cycles")


@dataclass(frozen=True)
class Floor:
    """The floor that binds: its `cycles`, the `bound` that sets it, and `why` that holds.

    `where` names the port or the links behind it. In a kernel, `call` says whose floor it is.
    """

    cycles: float
    bound: str
    why: str
    where: str
    call: str = ""


@dataclass(frozen=True, repr=False, eq=False)
class ExplanationFacts:
    title: str
    machine: Wafer
    cycles: float
    basis: str
    parts: dict[str, float]
    floor: Floor
    changes: dict[str, float | bool]
    calls: dict[str, float]
    _grid: Grid
    _passes: Sequence[Pass]
    _legs: Sequence[Leg]
    _cycles_on: Callable[[Wafer], float | None]
    _notes: Sequence[str]
    _is_fresh: bool = True  # just planned for this machine, so planning again would find the same

    @property
    def path(self) -> list[dict[str, object]]:
        """The critical path in order of time. Each stretch has its `cause`, the cycles at which it
        `begins` and `ends`, the PEs that it goes `from` and `to`, and in a kernel its `call`."""
        return [
            {
                "cause": leg.cause,
                "begins": plain(round(leg.began, 3)),
                "ends": plain(round(leg.ended, 3)),
                "from": list(self._grid.point(leg.source)),
                "to": list(self._grid.point(leg.target)),
                **({"call": leg.call} if leg.call else {}),
            }
            for leg in self._legs
        ]

    @cached_property
    def fresh_cycles(self) -> float:
        """The time once planned again with nothing changed, from which each gain is counted. It
        differs from `cycles` only for a plan that was saved, or made for another machine."""
        if self._is_fresh or not self.cycles:
            return self.cycles
        with doing("planning again"):
            return self._cycles_on(self.machine) or self.cycles

    @cached_property
    def sensitivity(self) -> dict[str, float | None]:
        """For each constant in `changes`, the cycles gained by that change alone, once planned
        again. It is None if the algorithm that was asked for then no longer applies."""
        gains, before = dict[str, float | None](), self.fresh_cycles
        for name, value in self.changes.items():
            cycles: float | None = before
            if self.cycles and value != getattr(self.machine, name):
                with doing(f"planning again with {name}={value}"):
                    cycles = self._cycles_on(changed(self.machine, name, value))
            gains[name] = None if cycles is None else plain(round(before - cycles, 6))
        return gains


def changes_to_try(machine: Wafer, pays_for: Callable[[Wafer], bool]) -> dict[str, float | bool]:
    """Return each constant's better value: its half, or full duplex.

    `pays_for` says whether the same steps would cost something else on another machine.
    """
    halves = {name: _half(machine, name) for name in (*ALWAYS_CHANGED, *SELDOM_PAID)}
    changes: dict[str, float | bool] = {
        name: half
        for name, half in halves.items()
        if name in ALWAYS_CHANGED or pays_for(changed(machine, name, half))
    }
    return changes if machine.full_duplex else changes | {"full_duplex": True}


def changed(machine: Wafer, name: str, value: float | bool) -> Wafer:
    return replace(machine, **{name: value})  # type: ignore[arg-type]


def _half(machine: Wafer, name: str) -> float:
    value: float = getattr(machine, name)
    if name in (*TIMING_KEYS, "descriptor_cycles"):  # these are whole
        return max(value // 2, int(name == "hop_cycles"))
    return plain(max(value / 2, LEAST_WORD_CYCLES * (name == "word_cycles")))
