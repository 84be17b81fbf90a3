"""The searches against the plain definitions in reference.py."""

import math
import random

import pytest
import reference
from conftest import reduce_cycles

from waferfold import CostModel, Grid, NotApplicableError, Tree, Wafer, load_machine
from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.autogen.algorithms.trees.optimal import optimal_tree
from waferfold.autogen.algorithms.trees.paper_search import autogen_row, autogen_terms
from waferfold.perfmodel.model.costs import Costs
from waferfold.support import jit

IDEAL, WSE2 = load_machine("wse2-ideal"), load_machine("wse2")

# A message's cost as the product reads it, and its latency from the hops, l and K.
MESSAGES = {
    "B + d*l + K": lambda d, l, k: d * l + k,
    "B + 0.3*d*l + K/7": lambda d, l, k: 0.3 * d * l + k / 7,
    "B + K": lambda d, l, k: k,
    "B + d*l": lambda d, l, k: d * l,
    "B + 9*d - 8": lambda d, l, k: 9 * d - 8,
    "B + d**2 + K": lambda d, l, k: d**2 + k,
    "B + 5*sqrt(d) + K": lambda d, l, k: 5 * math.sqrt(d) + k,
    "B + 7*ceil(d/3)": lambda d, l, k: 7 * math.ceil(d / 3),
    "B + 4*abs(d - 4)": lambda d, l, k: 4 * abs(d - 4),
    "B + 60 - d": lambda d, l, k: 60 - d,
}
FIVE_TERMS = {
    "max(C, E/N + L) + 5*D": lambda D, L, E, C, N: max(C, E / N + L) + 5 * D,
    "max(C, E/N + L) + 90*D": lambda D, L, E, C, N: max(C, E / N + L) + 90 * D,
    "C + E/N + L + D**2": lambda D, L, E, C, N: C + E / N + L + D**2,
    "C*D + sqrt(E)": lambda D, L, E, C, N: C * D + math.sqrt(E),
}


def children(tree):
    return reference.children_of(tree.parents, tree.order)


def random_machine(rng):
    return Wafer(
        name="random",
        clock_mhz=1,
        hop_cycles=rng.choice([1, 1, 2, 7]),
        ramp_cycles=rng.randint(0, 7),
        gap_cycles=rng.choice([0, rng.randint(1, 50)]),
        launch_cycles=rng.randint(0, 99),
    )


def timing(machine, words, message="B + d*l + K"):
    """The latency and the step that the reference takes."""
    l, k = machine.hop_cycles, 2 * machine.ramp_cycles + 1
    return lambda hops: MESSAGES[message](hops, l, k), words + machine.gap_cycles


@pytest.mark.parametrize(
    ("width", "height", "words", "ideal", "real"),
    [
        (1, 1, 8, 0, 0),
        (16, 1, 8, 44, 121),
        (512, 1, 1, 517, 622),
        (512, 1, 256, 1045, 1127),
        (512, 1, 2048, 4323, 4399),
        (512, 1, 8192, 11258, 11303),
        (64, 64, 256, 1104, 1246),
        (750, 994, 256, 2808, 2962),
    ],
)
def test_known_optima(width, height, words, ideal, real):
    for costs, cycles in ((Costs(IDEAL), ideal), (Costs(WSE2), real)):
        tree = optimal_tree(costs, Grid(width, height), words)
        assert reduce_cycles(tree, costs, words) == cycles


def test_the_enumeration_gives_each_pre_order_tree_once():
    counts = [len({str(sorted(t.items())) for t in reference.cut_trees(n)}) for n in range(1, 10)]
    assert counts == [1, 1, 2, 5, 14, 42, 132, 429, 1430]  # Catalan's numbers


@pytest.mark.parametrize("size", [*((n, 1) for n in range(2, 10)), (1, 6), (2, 2), (4, 2), (3, 3)])
def test_optimal_is_the_best_of_all_trees(size):
    rng, trees = random.Random(str(size)), reference.cut_trees(*size)
    needs = [reference.nested_fan_in(tree) for tree in trees]
    for machine in (IDEAL, WSE2, *(random_machine(rng) for _ in range(4))):
        words = rng.choice([1, 2, 5, 16, 100])
        starts = [reference.start(tree, size[0], *timing(machine, words)) for tree in trees]
        for cap in (None, *range(min(needs), 4)):
            allowed = [i for i, need in enumerate(needs) if cap is None or need <= cap]
            found = children(optimal_tree(Costs(machine), Grid(*size), words, cap))
            assert trees.index(found) in allowed
            assert starts[trees.index(found)] == min(starts[i] for i in allowed)


