from dataclasses import asdict
from itertools import combinations

import numpy as np
import pytest
import sympy

from waferfold import CostModel, InputError, Pattern, crossover, formula, load_machine, plan
from waferfold.autogen.algorithms.trees import patterns as rows
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.expressions import evaluate
from waferfold.perfmodel.model.symbols import T_R, B, P

COSTS = Costs(load_machine("wse2-ideal"))
TREES = {"star": rows.star, "chain": rows.chain, "tree": rows.binomial, "two-phase": rows.two_phase}
OWN = "--depth P-1 --distance P-1 --energy B*(P-1) --contention B"


def cost(name, grid, length, **options):
    return formula(name, grid, length, machine="wse2-ideal", **options)


def curve(name, pes, lengths):
    if name in ("autogen", "lower-bound"):
        return np.array([cost(name, pes, int(length)).value for length in lengths])
    return evaluate(formula(name).expression, {P: pes, B: lengths, T_R: 2})


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(("pes", "words"), [(4, 1), (16, 8), (256, 1000)])
def test_the_table_equals_the_terms_of_real_trees(name, pes, words):
    result = cost(name, pes, words)
    counted = reduce_terms(Tree(pes, TREES[name](pes)), COSTS, words)
    assert result.phases[0].values == pytest.approx(asdict(counted))
    assert result.value == pytest.approx(counted.cycles)
    assert result.counted_cycles is None


def test_broadcast_and_ring_terms():
    assert list(cost("broadcast", 8, 16).phases[0].values.values()) == [1, 7, 112, 16, 7, 28]
    # 14 rounds of 2-word pieces over 14 links. A piece crosses the 7-hop return at most twice.
    assert list(cost("ring", 8, 16).phases[0].values.values()) == [14, 26, 392, 28, 14, 124]


@pytest.mark.parametrize(
    ("pes", "words", "bound", "autogen"),
    [
        (16, 8, 35.47, 47.60),
        (64, 16, 99.75, 131.68),
        (512, 1, 518, 535.46),
        (512, 256, 1027.5, 1162.47),
    ],
)
def test_the_bound_and_autogen(pes, words, bound, autogen):
    assert cost("lower-bound", pes, words).value == pytest.approx(bound, abs=0.005)
    assert cost("autogen", pes, words).value == pytest.approx(autogen, abs=0.005)


@pytest.mark.parametrize(
    ("name", "ratio", "digits"),
    [
        ("star", 371.8, 1),
        ("tree", 6.75, 2),
        ("chain", 5.92, 2),
        ("two-phase", 2.12, 2),
        ("autogen", 1.35, 2),
    ],
)
def test_worst_ratios(name, ratio, digits):
    lengths, sizes = 2 ** np.arange(14), [2**n for n in range(2, 10)]
    worst = max((curve(name, p, lengths) / curve("lower-bound", p, lengths)).max() for p in sizes)
    assert round(worst, digits) == ratio


@pytest.mark.slow
@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize(("grid", "sizes"), [("100", {"P": 100}), ("6x9", {"W": 6, "H": 9})])
def test_the_json_expression_gives_the_value(cli, name, grid, sizes):
    result = cli(f"formula {name} --grid {grid} --length 8192 --format json").json
    value = sympy.sympify(result["expression"]).subs({**sizes, "B": 8192, "T_R": 2})
    assert float(value) == pytest.approx(result["value"])


def test_rectangles():
    assert cost("broadcast", "6x9", 10).value == 10 + 6 + 9 - 2 + 5
    assert cost("snake", "6x9", 10).value == reduce_terms(rows.snake(Grid(6, 9)), COSTS, 10).cycles
    for name in ("star", "ring", "autogen", "lower-bound"):
        six, nine = cost(name, 6, 10).value, cost(name, 9, 10).value
        assert cost(name, "6x9", 10).value == pytest.approx(six + nine)
        assert cost(name, "1x9", 10).value == nine
    bound = cost("lower-bound", "2x2", 1000)
    assert cost("snake", "2x2", 1000).value < bound.value
    assert "only X-Y" in " ".join(bound.notes())


@pytest.mark.parametrize("name", [*PATTERNS, "autogen", "lower-bound"])
def test_one_pe_costs_nothing(name):
    assert cost(name, 1, 64).value == 0


