"""A split reduce in which no PE need take in two whole vectors.

The root's row and the next are the *spines*, and each merges one half of the vector. The halves are
cut into chunks, which go up every column in turn, first half and second half alternating:

1. While the columns fill, a column's two spine PEs hand each other the half that is not theirs.
2. The rest of the column is a chain, whose last PE sends each chunk to that chunk's spine.
3. A spine PE adds a chunk from its column, then passes that chunk along the spine. Meanwhile its
   column feeds the other spine, so the column never waits.
4. The root must take in only the results. So its own column's chunks go to the spines' far ends,
   along the second spine's row, whose links are idle in that direction.

Coordinates here count from the root, which may be any corner. A wide grid does better with
rows and columns swapped throughout.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from waferfold.autogen.algorithms.split.stage import SplitStage
from waferfold.autogen.algorithms.trees.patterns import cells_from
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.ir.layers import Layer, links_used
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.ir.steps import (
    ADD,
    FORWARD,
    SEND,
    Steps,
    make_steps,
    one_after_another,
)
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.collectives import share
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints

# Chains alternate on channels 0 and 1. Streams that take turns on a link share a channel, so that
# one that comes early waits in line, and steals no link slots from the one before.
_TO_SPINE, _TO_FAR_END, _HANDED, _SECOND_RESULT = range(2, 6)


@dataclass(frozen=True)
class TwoSpines(SplitStage):
    kind = "two-spines"
    spines = 2

    def phases(self, words: int) -> list[Phase]:
        """For each pair of chunks, the inner columns and then the spines with the outer ones."""
        cells, (x, y), phases = self._cells, map(np.arange, self._cells.shape), []
        for number, pair in enumerate(self._slices(words).T.reshape(-1, 2, 2).tolist()):
            column, spines = [] if number else self._handed(share(words, 2).tolist()), []
            for spine, chunk in enumerate(pair):
                up = np.append(cells[1, :1:-1], cells[1, spine])
                column.append(_chain_steps(up, np.where(y > 2, y % 2, _TO_SPINE)[:0:-1], *chunk))
                along = np.append(x[:1:-1] % 2, [_SECOND_RESULT if spine else 1, 0])
                way = np.concatenate([cells[0, :0:-1], cells[:0:-1, spine], cells[:1, 0]])
                channels = np.concatenate([y[:1:-1] % 2, [_TO_FAR_END], along])
                spines.append(_chain_steps(way, channels, *chunk))
            # The last column ends where the root's column joins the spines. In their task it is
            # wired apart from the other columns, and needs no switch.
            last, by = one_after_another(column), cells[1:, 0] - cells[1, 0]
            last["pe"] += by[-1]
            for chains, own in ((column, by[:-1]), ([last, *spines], x[:1])):
                steps = one_after_another(chains)
                steps["column_first"] = self.shape.turned
                if own.size:
                    copies = Copies.moved(self.grid, words, steps, own)
                    phases.append(Phase([copies], shares_channels=True))
        return phases

    def closed_form(self, costs: Costs, words: int) -> float:
        """Time the root's column, and one other, as the rest are alike: O(chunks (W + H))."""
        (width, height), halves = self.shape.sides(self.grid), share(words, 2)
        sizes, spines = self._slices(words)[1], np.arange(self.shape.pieces) % 2
        step, hop = costs.step(sizes), costs.latency(sizes, 1)
        to_spine, to_root = costs.latency(sizes, 2 - spines), costs.latency(sizes, 1 + spines)
        to_far_end = costs.latency(sizes, width - spines)
        # When each port is free: up a column from its far end, and along each spine from its own.
        root, own, others = 0.0, np.zeros(height - 1), np.zeros(height - 2)
        taking = np.outer(costs.latency(halves, 1) + costs.step(halves), np.ones(width - 1))
        sending = np.outer(costs.step(halves)[::-1], np.ones(width - 1))
        if not costs.machine.full_duplex:  # the two halves pass a PE's ports in turn
            taking = np.maximum(taking, costs.step(halves[0]) + costs.moving.span(halves[1]))
        for chunk, spine in enumerate(spines):
            own, others = _chain(own, 0, hop[chunk]), _chain(others, 0, hop[chunk])
            added = np.maximum(taking[spine], others[-1] + to_spine[chunk]) + step[chunk]
            arrives = own[-1] + to_far_end[chunk]
            passed = _chain(np.maximum(added, sending[spine]), arrives, hop[chunk])
            own, others = own + step[chunk], others + step[chunk]
            taking[spine] = sending[spine] = passed + step[chunk]
            begins = max(root, passed[-1] + to_root[chunk])
            root = begins + step[chunk]
        return float(begins + costs.span(sizes[-1]))

    def is_rough(self, costs: Costs, is_late: bool) -> bool:
        """The chunks take turns on a column's last links, and need a gap to keep apart."""
        return not costs.machine.gap_hides_early_words

    @property
    def tasks_keep_apart(self) -> bool:
        return False

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        halves = list(zip(self._trees, share(words, 2).tolist(), strict=True))
        return costs.terms(
            words,
            depth=max(tree.depths.max() for tree in self._trees),
            distance=max(tree.path_sums(tree.hops).max() for tree in self._trees),
            energy=sum(size * int(tree.hops.sum()) for tree, size in halves),
            contention=np.sum([tree.child_counts * size for tree, size in halves], axis=0).max(),
            links=links_used(self.grid, self.layers(costs, words, None)),
        )

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        return [
            Layer(
                f"{half} half",
                tree.senders,
                tree.parents[tree.senders],
                tree.order[tree.senders],
                column_first=self.shape.turned,
            )
            for half, tree in zip(("first", "second"), self._trees, strict=True)
        ]

    def sufficient_budget(self, static: bool) -> Usage | None:
        return None if static else Usage(queues=5, colors=9, output_queues=3)

    def describe(self) -> str:
        chains, spines = ("rows", "columns") if self.shape.turned else ("columns", "rows")
        return f"{self.shape.pieces} pieces, chained along the {chains} and merged on two {spines}"

    def _handed(self, halves: list[int]) -> list[Steps]:
        """The two PEs of a column that lie on the spines hand each other a half."""
        pes, channels = self._cells[1, :2], np.array([_HANDED, _TO_SPINE])
        return [
            _chain_steps(pes[::-1], channels[::-1], 0, halves[0]),
            _chain_steps(pes, channels, halves[0], halves[1]),
        ]

    def _slices(self, words: int) -> Ints:
        """Return the chunks in the order that they are sent, as [offset or size, chunk]."""
        sizes = share(share(words, 2), self.shape.pieces // 2)
        return np.stack(
            [(np.cumsum(sizes).reshape(sizes.shape) - sizes).T.ravel(), sizes.T.ravel()]
        )

    @property
    def _cells(self) -> Ints:
        return cells_from(self.grid, self.root, self.shape.turned)

    @cached_property
    def _trees(self) -> tuple[Tree, ...]:
        """The tree that each half follows."""
        cells, trees = self._cells, []
        for spine in (0, 1):
            parents, order = np.full(self.grid.size, -1), np.zeros(self.grid.size, np.int64)
            parents[cells[:, 2:]] = cells[:, 1:-1]
            parents[cells[1:, 1 - spine]] = cells[1:, spine]
            parents[cells[1:, 2]], order[cells[1:, 2]] = cells[1:, spine], 1
            parents[cells[2:, spine]], order[cells[2:, spine]] = cells[1:-1, spine], 2
            parents[cells[0, 1]], order[cells[0, 1]] = cells[-1, spine], 2
            parents[cells[1, spine]] = cells[0, 0]
            trees.append(Tree(self.grid, parents, order))
        return tuple(trees)


def _chain_steps(pes: Ints, channels: Ints, offset: int, words: int) -> Steps:
    """Return the steps by which each PE adds its words to a sum and sends it to the next."""
    actions, senders = [SEND, *[FORWARD] * (pes.size - 2), ADD], np.arange(pes.size) - 1
    return make_steps(
        pes, action=actions, sender=senders, offset=offset, words=words, channel=channels
    )


def _chain(free: Floats, arrives: float, hop: float) -> Floats:
    """Return when each PE of a chain starts a chunk.

    Each PE is `free` from some cycle, and the chunk `arrives` at the first PE.
    """
    delays = hop * np.arange(free.size)
    waits = np.maximum.accumulate(free - delays)
    return np.asarray(np.maximum(waits, arrives) + delays, np.float64)