@pytest.mark.parametrize("message", MESSAGES)
def test_optimal_equals_the_full_scan(message):
    rng, model = random.Random(message), CostModel(message=message)
    for _ in range(60):
        machine, words = random_machine(rng), rng.choice([1, 2, 3, 8, 30, 200])
        side = rng.randint(2, 50)
        grid = Grid(*rng.choice([(side, 1), (1, side), (rng.randint(2, 11), rng.randint(2, 11))]))
        cap = rng.choice([None, None, 1 if grid.is_line else 2, 2, 3, 4])
        costs, rule = Costs(machine, model), timing(machine, words, message)
        tree = optimal_tree(costs, grid, words, cap)
        best = reference.full_scan(grid.width, grid.height, *rule, cap or math.inf)
        case = (machine, grid, words, cap)
        assert reference.start(children(tree), grid.width, *rule) == pytest.approx(best), case
        cycles = machine.launch_cycles + best + words
        assert reduce_cycles(tree, costs, words) == pytest.approx(cycles), case
        assert reference.nested_fan_in(children(tree)) <= (cap or math.inf), case


def test_a_rectangle_has_no_tree_of_cuts_with_a_cap_of_one():
    with pytest.raises(NotApplicableError, match="snake"):
        optimal_tree(Costs(IDEAL), Grid(3, 2), 8, cap=1)


def test_the_cost_of_a_hop_changes_the_optimal_tree():
    messages = ("B + d*l + K", "B + 9*d - 8")
    found = [
        children(optimal_tree(Costs(IDEAL, CostModel(message=message)), Grid(9), 4))
        for message in messages
    ]
    for message, own, other in zip(messages, found, found[::-1], strict=True):
        rule = timing(IDEAL, 4, message)
        best = min(reference.start(tree, 9, *rule) for tree in reference.cut_trees(9))
        assert reference.start(own, 9, *rule) == best < reference.start(other, 9, *rule)


def indexed_cost(tree, words, cost):
    """Auto-Gen's objective, in which the nested fan-in stands for the contention."""
    depth, distance, energy, _, links = reference.five_terms(tree, len(tree), words)
    return cost(depth, distance, energy, words * reference.nested_fan_in(tree), links)


def test_the_cost_of_depth_changes_the_autogen_tree():
    texts = list(FIVE_TERMS)[:2]
    found = [
        children(Tree(9, autogen_row(Costs(IDEAL, CostModel(five_term=text)), 9, 16)))
        for text in texts
    ]
    for text, own, other in zip(texts, found, found[::-1], strict=True):
        cost = FIVE_TERMS[text]
        best = min(indexed_cost(tree, 16, cost) for tree in reference.cut_trees(9))
        assert indexed_cost(own, 16, cost) == best < indexed_cost(other, 16, cost)


@pytest.mark.parametrize("text", FIVE_TERMS)
def test_autogen_equals_the_table(text):
    costs, cost = Costs(IDEAL, CostModel(five_term=text)), FIVE_TERMS[text]
    for pes in (*range(2, 22), 29, 36):
        for words in (1, 3, 16, 100, 5000):
            best = pytest.approx(reference.autogen(pes, words, cost))
            assert autogen_terms(costs, pes, words).cycles == best
            tree = children(Tree(pes, autogen_row(costs, pes, words)))
            assert indexed_cost(tree, words, cost) == best


@pytest.mark.parametrize(
    ("pes", "words", "cycles"),
    [(1, 8, 0), (16, 8, 47.60), (64, 16, 131.68), (512, 1, 535.46), (512, 256, 1162.47)],
)
def test_known_autogen_costs(pes, words, cycles):
    assert round(autogen_terms(Costs(IDEAL), pes, words).cycles, 2) == cycles


def test_the_autogen_tree_has_the_terms_that_it_claims():
    rng, costs = random.Random(1), Costs(IDEAL)
    for _ in range(100):
        pes, words = rng.randint(1, 1500), 2 ** rng.randint(0, 13)
        claim, tree = autogen_terms(costs, pes, words), Tree(pes, autogen_row(costs, pes, words))
        counted = reduce_terms(tree, costs, words)
        assert (counted.depth, counted.energy) == (claim.depth, claim.energy), (pes, words)
        assert counted.contention <= words * tree.nested_fan_in == claim.contention, (pes, words)


@pytest.mark.parametrize(
    ("text", "term"), [("C + E + 99/D", "D"), ("C + D + 99/E", "E"), ("D + abs(C - 40)", "C")]
)
def test_autogen_refuses_a_cost_that_falls(text, term):
    with pytest.raises(NotApplicableError, match=f"falls with {term}"):
        autogen_terms(Costs(IDEAL, CostModel(five_term=text)), 16, 8)


def test_interpreted_and_compiled_kernels_agree(monkeypatch):
    def results(form):
        monkeypatch.setattr(jit.Kernel, "sized", lambda kernel, work: getattr(kernel, form))
        found = []
        for message in list(MESSAGES)[::2]:
            costs = Costs(WSE2, CostModel(message=message))
            trees = [
                optimal_tree(costs, Grid(40), 8),
                optimal_tree(costs, Grid(9, 7), 3, cap=2),
                Tree(300, autogen_row(costs, 300, 16)),
                patterns.snake(Grid(5, 4), (2, 1)),
            ]
            found += [(t, reduce_cycles(t, costs, 8), reduce_terms(t, costs, 8)) for t in trees]
        return found

    assert results("interpreted") == results("compiled")
