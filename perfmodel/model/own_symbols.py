"""A user's own symbols in a `CostModel` or a `Pattern`: their names, and any values."""

import keyword
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import sympy

from waferfold.perfmodel.model import symbols
from waferfold.perfmodel.model.expressions import FUNCTIONS, Expr, ExprLike
from waferfold.support.errors import InputError, quoted

# Each name with its value, or None. It is a tuple so that what holds it can be hashed.
OwnSymbols = tuple[tuple[str, float | None], ...]
SymbolsLike = Any  # a name, some names, or a mapping from names to values

MAX_VALUE = 1e9
_TAKEN = {name for name, each in vars(symbols).items() if isinstance(each, sympy.Expr)}


def read_symbols(given: SymbolsLike) -> dict[str, float | None]:
    """Return the value of each name, or None where it has none."""
    if given is None:
        return {}
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    elif isinstance(given, sympy.Symbol):
        given = [given]
    elif isinstance(given, Mapping):
        given = given.items()
    elif not isinstance(given, Iterable):
        raise InputError(f"symbols must be names, or a dict of values, not {quoted(given)}.")
    pairs = (each if isinstance(each, tuple) and len(each) == 2 else (each, None) for each in given)
    return {str(name): _value(str(name), value) for name, value in pairs}


def declare(given: SymbolsLike, formulas: Iterable[ExprLike]) -> tuple[OwnSymbols, list[Expr]]:
    """Return the own symbols of some formulas, as names with values and as sympy symbols.

    A name in text must be `given`, so that a slip of the keys is caught. A sympy symbol was made on
    purpose, and is kept as it is, so that its maker can substitute for it.
    """
    made = {
        symbol.name: symbol
        for formula in formulas
        if isinstance(formula, sympy.Expr)
        for symbol in formula.atoms(sympy.Symbol)
        if symbol.name not in _TAKEN
    }
    values = dict.fromkeys(made) | read_symbols(given)
    for name in values:
        if name in _TAKEN or name.lower() in FUNCTIONS or keyword.iskeyword(name):
            raise InputError(f"the name {name} is taken. Give your symbol another.")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,19}(_[A-Za-z0-9]{1,20})?", name):
            raise InputError(
                f"{quoted(name)} cannot name a symbol. Write letters and digits, with at most one "
                "underscore, such as tau or t_turn."
            )
    kept = {name: each for name, each in made.items() if type(each) is sympy.Symbol}
    return tuple(sorted(values.items())), [kept.get(name, sympy.Symbol(name)) for name in values]


def revalued(own: OwnSymbols, values: Mapping[str, float], whose: str) -> dict[str, float | None]:
    """Return the symbols with new values, each of which must be for one of them."""
    check_known(values, dict(own), whose)
    return dict(own) | dict(values)


def check_known(given: Iterable[str], known: Iterable[str], whose: str) -> None:
    names = sorted(known)
    for name in given:
        if name not in names:
            has = f"It has {', '.join(names)}." if names else "It has none that takes a value."
            raise InputError(f"{whose} has no symbol {quoted(name)}. {has}")


def joined(*owners: OwnSymbols) -> dict[str, float | None]:
    """Return the symbols of several owners, among whom one name means one thing."""
    values: dict[str, float | None] = {}
    for name, value in (pair for own in owners for pair in own):
        if values.get(name) is None:
            values[name] = value
        elif value not in (None, values[name]):
            raise InputError(f"{name} is both {values[name]} and {value}. Give it one value.")
    return values


def _value(name: str, value: Any) -> float | None:
    if value is None:
        return None
    number = math.nan
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            number = float(value)
    if not 0 <= number <= MAX_VALUE:
        raise InputError(
            f"the value of {quoted(name)} must be a number from 0 to {MAX_VALUE:,.0f}, "
            f"not {quoted(value)}."
        )
    return int(number) if number.is_integer() else number
