"""A split reduce that sends its chunks, one after another, through a shallow tree.

No PE has more than two children and no link carries two streams, so it takes about 2B cycles plus
distance, where a shallow tree on the whole vector takes 4B.

Every column is a sectioned line, and so is the root's row, the *spine*. A column hands the spine
one stream, so if it has two arms they meet at a *hub* beside the spine. A spine PE that has two
children already passes its column on to the next PE, which starts a section and has none.

Coordinates here count from the corner nearest to the root.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from waferfold.autogen.algorithms.split.sectioned_line import (
    IN_SECTION,
    SHORT_ARM,
    SectionedLine,
    section_sizes,
    sectioned_line,
)
from waferfold.autogen.algorithms.split.stage import SplitStage
from waferfold.autogen.algorithms.split_shape import SplitShape
from waferfold.autogen.algorithms.tree_reduce import reduce_steps
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.autogen.algorithms.trees.patterns import cells_from
from waferfold.autogen.algorithms.trees.tree import Tree, ranks
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.collectives import share
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import kernel

# Sort keys: a spine PE takes its own column, then one passed on, then its children on the spine.
_OWN_COLUMN, _PASSED_COLUMN = IN_SECTION - 2, IN_SECTION - 1
# Sections alternate on channels 0 and 1, a column's leaders on 2 and 3, and the spine's on 3 and 4.
_COLUMN_LEADERS, _SPINE_LEADERS, _PASSED_ON, _TO_HUB = 2, 3, 5, 6


def sectioned(shape: SplitShape, grid: Grid, root: Point, costs: Costs, words: int) -> SplitShape:
    """Return the shape with its arms cut into sections."""
    chunk = words // shape.pieces
    cuts = {name: section_sizes(costs, pes, chunk) for name, pes in shape.arms(grid, root).items()}
    long = cuts["spine_groups"]
    if cuts["short_spine_groups"] and long[1:][-1:] == (1,):
        # The root passes its column on, so the next PE must start a section and not lead one.
        cuts["spine_groups"] = *long[:-2], long[-2] + 1
    return replace(shape, **cuts)  # type: ignore[arg-type]


@dataclass(frozen=True)
class OneSpine(SplitStage):
    kind = "one-spine"
    spines = 1

    def phases(self, words: int) -> list[Phase]:
        sizes, phases = share(words, self.shape.pieces), []
        by_size = {size: self._phases_of_a_chunk(size) for size in set(sizes.tolist())}
        for offset, size in zip(np.cumsum(sizes) - sizes, sizes.tolist(), strict=True):
            for own in filter(None, by_size[size]):
                copies = [replace(each, offsets=each.offsets + offset) for each in own]
                phases.append(Phase(copies, shares_channels=True))
        return phases

    def closed_form(self, costs: Costs, words: int) -> float:
        """Time one column, as all are alike, and the spine: O(chunks (W + H))."""
        column, spine, targets = self._column, self._spine, self._targets
        first, x = column.roles.size, np.arange(targets.size)  # the spine's nodes follow a column's
        top, below, along = self._top, np.flatnonzero(column.depths > 1), spine.tree.senders
        senders = np.concatenate([below, np.full(x.size, top), first + along])
        receivers = np.concatenate(
            [column.tree.parents[below], first + targets, first + spine.tree.parents[along]]
        )
        up = column.tree.hops
        hops = np.concatenate([up[below], up[top] + (targets != x), spine.tree.hops[along]])
        keys = np.concatenate([column.roles[below], self._column_keys, spine.roles[along]])
        depths = np.concatenate([column.depths + x.size, spine.depths])
        order = np.lexsort((keys, -depths[receivers]))
        sizes, (lengths, kinds) = (
            share(words, self.shape.pieces),
            np.unique(hops, return_inverse=True),
        )
        latency, step = costs.latency(sizes[:, None], lengths), costs.step(sizes)
        timed = _last_start.sized(self.shape.pieces * hops.size)
        streams = senders[order], receivers[order], kinds[order]
        return float(timed(*streams, latency, step, depths.size) + costs.span(sizes[-1]))

    def terms(self, costs: Costs, words: int) -> FiveTerms:
        return reduce_terms(self._tree, costs, words, column_first=not self.shape.turned)

    def layers(self, costs: Costs, words: int, starts: Floats | None) -> list[Layer]:
        tree, senders = self._tree, self._tree.senders
        ends = senders, tree.parents[senders], tree.order[senders]
        return [Layer("every piece", *ends, column_first=not self.shape.turned)]

    def sufficient_budget(self, static: bool) -> Usage | None:
        return None if static else Usage(queues=3, colors=self.shape.colors)

    def describe(self) -> str:
        lines, spine = ("rows", "column") if self.shape.turned else ("columns", "row")
        count = self.shape.pieces
        return f"{count} pieces, through groups along the {lines} and then along one {spine}"

    def _phases_of_a_chunk(self, words: int) -> list[list[Copies]]:
        """The columns that stay with their own PE of the spine, those passed on, and the spine.

        Streams that meet at a router have different channels, so no route need switch.
        """
        cells, column, spine = self._cells, self._column, self._spine
        row, x = cells[:, column.tree.root], np.arange(len(cells))

        def copies(line: SectionedLine, pes: Ints, channels: Ints, by: Ints) -> Copies:
            steps = reduce_steps(line.tree, words)
            steps["pe"], steps["channel"] = pes[steps["pe"]], channels[steps["pe"]]
            steps["column_first"] = not self.shape.turned
            return Copies.moved(self.grid, words, steps, by)

        own, passed = list[Copies](), list[Copies]()
        for away in np.unique(self._targets - x):
            xs = np.flatnonzero(self._targets - x == away)
            pes = np.where(column.depths > 0, cells[xs[0]], row[xs[0] + away])
            channels = (column.depths + 1) % 2 + _COLUMN_LEADERS * (column.roles != IN_SECTION)
            channels[column.roles == SHORT_ARM] = _TO_HUB
            if away:
                channels[self._top] = _PASSED_ON
            (passed if away else own).append(copies(column, pes, channels, row[xs] - row[xs[0]]))

        # The spine's arms reach the root on different channels.
        channels = (spine.depths + (x > spine.tree.root)) % 2
        channels += _SPINE_LEADERS * (spine.roles != IN_SECTION)
        along = copies(spine, row, channels, x[:1])
        leaves = np.searchsorted(np.sort(row), row[spine.tree.child_counts == 0])
        return [own, passed, [replace(along, fused=leaves)]]

    @property
    def _column(self) -> SectionedLine:
        short = self.shape.short_column_groups
        return sectioned_line(self.shape.column_groups, short, hub=bool(short))

    @property
    def _spine(self) -> SectionedLine:
        return sectioned_line(self.shape.spine_groups, self.shape.short_spine_groups)

    @property
    def _top(self) -> int:
        """The PE of a column that sends to the spine."""
        return int(np.argmax(self._column.depths == 1))

    @cached_property
    def _targets(self) -> Ints:
        """The PE of the spine that takes each column."""
        tree = self._spine.tree
        x = np.arange(tree.grid.size)
        return np.asarray(x + np.where(x < tree.root, -1, 1) * (tree.child_counts == 2))

    @property
    def _column_keys(self) -> Ints:
        own = self._targets == np.arange(self._targets.size)
        return np.where(own, _OWN_COLUMN, _PASSED_COLUMN)

    @property
    def _cells(self) -> Ints:
        return cells_from(self.grid, self.root, self.shape.turned)

    @cached_property
    def _tree(self) -> Tree:
        cells, column, spine = self._cells, self._column, self._spine
        tops, row = cells[:, self._top], cells[:, column.tree.root]
        parents, keys = np.empty((2, self.grid.size), np.int64)
        parents[cells], keys[cells] = cells[:, column.tree.parents], column.roles
        parents[tops], keys[tops] = row[self._targets], self._column_keys
        parents[row], keys[row] = row[spine.tree.parents], spine.roles
        parents[row[spine.tree.root]] = -1
        return Tree(self.grid, parents, ranks(parents, keys))


@kernel
def _last_start(
    senders: Ints, receivers: Ints, kinds: Ints, latency: Floats, step: Floats, pes: int
) -> float:
    """Return the cycle at which the last chunk's last stream begins to be received.

    Each stream comes after those that it waits for. `latency` is [chunk, kind].
    """
    free, leaves = np.zeros(pes), 0.0
    for chunk in range(step.size):
        start = np.full(pes, leaves)
        for at in range(senders.size):
            receiver = receivers[at]
            start[receiver] = max(free[receiver], start[senders[at]] + latency[chunk, kinds[at]])
            free[receiver] = start[receiver] + step[chunk]
        leaves += step[chunk]
    return float(start[receivers[-1]])
