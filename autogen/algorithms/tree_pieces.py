"""Gather and scatter along a tree. A PE passes on the pieces of its whole subtree as one message.

A scatter is the gather run backwards, and takes the same time.
"""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.algorithms.tree_reduce import (
    VERTICAL,
    channels,
    describe_tree,
    needs_of_tree,
)
from waferfold.autogen.algorithms.trees.patterns import CrossedTree
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Phase, whole
from waferfold.autogen.ir.steps import RECEIVE, SEND, make_steps, stacked
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.collectives import piece_sizes, share
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.jit import kernel

# A message's columns are its child, parent, offset, size and channel, and the child's depth and
# hops from the root.
_CHANNEL, _DEPTH = 4, 5


@dataclass(frozen=True)
class TreePieces(Stage):
    """A gather or a scatter along a tree. The root must not own the whole vector."""

    kind = "tree-pieces"
    shares_links = False

    tree: Tree
    scatters: bool

    def phases(self, words: int) -> list[Phase]:
        """It is one task, whose steps are few, since most PEs of a large grid own no word."""
        return [whole(self._task(words))]

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        children, parents, *_ = self._messages(words)
        if self.scatters:
            return [Layer("scatter", parents, children, np.zeros_like(children))]
        return [Layer("gather", children, parents, self.tree.order[children])]

    def sufficient_budget(self, static: bool) -> Usage | None:
        return None if self.scatters else needs_of_tree(self.tree, static)

    def describe(self) -> str:
        return f"{'scatter' if self.scatters else 'gather'} along {describe_tree(self.tree)}"

    def check(self, request: Request, costs: Costs) -> None:
        if not self._messages(request.words).size:
            raise NotApplicableError("the root owns the whole vector, so no piece travels")

    def _task(self, words: int) -> Task:
        way = -1 if self.scatters else 1
        *ends, offsets, sizes, own_channels, depths, distances = self._messages(words)[:, ::way]
        sources, targets = ends[::way]
        # Receives come first, and a PE's sends wait for its last one.
        index, last_receive = np.arange(sources.size), np.full(self.tree.grid.size, -1)
        np.maximum.at(last_receive, targets, index)
        message = {"offset": offsets, "words": sizes, "channel": own_channels}
        receives = make_steps(targets, action=RECEIVE, sender=index + index.size, **message)
        sends = make_steps(sources, action=SEND, after=last_receive[sources], **message)
        chain = int(depths.max()), int(distances.max())
        return Task(self.tree.grid, words, stacked([receives, sends]), chain=chain)

    def _messages(self, words: int) -> Ints:
        """As `_messages_along`. Those of a crossed tree are found from its rows, for speed."""
        tree, grid = self.tree, self.tree.grid
        if not isinstance(tree, CrossedTree) or tree.turned or tree.rows[1:]:
            return _messages_along(tree, piece_sizes(grid, words))
        row, of_rows = tree.rows[0][0], share(words, grid.height)
        across, y = _messages_along(tree.across, of_rows), np.arange(grid.height)
        across[:2] = across[:2] * grid.width + row.root
        across[_CHANNEL] += VERTICAL
        # What each row adds to the messages that it would have by itself.
        firsts = y * grid.width, y * grid.width, np.cumsum(of_rows) - of_rows, 0 * y
        of_row = np.stack([*firsts, channels(tree.across), *_lengths_of_paths(tree.across)])
        found = [across]
        for size in np.unique(of_rows):
            own = (
                _messages_along(row, share(size, grid.width))[:, None]
                + of_row[:, of_rows == size, None]
            )
            own[_CHANNEL] %= 2
            found.append(own.reshape(len(own), -1))
        messages = np.concatenate(found, axis=1)
        # A PE takes its own row before any other.
        return messages[
            :, np.lexsort((np.arange(len(messages.T)) < len(across.T), messages[_DEPTH]))
        ]


def _messages_along(tree: Tree, pieces: Ints) -> Ints:
    """Return [column, message] for each PE whose subtree owns any words, top down."""
    first, last, count = _subtrees.sized(tree.grid.size)(tree.top_down, tree.parents)
    if np.any(last - first + 1 != count):
        raise NotApplicableError("each subtree must own one run of the vector's pieces")
    edges, children = np.append(0, np.cumsum(pieces)), tree.top_down[1:]
    offsets, sizes = edges[first], edges[last + 1] - edges[first]
    children = children[sizes[children] > 0]
    columns = tree.parents, offsets, sizes, channels(tree), *_lengths_of_paths(tree)
    return np.stack([children, *(column[children] for column in columns)])


def _lengths_of_paths(tree: Tree) -> tuple[Ints, Ints]:
    return tree.depths, tree.path_sums(tree.hops)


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
