"""The explanation: what the user holds."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from waferfold.api.explanation.facts import ExplanationFacts
from waferfold.api.explanation.report import explanation_report
from waferfold.support.activity import doing
from waferfold.support.errors import InputError
from waferfold.support.report import Report, Reportable, quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(ExplanationFacts, Reportable):
    """Where the cycles of a plan or a kernel go, what bounds them, and what would help.

    Attributes
    ----------
    cycles, basis
        The time that is explained, and whether that is "modelled" or "simulated".
    parts
        The cycles of each cause: "launch", "gaps", "hops", "ramps", "words" and "waiting". They
        sum to `cycles`.
    floor
        The floor that binds: its `cycles`, the `bound` that sets it, `why` that holds, and `where`
        its port or links are. A kernel gives that of the `call` with the most of the path.
    changes
        The value that each of the machine's constants is changed to, for `sensitivity`.
    calls
        For a kernel, the cycles that the critical path spends in each call.

    Examples
    --------
    >>> import waferfold as wf
    >>> why = wf.plan("reduce", grid=8, length=100, algorithm="chain").explain()
    >>> why.parts
    {'launch': 45, 'gaps': 0, 'hops': 7, 'ramps': 35, 'words': 100, 'waiting': 0}
    >>> why.changes["ramp_cycles"], why.sensitivity["ramp_cycles"]
    (1, 14)
    """

    def report(self) -> Report:
        return explanation_report(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            "basis": self.basis,
            "parts": self.parts,
            **({"calls": self.calls} if self.calls else {}),
            "floor": {
                key: value if value != "" else None for key, value in asdict(self.floor).items()
            },
            "changes": self.changes,
            "fresh_cycles": self.fresh_cycles,
            "sensitivity": self.sensitivity,
            "path": self.path,
            "notes": list(self._notes),
        }

    def plot(self) -> Figure:
        """Return a matplotlib figure of the critical path, over the steps of its PEs."""
        from waferfold.autogen.exports.path_picture import path_picture

        if not self._legs:
            reason = self._notes[0] if self.cycles else "It moves no word."
            raise InputError(f"there is no critical path to draw. {reason}")
        title = f"{self.title}: {quantity(self.cycles, 'cycle')} ({self.basis})"
        with doing("drawing"):
            return path_picture(self._grid, self._passes, self._legs, self.parts, title)
