"""What `formula` returns."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from waferfold.api.formula.exact_result import ExactTime, NoFormula, latex_number
from waferfold.api.formula.subjects import (
    BROADCAST_NOTE,
    EXACT_ONLY,
    MODEL_NOTE,
    Numbers,
    Search,
    collective_of,
    describe,
    is_uneven,
)
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.perfmodel.formulas.move_patterns import MOVE_PATTERNS
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.formulas.patterns import LAYOUTS, TERMS, Pattern, Terms
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.expressions import Expr
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.perfmodel.model.printing import as_text, latex
from waferfold.support.report import Block, Facts, Report, Reportable, Table, number, plain

_IN_PIECES = [
    pattern
    for name, pattern in PATTERNS.items()
    if name in ("folded-ring", "phases") or COLLECTIVES[pattern.collective].in_pieces
]


@dataclass(frozen=True)
class Phase:
    """The whole of a pattern, the rows or the column of X-Y, or the broadcast after a reduce.

    `terms` are expressions and `values` their numbers, with the `cycles`. `counted` is from the
    actual tree, where the expressions do not hold.
    """

    name: str
    terms: Terms = field(default_factory=dict)
    values: Numbers = field(default_factory=dict)
    counted: FiveTerms | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "terms": {name: str(term) for name, term in self.terms.items()} or None,
            "five_term": _plain(self.values) or None,
            "counted": _plain(asdict(self.counted)) if self.counted else None,
        }


@dataclass(frozen=True, repr=False)
class Formula(Reportable):
    """A pattern's exact time, its five terms and their time, as expressions and as numbers.

    Jupyter typesets it. All its times are modelled.

    Attributes
    ----------
    pattern
        The `Pattern`, or the search (such as `autogen`), that was costed.
    machine, grid, length, group_size, root
        What it was costed for. `length` is in words. All but `machine` are None if not given.
    expression
        The five-term time in cycles, as a sympy expression. It is None for a search.
    phases
        The parts that run in turn. Each has a `name`, its `terms` and their `values`.
    value
        The five-term time in cycles. It is None unless both a grid and a length were given.

    Examples
    --------
    >>> import waferfold as wf
    >>> found = wf.formula("star", 16, 8)
    >>> found.phases[0].terms["contention"], found.value
    (B*(P - 1), 125.0)
    """

    pattern: Pattern | Search
    machine: Wafer
    grid: Grid | None
    length: int | None
    group_size: int | None
    expression: Expr | None
    phases: tuple[Phase, ...]
    value: float | None
    root: Point | None
    _own: Mapping[str, float | None] = field(compare=False)
    _find_exact: Callable[[], ExactTime | NoFormula] = field(compare=False)

    @property
    def name(self) -> str:
        """The name of the pattern."""
        return self.pattern.name

    @property
    def collective(self) -> str:
        """The collective that the pattern does."""
        return collective_of(self.pattern)

    @property
    def latex(self) -> str:
        """The five-term time in LaTeX. For a search, the minimum that it finds on a row.

        For what has only an exact formula, such as a floor, it is that.
        """
        if isinstance(self.pattern, Search):
            return self.pattern.latex or self.exact_latex or ""
        return latex(self.expression)

    @property
    def counted_cycles(self) -> float | None:
        """The five-term cycles of the actual tree, where the formulas do not hold."""
        if not any(phase.counted for phase in self.phases):
            return None
        return sum(p.counted.cycles if p.counted else p.values["cycles"] for p in self.phases)

    @cached_property
    def _exact(self) -> ExactTime | NoFormula:
        return self._find_exact()

    @property
    def exact_expression(self) -> Expr | None:
        """The time under exact timing, with the gap and the launch, or None if it has no formula.

        It equals a plan's modelled cycles where `exact_conditions` hold, unless it is an estimate.
        """
        return self._exact.expression

    @property
    def exact_latex(self) -> str | None:
        """`exact_expression` in LaTeX."""
        return self._exact.latex

    @property
    def exact_value(self) -> float | None:
        """The cycles of `exact_expression`, or None if it or the value of a symbol is missing."""
        return self._exact.value

    @property
    def exact_conditions(self) -> dict[str, bool | None]:
        """What `exact_expression` needs, each with whether it holds, or None without the sizes."""
        return self._exact.conditions

    @property
    def exact_holds(self) -> bool | None:
        """Whether `exact_value` is sure to be the modelled time. It is None without the sizes.

        It is False if a condition fails, or if the formula is only an estimate.
        """
        return self._exact.holds

    @property
    def exact_parameters(self) -> dict[str, float | None]:
        """The value of each further symbol of `exact_expression`, such as `k` for the chunks."""
        return self._exact.parameters

    @property
    def _has_terms(self) -> bool:
        return self.name not in EXACT_ONLY or bool(self.phases) or isinstance(self.pattern, Pattern)

    def typeset(self) -> str:
        """Return the terms, the times and their values, as a LaTeX `aligned` block."""
        lines = []
        for phase in self.phases:
            index = rf"_{{\text{{{phase.name}}}}}" if len(self.phases) > 1 else ""
            for name, symbol in TERMS.items():
                sides = [latex(phase.terms[name])] if phase.terms else []
                sides += [latex_number(phase.values[name])] if name in phase.values else []
                lines += [f"{symbol}{index} &= {' = '.join(sides)}"] if sides else []
        if isinstance(self.pattern, Pattern) or self.pattern.latex:
            label = "a row" if isinstance(self.pattern, Search) else "time"
            lines.append(rf"\text{{{label}}} &= {self.latex}")
        for label, cycles in (("value", self.value), ("counted", self.counted_cycles)):
            if cycles is not None:
                unit = r"\text{ cycles (modelled, five-term)}"
                lines.append(rf"\text{{{label}}} &= {latex_number(cycles)} {unit}")
        lines += self._exact.typeset() or [r"&\text{no closed form}"] * (not lines)
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def report(self) -> Report:
        """Return the terms and the times, as a report for people."""
        time = "no closed form" if self.expression is None else as_text(self.expression)
        facts = [("five-term", time)] if self._has_terms else []
        if self.value is not None:
            facts.append(("value", f"{number(self.value)} cycles, modelled"))
        if self.counted_cycles is not None:
            facts.append(("counted", f"{number(self.counted_cycles)} cycles, modelled"))
        more = {**self._exact.machine_values, **self._own}
        at = [("at", describe(self.machine, self.grid, self.length, self.group_size, more))]
        if self.root:
            at.append(("root", ",".join(map(str, self.root))))
        if self.machine.timing_note:
            at.append(("machine", self.machine.timing_note))
        tables = [_table(phase, len(self.phases) > 1) for phase in self.phases]
        shape = self.pattern.shape or "your own pattern"
        shape += ", then a broadcast" if self.pattern.broadcasts else ""
        blocks = [Facts(rows) for rows in (facts, self._exact.facts(), at) if rows]
        return Report(f"{self.name}: {shape}", [*tables, *blocks, " ".join(self.notes())])

    def notes(self) -> list[str]:
        """Return sentences on what the numbers mean, and where they do not hold."""
        pattern, grid = self.pattern, self.grid
        notes = [pattern.note] if isinstance(pattern, Search) else []
        if grid and not grid.is_line:
            notes.append(
                pattern.rectangle_note if isinstance(pattern, Search) else LAYOUTS[pattern.layout]
            )
        if pattern.broadcasts:
            notes.append(BROADCAST_NOTE)
        if grid and self.length and pattern in _IN_PIECES and self.length % grid.size:
            notes.append("The PEs do not divide the length, so the formulas are an estimate.")
        if grid and pattern == PATTERNS["folded-ring"] and {2, 3} & {grid.width, grid.height}:
            notes.append("On each side of 2 or 3 PEs, the actual distance is one hop more.")
        if grid and grid.size == 1:
            notes.append("One PE sends nothing and costs 0; the formulas are for two or more.")
        if grid and is_uneven(pattern, grid, self.group_size):
            counted = " The counted figures are those of the actual tree." if self.length else ""
            why = "a whole S that divides P, with 1 < S < P"
            why = (
                why
                if isinstance(pattern, Pattern) and pattern.has_groups
                else "a power of two for P"
            )
            notes.append(f"The five terms need {why}, so here they are an estimate.{counted}")
        if not (grid and self.length):
            notes.append("Give both a grid and a length for a value.")
        if missing := [name for name, value in self._own.items() if value is None]:
            notes.append(
                f"What depends on {' or '.join(missing)} has no number until you give a value."
            )
        notes += self._exact.notes()
        if pattern == MOVE_PATTERNS["all-to-all"]:
            notes.append(
                "These are for a power of two for P, and a queue for each halving and one more. "
                "`plan` tries other cuts too, within the chip's queues."
            )
        if pattern == PATTERNS["phases"]:
            notes.append("These are the phases for a long vector. `plan` tries others too.")
        return list(filter(None, [*notes, MODEL_NOTE * self._has_terms]))

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        # With several phases there is no single set of terms, so they appear only under `phases`.
        whole = (self.phases[0] if len(self.phases) == 1 else Phase("")).to_dict()
        if self.counted_cycles is not None:
            whole["counted"] = {**(whole["counted"] or {}), "cycles": plain(self.counted_cycles)}
        return {
            "name": self.name,
            "collective": self.collective,
            "root": list(self.root) if self.root else None,
            "machine": self.machine.name,
            "grid": [self.grid.width, self.grid.height] if self.grid else None,
            "length": self.length,
            "group_size": self.group_size,
            "expression": None if self.expression is None else str(self.expression),
            "latex": self.latex,
            "value": None if self.value is None else plain(self.value),
            "exact_expression": None
            if self.exact_expression is None
            else str(self.exact_expression),
            "exact_value": None if self.exact_value is None else plain(self.exact_value),
            "exact_latex": self.exact_latex,
            "exact_conditions": self.exact_conditions,
            "exact_holds": self.exact_holds,
            "exact_parameters": self.exact_parameters,
            "symbols": dict(self._own),
            **whole,
            "phases": [{"name": phase.name, **phase.to_dict()} for phase in self.phases],
            "basis": "modelled",
            "notes": self.notes(),
        }

    def _repr_html_(self) -> None:
        """Jupyter prefers HTML to LaTeX, so offer none."""

    def _repr_latex_(self) -> str:
        return f"$${self.typeset()}$$"


def _table(phase: Phase, labelled: bool) -> Block:
    if not phase.terms and "depth" not in phase.values:
        return ""
    columns = {phase.name if labelled else "term": [f"{n} {symbol}" for n, symbol in TERMS.items()]}
    if phase.terms:
        columns["formula"] = [as_text(phase.terms[name]) for name in TERMS]
    align = "l" * len(columns)
    counts = asdict(phase.counted) if phase.counted else {}
    for heading, values in (("value", phase.values), ("counted", counts)):
        if values:
            columns[heading] = [number(round(values[name], 6)) for name in TERMS]
    return Table(
        list(columns), list(zip(*columns.values(), strict=True)), align.ljust(len(columns), "r")
    )


def _plain(values: Numbers) -> dict[str, float]:
    return {name: plain(value) for name, value in values.items()}
