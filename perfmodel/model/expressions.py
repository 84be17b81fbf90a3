"""Users' sympy expressions: reading them from text, checking them and putting numbers in.

`sympify` and `lambdify` both run generated Python, so a user's input must never reach them. Text
is read from its syntax tree instead, and values come from a walk over the expression.
"""

import ast
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from waferfold.perfmodel.model.symbols import K
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError, quoted

Expr = Any  # sympy carries no type information
ExprLike = Any  # an expression, its text, or a number

MAX_EXPRESSION_CHARACTERS = 500
MAX_EXPONENT = 16

_UNREADABLE = (
    SyntaxError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


def _first_true(*pieces: tuple[Floats, Floats]) -> Floats:
    return np.select([np.asarray(when, bool) for _, when in pieces], [v for v, _ in pieces], np.nan)


_NUMPY: dict[Any, Callable[..., Any]] = {
    sympy.Add: lambda *terms: reduce(np.add, terms),
    sympy.Mul: lambda *factors: reduce(np.multiply, factors),
    sympy.Pow: np.power,
    sympy.Max: lambda *values: reduce(np.maximum, values),
    sympy.Min: lambda *values: reduce(np.minimum, values),
    sympy.log: np.log,
    sympy.exp: np.exp,
    sympy.Abs: np.abs,
    # A quotient that is whole on paper may be a hair off in floating point.
    sympy.floor: lambda value: np.floor(np.round(value, 9)),
    sympy.ceiling: lambda value: np.ceil(np.round(value, 9)),
    sympy.Piecewise: _first_true,
    sympy.functions.elementary.piecewise.ExprCondPair: lambda value, when: (value, when),
    sympy.Lt: np.less,
    sympy.Le: np.less_equal,
    sympy.Gt: np.greater,
    sympy.Ge: np.greater_equal,
}
FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "max": sympy.Max,
    "min": sympy.Min,
    "sqrt": sympy.sqrt,
    "log": sympy.log,
    "log2": lambda value: sympy.log(value, 2),
    "lg": lambda value: sympy.log(value, 2),
    "exp": sympy.exp,
    "abs": sympy.Abs,
    "floor": sympy.floor,
    "ceil": sympy.ceiling,
    "ceiling": sympy.ceiling,
    "piecewise": sympy.Piecewise,
}
_OPERATORS: dict[type, Callable[..., Expr]] = {
    ast.Add: lambda a, b: a + b,
    ast.Sub: lambda a, b: a - b,
    ast.Mult: lambda a, b: a * b,
    ast.Div: lambda a, b: a / b,
    ast.Pow: lambda a, b: a**b,
    ast.USub: lambda a: -a,
    ast.UAdd: lambda a: a,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
}


def as_expression(what: str, value: ExprLike, allowed: Sequence[Expr]) -> Expr:
    """Return `value` as a checked expression in the `allowed` symbols, matched by name."""
    known = {symbol.name: symbol for symbol in allowed}
    if "T_R" in known:
        known["K"] = K
    if isinstance(value, str):
        value = _parse(what, value, known)
    elif isinstance(value, numbers.Real) and not isinstance(value, sympy.Basic | bool):
        value = sympy.Number(value)
    if not isinstance(value, sympy.Expr):
        raise InputError(f"{what} must be arithmetic, in sympy or as text, not {quoted(value)}.")
    for part in sympy.preorder_traversal(value):
        if part.is_Symbol and part.name not in known:
            raise InputError(
                f"{what} uses {quoted(part.name)}. It may use {', '.join(known)}, and names of "
                "your own that you list in `symbols`, or with --symbol."
            )
        finite = part.is_number and part.is_Atom and part.is_real
        if not (part.is_Symbol or finite or part is sympy.true or type(part) in _NUMPY):
            raise InputError(
                f"{what} holds {quoted(str(part))}, which has no real value here. "
                f"Use + - * / ** and {', '.join(FUNCTIONS)}."
            )
    renamed = {old: known[old.name] for old in value.free_symbols if old != known[old.name]}
    return substitute(value, renamed)


def substitute(expression: Expr, values: Mapping[Expr, ExprLike]) -> Expr:
    """Substitute as xreplace does, but leave Max and Min as they are written.

    A huge power raises ValueError.
    """
    if expression in values:
        return sympy.sympify(values[expression], strict=True)
    parts = [substitute(part, values) for part in expression.args]
    if all(new is old for new, old in zip(parts, expression.args, strict=True)):
        return expression
    if expression.is_Pow and parts[1].is_Number and abs(parts[1]) > 256:
        raise ValueError
    return rebuilt(expression, parts)


