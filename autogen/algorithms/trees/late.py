"""A tree for PEs that start at different cycles.

On a line with a given root it is the fastest pre-order tree. On a rectangle every row takes its own
best tree, and one column joins them knowing when each is done; or the other way round.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from waferfold.autogen.algorithms.trees import patterns
from waferfold.autogen.algorithms.trees.late_line import LateLine
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.spec.starts import start_patterns
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints, least_by_zooming
from waferfold.support.errors import NotApplicableError

# Each pattern of starts among the rows gets its own table, up to this many cells in all. The rows
# that are left, which are the earliest, then share one table.
_ROW_CELLS = 4_000_000
# With a free root, a line of up to 128 PEs tries every root. A longer line tries fewer at a time.
_ROOTS_TIMES_PES, _LEAST_ROOTS = 128 * 128, 7


def late_tree(
    costs: Costs, grid: Grid, words: int, starts: Floats, cap: int | None, root: Point | None
) -> Tree:
    """Search for the fastest tree for these `starts`, within a nested `cap` on the fan-in.

    With no `root`, it picks the root for a reduce and then a broadcast.
    """
    latency = costs.latency(words, np.arange(1, grid.diameter + 1))
    flood = np.maximum.accumulate(np.append(0, latency))
    # A cap multiplies the tables, so first see whether it binds.
    for levels in (1, (cap or 0) + 1):
        search = _Search(grid, starts, root, levels, latency, float(costs.step(words)), flood)
        turns = (grid.width == 1,) if grid.is_line else (False, True)
        score, build = min(map(search.crossed, turns), key=lambda found: found[0])
        if score == np.inf:
            raise NotApplicableError(f"it finds no tree with a fan-in of {cap}")
        tree = build()
        if cap is None or tree.nested_fan_in <= cap:
            break
    return tree


@dataclass(frozen=True, eq=False)
class _Search:
    """`levels` is one more than the cap, or 1 with none. `flood[d]` is a broadcast's latency."""

    grid: Grid
    starts: Floats
    root: Point | None
    levels: int
    latency: Floats
    step: float
    flood: Floats

    def crossed(self, transposed: bool) -> tuple[float, Callable[[], Tree]]:
        """Search trees on every row and then one column, or the reverse if `transposed`.

        Return the best score, and a function that builds that tree.
        """
        starts = self.starts.reshape(self.grid.height, self.grid.width)
        starts = starts.T if transposed else starts
        height, width = starts.shape
        x, y = (None, None) if self.root is None else self.root[:: -1 if transposed else 1]
        if x is None:
            latest = np.tile(starts.max(axis=0), (self.levels, 1))
            x = self._best_root(self._line(latest, latest, None), 0)

        kinds, kind_of, delays = self._kinds_of_rows(starts)
        rows = [self._line(own, own, x) for own in np.repeat(kinds[:, None], self.levels, axis=1)]
        sends = np.array([row.around(x)[:, -1, -1] for row in rows])[kind_of].T + delays
        free = sends + self.step if width > 1 else sends
        column, across = self._line(sends, free, y), max(x, width - 1 - x)
        if y is None:
            y = self._best_root(column, across)
        score = column.around(y)[-1, -1, -1]
        if self.root is None:
            score += self.flood[across + max(y, height - 1 - y)]

        def build() -> Tree:
            *joining, levels = column.unfold(y, self.levels - 1)
            each = np.empty((2, height, width), np.int64)
            for kind, level in {*zip(kind_of.tolist(), levels.tolist(), strict=True)}:
                row = np.stack(rows[kind].unfold(x, level)[:2])
                each[:, (kind_of == kind) & (levels == level)] = row[:, None]
            return patterns.crossed(self.grid, each, joining, transposed)

        return float(score), build

    def _kinds_of_rows(self, starts: Floats) -> tuple[Floats, Ints, Floats]:
        """As `start_patterns`, with no more patterns than there is room for."""
        found, which, delays = start_patterns(starts)
        most = max(_ROW_CELLS // (self.levels * starts.shape[1] ** 2), 2)
        ends = np.zeros(len(found))
        np.maximum.at(ends, which, starts.max(axis=1))
        kind = np.minimum(np.argsort(np.argsort(-ends, kind="stable")), most - 1)
        merged = np.zeros((kind.max() + 1, starts.shape[1]))
        np.maximum.at(merged, kind, found)
        return merged, kind[which], delays

    def _line(self, sends: Floats, free: Floats, root: int | None) -> LateLine:
        roots = range(sends.shape[1]) if root is None else range(root, root + 1)
        return LateLine.of(sends, free, self.latency, self.step, roots)

    def _best_root(self, line: LateLine, further: int) -> int:
        """Return the line's best root, if the broadcast goes `further` hops beyond the line."""
        pes = line.free.shape[1]

        def score(root: int) -> float:
            flood = self.flood[further + max(root, pes - 1 - root)]
            return float(line.around(root)[-1, -1, -1] + flood)

        found = least_by_zooming(range(pes), score, max(_ROOTS_TIMES_PES // pes, _LEAST_ROOTS))
        # Try the latest PE too: the dip in the score there may be too narrow for zooming to find.
        return min(found, int(np.argmax(line.free[-1])), key=score)
