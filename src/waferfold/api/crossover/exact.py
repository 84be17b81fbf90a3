"""A crossover under exact timing: the answer that `plan` and `sweep` bear out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from waferfold.api.crossover.planned import Planned, lengths_and_effort
from waferfold.perfmodel.formulas.crossover import Stretch, scanned_stretches, whole_changes
from waferfold.support.report import quantity


@dataclass(frozen=True)
class ExactCrossover:
    """The winners under exact timing.

    `stretches` cover the lengths that a PE can hold, and `tried` counts the lengths that were
    timed.
    """

    names: tuple[str, str]
    stretches: tuple[Stretch, ...]
    tried: int
    notes: tuple[str, ...] = ()
    basis: str = "modelled"  # or "simulated", if any of the times was

    @property
    def lengths(self) -> tuple[int, ...]:
        """The first length of each new winner, or of a run of ties."""
        return whole_changes(self.stretches)

    @property
    def length(self) -> int | None:
        """The first of `lengths`."""
        return self.lengths[0] if self.lengths else None

    @property
    def verdict(self) -> str:
        first, last = self.stretches[0], self.stretches[-1]
        said = [
            f"{self.winner(each.lead)} wins" if each.lead else "they tie" for each in (first, last)
        ]
        if len(self.stretches) == 1:
            return f"{said[0]} at every length up to {last.last:,}."
        verdict = f"{said[0]} up to length {first.last:,}, and {said[1]} from {last.first:,}."
        between = self.stretches[1:-1]
        if len(between) == 1 and between[0].lead:
            return f"{verdict} In between, {self.winner(between[0].lead)} wins."
        if len(between) > 1:
            return f"{verdict} In between, the lead changes {quantity(len(between) - 1, 'time')}."
        return verdict

    def winner(self, lead: int) -> str | None:
        """The name that a lead stands for, or None for a tie."""
        return self.names[lead > 0] if lead else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "length": self.length,
            "lengths": list(self.lengths),
            "winners": winner_keys(self.stretches, self.winner),
            "lengths_tried": self.tried,
            "basis": self.basis,
            "notes": list(self.notes),
        }


def winner_keys(
    stretches: Iterable[Stretch], winner: Callable[[int], str | None]
) -> list[dict[str, Any]]:
    """Return the stretches of the exact or the five-term answer, as the JSON holds them."""
    return [{"first": s.first, "last": s.last, "winner": winner(s.lead)} for s in stretches]


def exact_crossover(
    sides: list[Planned], progress: Callable[[int, int], None] | None
) -> ExactCrossover:
    one, other = sides
    lengths, effort = lengths_and_effort(sides)
    found, tried = scanned_stretches(one.cycles, other.cycles, lengths, effort, progress)
    notes = [note for side in sides for note in side.notes]
    for side in sides:
        if side.refusal is not None:
            why = getattr(side.refusal, "reason", str(side.refusal).removesuffix("."))
            notes.append(f"{side.entrant.called} loses where it cannot be planned: {why}.")
    if one.entrant.collective != other.entrant.collective:
        does = (f"{side.entrant.called} does the {side.entrant.collective}" for side in sides)
        notes.append(f"Here {' and '.join(does)}. --collective makes them alike.")
    if lengths.step > 1:
        notes.append(f"A length must be a multiple of {lengths.step:,}.")
    names = one.entrant.called, other.entrant.called
    basis = "simulated" if one.is_simulated or other.is_simulated else "modelled"
    return ExactCrossover(names, tuple(found), tried, tuple(dict.fromkeys(notes)), basis)
