"""A crossover: the exact-timing answer, and the five-term one beside it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from waferfold.api.crossover.exact import ExactCrossover, winner_keys
from waferfold.api.crossover.solved import Solved
from waferfold.api.formula.subjects import describe
from waferfold.perfmodel.formulas import crossover as solver
from waferfold.perfmodel.formulas.solving import Solution
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import MAX_LENGTH
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.expressions import Expr
from waferfold.support.report import Block, Report, Reportable, Table, number, plain

MAX_LISTED = 12


@dataclass(frozen=True, repr=False)
class Crossover(Reportable):
    """The vector lengths at which the faster of two algorithms changes.

    What begins with `exact` is the answer under exact timing, and all the rest is the five-term
    model's. Both are modelled.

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
    solution: Solution | None = None
    notes: tuple[str, ...] = ()
    _find_exact: Callable[[], ExactCrossover] | None = field(default=None, compare=False)
    _solve_exactly: Callable[[], Solved | None] | None = field(default=None, compare=False)
    _own: Mapping[str, float | None] = field(default_factory=dict, compare=False)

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
        """The five-term crossover length as a formula, or None if there is none.

        It is in `P` and `T_R` without a grid. With one, it is in symbols of your own that have no
        value. If there are several cases, the first whose condition holds applies.
        """
        return self._five_terms.expression

    @property
    def latex(self) -> str | None:
        """`expression` in LaTeX."""
        return self._five_terms.latex

    @property
    def exact_expression(self) -> Expr | None:
        """The same under exact timing, so with `g` and `l` too. It is None where `exact` is not."""
        return self._solved and self._solved.expression

    @property
    def exact_latex(self) -> str | None:
        """`exact_expression` in LaTeX."""
        return self._solved.latex if self._solved else None

    @property
    def exact_conditions(self) -> dict[str, bool | None]:
        """What the two exact formulas need, each with whether it holds, or None if that depends."""
        return dict(self._solved.conditions) if self._solved else {}

    @cached_property
    def _solved(self) -> Solved | None:
        return None if self._solve_exactly is None else self._solve_exactly()

    @property
    def _five_terms(self) -> Solved:
        return Solved(self.names, self.solution)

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
        if (solved := self._solved) is not None:
            needs = [
                f"{t} (not so here)" if met is False else t for t, met in solved.conditions.items()
            ]
            holds = f"That is so if {'; '.join(needs)}." if needs and solved.solution else ""
            blocks += [f"Exact timing: {solved.verdict}", *solved.facts()]
            blocks.append(" ".join(filter(None, [holds, *solved.notes])))
        verdict = self._verdict()
        if blocks:
            verdict = f"The five-term model: {re.sub('^The', 'the', verdict)}"
        blocks += [verdict, *self._five_terms.facts(), _table(self.stretches, self.winner)]
        machine = self.machine.timing_note
        notes = " ".join([*self.notes, f"{machine}."] if machine else self.notes)
        gap = self.machine.gap_cycles if exact or solved else None  # the five terms have no g
        at = describe(self.machine, self.grid, None, self.group_size, {"g": gap, **self._own})
        return Report(f"{' against '.join(self.names)}: {at}", [*blocks, notes])

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        expression, exact = self.expression, self.exact_expression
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
            "latex": self.latex,
            "cases": self._five_terms.case_keys(),
            "exact_verdict": self._solved and self._solved.verdict,
            "exact_expression": None if exact is None else str(exact),
            "exact_latex": self.exact_latex,
            "exact_cases": self._solved.case_keys() if self._solved else [],
            "exact_conditions": self.exact_conditions,
            "symbols": dict(self._own),
            "exact": self.exact and self.exact.to_dict(),
            "basis": "modelled",
            "notes": [*(self._solved.notes if self._solved else ()), *self.notes],
        }

    def _verdict(self) -> str:
        if self.lengths:
            listed = "; ".join(number(length) for length in self.lengths[:MAX_LISTED])
            more = " and more" if len(self.lengths) > MAX_LISTED else ""
            return f"The winner changes at B = {listed}{more} (modelled)."
        if not self.stretches:
            return re.sub("^the(?=[yri])", "The", self._five_terms.verdict)
        lead, last = self.stretches[0].lead, self.stretches[0].last
        lengths = f"at every length up to {last:,}" if last < MAX_LENGTH else "at every length"
        return f"{f'{self.winner(lead)} wins' if lead else 'They tie'} {lengths} (modelled)."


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