def rebuilt(expression: Expr, parts: Sequence[Expr]) -> Expr:
    """Return the same function of other `parts`, without sympy's slow comparisons of them."""
    compares = isinstance(expression, sympy.Max | sympy.Min | sympy.Rel | sympy.Piecewise)
    if compares and not all(part.is_number for part in parts):
        return expression.func(*parts, evaluate=False)
    return expression.func(*parts)


def evaluate(expression: Expr, values: Mapping[Expr, ArrayLike]) -> Floats:
    """The expression's value, broadcast over arrays as NumPy does. Symbols match by name."""
    arrays = {str(symbol): np.asarray(value, np.float64) for symbol, value in values.items()}

    def walk(part: Expr) -> Any:
        if part.is_Symbol:
            return arrays[part.name]
        if part.is_Atom:
            return True if part is sympy.true else float(part)
        if part.is_Mul:  # divide last, so that whole quotients come out whole
            below = [f.base for f in part.args if f.is_Pow and f.exp == -1]
            above = [f for f in part.args if not (f.is_Pow and f.exp == -1)]
            if above and above[0].is_Rational:
                above[0], divisor = above[0].as_numer_denom()
                below.append(divisor)
            product = _NUMPY[sympy.Mul]
            return np.divide(product(1.0, *map(walk, above)), product(1.0, *map(walk, below)))
        return _NUMPY[type(part)](*map(walk, part.args))

    with np.errstate(all="ignore"):
        value = np.asarray(walk(expression), np.float64)
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    return value if value.shape == shape else np.full(shape, value)


def _parse(what: str, text: str, known: Mapping[str, Expr]) -> Expr:
    def build(node: ast.AST) -> Expr:
        match node:
            case ast.Constant(True):
                return sympy.true
            case ast.Constant(int() | float() as value) if 0 <= value < 1e30:
                return sympy.Number(value)
            case ast.Name(name):
                # sympy simplifies by a symbol's sign as it builds, and g, for one, may be 0.
                return known.get(name, sympy.Symbol(name, positive=True))
            case ast.UnaryOp(operator, operand):
                return _OPERATORS[type(operator)](build(operand))
            case ast.BinOp(left, ast.Pow(), right):
                return _power(build(left), build(right))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return _OPERATORS[type(operator)](build(left), build(right))
            case ast.Call(ast.Name(name), arguments, []) if name.lower() == "exp":
                return _power(sympy.E, *map(build, arguments))
            case ast.Call(ast.Name(name), arguments, []) if name.lower() == "piecewise":
                return sympy.Piecewise(*map(piece, arguments))
            case ast.Call(ast.Name(name), arguments, []):
                return FUNCTIONS[name.lower()](*map(build, arguments))
        raise ValueError

    def piece(node: ast.AST) -> tuple[Expr, Expr]:
        """Read a (value, condition) pair.

        `build` refuses tuples, because a tuple times a number could fill the memory.
        """
        match node:
            case ast.Tuple([value, when]):
                return build(value), build(when)
        raise ValueError

    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise InputError(f"{what} is longer than {MAX_EXPRESSION_CHARACTERS} characters.")
    try:
        return build(ast.parse(text.strip().replace("^", "**"), mode="eval").body)
    except _UNREADABLE:
        raise InputError(
            f"cannot read {what}, {quoted(text)}. Write arithmetic such as 'B*(P-1)/2', with "
            f"exponents up to {MAX_EXPONENT} and the functions {', '.join(FUNCTIONS)}."
        ) from None


def _power(base: Expr, exponent: Expr) -> Expr:
    """Return base**exponent, but refuse large numbers: sympy works out 9**9**9 digit by digit."""
    constants = [part for part in sympy.preorder_traversal(exponent) if part.is_number]
    if any(abs(constant) > MAX_EXPONENT for constant in constants):
        raise ValueError
    power = base**exponent
    if any(part.is_number and abs(part) > 10**60 for part in (power, *power.args)):
        raise ValueError
    if any(max(abs(r.p), r.q) > 10**60 for r in power.atoms(sympy.Rational)) or any(
        inner.exp.is_number and abs(inner.exp) > MAX_EXPONENT for inner in power.atoms(sympy.Pow)
    ):
        raise ValueError
    return power
