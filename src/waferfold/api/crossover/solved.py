"""A crossover as a formula: the length at which two times meet, in their other symbols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy

from waferfold.api.formula.exact import exact_time, is_built_in, needs_rectangle
from waferfold.api.formula.exact_result import ExactTime, NoFormula
from waferfold.api.formula.subjects import FLOOR, Given, Search
from waferfold.perfmodel.formulas.exact import Regime
from waferfold.perfmodel.formulas.patterns import Pattern
from waferfold.perfmodel.formulas.solving import Case, Solution, solve
from waferfold.perfmodel.model.cost_model import DEFAULT_MODEL
from waferfold.perfmodel.model.expressions import Expr, rebuilt, substitute
from waferfold.perfmodel.model.printing import as_text, latex
from waferfold.perfmodel.model.symbols import B, H, P, W
from waferfold.support.report import Facts

FEWEST_PES = 3  # on a shorter line, most algorithms are one and the same
_MOST_OPERATIONS = 60  # in an expression of a user's that is still quick to factor
_LEVELS = (
    "J counts the tree's levels at which a step takes longer than the hops. It is whichever whole "
    "number meets its case's conditions."
)
_UNROUNDED = "Rounding to whole cycles is left out."


@dataclass(frozen=True)
class Solved:
    """`solution` is None if there is no closed form. `conditions` are those of the two formulas."""

    names: tuple[str, str]
    solution: Solution | None = None
    conditions: Mapping[str, bool | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unknowns: frozenset[Expr] = frozenset()  # symbols that only a case's own conditions fix

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.solution.cases if self.solution else ()

    @property
    def expression(self) -> Expr | None:
        """The length. If there are several cases, the first whose condition holds applies."""
        pieces = [(c.length, c.condition) for c in self.cases if not c.length.has(*self.unknowns)]
        if not pieces:
            return None
        return (
            pieces[0][0] if pieces[0][1] is sympy.true else sympy.Piecewise(*pieces, evaluate=False)
        )

    @property
    def latex(self) -> str | None:
        if not self.cases:
            return None
        if self.cases[0].condition is sympy.true and not self.cases[1:]:
            return latex(self.cases[0].length)
        rows = (
            rf"{latex(case.length)} & \text{{if }} " + r",\ ".join(map(latex, _needs(case)))
            if _needs(case)
            else latex(case.length)
            for case in self.cases
        )
        return r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"

    @property
    def verdict(self) -> str:
        solution, (first, second) = self.solution, self.names
        if solution is None:
            return "there is no closed form for a crossing."
        if solution.cases:
            return "their modelled times meet at this B."
        if solution.lead is not None:
            who = f"{self._winner(solution.lead)} wins" if solution.lead else "they tie"
            return f"{who} at every length (modelled)."
        if solution.gap is not None:
            more = as_text(solution.gap)
            return f"they never cross: {first} takes {more} cycles more than {second}."
        return "they never cross."

    def facts(self) -> list[Facts]:
        return [self._facts(case) for case in self.cases]

    def case_keys(self) -> list[dict[str, Any]]:
        return [
            {
                "length": str(case.length),
                "condition": str(case.condition),
                "winner_above": self._winner(case.lead_above),
            }
            for case in self.cases
        ]

    def _winner(self, lead: int | None) -> str | None:
        return self.names[lead > 0] if lead else None

    def _facts(self, case: Case) -> Facts:
        needs = [("" if at else "if", as_text(need)) for at, need in enumerate(_needs(case))]
        # A slope whose sign is open is shown the way round that has no minus in front.
        turned = case.lead_above is None and case.slope.could_extract_minus_sign()
        lead, slope = (-1, -case.slope) if turned else (case.lead_above or 1, case.slope)
        wins = f"{self._winner(-lead)} below, {self._winner(lead)} above"
        unless = "" if case.lead_above else f", if {as_text(slope)} > 0; else the reverse"
        return Facts([("B", as_text(case.length)), *needs, ("winner", wins + unless)])


def solve_five_terms(pair: Sequence[Pattern], given: Given) -> Solution | None:
    times = [given.time(each.phases(given.grid, given.group_size)) for each in pair]
    one, other = ([(_with_numbers(time, given, given.values), ())] for time in times)
    return solve(one, other, factor=_is_quick(pair, given), above=FEWEST_PES - 1)


def exact_times(pair: Sequence[Pattern | Search], given: Given) -> list[ExactTime | NoFormula]:
    """Without a grid they are for a row, unless one of them needs a rectangle."""
    is_line = not any(map(needs_rectangle, pair))
    return [exact_time(each, given, is_line=is_line) for each in pair]


def solve_exactly(
    names: tuple[str, str], pair: Sequence[Pattern | Search], given: Given
) -> Solved | None:
    """Solve two exact formulas for the length. Return None unless both sides have one."""
    if any(isinstance(each, Search) and each.name == FLOOR for each in pair):
        return Solved(
            names, notes=("No algorithm is ever below its floor, though it may meet it.",)
        )
    found = exact_times(pair, given)
    times = [each for each in found if isinstance(each, ExactTime)]
    if len(times) < 2:
        reasons = [each.reason for each in found if isinstance(each, NoFormula) and each.reason]
        return Solved(names, notes=tuple(dict.fromkeys(reasons))) if reasons else None
    rounded = [_regimes(each, given) for each in times]
    one, other = ([(_unrounded(time), needs) for time, needs in side] for side in rounded)
    conditions = {text: is_met for each in times for text, is_met in each.conditions.items()}
    notes = [_UNROUNDED] * ([one, other] != rounded)
    for name, each in zip(names, times, strict=True):
        notes += [f"The formula of {name} is only an estimate."] * each.formula.is_estimate
        notes += each.remarks
        notes += [f"{symbol} counts {text}." for symbol, text in each.formula.parameters.items()]
    fewest = _fewest_pes(times)
    if given.grid is None:
        sides = "W and H are" if any(map(needs_rectangle, pair)) else "P is"
        conditions[f"{sides} at least {fewest}"] = None
    unknowns = frozenset(s for each in times if each.formula.regimes for s in each.formula.where)
    least = {str(s): 1 for each in times for s in (*each.formula.parameters, *unknowns)}
    least |= {"k": 2} if "k" in least else {}
    solution = solve(one, other, factor=_is_quick(pair, given), above=fewest - 1, least=least)
    if solution and any(case.length.has(*unknowns) for case in solution.cases):
        notes.append(_LEVELS)
    return Solved(names, solution, conditions, tuple(dict.fromkeys(notes)), unknowns)


def _fewest_pes(times: Sequence[ExactTime]) -> int:
    """Return the shortest line to solve for, as the conditions have it."""
    margins = (each.margin for time in times for each in time.formula.conditions)
    asked = [int(P - margin) for margin in margins if (P - margin).is_Integer]
    in_sections = any(each.expression.has(*map(sympy.sqrt, (P, W, H))) for each in times)
    return max([FEWEST_PES**2 if in_sections else FEWEST_PES, *asked])


def _regimes(time: ExactTime, given: Given) -> list[Regime]:
    def bound(expression: Expr) -> Expr:
        return _with_numbers(expression, given, time.values)

    regimes = time.formula.regimes or ((time.expression, ()),)
    return [(bound(each), tuple(map(bound, needs))) for each, needs in regimes]


def _with_numbers(expression: Expr, given: Given, values: Mapping[str, float]) -> Expr:
    """Put in the values that came with the request, and on a grid all that there are."""
    names = values if given.grid else given.chosen.keys() & values
    known = (symbol for symbol in expression.free_symbols if symbol.name in names)
    return substitute(expression, {s: sympy.Rational(str(values[s.name])) for s in known})


def _unrounded(time: Expr) -> Expr:
    if time == B or not time.has(B):
        return time
    parts = [_unrounded(part) for part in time.args]
    return parts[0] if isinstance(time, sympy.ceiling | sympy.floor) else rebuilt(time, parts)


def _is_quick(pair: Sequence[Pattern | Search], given: Given) -> bool:
    """Whether the times are sure to factor quickly: a user's must be small, with no high power."""
    model = given.model
    own = (
        [] if model == DEFAULT_MODEL else [model.five_term, model.message, model.step, model.launch]
    )
    for each in pair:
        if isinstance(each, Pattern) and not is_built_in(each):
            own += [*each.terms().values(), *filter(None, (each.exact, each.exact_in_turns))]
    powers = {power.exp for each in own for power in each.atoms(sympy.Pow)}
    is_small = sum(map(sympy.count_ops, own)) <= _MOST_OPERATIONS
    return (
        is_small
        and powers <= {-1, 2, sympy.S.Half, -sympy.S.Half}
        and not any(e.has(sympy.Piecewise) for e in own)
    )


def _needs(case: Case) -> list[Expr]:
    return (
        [] if case.condition is sympy.true else sorted(sympy.And.make_args(case.condition), key=str)
    )
