"""A user's own symbols stay symbols in formulas, and take values for a plan."""

import json
import random
from pathlib import Path

import pytest
import sympy

import waferfold as wf
from waferfold.perfmodel.model.expressions import as_expression
from waferfold.perfmodel.model.printing import as_text
from waferfold.perfmodel.model.symbols import T_R, B, K, P, g, l

TAU = sympy.Symbol("tau")
TURNS = wf.CostModel(step="B + g + tau", symbols="tau")
TERMS = "--depth P/q --distance P-1 --energy B*(P-1) --contention q*B --links P-1"


def cycles(algorithm, grid, length, model, collective="reduce"):
    return wf.plan(collective, grid, length, algorithm=algorithm, cost_model=model).cycles


def test_a_value_for_a_turn_plans_as_a_longer_gap_does():
    longer = wf.load_machine("wse2", gap_cycles=49)
    own = wf.plan("reduce", 40, 16, cost_model=TURNS.with_values(tau=10))
    assert own.cycles == wf.plan("reduce", 40, 16, machine=longer).cycles
    assert own.cycles > wf.plan("reduce", 40, 16).cycles


@pytest.mark.parametrize(
    "call",
    [
        lambda model: wf.plan("reduce", 8, 4, cost_model=model),
        lambda model: wf.sweep("reduce", 8, 4, cost_model=model),
    ],
)
def test_a_missing_value_is_named(call):
    with pytest.raises(wf.InputError, match=r"no value for tau\. .*with_values\(tau=1\)"):
        call(TURNS)


def test_a_saved_plan_opens_with_its_symbols(cli):
    plan = wf.plan("reduce", 12, 16, cost_model=TURNS.with_values(tau=2.5))
    plan.save("plan.json")
    again = wf.load_plan("plan.json")
    assert (again.cycles, again.cost_model) == (plan.cycles, plan.cost_model)
    assert cli("check plan.json").status == 0
    saved = plan.to_dict()
    assert saved["cost_model"]["symbols"] == {"tau": 2.5}
    saved["cost_model"]["symbols"]["tau"] = None
    Path("plan.json").write_text(json.dumps(saved))
    cli("check plan.json").refused("no value for tau")


def test_a_sweep_resumes_only_with_the_same_values(tmp_path):
    out = tmp_path / "rows.csv"
    wf.sweep("reduce", 8, 4, cost_model=TURNS.with_values(tau=1), out=out)
    with pytest.raises(wf.InputError, match="holds a sweep of"):
        wf.sweep("reduce", 8, 4, cost_model=TURNS.with_values(tau=2), out=out)


@pytest.mark.parametrize("name", ["chain", "star", "tree", "two-phase", "ring"])
def test_an_exact_formula_follows_the_cost_model(name):
    model = wf.CostModel(
        message="B + d*(l + a) + K + B/2", step="B + g + tau*B", launch="o + a", symbols="a, tau"
    )
    for seed, grid in enumerate([16, "4x16"][: 1 if name == "ring" else 2]):
        rng = random.Random(seed)
        values, length = {"a": rng.randint(1, 9), "tau": rng.randint(1, 3)}, 512
        found = wf.formula(name, grid, length, cost_model=model)
        assert {"a", "tau"} <= set(map(str, found.exact_expression.free_symbols)) or name == "chain"
        assert found.exact_value is None
        valued = wf.formula(name, grid, length, cost_model=model, values=values)
        planned = cycles(name, grid, length, model.with_values(**values), found.collective)
        assert (valued.exact_holds, valued.exact_value) == (True, planned)


def test_a_model_that_the_formula_cannot_follow_has_none():
    found = wf.formula("star", 8, 8, cost_model=wf.CostModel(message="B + d**2"))
    assert found.exact_expression is None
    assert "each hop" in " ".join(found.notes())
    assert wf.formula("floor", cost_model=TURNS).exact_expression is None


def test_a_sympy_symbol_needs_no_listing_and_stays_the_users_own():
    turn = sympy.Symbol("turn", positive=True)
    model = wf.CostModel(five_term=wf.CostModel().five_term + turn * wf.symbols.D)
    found = wf.formula("chain", 8, 4, cost_model=model)
    assert (found.value, found.to_dict()["symbols"]) == (None, {"turn": None})
    assert found.expression.subs({turn: 2, P: 8, B: 4, T_R: 2}) == 4 + 7 + 7 * 7
    assert wf.formula("chain", 8, 4, cost_model=model.with_values(turn=2)).value == 60
    assert wf.formula("tree", 12, 4, cost_model=model.with_values(turn=2)).counted_cycles


def test_a_crossover_keeps_the_symbol_until_it_has_a_value():
    general = wf.crossover("chain", "two-phase", cost_model=TURNS).exact_expression
    assert general.subs({P: 16, l: 1, T_R: 2, g: 39, TAU: 5}) == 10
    on_a_grid = wf.crossover("chain", "two-phase", 16, cost_model=TURNS)
    assert on_a_grid.exact_expression.subs(TAU, 5) == 10
    assert on_a_grid.exact_expression.free_symbols == {TAU}
    assert "give a value to tau" in " ".join(on_a_grid.notes)
    valued = wf.crossover("chain", "two-phase", 16, cost_model=TURNS.with_values(tau=5))
    assert valued.exact.length == 11  # they tie at 10


