import random
from pathlib import Path

import numpy as np
import pytest
import sympy

from waferfold import CostModel, InputError, load_machine
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.expressions import as_expression, evaluate
from waferfold.perfmodel.model.symbols import T_R, B, P, g


def read(value):
    return as_expression("the cost", value, (P, B, T_R, g))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (" B*(P-1)/2 ", B * (P - 1) / 2),
        ("2*P^2 + 1", 2 * P**2 + 1),
        ("-B + K", -B + 2 * T_R + 1),
        ("MAX(B, lg(P))", sympy.Max(B, sympy.log(P, 2))),
        ("ceil(sqrt(P))", sympy.ceiling(sympy.sqrt(P))),
        ("piecewise((1, B < 8), (P, True))", sympy.Piecewise((1, B < 8), (P, True))),
        (3, 3),
        (sympy.Symbol("B") + sympy.Symbol("K"), B + 2 * T_R + 1),
    ],
)
def test_reading(value, expected):
    assert read(value) == expected


@pytest.mark.parametrize(
    "text",
    [
        "open('ran', 'w')",
        "__import__('pathlib').Path('ran').touch()",
        "max(\"open('ran', 'w')\", 1)",  # sympy's functions would evaluate a string
        "(lambda: open('ran', 'w'))()",
        "[open('ran', 'w') for B in (1,)]",
        "B.__class__",
    ],
)
def test_code_is_never_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot read the cost"):
        read(text)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "9^9^9^9",
        "(" * 12 + "9" + "**16)" * 12,
        "(" * 12 + "9.5" + "**16)" * 12,
        "(" * 12 + "(9*B)" + "**16)" * 12,
        "(" * 12 + "(1 + sqrt(2))" + "**16)" * 12,
        "floor(exp(exp(exp(16))))",
        "2**(B + 10**16)",
        "(B,)*10**16",
    ],
)
def test_huge_values_are_refused_before_they_are_worked_out(text):
    with pytest.raises(InputError, match="exponents up to 16"):
        read(text)


@pytest.mark.parametrize(
    "value",
    [
        *("", "B +", "2B", "B % 2", "B < 2", "True", "B, P", "sin(B)", "max()", "exp()", "B\0"),
        *("1/0", "1.0/0.0", "sqrt(-1)", "log(0)", "1e999", "piecewise(B)", "B+" * 300 + "B"),
        *(None, True, [B], float("nan"), float("inf"), sympy.sin(B)),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_not_a_real_expression_is_refused(value):
    with pytest.raises(InputError, match="the cost"):
        read(value)


def test_an_unknown_symbol_is_named():
    with pytest.raises(InputError, match=r"uses 'Q'\. It may use P, B"):
        read("B + Q")


def test_a_symbol_that_may_be_zero_is_not_taken_as_positive():
    assert evaluate(read("piecewise((7, g > 0), (3, True))"), {g: [0, 1]}).tolist() == [3, 7]


def random_text(rng, depth):
    if not depth:
        return rng.choice(["P", "B", "2", "7", "(3/4)"])
    form = rng.choice(
        [
            *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({}**2 - {})"),
            *("max({}, {})", "min({}, {})", "(floor({}) + ceil({}))"),
        ]
    )
    return form.format(random_text(rng, depth - 1), random_text(rng, depth - 1))


@pytest.mark.parametrize(
    "text",
    [
        *(random_text(random.Random(seed), 2) for seed in range(30)),
        "B*lg(P) + sqrt(P)*exp(-B/9)",
        "ceil(lg(P)) + floor(log(B, 3))",
        "piecewise((B, P <= 8), (2*B, P >= 100), (B/P, True))",
    ],
)
def test_evaluate_agrees_with_sympy(text):
    expression, points = read(text), [(1, 1), (8, 243), (49, 3), (536_870_912, 10)]
    expected = [float(expression.subs({P: p, B: b})) for p, b in points]
    pes, words = zip(*points, strict=True)
    assert evaluate(expression, {P: pes, B: words}) == pytest.approx(expected, rel=1e-9)


def test_whole_quotients_come_out_whole():
    assert evaluate(B / P, {B: 49, P: 49}) == evaluate(B / 49, {B: 49}) == 1


def test_a_constant_is_broadcast():
    assert evaluate(read(5), {P: np.ones((2, 1)), B: np.ones(3)}).tolist() == [[5, 5, 5]] * 2


def test_the_usual_models_direct_costs_are_those_of_its_expressions():
    machine, words, hops = load_machine("wse3"), np.array([[1], [50]]), np.arange(1, 4)
    direct, evaluated = Costs(machine), Costs(machine, CostModel())
    assert direct.launch == evaluated.launch
    assert np.array_equal(direct.latency(words, hops), evaluated.latency(words, hops))
    assert np.array_equal(direct.step(words), evaluated.step(words))
