"""`crossover`: the lengths at which the cheaper of two patterns changes."""

from dataclasses import dataclass, replace
from typing import Any

import sympy

from waferfold.api.formula.subjects import (
    BROADCAST_NOTE,
    MODEL_NOTE,
    Search,
    describe,
    find,
    is_uneven,
    read_sizes,
    sides,
)
from waferfold.perfmodel import crossover as solver
from waferfold.perfmodel.cost_model import DEFAULT_MODEL, CostModel, Costs
from waferfold.perfmodel.expressions import Expr
from waferfold.perfmodel.grid import Grid, GridLike
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.patterns import PATTERNS, Pattern, total_time, value_at
from waferfold.perfmodel.vector import MAX_LENGTH
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.errors import InputError
from waferfold.support.report import Block, Facts, Report, Reportable, Table, number, plain

MAX_SEARCH_PES = 4096
MAX_LISTED = 12


@dataclass(frozen=True, repr=False)
class Crossover(Reportable):
    """With a grid, the `lengths` and the `stretches` between. With none, a symbolic `solution`."""

    names: tuple[str, str]
    machine: Wafer
    grid: Grid | None
    group_size: int | None
    lengths: tuple[float, ...] = ()
    stretches: tuple[solver.Stretch, ...] = ()
    solution: solver.Solution | None = None
    notes: tuple[str, ...] = ()

    @property
    def length(self) -> float | None:
        """The first length at which the winner changes."""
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
        blocks: list[Block] = [self._verdict(), *map(self._case_facts, self._cases)]
        if len(self.stretches) > 1:
            rows = [(_span(s), self.winner(s.lead) or "a tie") for s in self.stretches]
            if len(rows) > MAX_LISTED:
                rows[MAX_LISTED:] = [("...", f"{len(rows) - MAX_LISTED:,} more, in the JSON")]
            blocks.append(Table(("length", "winner"), rows, "ll"))
        at = describe(self.machine, self.grid, None, self.group_size)
        return Report(f"{' against '.join(self.names)}: {at}", [*blocks, " ".join(self.notes)])

    def to_dict(self) -> dict[str, Any]:
        expression = self.expression
        return {
            "patterns": list(self.names),
            "machine": self.machine.name,
            "grid": [self.grid.width, self.grid.height] if self.grid else None,
            "group_size": self.group_size,
            "verdict": self._verdict(),
            "length": None if self.length is None else plain(self.length),
            "lengths": [plain(length) for length in self.lengths],
            "winners": [
                {"first": s.first, "last": s.last, "winner": self.winner(s.lead)}
                for s in self.stretches
            ],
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
        return f"{f'{self.winner(lead)} wins' if lead else 'They tie'} at every length (modelled)."

    def _case_facts(self, case: solver.Case) -> Facts:
        rows = [("B", str(case.length))]
        if case.condition is not sympy.true:
            rows.append(("if", " and ".join(sorted(map(str, sympy.And.make_args(case.condition))))))
        lead = case.lead_above or 1
        wins = f"{self.winner(-lead)} below, {self.winner(lead)} above"
        unless = "" if case.lead_above else f", if {case.slope} > 0; else the reverse"
        return Facts([*rows, ("winner", wins + unless)])


def crossover(
    first: str | Pattern,
    second: str | Pattern,
    grid: GridLike | None = None,
    *,
    collective: str | None = None,
    machine: MachineLike = DEFAULT_WAFER,
    group_size: int | str | None = None,
    cost_model: CostModel | None = None,
) -> Crossover:
    """Where the winner changes in the five-term model: numbers on a grid, and else a formula.

    `collective="allreduce"` follows each reduce with its broadcast, to set it against a ring.

    >>> crossover("chain", "two-phase", 64).length
    308.0
    """
    pair = [find(first, collective), find(second, collective)]
    costs, mesh, size = read_sizes(pair, grid, None, machine, group_size, cost_model)
    request = ((pair[0].name, pair[1].name), costs.machine, mesh, size)
    notes = [p.note for p in pair if isinstance(p, Search)]
    if any(p.broadcasts for p in pair):
        notes.append(BROADCAST_NOTE)
    if mesh is None:
        return Crossover(*request, solution=_solve(pair, costs, size), notes=(*notes, MODEL_NOTE))

    one, other = (_curve(pattern, costs, mesh, size) for pattern in pair)
    searches = [p for p in pair if isinstance(p, Search)]
    found = solver.stretches(one, other, solver.COARSE if searches else solver.FINE)
    lengths = solver.crossings(one, other, found)
    if not mesh.is_line:
        notes += dict.fromkeys(search.rectangle_note for search in searches)
    notes += [
        f"The formulas of {p.name} are an estimate here, as the sizes do not divide evenly."
        for p in pair
        if is_uneven(p, mesh, size)
    ]
    if lengths and lengths[-1] > (most := costs.machine.memory_bytes // 4):
        notes.append(f"A PE of {costs.machine.name} holds only {most:,} words.")
    return Crossover(*request, tuple(lengths), tuple(found), notes=(*notes, MODEL_NOTE))


def _solve(pair: list[Pattern | Search], costs: Costs, size: int | None) -> solver.Solution | None:
    times = [total_time(p.phases(None, size), costs) for p in pair if isinstance(p, Pattern)]
    named = [replace(p, broadcasts=False) for p in PATTERNS.values()]
    built_in = costs.model == DEFAULT_MODEL and all(
        replace(p, broadcasts=False) in named for p in pair
    )
    return solver.solve(times[0], times[1], factor=built_in) if len(times) == 2 else None


def _curve(pattern: Pattern | Search, costs: Costs, grid: Grid, size: int | None) -> solver.Curve:
    if isinstance(pattern, Pattern):
        time = total_time(pattern.phases(grid, size), costs)
        return lambda words: value_at(f"the time of {pattern.name}", time, costs, grid, words)
    lines, on_row = list(sides(grid).values()), pattern.on_row
    if on_row is None:
        raise InputError(f"{pattern.name} is planned anew at each length. Compare it with sweep.")
    if max(lines) > MAX_SEARCH_PES:
        raise InputError(
            f"a crossover with {pattern.name} searches at every length that it tries, and is "
            f"limited to {MAX_SEARCH_PES:,} PEs a side. Choose a smaller grid."
        )
    reduce = solver.interpolated(
        lambda words: sum(on_row(costs, pes, words)["cycles"] for pes in lines)
    )
    if not pattern.broadcasts:
        return reduce
    broadcast = _curve(PATTERNS["broadcast"], costs, grid, None)
    return lambda words: reduce(words) + broadcast(words)


def _span(stretch: solver.Stretch) -> str:
    if stretch.first == stretch.last:
        return f"{stretch.first:,}"
    return f"{stretch.first:,} " + (
        "and up" if stretch.last == MAX_LENGTH else f"to {stretch.last:,}"
    )
