"""Trees, their costs and the fixed patterns."""

import pickle
import random
from dataclasses import astuple

import networkx as nx
import pytest
import reference
from conftest import reduce_cycles

from waferfold import CheckError, Grid, InputError, Tree, load_machine
from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.perfmodel.model.costs import Costs

IDEAL, WSE3 = Costs(load_machine("wse2-ideal")), Costs(load_machine("wse3"))
ROWS = [patterns.star, patterns.chain, patterns.binomial, patterns.two_phase]


def random_tree(seed):
    """Any spanning tree, with any root and any order of children."""
    rng = random.Random(seed)
    grid = Grid(rng.randint(2, 7), rng.randint(1, 5))
    pes = rng.sample(range(grid.size), grid.size)
    parents, order = [-1] * grid.size, [0] * grid.size
    for joined, pe in enumerate(pes[1:], 1):
        parent = rng.choice(pes[:joined])
        parents[pe], order[pe] = parent, parents.count(parent)
    return Tree(grid, parents, order)


def test_any_tree_costs_what_the_definitions_say():
    for seed in range(200):
        tree, words = random_tree(seed), 1 + seed % 9
        plain, width = reference.children_of(tree.parents, tree.order), tree.grid.width
        start = reference.start(plain, width, lambda hops: 2 * hops + 7, words + 39, tree.root)
        assert reduce_cycles(tree, WSE3, words) == 45 + start + words
        D, L, E, C, N = reference.five_terms(plain, width, words, tree.root)
        expected = (D, L, E, C, N, max(C, E / N + 2 * L) + 7 * D)
        assert astuple(reduce_terms(tree, WSE3, words)) == pytest.approx(expected)
        assert tree.nested_fan_in == reference.nested_fan_in(plain, tree.root)


def test_one_pe_costs_nothing():
    tree = Tree(1, [-1])
    assert reduce_cycles(tree, WSE3, 8) == reduce_terms(tree, WSE3, 8).cycles == 0
    assert tree.nested_fan_in == 0


def test_the_nested_fan_in_counts_streams_that_pass_over():
    assert Tree(5, [-1, 0, 1, 1, 0]).nested_fan_in == 3
    assert Tree(5, [-1, 0, 0, 2, 2]).nested_fan_in == 2


@pytest.mark.parametrize(
    ("parents", "expected"),
    [
        (patterns.star(4), [-1, 0, 0, 0]),
        (patterns.chain(4), [-1, 0, 1, 2]),
        (patterns.binomial(7), [-1, 0, 0, 2, 0, 4, 4]),
        (patterns.two_phase(8, 3), [-1, 0, 0, 2, 3, 2, 5, 6]),
        (patterns.two_phase(4, 1), [-1, 0, 1, 2]),
        (patterns.two_phase(4, 9), [-1, 0, 1, 2]),
        (patterns.snake(Grid(3, 2)).parents, [-1, 0, 1, 4, 5, 2]),
    ],
)
def test_the_shapes(parents, expected):
    assert parents.tolist() == expected


@pytest.mark.parametrize(
    ("pattern", "depth", "energy", "contention"),
    list(zip(ROWS, (1, 63, 6, 14), (2016, 63, 192, 112), (63, 1, 6, 2), strict=True)),
)
def test_the_terms_at_64_pes(pattern, depth, energy, contention):
    terms = reduce_terms(Tree(64, pattern(64)), IDEAL, 3)
    assert astuple(terms)[:5] == (depth, 63, 3 * energy, 3 * contention, 63)


@pytest.mark.parametrize("pattern", ROWS)
def test_a_row_pattern_is_pre_order_at_any_size(pattern):
    def visit(children, pe):
        return [pe, *(below for child in children[pe] for below in visit(children, child))]

    for pes in range(1, 70):
        tree = patterns.x_y(pattern, Grid(pes))
        assert visit(reference.children_of(tree.parents, tree.order), 0) == list(range(pes))


