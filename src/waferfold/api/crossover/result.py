"""A crossover: the exact-timing answer, and the five-term one beside it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy

from waferfold.api.crossover.exact import ExactCrossover, winner_keys
from waferfold.api.formula.subjects import describe
from waferfold.perfmodel import crossover as solver
from waferfold.perfmodel.expressions import Expr
from waferfold.perfmodel.grid import Grid
from waferfold.perfmodel.vector import MAX_LENGTH
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.report import Block, Facts, Report, Reportable, Table, number, plain

MAX_LISTED = 12


@dataclass(frozen=True, repr=False)
class Crossover(Reportable):
    """`exact` is the answer under exact timing. All else is of the five-term model: with a grid,
    the `lengths` and the `stretches` between, and with none, a symbolic `solution`.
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
        """Worked out when it is first asked for. None without a grid, or for a bare formula."""
        return None if self._find_exact is None else self._find_exact()

    @property
    def length(self) -> float | None:
        """The first length at which the five-term winner changes."""
        return self.lengths[0] if self.lengths else None

    @property
    def expression(self) -> Expr | None:
        """The length in P and T_R: the first case whose condition holds."""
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
        """The pattern that a lead stands for, or None for a tie."""
        return self.names[lead > 0] if lead else None

    def report(self) -> Report:
        blocks: list[Block] = []
        if (exact := self.exact) is not None:
            lead = f"Exact timing, as in `plan` (modelled): {exact.verdict}"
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
        notes = " ".join([*self.notes, *[f"{machine}."] * bool(machine)])
        at = describe(self.machine, self.grid, None, self.group_size)
        return Report(f"{' against '.join(self.names)}: {at}", [*blocks, notes])

    def to_dict(self) -> dict[str, Any]:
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
        lengths = "at every length" + f" up to {last:,}" * (last < MAX_LENGTH)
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
