"""Gather and scatter along a tree. A PE passes on the pieces of its whole subtree as one message.

A scatter is the gather run backwards, and takes the same time.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.tree_reduce import channels, describe_tree, needs_of_tree
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.links import streams_on_links
from waferfold.autogen.ir.schedule import Phase, whole
from waferfold.autogen.ir.steps import RECEIVE, SEND, Steps, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.collectives import holdings
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.jit import kernel


@dataclass(frozen=True)
class TreePieces(Stage):
    """A gather or a scatter along a tree. The root must not own the whole vector."""

    kind = "tree-pieces"
    shares_links = False

    tree: Tree
    scatters: bool

    def phases(self, words: int) -> list[Phase]:
        """It is one task, whose steps are few, since most PEs of a large grid own no word."""
        if words not in self._tasks:  # the rivals of a reduce-scatter share their scatters
            self._tasks[words] = Task(self.tree.grid, words, partial(self._steps, words))
        return [whole(self._tasks[words])]

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        tree, (children, _, sizes) = self.tree, self._messages(words)
        parents = tree.parents[children]
        return costs.terms(
            words,
            depth=tree.depths[children].max(),
            distance=tree.path_sums(tree.hops)[children].max(),
            energy=np.sum(sizes * tree.hops[children]),
            contention=sizes[parents == tree.root].sum(),
            links=int(np.count_nonzero(streams_on_links(tree.grid, children, parents))),
        )

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        children = self._messages(words)[0]
        parents = self.tree.parents[children]
        if self.scatters:
            return [Layer("scatter", parents, children, np.zeros_like(children))]
        return [Layer("gather", children, parents, self.tree.order[children])]

    def sufficient_budget(self, static: bool) -> Usage | None:
        return None if self.scatters else needs_of_tree(self.tree, static)

    def describe(self) -> str:
        return f"{'scatter' if self.scatters else 'gather'} along {describe_tree(self.tree)}"

    def check(self, request: Request, costs: Costs) -> None:
        if not self._messages(request.words)[0].size:
            raise NotApplicableError("the root owns the whole vector, so no piece travels")

    def _steps(self, words: int) -> Steps:
        way = -1 if self.scatters else 1
        children, offsets, sizes = (column[::way] for column in self._messages(words))
        sources, targets = (children, self.tree.parents[children])[::way]
        # Receives come first, and a PE's sends wait for its last one.
        index, last_receive = np.arange(children.size), np.full(self.tree.grid.size, -1)
        np.maximum.at(last_receive, targets, index)
        message = {"offset": offsets, "words": sizes, "channel": channels(self.tree)[children]}
        receives = make_steps(targets, action=RECEIVE, sender=index + index.size, **message)
        sends = make_steps(sources, action=SEND, after=last_receive[sources], **message)
        return np.concatenate([receives, sends])

    def _messages(self, words: int) -> tuple[Ints, Ints, Ints]:
        """The PEs whose subtrees own any words, top down, with their offsets and sizes."""
        pieces, (first, last) = holdings("pieces", self.tree.grid, (0, 0), words), self._spans
        offsets, sizes = pieces[first, 0], pieces[last, 1] - pieces[first, 0]
        children = self.tree.top_down[1:]
        children = children[sizes[children] > 0]
        return children, offsets[children], sizes[children]

    @cached_property
    def _tasks(self) -> dict[int, Task]:
        return {}

    @cached_property
    def _spans(self) -> tuple[Ints, Ints]:
        tree = self.tree
        first, last, count = _subtrees.sized(tree.grid.size)(tree.top_down, tree.parents)
        if np.any(last - first + 1 != count):
            raise NotApplicableError("each subtree must own one run of the vector's pieces")
        return first, last


@kernel
def _subtrees(top_down: Ints, parents: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the least and the greatest index in each PE's subtree, and its number of PEs."""
    first, last = np.arange(parents.size), np.arange(parents.size)
    count = np.ones(parents.size, np.int64)
    for pe in top_down[:0:-1]:
        parent = parents[pe]
        first[parent], last[parent] = min(first[parent], first[pe]), max(last[parent], last[pe])
        count[parent] += count[pe]
    return first, last, count