def test_a_pattern_has_symbols_and_an_exact_time_of_its_own():
    terms = "q", "P - 1", "B*(P - 1)", "2*B", "P - 1"
    pattern = wf.Pattern("mine", *terms, exact="2*B + g + q*K + l*(P - 1)", symbols=["q"])
    q = sympy.Symbol("q")
    found = wf.crossover(pattern, "chain", 64)
    assert found.exact_expression.subs(q, 14) == 63 * 5 - 39 - 14 * 5
    assert (
        float(found.expression.subs(q, 14))
        == wf.crossover(pattern.with_values(q=14), "chain", 64).length
    )
    assert wf.formula(pattern.with_values(q=14), 64, 10).exact_value == 45 + 20 + 39 + 70 + 63


def test_two_times_that_differ_by_a_symbol_never_cross():
    deeper = wf.Pattern("mine", "q", "P - 1", "B*(P - 1)", "B", "P - 1", symbols="q")
    verdict = wf.crossover(deeper, "broadcast").to_dict()["verdict"]
    assert "mine takes K*(q - 1) cycles more than broadcast" in verdict


def test_the_command_takes_symbols(cli):
    line = f"formula mine {TERMS} --grid 64 --length 100 --format json --symbol"
    found = cli(line, "q").json
    assert (found["value"], found["symbols"]) == (None, {"q": None})
    assert "q" in found["latex"]
    assert cli(line, "q=4").json["value"] == 400 + 16 * 5
    cli(f"formula mine {TERMS}").refused("--symbol")


def test_the_commands_take_a_cost_model(cli):
    own = "--step B+g+tau --format json --symbol"
    found = cli(f"formula star --grid 8 --length 4 {own} tau").json
    assert (found["exact_value"], found["symbols"]) == (None, {"tau": None})
    assert r"\tau" in found["exact_latex"]
    valued = cli(f"formula star --grid 8 --length 4 {own} tau=7").json
    assert valued["exact_value"] == cycles("star", 8, 4, TURNS.with_values(tau=7))
    line = f"crossover chain two-phase --grid 16 {own}"
    assert [case["length"] for case in cli(line, "tau").json["exact_cases"]] == ["15 - tau"]
    assert cli(line, "tau=5").json["exact"]["length"] == 11
    mine = cli(f"formula mine {TERMS} --exact q*B+g --grid 4 --length 10 {own} tau=7 --symbol q=2")
    assert mine.json["exact_value"] == 45 + 20 + 39 + 7


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("crossover chain star --step B+tau", "--symbol"),
        ("crossover chain star --symbol tau", "NAME=VALUE"),
        ("crossover chain star --symbol tau=1", "no symbol"),
        ("formula star --step B+tau --symbol tau=1 --symbol tau=2", "two values"),
        ("formula star --step B+tau --symbol tau=", "must be a number"),
        ("formula star --exact B", "all five terms"),
    ],
)
def test_bad_symbols_in_a_command(cli, line, words):
    cli(line).refused(words)


@pytest.mark.parametrize(
    ("symbols", "words"),
    [
        ("g", "taken"),
        ("max", "taken"),
        ("a}b", "cannot name"),
        ({"tau": -1}, "from 0"),
        ({"tau": "x"}, "from 0"),
        ({"tau": float("nan")}, "from 0"),
        (3, "names"),
    ],
)
def test_bad_symbols(symbols, words):
    with pytest.raises(wf.InputError, match=words):
        wf.CostModel(symbols=symbols)


def test_a_value_must_be_for_a_symbol_and_be_its_only_one():
    with pytest.raises(wf.InputError, match="It has tau"):
        TURNS.with_values(tua=1)
    pattern = wf.Pattern("mine", "tau", 1, 1, 1, 1, symbols={"tau": 1})
    with pytest.raises(wf.InputError, match="one value"):
        wf.formula(pattern, cost_model=TURNS.with_values(tau=2))


def test_a_symbol_is_not_mistaken_for_a_parameter():
    found = wf.formula("spiral", cost_model=wf.CostModel(step="B + k", symbols="k"))
    assert found.exact_expression is None
    assert "rename" in " ".join(found.notes())


@pytest.mark.parametrize(
    ("text", "typeset"),
    [
        ("K*lg(P)", r"K \log_2 P"),
        ("B + 2*K + 3", "B + 2 K + 3"),
        ("B + T_R", "B + T_{R}"),
        ("lg(P)**2 + log(B)", r"\left(\log_2 P\right)^{2} + \ln{\left(B \right)}"),
        ("ceil(lg(P + 1))", r"\left\lceil{\log_2\left(P + 1\right)}\right\rceil"),
        ("max(B, P - g)", r"\max\left(B, P - g\right)"),
        ("P - B", "P - B"),
        ("tau + t_turn", r"t_{\mathrm{turn}} + \tau"),
    ],
)
def test_latex_and_text_are_as_one_would_type_them(text, typeset):
    allowed = P, B, T_R, g, TAU, sympy.Symbol("t_turn")
    expression = as_expression("it", text, allowed)
    assert wf.latex(expression) == typeset
    assert as_expression("it", as_text(expression), allowed) == expression


def test_latex_sets_the_symbols_of_a_condition_as_mathematics():
    assert r"\text{if } P \text{ divides } B" in wf.formula("ring").typeset()
    assert r"e^{-r K}" in wf.formula("floor").typeset()


def test_no_built_in_formula_shows_a_ramp_or_a_quotient_of_logs():
    shown = [wf.formula(name).typeset() for name in ("tree", "all-to-all", "phases", "twins")]
    found = wf.crossover("chain", "tree")
    for text in (*shown, found.latex, found.exact_latex, str(found), wf.latex(K)):
        assert "K" in text
        assert not any(part in text for part in ("T_", r"\ln", "log("))
