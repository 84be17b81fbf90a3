"""A reduce along a tree, as a stage of a recipe."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.trees.costs import reduce_terms, start_cycles
from waferfold.autogen.algorithms.trees.patterns import CrossedTree, as_crossed
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Copies, Phase, whole
from waferfold.autogen.ir.steps import ADD, FORWARD, SEND, Steps, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.budget import Usage
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.report import quantity

_MOST_DISTINCT_ROWS = 64
VERTICAL = 2  # the bit of a channel that is set for streams along a column


@dataclass(frozen=True)
class TreeReduce(Stage):
    kind = "tree-reduce"
    any_length = True
    shares_links = False

    tree: Tree

    def phases(self, words: int) -> list[Phase]:
        tree = as_crossed(self.tree, _MOST_DISTINCT_ROWS)
        # A task for each row would cost more than it saves.
        if not isinstance(tree, CrossedTree) or len(tree.rows) > _MOST_DISTINCT_ROWS:
            return [whole(reduce_task(tree, words))]
        along, across = (Copies.on_rows, Copies.on_columns)[:: -1 if tree.turned else 1]
        rows, parities = [], channels(tree.across) % 2
        for (row, which), parity in product(tree.rows, (0, 1)):
            # A row's channels go on alternating from where the last tree's leave off.
            if (own := which[parities[which] == parity]).size:
                task = reduce_task(row, words, parity + VERTICAL * tree.turned)
                rows.append(along(task, tree.grid, own))
        task = reduce_task(tree.across, words, VERTICAL * (not tree.turned))
        # A leaf of the last tree sends its row's sum on as it forms.
        leaves = np.flatnonzero(tree.across.child_counts == 0)
        last = replace(across(task, tree.grid, [tree.rows[0][0].root]), fused=leaves)
        return [Phase(rows), Phase([last], shares_channels=True)]

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        return reduce_terms(self.tree, costs, words)

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        tree, senders = self.tree, self.tree.senders
        cycles = costs.launch + start_cycles(tree, costs, words, starts)[senders]
        return [Layer("reduce", senders, tree.parents[senders], tree.order[senders], cycles)]

    def sufficient_budget(self, static: bool) -> Usage:
        return needs_of_tree(self.tree, static)

    def describe(self) -> str:
        return describe_tree(self.tree)


def reduce_task(tree: Tree, words: int, flips: int = 0) -> Task:
    """Return a reduce along a tree. `flips` has the bits to flip in each of its `channels`."""

    def steps() -> Steps:
        own = reduce_steps(tree, words)
        own["channel"] ^= flips
        return own

    def times(costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
        last = np.stack([start_cycles(tree, costs, words, own) for own in ready])
        return last + costs.step(words), last[:, tree.root] + costs.span(words)

    return Task(tree.grid, words, steps, timing=times)


def reduce_steps(tree: Tree, words: int) -> Steps:
    """List a send for each leaf, then a step at the parent for each stream."""
    children = tree.top_down[1:]
    counts, parents = tree.child_counts, tree.parents[children]
    leaves = np.flatnonzero(counts == 0)
    forwards = (tree.order[children] == counts[parents] - 1) & (parents != tree.root)
    pe = np.concatenate([leaves, parents])
    action = np.concatenate([np.full(leaves.size, SEND), np.where(forwards, FORWARD, ADD)])
    sends = np.zeros(tree.grid.size, np.int64)
    sends[pe[action != ADD]] = np.flatnonzero(action != ADD)
    sender = np.concatenate([np.full(leaves.size, -1), sends[children]])
    return make_steps(pe, action=action, words=words, sender=sender, channel=channels(tree)[pe])


def needs_of_tree(tree: Tree, static: bool) -> Usage:
    """Return a budget that suffices for the streams towards the root of a built-in tree.

    With switches, each channel takes one colour.
    """
    if static:
        return Usage(queues=max(tree.nested_fan_in, 2), colors=tree.nested_fan_in + 1)
    channel_count = 2 if tree.grid.is_line else 4
    return Usage(queues=channel_count, colors=channel_count)


def channels(tree: Tree) -> Ints:
    """The channel of each PE's stream: two that alternate with depth, and two more for columns.

    Where a line ends, at the root or at a turn, a branch from the west or north starts on the other
    of the two. Each side then has its own colour, and routes need not switch back and forth.
    """
    pe, width = np.arange(tree.grid.size), tree.grid.width
    vertical = pe // width != tree.parents // width
    line_ends = (tree.parents == tree.root) | (vertical != vertical[tree.parents])
    flips = 1 + (line_ends & (pe < tree.parents))
    return np.asarray(tree.path_sums(flips) % 2 + VERTICAL * vertical, np.int64)


def describe_tree(tree: Tree) -> str:
    children, streams = tree.child_counts, tree.grid.size - 1
    leaves, far = int(np.sum(children == 0)), int(np.sum(tree.hops > 1))
    reach = "every stream goes one hop"
    if far:
        reach = (
            f"{far:,} of {streams:,} streams skip PEs, the longest over {tree.hops.max():,} hops"
        )
    return (
        f"a tree {tree.depths.max():,} deep, of {quantity(leaves, 'chain')}, "
        f"with a fan-in of up to {children.max():,} ({tree.nested_fan_in:,} nested); {reach}"
    )
