"""An exact formula at the sizes that were asked for: its value, its conditions and its report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sympy import sympify

from waferfold.perfmodel.formulas.exact import Exact
from waferfold.perfmodel.formulas.patterns import value_at
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.expressions import Expr, ExprLike, evaluate
from waferfold.perfmodel.model.printing import as_text, latex
from waferfold.support.report import number, plain

_SLACK = 1e-9  # a margin that is 0 on paper may be a hair below it
_SYMBOL = r"(?:\b\d+ )?\b(?:[A-Zb-z]|[A-Za-z]\w*_\w+)\b"  # not the word "a"
_MATHS = re.compile(rf"({_SYMBOL}(?: ?[-+*/] ?(?:{_SYMBOL}|\d+))*)")


@dataclass(frozen=True)
class NoFormula:
    """Stands for an `ExactTime` where there is none. `reason` is empty if none was expected."""

    reason: str
    conditions: dict[str, bool | None] = field(default_factory=dict)
    parameters: dict[str, float | None] = field(default_factory=dict)
    machine_values: dict[str, float] = field(default_factory=dict)
    expression = latex = value = holds = None

    def facts(self) -> list[tuple[str, str]]:
        return []

    def typeset(self) -> list[str]:
        return []

    def notes(self) -> list[str]:
        return [self.reason]


@dataclass(frozen=True)
class ExactTime:
    """`given` has the values that were given, by each symbol's name."""

    formula: Exact
    grid: Grid | None
    given: Mapping[str, float]
    remarks: tuple[str, ...]

    @cached_property
    def values(self) -> dict[str, float]:
        """The given values, and those of the parameters that follow from them."""
        values = dict(self.given)
        for symbol, value in self.formula.values.items():
            values[str(symbol)] = plain(float(evaluate(sympify(value, strict=True), values)))
        return values

    @cached_property
    def expression(self) -> Expr:
        return self.formula.expression

    @property
    def latex(self) -> str:
        meanings = (f"{latex(s)} = {latex(each)}" for s, each in self.formula.where.items())
        return r", \quad ".join([latex(self.formula.time), *meanings])

    @property
    def value(self) -> float | None:
        if not (self.grid and "B" in self.values and self._is_known(self.expression)):
            return None
        return float(
            value_at("the time", self.expression, self.values, self.grid, self.values["B"])
        )

    @cached_property
    def conditions(self) -> dict[str, bool | None]:
        return {each.text: self._is_met(each.margin) for each in self.formula.conditions}

    @property
    def holds(self) -> bool | None:
        if self.formula.is_estimate or False in self.conditions.values():
            return False
        return None if None in self.conditions.values() or self.value is None else True

    @property
    def parameters(self) -> dict[str, float | None]:
        return {str(symbol): self.values.get(str(symbol)) for symbol in self.formula.parameters}

    @property
    def machine_values(self) -> dict[str, float]:
        """The values that only exact timing uses."""
        used = {symbol.name for symbol in self.expression.free_symbols}
        return {name: self.values[name] for name in ("g", "o") if name in used}

    def facts(self) -> list[tuple[str, str]]:
        formula = self.formula
        rows = [("estimate" if formula.is_estimate else "exact", as_text(formula.time))]
        meanings = [f"{symbol} = {as_text(each)}" for symbol, each in formula.where.items()]
        for symbol, text in formula.parameters.items():
            value = self.parameters[str(symbol)]
            meanings.append(
                f"{symbol}: {text}" if value is None else f"{symbol} = {value:.6g}: {text}"
            )
        for label, lines in (("where", meanings), ("if", in_words(self.conditions))):
            rows += [("" if at else label, line) for at, line in enumerate(lines)]
        if self.value is not None:
            cycles = number(self.value) if self.holds else f"about {number(round(self.value))}"
            rows.append(("value", f"{cycles} cycles, modelled"))
        return rows

    def typeset(self) -> list[str]:
        formula, sign = self.formula, r"\approx" if self.holds is False else "="
        value = "" if self.value is None else f" {sign} {latex_number(self.value)}"
        relation = r"\approx" if formula.is_estimate else "="
        lines = [rf"\text{{exact}} &{relation} {latex(formula.time)}{value}"]
        lines += [f"{latex(symbol)} &= {latex(each)}" for symbol, each in formula.where.items()]
        for symbol, text in formula.parameters.items():
            known = self.parameters[str(symbol)]
            equals = "" if known is None else f"= {known:.6g}"
            meaning = formula.typeset.get(symbol) or _latex_sentence(text)
            lines.append(rf"{latex(symbol)} &{equals} \quad {meaning}")
        for text in in_words(self.conditions):
            lines.append(rf"&\quad {_latex_sentence(f'if {text}')}")
        return lines

    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.formula.is_estimate:
            notes.append(
                "The estimate follows the streams and counts the gap. Exact timing also depends on "
                "how they stall, so `plan` may differ, and most on short lines."
            )
        elif self.holds is False:
            notes.append("A condition of the exact formula fails, so `plan` may give another time.")
        unset = [name for name, value in self.parameters.items() if value is None]
        if unset and self.grid and "B" in self.values:
            notes.append(f"For a value, give {', '.join(unset)} as in --symbol {unset[0]}=4.")
        return notes

    def _is_known(self, expression: Expr) -> bool:
        return all(symbol.name in self.values for symbol in expression.free_symbols)

    def _is_met(self, margin: ExprLike) -> bool | None:
        margin = self.formula.written_out(margin)
        return bool(evaluate(margin, self.values) >= -_SLACK) if self._is_known(margin) else None


def in_words(conditions: Mapping[str, bool | None]) -> list[str]:
    """Return each condition's text, with a remark on those that are known to fail."""
    return [f"{text} (not so here)" if met is False else text for text, met in conditions.items()]


def latex_number(value: float) -> str:
    return number(round(value, 6)).replace(",", "{,}")


def _latex_sentence(text: str) -> str:
    """Set a sentence's words as text, and its symbols as mathematics."""
    return " ".join(
        re.sub(r"_(\w+)", r"_{\1}", part.replace("*", " ")) if at % 2 else rf"\text{{{part}}}"
        for at, part in enumerate(_MATHS.split(text))
        if part
    )
