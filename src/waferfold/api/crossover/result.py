"""A crossover: the exact-timing answer, and the five-term one beside it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy

from waferfold.api.crossover.exact import ExactCrossover, winner_keys
from waferfold.api.formula.subjects import describe
from waferfold.perfmodel.formulas import crossover as solver
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import MAX_LENGTH
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.expressions import Expr
from waferfold.support.report import Block, Facts, Report, Reportable, Table, number, plain

MAX_LISTED = 12


@dataclass(frozen=True, repr=False)
class Crossover(Reportable):
    """The vector lengths at which the faster of two algorithms changes.

    `exact` is the answer under exact timing, and all the rest is the five-term model's. Both are
    modelled.

    Attributes
    ----------
    names
        The names of the two algorithms.
    machine, grid, group_size
        What they were compared on. `grid` and `group_size` are None if they were not given.
    lengths
        With a grid, each length in words at which the winner changes. It need not be whole.
    stretches
        With a grid, the ranges of lengths with one winner. Each has `first`, `last`, and a `lead`
        that `winner` turns into a name.
    solution
        Without a grid, the symbolic answer behind `expression`, if there is one.
    notes
        Caveats on the answer.

    Examples
    --------
    >>> import waferfold as wf
    >>> found = wf.crossover("chain", "two-phase", 16)
    >>> [(each.first, found.winner(each.lead)) for each in found.stretches]
    [(1, 'two-phase'), (60, None), (61, 'chain')]
    """

    names: tuple[str, str]
    machine: Wafer
    grid: Grid | None
    group_size: int | None
    lengths: tuple[float, ...] = ()
    stretches: tuple[solver.Stretch, ...] = ()
    solution: solver.Solution | None = None
    notes: tuple[str, ...] = ()
    _find_exact: Callable[[], ExactCrossover] | None = field(default=None, compare=False)

    @cached_property
    def exact(self) -> ExactCrossover | None:
        """The answer under exact timing, with its own `length`, `lengths` and `stretches`.

        It is computed on first use. It is None without a grid, or if a side cannot be planned.
        """
        return None if self._find_exact is None else self._find_exact()

    @property
    def length(self) -> float | None:
        """The first length at which the five-term winner changes."""
        return self.lengths[0] if self.lengths else None

    @property
    def expression(self) -> Expr | None:
        """Without a grid, the crossover length in `P` and `T_R`, or None if there is no formula.

        If there are several cases, the first whose condition holds applies.
        """
        if not self._cases:
            return None
        pieces = [(case.length, case.condition) for case in self._cases]
        if pieces[0][1] is sympy.true:
            return pieces[0][0]
        return sympy.Piecewise(*pieces, evaluate=False)

    @property
    def _cases(self) -> tuple[solver.Case, ...]:
        return self.solution.cases if self.solution else ()

    def winner(self, lead: int | None) -> str | None:
        """Return the name of the algorithm that a lead stands for, or None for a tie.

        Parameters
        ----------
        lead
            -1 if the first algorithm is faster, 1 if the second is, and 0 for a tie.
        """
        return self.names[lead > 0] if lead else None

    def report(self) -> Report:
        """Return both answers, as a report for people."""
        blocks: list[Block] = []
        if (exact := self.exact) is not None:
            lead = f"Exact timing, as in `plan` ({exact.basis}): {exact.verdict}"
            blocks += [lead, _table(exact.stretches, exact.winner), " ".join(exact.notes)]
        verdict = self._verdict()
        if exact is not None:
            verdict = f"The five-term model: {re.sub('^The', 'the', verdict)}"
        blocks += [
            verdict,
            *map(self._case_facts, self._cases),
            _table(self.stretches, self.winner),
        ]
        machine = self.machine.timing_note
        notes = " ".join([*self.notes, f"{machine}."] if machine else self.notes)
        at = describe(self.machine, self.grid, None, self.group_size)
        return Report(f"{' against '.join(self.names)}: {at}", [*blocks, notes])

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        expression = self.expression
        return {
            "patterns": list(self.names),
            "machine": self.machine.name,
            "timed_on": self.machine.timed_on,
            "grid": [self.grid.width, self.grid.height] if self.grid else None,
            "group_size": self.group_size,
            "verdict": self._verdict(),
            "length": None if self.length is None else plain(self.length),
            "lengths": [plain(length) for length in self.lengths],
            "winners": winner_keys(self.stretches, self.winner),
            "expression": None if expression is None else str(expression),
            "latex": None if expression is None else sympy.latex(expression),
            "cases": [
                {
                    "length": str(case.length),
                    "condition": str(case.condition),
                    "winner_above": self.winner(case.lead_above),
                }
                for case in self._cases
            ],
            "exact": self.exact and self.exact.to_dict(),
            "basis": "modelled",
            "notes": list(self.notes),
        }

    def _verdict(self) -> str:
        if self.lengths:
            listed = "; ".join(number(length) for length in self.lengths[:MAX_LISTED])
            more = " and more" if len(self.lengths) > MAX_LISTED else ""
            return f"The winner changes at B = {listed}{more} (modelled)."
        if self._cases:
            return "Their modelled times meet at this B. Give a grid for a number."
        lead = self.stretches[0].lead if self.stretches else self.solution and self.solution.lead
        if lead is None and self.solution and self.solution.gap is not None:
            first, second = self.names
            return f"They never cross: {first} takes {self.solution.gap} cycles more than {second}."
        if not isinstance(lead, int):
            return "There is no closed form for a crossing. Give a grid for numbers."
        last = self.stretches[0].last if self.stretches else MAX_LENGTH
        lengths = f"at every length up to {last:,}" if last < MAX_LENGTH else "at every length"
        return f"{f'{self.winner(lead)} wins' if lead else 'They tie'} {lengths} (modelled)."

    def _case_facts(self, case: solver.Case) -> Facts:
        rows = [("B", str(case.length))]
        if case.condition is not sympy.true:
            rows.append(("if", " and ".join(sorted(map(str, sympy.And.make_args(case.condition))))))
        lead = case.lead_above or 1
        wins = f"{self.winner(-lead)} below, {self.winner(lead)} above"
        unless = "" if case.lead_above else f", if {case.slope} > 0; else the reverse"
        return Facts([*rows, ("winner", wins + unless)])


def _table(stretches: Sequence[solver.Stretch], winner: Callable[[int], str | None]) -> Table | str:
    rows = [(_span(each), winner(each.lead) or "a tie") for each in stretches]
    if len(rows) > MAX_LISTED:
        rows[MAX_LISTED:] = [("...", f"{len(rows) - MAX_LISTED:,} more, in the JSON")]
    return Table(("length", "winner"), rows, "ll") if rows[1:] else ""


def _span(stretch: solver.Stretch) -> str:
    if stretch.first == stretch.last:
        return f"{stretch.first:,}"
    return f"{stretch.first:,} " + (
        "and up" if stretch.last == MAX_LENGTH else f"to {stretch.last:,}"
    )
