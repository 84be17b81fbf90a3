"""Patterns in the five-term model: five expressions in P and B each.

The expressions hold where the sizes divide evenly. For other sizes they are a smooth estimate, and
the terms can be counted on the tree itself.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sympy import Add, Dummy, Max, Rational, factor_terms, sqrt, srepr

from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.cost_model import (
    DEFAULT_MODEL,
    MACHINE_SYMBOLS,
    CostModel,
    machine_values,
)
from waferfold.perfmodel.model.expressions import (
    Expr,
    ExprLike,
    as_expression,
    evaluate,
    substitute,
)
from waferfold.perfmodel.model.own_symbols import SymbolsLike, declare, revalued
from waferfold.perfmodel.model.symbols import T_R, B, C, D, E, H, L, N, P, S, W, g, o
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError, choose, quoted

TERMS = {"depth": D, "distance": L, "energy": E, "contention": C, "links": N}
LAYOUTS = {
    "x-y": "The pattern runs on every row, then along the columns, and costs the sum of the two.",
    "snake": "One row of W*H PEs, laid back and forth over the grid.",
    "flood": "One pass reaches all W*H PEs, the farthest in W + H - 2 hops from a corner.",
    "rows-columns": "Every row works on B words, and every column on B/W. The terms cover both.",
    "columns-rows": "Every column works on B words, and every row on B/H. The terms cover both.",
    "column-rows": "The root's column moves B words, and every row B/H. The terms cover both.",
    "all-lines": "Every row works on B words, and every column too. The terms cover both.",
    "rows": "Every row works on B words by itself.",
}
_LINE_BY_LINE = ("x-y", "columns-rows", "column-rows", "all-lines", "rows")

Terms = Mapping[str, Expr]


@dataclass(frozen=True)
class Pattern:
    """A way to move B words over a row of P PEs, as the five terms that cost it.

    `formula` and `crossover` take one in place of a name. Each term is a sympy expression or its
    text, in `P`, `B` and, if the PEs work in sections, their size `S`.

    Parameters
    ----------
    name
        What reports call the pattern.
    depth
        The longest chain of dependent sends.
    distance
        The most hops on such a chain.
    energy
        The hops, summed over all words.
    contention
        The most words that one PE receives or sends.
    links
        The number of directed links in use.
    shape
        What the pattern does, in a few words.
    layout
        How it covers a rectangle: `"x-y"`, `"snake"`, `"flood"`, `"rows-columns"`,
        `"columns-rows"`, `"column-rows"`, `"all-lines"` or `"rows"`.
    collective
        The collective that the five terms describe.
    broadcasts
        Whether a broadcast from the corner follows, which makes a reduce an allreduce.
    exact
        Its cycles on a row under exact timing, without the launch, if you know them. This may also
        use the machine's `l`, `T_R`, `K` and `g`.
    exact_in_turns
        The same on a machine without full duplex, if that differs.
    symbols
        Symbols of your own that the expressions use: their names, or a dict of their values. A
        sympy symbol need not be listed. They stay symbols in `formula` and `crossover`.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.Pattern("relay", "P - 1", "P - 1", "B*(P - 1)", "B", "P - 1").time()
    (P - 1)*(2*T_R + 1) + Max(B, B + l*(P - 1))
    """

    name: str
    depth: ExprLike
    distance: ExprLike
    energy: ExprLike
    contention: ExprLike
    links: ExprLike
    _: KW_ONLY
    shape: str = ""
    layout: str = "x-y"
    collective: str = "reduce"
    broadcasts: bool = False
    exact: ExprLike | None = None
    exact_in_turns: ExprLike | None = None
    symbols: SymbolsLike = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"a pattern's name must be some text, not {quoted(self.name)}.")
        object.__setattr__(self, "layout", choose("layout", self.layout, LAYOUTS))
        times = [name for name in ("exact", "exact_in_turns") if getattr(self, name) is not None]
        values, own = declare(self.symbols, (getattr(self, name) for name in (*TERMS, *times)))
        object.__setattr__(self, "symbols", values)
        for name in (*TERMS, *times):
            allowed = P, B, S, *(MACHINE_SYMBOLS if name in times else ()), *own
            what = f"the {name} time" if name in times else f"the {name}"
            object.__setattr__(self, name, as_expression(what, getattr(self, name), allowed))

    def with_values(self, /, **values: float) -> "Pattern":
        """Return the same pattern, with values for symbols of your own.

        Parameters
        ----------
        **values
            Each symbol's value, by its name.
        """
        return replace(self, symbols=revalued(self.symbols, values, self.name))

    @property
    def has_groups(self) -> bool:
        """Whether any term uses the section size `S`."""
        return any(getattr(self, term).has(S) for term in TERMS)

    def terms(self, group_size: int | None = None) -> dict[str, Expr]:
        """Return the five expressions, by name.

        Parameters
        ----------
        group_size
            The value of `S`. The default is `sqrt(P)`.
        """
        size = sqrt(P) if group_size is None else group_size
        return {term: _substitute(f"the {term}", getattr(self, term), {S: size}) for term in TERMS}

    def time(self, model: CostModel = DEFAULT_MODEL, group_size: int | None = None) -> Expr:
        """Return the five-term cycles on a row, in `P`, `B` and the machine's symbols.

        Parameters
        ----------
        model
            The cost model whose `five_term` formula is used.
        group_size
            The value of `S`. The default is `sqrt(P)`.
        """
        return Add(*(_time(terms, model) for terms in self.phases(None, group_size).values()))

    def exact_time(
        self, grid: Grid | None, machine: Wafer | None = None, group_size: int | None = None
    ) -> Expr | None:
        """Return `exact` on a grid, with the launch, or None if the pattern states no such time.

        Parameters
        ----------
        grid
            The grid, or None for a row. On a rectangle the columns go first, and then the rows.
        machine
            The wafer, if its words do not take a cycle each, or it lacks full duplex.
        group_size
            The value of `S`. The default is `sqrt(P)`.
        """
        if (exact := self.exact) is None or self.broadcasts:
            return None
        if machine is not None:
            if not machine.full_duplex and self.exact_in_turns is not None:
                exact = self.exact_in_turns
            if machine.word_cycles != 1:
                exact = _substitute("the time", exact, {B: B * Rational(str(machine.word_cycles))})
        exact = _substitute("the time", exact, {S: group_size or sqrt(P)})
        if grid is None or grid.is_line:
            return o + exact
        if self.layout == "snake":
            return o + _substitute("the time", exact, {P: W * H})
        if self.layout not in _LINE_BY_LINE:
            return None
        in_rows = {P: W, B: B / H} if self.layout.startswith("column") else {P: W}
        columns, rows = (_substitute("the time", exact, at) for at in ({P: H}, in_rows))
        return o + rows if self.layout == "rows" else o + columns + g + rows

    def phases(self, grid: Grid | None, group_size: int | None = None) -> dict[str, Terms]:
        """Return the five terms of each phase, by the phase's name.

        Parameters
        ----------
        grid
            The grid, or None for a row. The terms are in `P` on a line, and in `W` and `H` on a
            rectangle.
        group_size
            The value of `S`. The default is `sqrt(P)`.
        """
        own = self._own_phases(grid, self.terms(group_size))
        return own | broadcast_phase(grid) if self.broadcasts else own

    def _own_phases(self, grid: Grid | None, terms: Terms) -> dict[str, Terms]:
        def over(pes: Expr, words: Expr = B) -> dict[str, Expr]:
            sizes = {P: pes, B: words}
            return {name: _substitute(f"the {name}", term, sizes) for name, term in terms.items()}

        if grid is None or grid.is_line:
            return {"row": terms}
        if self.layout == "x-y":
            return {"rows": over(W), "column": over(H)}
        if self.layout == "rows":
            return {"grid": _combined_terms((H, over(W)))}
        if self.layout == "all-lines":
            return {"grid": _combined_terms((H, over(W)), (W, over(H)))}
        if self.layout == "rows-columns":
            return {"grid": _combined_terms((H, over(W)), (W, over(H, B / W)))}
        if self.layout in ("columns-rows", "column-rows"):
            columns = W if self.layout == "columns-rows" else 1
            return {"grid": _combined_terms((columns, over(H)), (H, over(W, B / H)))}
        far = {"distance": over(W + H - 1)["distance"]} if self.layout == "flood" else {}
        return {"grid": over(W * H) | far}


def broadcast_phase(grid: Grid | None) -> dict[str, Terms]:
    """The phase that follows a reduce to make an allreduce."""
    (terms,) = BROADCAST.phases(grid).values()
    return {"broadcast": terms}


def total_time(phases: Mapping[str, Terms], machine: Wafer, model: CostModel) -> Expr:
    """Return the sum of the phases' cycles, with numbers for all the machine's symbols but T_R."""
    figures = {key: value for key, value in machine_values(machine).items() if key != T_R}
    times = (
        _substitute("the time", _time(terms, model, machine.word_cycles), figures)
        for terms in phases.values()
    )
    return Add(*(time.replace(Max, _pruned_max) for time in times))


def values_of(
    machine: Wafer, grid: Grid | None, own: Mapping[str, float | None]
) -> dict[str, float]:
    """Return the value of each symbol that has one, by its name, but for the length."""
    sizes = {P: grid.size, W: grid.width, H: grid.height} if grid else {}
    known = {str(symbol): value for symbol, value in (machine_values(machine) | sizes).items()}
    return known | {name: value for name, value in own.items() if value is not None}


def value_at(
    what: str, expression: Expr, known: Mapping[str, float], grid: Grid, words: ArrayLike
) -> Floats:
    """Evaluate a term or a time at the given sizes. It is 0 on one PE, which sends nothing."""
    if grid.size == 1:
        return np.zeros(np.shape(words))
    values = evaluate(expression, {**known, B: words})
    if not np.all(np.isfinite(values)):
        length = np.asarray(words)[~np.isfinite(values)][0]
        raise InputError(
            f"{what} has no finite value on a {grid} grid at a length of {length:,.0f}. "
            "Look for a division by zero, an overflow, or the root or log of a negative number."
        )
    return values


def _combined_terms(*parts: tuple[Expr, Terms]) -> Terms:
    """Return the terms of sets of lines that work one after another.

    Each part is a number of parallel lines, and the terms of one of those lines.
    """
    return {
        name: factor_terms(
            Add(*(terms[name] * (n if name in ("energy", "links") else 1) for n, terms in parts))
        )
        for name in TERMS
    }


def _time(terms: Terms, model: CostModel, word_cycles: float = 1) -> Expr:
    # N is factored so that it cancels against E in E / N.
    values = {TERMS[name]: term for name, term in terms.items()} | {B: B}
    values |= {words: Rational(str(word_cycles)) * values[words] for words in (B, C, E)}
    return _substitute("the time", model.five_term, values | {N: factor_terms(terms["links"])})


def _substitute(what: str, expression: Expr, values: Mapping[Expr, ExprLike]) -> Expr:
    """Substitute, and check the result. Two own symbols of one name become one."""
    try:
        changed = substitute(expression, values)
        return as_expression(what, changed, sorted(changed.free_symbols, key=srepr))
    except (ValueError, TypeError):
        raise InputError(
            f"{what} has no finite value. Look for a division by zero, such as links of 0, "
            "or a huge power."
        ) from None


def _pruned_max(*rivals: Expr) -> Expr:
    """Return a Max without the arguments that provably never win with 2 or more PEs a side."""
    signless = {s for rival in rivals for s in rival.free_symbols if not s.is_nonnegative}
    shift = {own: Dummy(nonnegative=True) for own in signless}
    shift |= {size: 2 + Dummy(nonnegative=True) for size in (P, W, H)}
    kept = list(rivals)
    for rival in rivals:
        if any(o != rival and (o - rival).xreplace(shift).is_nonnegative for o in kept):
            kept.remove(rival)
    return Max(*kept, evaluate=False)


# It is here, and not with the other built-in patterns, because any reduce may end with it.
BROADCAST = Pattern(
    "broadcast",
    depth=1,
    distance=P - 1,
    energy=B * (P - 1),
    contention=B,
    links=P - 1,
    shape="one multicast from the root",
    layout="flood",
    collective="broadcast",
)
