"""A tree on every row and one across their roots, found again from the arrays of the whole tree."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
import reference
from step_digests import unordered_digest

import waferfold as wf
from waferfold.autogen.algorithms.tree_pieces import TreePieces
from waferfold.autogen.algorithms.tree_reduce import TreeReduce, reduce_steps
from waferfold.autogen.algorithms.trees.patterns import (
    CrossedTree,
    as_crossed,
    binomial,
    chain,
    star,
    two_phase,
    x_y,
)
from waferfold.autogen.analysis.terms import longest_chain
from waferfold.autogen.ir.schedule import Schedule


def random_children(rng, pes, root):
    """Any tree on these PEs, as each one's children in their order."""
    children = {root: []}
    for pe in rng.sample([pe for pe in pes if pe != root], len(pes) - 1):
        siblings = children[rng.choice(list(children))]
        siblings.insert(rng.randint(0, len(siblings)), pe)
        children[pe] = []
    return children


def lines_of(grid, turned):
    pes = np.arange(grid.size).reshape(grid.height, grid.width)
    return (pes.T if turned else pes).tolist()


def random_crossed(rng, grid):
    """Some rows have the same tree, and some do not."""
    lines, children = lines_of(grid, rng.random() < 0.5), {}
    hub = rng.randrange(len(lines[0]))
    shapes = [random_children(rng, range(len(lines[0])), hub) for _ in range(rng.randint(1, 3))]
    for line in lines:
        children |= {line[pe]: [line[c] for c in own] for pe, own in rng.choice(shapes).items()}
    hubs = [line[hub] for line in lines]
    for pe, own in random_children(rng, hubs, rng.choice(hubs)).items():
        children[pe] += own
    return children


def tree_of(grid, children):
    parents, order = np.full(grid.size, -1), np.zeros(grid.size, int)
    for pe, own in children.items():
        parents[own], order[own] = pe, range(len(own))
    return wf.Tree(grid, parents, order)


def is_crossed(tree):
    """By the definition: only the root's column joins rows, and each PE takes its own row first."""
    children = reference.children_of(tree.parents, tree.order)
    for lines in (lines_of(tree.grid, turned) for turned in (False, True)):
        row = {pe: number for number, line in enumerate(lines) for pe in line}
        hubs = {line[lines[row[tree.root]].index(tree.root)] for line in lines}
        if all(
            [c in hubs for c in own] == sorted(c in hubs for c in own)
            and all(pe in hubs if c in hubs else row[c] == row[pe] for c in own)
            for pe, own in children.items()
        ):
            return True
    return False


def assert_the_same(found, tree):
    assert (found.grid, found.root) == (tree.grid, tree.root)
    for name in ("parents", "order", "top_down"):
        assert np.array_equal(getattr(found, name), getattr(tree, name)), name


@pytest.mark.parametrize("seed", range(16))
def test_every_crossed_tree_is_found_and_gives_the_steps_of_the_whole_tree(seed):
    rng = random.Random(seed)
    for _ in range(15):
        grid = wf.Grid(rng.randint(2, 6), rng.randint(2, 6))
        tree = tree_of(grid, random_crossed(rng, grid))
        found = as_crossed(tree, most_rows=3)
        assert isinstance(found, CrossedTree)
        assert_the_same(found, tree)
        assert as_crossed(tree, most_rows=0) is tree
        in_phases = Schedule(grid, 5, TreeReduce(tree).phases(5))
        assert len(in_phases.phases) == 2
        steps = in_phases.expanded().steps
        assert unordered_digest(steps) == unordered_digest(reduce_steps(tree, 5)), tree.parents


@pytest.mark.parametrize("seed", range(16))
def test_a_tree_that_is_nearly_crossed_comes_back_the_same(seed):
    rng, verdicts = random.Random(seed), Counter()
    for _ in range(60):
        grid = wf.Grid(rng.randint(2, 4), rng.randint(2, 4))
        children = random_crossed(rng, grid)
        if (change := rng.randrange(3)) == 0:
            children = random_children(rng, range(grid.size), rng.randrange(grid.size))
        elif change == 1:
            for own in children.values():
                rng.shuffle(own)
        else:
            leaf = rng.choice([pe for pe, own in children.items() if not own])
            next(own for own in children.values() if leaf in own).remove(leaf)
            children[rng.choice([pe for pe in children if pe != leaf])].append(leaf)
        tree = tree_of(grid, children)
        found = as_crossed(tree, most_rows=4)
        assert_the_same(found, tree)
        assert isinstance(found, CrossedTree) == is_crossed(tree), children
        verdicts[is_crossed(tree)] += 1
    assert min(verdicts[True], verdicts[False]) >= 5


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("pattern", [chain, binomial, star, two_phase])
def test_pieces_travel_on_a_crossed_tree_as_on_its_arrays(pattern, seed):
    rng = random.Random(seed)
    grid = wf.Grid(rng.randint(2, 9), rng.randint(2, 9))
    crossed = x_y(pattern, grid, (rng.randrange(grid.width), rng.randrange(grid.height)))
    plain = wf.Tree(grid, crossed.parents, crossed.order)
    for words, scatters in product((2, grid.size - 1, 3 * grid.size + 5), (False, True)):
        one, other = (
            Schedule(grid, words, TreePieces(tree, scatters).phases(words)).tasks[0]
            for tree in (crossed, plain)
        )
        assert unordered_digest(one.steps) == unordered_digest(other.steps)
        assert one.chain == other.chain == longest_chain(other)
