"""A split reduce in which no PE need take in two whole vectors.

The root's row and the next are the *spines*, and each merges one half of the vector. The halves are
cut into pieces, which go up every column in turn, first half and second half alternating:

1. While the columns fill, a column's two spine PEs hand each other the half that is not theirs.
2. The rest of the column is a chain, whose last PE sends each piece to that piece's spine.
3. A spine PE adds a piece from its column, then passes that piece along the spine. Meanwhile its
   column feeds the other spine, so the column never waits.
4. The root must take in only the results. So its own column's pieces go to the spines' far ends,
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
from waferfold.autogen.ir.steps import ADD, FORWARD, SEND, Steps, check_size, make_steps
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

    def cycles(self, costs: Costs, words: int) -> float:
        """Time the root's column, and one other that stands for the rest: O(pieces (W + H))."""
        return self._timed(costs, words, np.zeros((2, self.shape.sides(self.grid)[1])))

    def late_cycles(self, costs: Costs, words: int, starts: Floats) -> float:
        return self._timed(costs, words, starts[self._cells])

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        halves = list(zip(self._trees, share(words, 2).tolist(), strict=True))
        return costs.terms(
            words,
            depth=max(tree.depths.max() for tree in self._trees),
            distance=max(tree.path_sums(tree.hops).max() for tree in self._trees),
            energy=sum(size * int(tree.hops.sum()) for tree, size in halves),
            contention=np.sum([tree.child_counts * size for tree, size in halves], axis=0).max(),
            links=links_used(self.grid, self.layers(costs, words)),
        )

    def layers(self, costs: Costs, words: int) -> list[Layer]:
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

    def steps(self, words: int) -> Steps:
        check_size(self.shape.pieces * (self.grid.size + max(self.grid.width, self.grid.height)))
        cells, parts, count = self._cells, list[Steps](), 0

        def add(pes: Ints, **columns: Ints | int) -> Ints:
            """Append a step for each PE, and return the steps' indices."""
            nonlocal count
            parts.append(make_steps(pes.ravel(), **{k: np.ravel(v) for k, v in columns.items()}))
            count += pes.size
            return np.arange(count - pes.size, count).reshape(pes.shape)

        def add_chains(pes: Ints, first_senders: Ints | int, **columns: Ints | int) -> Ints:
            """Append a chain along the last axis of `pes`, and return each chain's last step.

            A chain's first PE only sends if its entry in `first_senders` is -1.
            """
            senders = count - 1 + np.arange(pes.size).reshape(pes.shape)
            senders[..., 0] = first_senders
            actions = np.where(senders < 0, SEND, FORWARD)
            return add(pes, action=actions, sender=senders, **columns)[..., -1]

        halves = share(words, 2)
        for spine in (0, 1):
            half = {"offset": spine * int(halves[0]), "words": int(halves[spine])}
            handed = add(
                cells[1:, 1 - spine], action=SEND, channel=_HANDED if spine else _TO_SPINE, **half
            )
            add(cells[1:, spine], action=ADD, sender=handed, **half)
        x, y = np.meshgrid(*map(np.arange, cells.shape), indexing="ij")
        for index, (offset, size) in enumerate(self._slices(words).T.tolist()):
            spine, piece = index % 2, {"offset": offset, "words": size}
            channels = np.where((y == 2) & (x > 0), _TO_SPINE, y % 2)
            channels[0, 1], channels[1:, spine] = _TO_FAR_END, x[1:, spine] % 2
            channels[1, 1] = _SECOND_RESULT
            own = add_chains(cells[0, :0:-1], -1, channel=channels[0, :0:-1], **piece)
            others = add_chains(cells[1:, :1:-1], -1, channel=channels[1:, :1:-1], **piece)
            add(cells[1:, spine], action=ADD, sender=others, **piece)
            last = add_chains(cells[:0:-1, spine], own, channel=channels[:0:-1, spine], **piece)
            add(cells[:1, 0], action=ADD, sender=last, **piece)
        steps = np.concatenate(parts)
        steps["column_first"] = self.shape.turned
        return steps

    def sufficient_budget(self, static: bool) -> Usage | None:
        return None if static else Usage(queues=5, colors=9, output_queues=3)

    def describe(self) -> str:
        chains, spines = ("rows", "columns") if self.shape.turned else ("columns", "rows")
        return f"{self.shape.pieces} pieces, chained along the {chains} and merged on two {spines}"

    def _timed(self, costs: Costs, words: int, starts: Floats) -> float:
        """Return the cycles, timing one piece after another. `starts` is [x, y]."""
        width, halves = self.shape.sides(self.grid)[0], share(words, 2)
        sizes, spines = self._slices(words)[1], np.arange(self.shape.pieces) % 2
        step, hop = costs.step(sizes), costs.latency(sizes, 1)
        to_spine, to_root = costs.latency(sizes, 2 - spines), costs.latency(sizes, 1 + spines)
        to_far_end = costs.latency(sizes, width - spines)
        # When each port is free: up a column from its far end, and along each spine from its own.
        root, own, others = starts[0, 0], starts[0, :0:-1], starts[:0:-1, :1:-1]
        on_spines = np.broadcast_to(starts[:0:-1, :2].T, (2, width - 1))
        handed = np.maximum(on_spines, on_spines[::-1] + costs.latency(halves, 1)[:, None])
        taking = handed + costs.step(halves)[:, None]
        sending = on_spines + costs.step(halves)[::-1, None]
        for piece, spine in enumerate(spines):
            own, others = _chain(own, 0, hop[piece]), _chain(others, 0, hop[piece])
            added = np.maximum(taking[spine], others[:, -1] + to_spine[piece]) + step[piece]
            arrives = own[-1] + to_far_end[piece]
            passed = _chain(np.maximum(added, sending[spine]), arrives, hop[piece])
            own, others = own + step[piece], others + step[piece]
            taking[spine] = sending[spine] = passed + step[piece]
            begins = max(root, passed[-1] + to_root[piece])
            root = begins + step[piece]
        return float(begins + sizes[-1])

    def _slices(self, words: int) -> Ints:
        """Return the pieces in the order that they are sent, as [offset or size, piece]."""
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


def _chain(free: Floats, arrives: float, hop: float) -> Floats:
    """Return when each PE of a chain starts a piece.

    Each PE is `free` from some cycle, and the piece `arrives` at the first PE.
    """
    delays = hop * np.arange(free.shape[-1])
    waits = np.maximum.accumulate(free - delays, axis=-1)
    return np.asarray(np.maximum(waits, arrives) + delays, np.float64)
