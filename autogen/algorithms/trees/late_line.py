"""The exact search on one line whose PEs start at different cycles.

Stretches of one length no longer take the same time, so the table has every *span*. With the root
at i, the PEs i to j, and R the cycle at which the root is free again:

    S(i, j) = min over i < k <= j of  max(R(i, k - 1), S(k, j) + latency(k - i))

A root inside the line takes its last child from either side. Levels for a cap on the fan-in, and
the bisection, are as in `cut_table`: dropping a span's first PE still saves at least a hop.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from waferfold.autogen.algorithms.trees.cut_table import (
    MAX_SCANNED_CUTS,
    MAX_TABLE_CELLS,
    is_affine,
)
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.jit import inline, kernel


@dataclass(frozen=True, eq=False)
class LateLine:
    """The search's tables for one line. A level is a cap on the fan-in, as in `cut_table`.

    free:    [level, PE], the cycle from which each PE can receive from a child
    east:    [level, i, j], S of the spans that lead east from their root
    west:    the same for the reversed line
    latency: the latency of 1, 2 and more hops
    """

    free: Floats
    east: Floats
    west: Floats
    latency: Floats
    step: float

    @classmethod
    def of(cls, sends: Floats, free: Floats, latency: Floats, step: float, roots: range) -> Self:
        """Fill the tables, for a root anywhere in `roots`.

        `sends` is [level, PE]: the cycle at which each PE could send if it had no child.
        """
        levels, pes = sends.shape
        latency = latency[: pes - 1]
        bisect = is_affine(latency)
        cuts = levels * pes * pes * (pes.bit_length() if bisect else pes // 3)
        if 2 * levels * pes * pes > MAX_TABLE_CELLS or cuts > MAX_SCANNED_CUTS:
            raise NotApplicableError(f"a line of {pes:,} is too long for the search with starts")
        tables = []
        for way, first in ((1, roots[0]), (-1, pes - 1 - roots[-1])):
            spans = np.full((levels, pes, pes), np.inf)
            spans[:, range(pes), range(pes)] = sends[:, ::way]
            own = np.ascontiguousarray(free[:, ::way])
            _fill_spans.sized(cuts)(spans, own, latency, step, bisect, first)
            tables.append(spans)
        return cls(free, tables[0], tables[1], latency, step)

    def around(self, root: int) -> Floats:
        """Return S of the root with p PEs to its west and q to its east, as [level, p, q]."""
        levels, pes = self.free.shape
        table = np.full((levels, root + 1, pes - root), np.inf)
        table[:, 0], table[:, :, 0] = (
            self._one_side(root, 1)[:, 0],
            self._one_side(root, -1)[..., 0],
        )
        fill = _fill_around.sized(2 * table[:, 1:, 1:].size * pes.bit_length())
        fill(table, self.east, self.west, self.latency, self.step, is_affine(self.latency))
        return table

    def unfold(self, root: int, level: int) -> tuple[Ints, Ints, Ints]:
        """Return the parents and order of the best tree, and the level that is left to each PE.

        Of the cuts that keep the time the nearest is taken, which spends the slack on short hops.
        """
        pes = self.free.shape[1]
        parents, later, levels = np.full(pes, -1), np.zeros(pes, np.int64), np.zeros(pes, np.int64)
        children = np.zeros(pes, np.int64)
        todo = [(root, self.around(root), level, 0.0)]
        while todo:
            pe, table, level, deadline = todo.pop()
            while table[0].size > 1:
                deadline = max(deadline, table[level, -1, -1])
                cut, way = self._nearest_cut(pe, table, level, deadline * (1 + 1e-13))
                child, beyond = pe + way * cut, table.shape[2 if way > 0 else 1] - cut
                parents[child], later[child] = pe, children[pe]
                children[pe] += 1
                own = self._one_side(child, way)[:, :beyond, :beyond]
                todo.append((child, own, level, deadline - self.latency[cut - 1]))
                table = table[:, :, :cut] if way > 0 else table[:, :cut]
                level, deadline = max(level - 1, 0), deadline - self.step
            levels[pe] = level
        return parents, np.where(parents < 0, 0, children[parents] - 1 - later), levels

    def _one_side(self, pe: int, way: int) -> Floats:
        """As `around`, for a root with PEs only to its east, or only to its west."""
        turned = self.free.shape[1] - 1 - pe
        return self.east[:, pe, None, pe:] if way > 0 else self.west[:, turned, turned:, None]

    def _nearest_cut(self, pe: int, table: Floats, level: int, limit: float) -> tuple[int, int]:
        """Return the hops to the last child and its side, if it must be taken by cycle `limit`."""
        inner, found = max(level - 1, 0), []
        for way, spans, at, near in (
            (-1, self.west, self.free.shape[1] - 1 - pe, table[inner, :-1, -1]),
            (1, self.east, pe, table[inner, -1, :-1]),
        ):
            ready, end = near + self.step, at + near.size
            if near.size + 1 == table[0].size:  # the nearest cut leaves the PE no other child
                ready[0] = self.free[inner, pe]
            arrives = spans[level, at + 1 : end + 1, end] + self.latency[: near.size]
            cuts = np.flatnonzero(np.maximum(ready, arrives) <= limit)
            found += [(int(cut) + 1, way) for cut in cuts[:1]]
        return min(found)


@inline
def _best_cut(
    first: float, near: Floats, far: Floats, latency: Floats, step: float, bisect: bool
) -> float:
    """Return the least S over all cuts.

    `near` and `far` have S of the two parts for each cut. `first` is R of the near part at the
    nearest cut.
    """
    best, low, high = np.inf, 0, near.size - 1
    while low <= high:
        cut = (low + high) // 2 if bisect else low
        ready, arrives = near[cut] + step if cut else first, far[cut] + latency[cut]
        best = min(best, max(ready, arrives))
        if bisect and ready >= arrives:
            high = cut - 1
        else:
            low = cut + 1
    return best


@kernel
def _fill_spans(
    spans: Floats, free: Floats, latency: Floats, step: float, bisect: bool, first_root: int
) -> None:
    levels, pes = free.shape
    for level in range(min(1, levels - 1), levels):
        inner = max(level - 1, 0)
        for i in range(pes - 2, first_root - 1, -1):
            for j in range(i + 1, pes):
                near, far = spans[inner, i, i:j], spans[level, i + 1 : j + 1, j]
                spans[level, i, j] = _best_cut(free[inner, i], near, far, latency, step, bisect)


@kernel
def _fill_around(
    table: Floats, east: Floats, west: Floats, latency: Floats, step: float, bisect: bool
) -> None:
    levels, root, turned = table.shape[0], table.shape[1] - 1, table.shape[2] - 1
    for level in range(min(1, levels - 1), levels):
        inner = max(level - 1, 0)
        for p in range(1, root + 1):
            for q in range(1, turned + 1):
                near, far = table[inner, p, :q], east[level, root + 1 : root + q + 1, root + q]
                best = _best_cut(near[0] + step, near, far, latency, step, bisect)
                near = table[inner, :p, q]
                far = west[level, turned + 1 : turned + p + 1, turned + p]
                other = _best_cut(near[0] + step, near, far, latency, step, bisect)
                table[level, p, q] = min(best, other)