@pytest.mark.parametrize("pattern", ROWS)
@pytest.mark.parametrize("size", [(1, 1), (1, 5), (6, 1), (5, 3), (4, 7)])
def test_x_y_reduces_the_rows_and_then_the_root_s_column(pattern, size):
    grid = Grid(*size)
    for root in range(grid.size):
        tree = patterns.x_y(pattern, grid, grid.point(root))
        assert tree.root == root
        for pe, children in reference.children_of(tree.parents, tree.order).items():
            other_row = [child // grid.width != pe // grid.width for child in children]
            assert other_row == sorted(other_row)
            assert not any(other_row) or pe % grid.width == root % grid.width


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (6, 1), (5, 3), (4, 6)])
def test_the_snake_is_one_path_of_single_hops(size):
    grid = Grid(*size)
    for root in range(grid.size):
        tree = patterns.snake(grid, grid.point(root))
        assert (tree.root, tree.hops.sum()) == (root, grid.size - 1)
        assert max(degree for _, degree in tree.to_networkx().degree) <= 2


def test_a_long_chain_needs_no_recursion():
    assert reduce_cycles(Tree(20_001, patterns.chain(20_001)), IDEAL, 8) == 20_000 * 6 + 8


@pytest.mark.parametrize(
    ("parents", "order", "error", "words"),
    [
        ([-1, 0], None, InputError, "3 whole numbers"),
        ([-1, 0, 0.5], None, InputError, "whole numbers"),
        ([-1, 0, [1]], None, InputError, "whole numbers"),
        ([-1, 0, 0], [0, 0], InputError, "order must be"),
        ([-1, 0, 3], None, CheckError, "off the grid"),
        ([-1, 0, -2], None, CheckError, "off the grid"),
        ([1, 2, 0], None, CheckError, "no root"),
        ([-1, 0, -1], None, CheckError, "both have no parent"),
        ([-1, 2, 1], None, CheckError, r"PE \(1, 0\) never reaches"),
        ([-1, 0, 2], None, CheckError, r"PE \(2, 0\) never reaches"),
        ([-1, 0, 0], [0, 0, 0], CheckError, "0 to 1, each once"),
        ([-1, 0, 0], [0, 0, 2], CheckError, "0 to 1, each once"),
        ([-1, 0, 0], [0, 0, -1], CheckError, "0 to 1, each once"),
    ],
)
def test_what_is_not_a_tree(parents, order, error, words):
    with pytest.raises(error, match=words):
        Tree(3, parents, order)


def test_networkx_round_trips():
    for seed in range(40):
        tree = random_tree(seed)
        graph, root = tree.to_networkx(), tree.root
        assert Tree.from_networkx(graph) == tree
        assert Tree.from_networkx(graph.reverse(), root=root) == tree
        assert Tree.from_networkx(graph.to_undirected(), root=root) == tree
        assert Tree.from_networkx(nx.parse_graphml("".join(nx.generate_graphml(graph)))) == tree
        points = nx.relabel_nodes(graph, tree.grid.point)
        points.graph.clear()
        assert Tree.from_networkx(points) == tree


def test_a_plain_graph_is_a_row_rooted_at_zero():
    assert Tree.from_networkx(nx.star_graph(4)) == Tree(5, patterns.star(5))
    assert Tree.from_networkx(nx.path_graph(4)) == Tree(4, patterns.chain(4))


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (nx.Graph(), "with nodes"),
        (nx.cycle_graph(4), "not a tree"),
        (nx.Graph([(0, 1), (2, 3)]), "not a tree"),
        (nx.Graph([(0, 7)]), "7"),
        (nx.Graph([(0, 1)], width=3), "each of the 3 PEs"),
        (nx.DiGraph([(0, 1), (2, 1), (2, 3)]), "all lead to the root"),
        (nx.Graph([(0, 1, {"order": 0}), (0, 2)]), "every edge"),
    ],
)
def test_a_graph_that_is_refused(graph, words):
    with pytest.raises(InputError, match=words):
        Tree.from_networkx(graph)


@pytest.mark.parametrize("pattern", ROWS)
def test_a_pattern_is_timed_from_a_row_and_a_column_as_its_whole_tree_is(pattern):
    for seed in range(25):
        rng = random.Random(seed)
        grid = Grid(rng.randint(1, 9), rng.randint(2, 9))
        root = rng.randrange(grid.width), rng.randrange(grid.height)
        tree, words = patterns.x_y(pattern, grid, root), rng.choice([1, 7, 300])
        short_cut = reduce_cycles(tree, WSE3, words)
        whole = Tree(grid, tree.parents, tree.order)
        assert (short_cut, tree.root) == (reduce_cycles(whole, WSE3, words), whole.root)
        assert pickle.loads(pickle.dumps(patterns.x_y(pattern, grid, root))) == whole
