"""Expressions as one would write them: with K in place of 2 T_R + 1, and logarithms to base 2."""

import re
from typing import Any

import sympy
from sympy.core.alphabets import greeks
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from waferfold.perfmodel.model.expressions import Expr, rebuilt, substitute
from waferfold.perfmodel.model.symbols import T_R, K
from waferfold.support.errors import InputError, quoted

# `symbols.K` is an expression in T_R. This symbol stands for it, where it must stay in one piece.
K_SYMBOL = sympy.Symbol("K", positive=True)
_LN_2 = sympy.log(2)
_GREEK = {*greeks} - {"omicron"}
_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")


class lg(sympy.Function):  # type: ignore[misc]
    """The logarithm to base 2, which sympy itself writes as a quotient."""

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        (inner,) = self.args
        text = printer.doprint(inner)
        text = rf"\log_2 {text}" if inner.is_Atom else rf"\log_2\left({text}\right)"
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


class _Text(StrPrinter):  # type: ignore[misc]
    def _print_Add(self, expr: Expr, order: str | None = None) -> str:
        return str(super()._print_Add(_plus_first(expr), order="none"))


class _Latex(LatexPrinter):  # type: ignore[misc]
    def _print_Add(self, expr: Expr, order: str | None = None) -> str:
        return str(super()._print_Add(_plus_first(expr), order="none"))


def _plus_first(total: Expr) -> Expr:
    """Return a sum that begins with no minus sign, if it need not."""
    terms = total.as_ordered_terms()
    first = next((term for term in terms if not term.could_extract_minus_sign()), terms[0])
    terms.remove(first)
    return sympy.Add(first, *terms, evaluate=False)


def in_k(expression: Expr) -> Expr:
    return substitute(expression, {T_R: (K_SYMBOL - 1) / 2})


def in_ramps(expression: Expr) -> Expr:
    return substitute(expression, {K_SYMBOL: K})


def with_lg(expression: Expr) -> Expr:
    """Return the expression with each log(x)/log(2) as lg(x)."""
    if not expression.has(_LN_2) or expression == _LN_2:
        return expression
    parts = [with_lg(part) for part in expression.args]
    if expression.is_Mul and any(p.is_Pow and p.base == _LN_2 and p.exp.is_negative for p in parts):
        logs = {each for each in expression.atoms(sympy.log) if each != _LN_2}
        in_base_2 = {each: lg(*each.args) * _LN_2 for each in logs}
        changed = sympy.Mul(*(substitute(part, in_base_2) for part in parts))
        if not changed.has(_LN_2):
            return changed
    return rebuilt(expression, parts)


def without_lg(expression: Expr) -> Expr:
    return substitute(expression, {e: sympy.log(*e.args, 2) for e in expression.atoms(lg)})


def as_text(expression: Expr) -> str:
    """Return an expression for a report, in the words that a `Pattern` takes."""
    names = {"Max": "max", "Min": "min", "ceiling": "ceil", "Abs": "abs", "Piecewise": "piecewise"}
    return re.sub(
        r"\w+(?=\()", lambda name: names.get(name[0], name[0]), _Text().doprint(_tidy(expression))
    )


def latex(expression: Expr) -> str:
    r"""Typeset a sympy expression as one would type it: with K, and `\log_2 P`.

    Parameters
    ----------
    expression
        Any expression, such as one that you have worked out from a `Formula`.

    Returns
    -------
    str
        Its LaTeX, with no dollar signs.

    Examples
    --------
    >>> import waferfold as wf
    >>> print(wf.latex(wf.formula("tree").phases[0].terms["depth"] * wf.symbols.K))
    K \log_2 P
    """
    if not isinstance(expression, sympy.Basic):
        raise InputError(f"latex takes a sympy expression, not {quoted(expression)}.")
    tidy = _tidy(expression)
    names = {symbol: _latex_name(symbol.name) for symbol in tidy.atoms(sympy.Symbol)}
    return str(_Latex({"symbol_names": names, "ln_notation": True}).doprint(tidy))


def _tidy(expression: Expr) -> Expr:
    """A ramp that is not part of a K, as in a user's `B + T_R`, stays as it was written."""
    in_ks = in_k(expression)
    is_simpler = sympy.count_ops(in_ks) <= sympy.count_ops(expression)
    return with_lg(in_ks if is_simpler else expression)


def _latex_name(name: str) -> str:
    """Set a word upright, as sympy would not, and `tau` as its letter."""
    first, *index = (
        part if len(part) == 1 or part.isdigit() else _latex_word(part) for part in name.split("_")
    )
    return f"{first}_{{{','.join(index)}}}" if index else first


def _latex_word(word: str) -> str:
    return rf"\{word}" if word in _GREEK or word in _CAPITALS else rf"\mathrm{{{word}}}"