@pytest.mark.parametrize(
    ("name", "pes", "size"),
    [("tree", 12, None), ("two-phase", 512, None), *(("two-phase", 16, s) for s in (1, 5, 16, 99))],
)
def test_uneven_sizes_are_counted_too(name, pes, size):
    result = cost(name, pes, 8, group_size=size)
    tree = Tree(pes, rows.two_phase(pes, size) if size else TREES[name](pes))
    assert result.to_dict()["counted"] == asdict(reduce_terms(tree, COSTS, 8))
    assert "estimate" in str(result)


def test_the_machine_and_the_cost_model_are_used():
    machine = load_machine("wse2", hop_cycles=3, ramp_cycles=4)
    assert formula("chain", 10, 7, machine=machine).value == 7 + 3 * 9 + 9 * 9
    assert cost("star", 10, 7, cost_model=CostModel(five_term="C + 100*D")).value == 163


def test_an_own_pattern(cli):
    result = cli(f"formula relay {OWN} --links P-1 --grid 512 --length 256 --format json").json
    assert (result["name"], result["value"]) == ("relay", 3322)


def test_latex(cli):
    text = cli("formula two-phase --latex").out
    assert r"\sqrt{P}" in text
    assert text == cli("formula two-phase --format latex").out
    assert text.strip() in formula("two-phase")._repr_latex_()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("formula chian", "'chain'"),
        ("crossover chain twophas", "'two-phase'"),
        ("formula chain --grid 0", "grid"),
        ("formula chain --length -1", "length"),
        ("formula chain --grid 2000", "does not fit"),
        ("formula chain --length 99999", "memory"),
        ("formula chain --group-size 4", "two-phase"),
        ("formula gather --collective allreduce", "formula for gather"),
        ("crossover chain ring --collective reduce", "formula for allreduce"),
        ("formula chain --collective alreduce", "'allreduce'"),
        ("formula chain --grid 8 --root 3", "only the formula of broadcast"),
        ("formula broadcast --root 3", "needs a grid"),
        ("formula broadcast --grid 8 --root 8", "7,0"),
        ("formula chain --format yaml", "format"),
        (f"formula mine {OWN}", "--links"),
        (f"formula mine {OWN} --links Q", "'Q'"),
        (f"formula mine {OWN} --links open(P)", "cannot read"),
        (f"formula mine {OWN} --links 0", "finite"),
        (f"formula mine {OWN} --links S**S**S --group-size 64", "finite"),
        (f"formula mine {OWN} --links P-4 --grid 4 --length 1", "finite"),
        (f"formula mine {OWN} --links P-9 --grid 4 --length 1", "negative"),
        ("crossover autogen chain --grid 5000 --machine wse2-ideal", "limited"),
    ],
)
def test_bad_input(cli, line, words):
    cli(line).refused(words)


@pytest.mark.slow
@pytest.mark.parametrize("pes", [5, 64])
@pytest.mark.parametrize(("a", "b"), list(combinations([*TREES, "ring", "autogen"], 2)))
def test_crossover_agrees_with_a_scan(a, b, pes):
    lengths = np.arange(1, 400 if b == "autogen" else 100_000)
    scanned = np.sign(np.round(curve(a, pes, lengths) - curve(b, pes, lengths), 6))
    stretches = crossover(a, b, pes).stretches
    found = np.concatenate([np.full_like(lengths[s.first - 1 : s.last], s.lead) for s in stretches])
    assert np.array_equal(found, scanned)


@pytest.mark.slow
@pytest.mark.parametrize(("a", "b"), list(combinations(TREES, 2)))
def test_the_symbolic_solution_agrees_with_the_numbers(a, b):
    cases = crossover(a, b).solution.cases
    for pes in (9, 64, 700):
        at = {P: pes, T_R: 2}
        solved = {round(float(c.length.subs(at)), 6) for c in cases if c.condition.subs(at)}
        assert sorted(x for x in solved if x >= 1) == pytest.approx(crossover(a, b, pes).lengths)


def test_crossover_names_the_winners(cli):
    result = cli("crossover chain two-phase --grid 64 --format json").json
    assert result["lengths"] == [result["length"]] == [308]
    assert [s["winner"] for s in result["winners"]] == ["two-phase", None, "chain"]
    symbolic = cli("crossover chain two-phase --format json").json["expression"]
    assert sympy.sympify(symbolic).subs({"P": 64, "T_R": 2}) == 308
    for grid in ("", "--grid 8"):
        assert "They tie" in cli(f"crossover chain snake {grid} --format json").json["verdict"]
    assert "broadcast wins at every" in cli("crossover chain broadcast --grid 8").out
    assert "model: broadcast wins at every" in cli("crossover chain broadcast").out
    assert "no closed form" in cli("crossover chain autogen").out


