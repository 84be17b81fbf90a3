"""The cost of a reduce by any tree, under exact timing and the five-term model, in O(P)."""

import numpy as np

from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.links import streams_on_links
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import kernel


def start_cycles(tree: Tree, costs: Costs, words: int, starts: Floats | None = None) -> Floats:
    """The cycle at which each PE begins its last step, not counting the launch."""
    size, by_hops = tree.grid.size, costs.latency(words, np.arange(1, max(1, tree.hops.max()) + 1))
    start = np.zeros(size) if starts is None else starts.copy()
    rule = by_hops[tree.hops - 1], float(costs.step(words))
    return _last_starts.sized(size)(tree.top_down, tree.parents, *rule, start)


def reduce_terms(tree: Tree, costs: Costs, words: int, column_first: bool = False) -> FiveTerms:
    """The five terms, counted on the whole tree."""
    senders = tree.senders
    streams = streams_on_links(tree.grid, senders, tree.parents[senders], column_first)
    return costs.terms(
        words,
        depth=tree.depths.max(),
        distance=tree.path_sums(tree.hops).max(),
        energy=words * int(tree.hops.sum()),
        contention=words * tree.child_counts.max(),
        links=int(np.count_nonzero(streams)),
    )


@kernel
def _last_starts(
    top_down: Ints, parents: Ints, latency: Floats, step: float, start: Floats
) -> Floats:
    """Raise each PE's `start` to that of its last step. `latency` is that of its own stream."""
    end = parents.size
    while end > 1:
        parent, first = parents[top_down[end - 1]], end - 1
        while parents[top_down[first - 1]] == parent:
            first -= 1
        begin = free = start[parent]
        for child in top_down[first:end]:
            begin = max(free, start[child] + latency[child])
            free = begin + step
        start[parent] = begin
        end = first
    return start