def test_own_patterns_can_cross_twice_or_be_refused():
    bowl = Pattern("bowl", 0, 0, 0, "(B - 100)**2 + 1", 1)
    flat = Pattern("flat", 0, 0, 0, 3, 1)
    assert crossover(bowl, flat, 8).lengths == pytest.approx([100 - 2**0.5, 100 + 2**0.5])
    assert crossover(bowl, flat).expression is None
    with pytest.raises(InputError, match="finite"):
        crossover(Pattern("pole", 0, 0, 0, "1/(B - 7)", 1), flat, 8)


def planned(collective, grid, length, algorithm, **options):
    made = plan(collective, grid, length, machine="wse2-ideal", algorithm=algorithm, **options)
    return made.five_term


@pytest.mark.parametrize("grid", ["4", "15", "1x6", "6x5", "4x10"])
@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("folded-ring", "ring"),
        ("reduce-scatter", "ring"),
        ("all-gather", "ring"),
        ("gather", "star"),
        ("scatter", "star"),
    ],
)
def test_collectives_in_pieces_equal_their_plans(name, algorithm, grid):
    result = cost(name, grid, 120)
    counted = planned(result.collective, grid, 120, algorithm)
    assert result.phases[0].values == pytest.approx(asdict(counted))
    assert "estimate" not in str(result)
    assert "estimate" in str(cost(name, grid, 121))


@pytest.mark.parametrize("pes", [2, 3])
def test_a_tiny_folded_ring_is_one_hop_longer(pes):
    result = cost("folded-ring", pes, 6)
    assert result.phases[0].values["distance"] + 1 == planned("allreduce", pes, 6, "ring").distance
    assert "one hop more" in " ".join(result.notes())


def test_the_documented_folded_ring():
    assert cost("folded-ring", "64x64", 4096).value == pytest.approx(9450)
    assert plan("allreduce", "64x64", 4096, machine="wse2-ideal", algorithm="ring").cycles == 9948


@pytest.mark.parametrize("name", [*TREES, "snake", "autogen"])
def test_a_reduce_and_its_broadcast_equal_the_planned_allreduce(name):
    grid = "4x5" if name == "snake" else 16
    result = cost(name, grid, 32, collective="allreduce")
    assert result.value == pytest.approx(planned("allreduce", grid, 32, name).cycles)


def test_reduce_and_allreduce_are_the_chain():
    for name in ("reduce", "allreduce"):
        assert cost(name, 9, 32).value == planned(name, 9, 32, "chain").cycles
    x_y = sum(planned("reduce", pes, 32, "chain").cycles for pes in (6, 9))
    back = planned("broadcast", "6x9", 32, "flood").cycles
    assert cost("allreduce", "6x9", 32, collective="allreduce").value == x_y + back


def test_an_uneven_allreduce_counts_its_broadcast():
    result = cost("tree", 12, 8, collective="allreduce")
    assert result.counted_cycles == pytest.approx(planned("allreduce", 12, 8, "tree").cycles)


@pytest.mark.parametrize(("grid", "root"), [("9", "3"), ("1x9", "6"), ("9x7", "3,5")])
def test_a_broadcast_from_an_inner_root(cli, grid, root):
    result = cli(f"formula broadcast --grid {grid} --length 8 --root {root} --format json").json
    assert result["five_term"] == asdict(planned("broadcast", grid, 8, "flood", root=root))


@pytest.mark.parametrize("name", ["two-phase", "autogen"])
def test_a_reduce_crosses_the_ring_as_an_allreduce(cli, name):
    line = f"crossover {name} folded-ring --grid 16 --collective allreduce --format json"
    below = int(cli(line).json["length"])
    gaps = [
        cost(name, 16, words, collective="allreduce").value - cost("folded-ring", 16, words).value
        for words in (below - 1, below + 1)
    ]
    assert gaps[0] < 0 < gaps[1]


def test_flood_is_the_broadcast():
    assert cost("flood", "5x4", 16).value == cost("broadcast", "5x4", 16).value
