"""The dynamic-programming table of the exact search, and how a tree is read back from it.

A *region* (p, q) holds a root and reaches p - 1 PEs from it in one direction and q - 1 in another.
It is a rectangle with the root in a corner, or a line with the root inside. The root's last child
heads the part beyond a cut, and is reached in a straight line. With S the cycle at which the root
begins its last step, and R = S + step the cycle at which it is free again:

    S(p, q) = min over each cut i, either way, of  max(R(near part), S(far part) + latency(i))

A cap on the fan-in adds a *level* to the table for each cap up to it. The near part, which keeps
the root, has a cap of one less than its region, and the far part has the same cap.

If latency is a + b i with a, b >= 0, one more PE adds at least b to S. Then R rises with the cut
while the far part's term falls, and only their crossing need be found. Any other latency gets a
full scan.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.jit import inline, kernel

MAX_TABLE_CELLS = 60_000_000
MAX_SCANNED_CUTS = 4_000_000_000


@dataclass(frozen=True)
class CutTable:
    """start[level, p-1, q-1] is S(p, q), with a cap of `level`. With no cap there is one level.

    free[level] is R(1, 1): 0 for a PE, and more if each "PE" stands for a row that it has reduced.
    """

    start: Floats
    free: Floats
    latency: Floats
    step: float
    is_line: bool
    bisect: bool

    def unfold(self, p: int, q: int, strides: tuple[int, int]) -> tuple[Ints, Ints, Ints]:
        """Return the parents and order of a region's best tree, and the cap left to each PE.

        `strides` are how much a PE's index changes in each of the two directions. Of the cuts that
        keep the best time the nearest is taken, which spends the slack on short hops. A rectangle
        is also unfolded with either direction preferred, and the tree of least energy is kept.
        """
        size = p + q - 1 if self.is_line else p * q
        root = sum(
            -stride * (n - 1) for stride, n in zip(strides, (p, q), strict=True) if stride < 0
        )
        work = size * (4 if self.bisect else p + q)
        rule = (self.free, self.latency, self.step, self.is_line, self.bisect)
        trees = (
            _unfold.sized(work)(self.start, *rule, p, q, size, root, *strides, prefer)
            for prefer in ((-1,) if self.is_line or min(p, q) == 1 else (-1, 0, 1))
        )
        return min(trees, key=lambda tree: tree[3])[:3]


def fill_table(
    p: int,
    q: int,
    latency: Floats,
    step: float,
    *,
    is_line: bool = False,
    cap: int | None = None,
    unit: tuple[Floats, Floats] | None = None,
) -> CutTable:
    """Compute S for every region up to (p, q), in about O(pq) for each level.

    latency[i - 1] is the latency of i hops. `unit` gives S(1, 1) and R(1, 1) for each level.
    """
    levels = 1 if cap is None else cap + 1
    bisect = is_affine(latency)
    cuts = levels * p * q * ((p + q).bit_length() if bisect else (p + q) // 2)
    if levels * p * q > MAX_TABLE_CELLS:
        raise NotApplicableError(
            f"the exact search would need {levels * p * q:,} table cells, "
            f"past its limit of {MAX_TABLE_CELLS:,}"
        )
    if not bisect and cuts > MAX_SCANNED_CUTS:
        raise NotApplicableError(
            "the fast search needs a message cost of the form B + a + b*d with a, b >= 0, "
            "and this grid is too large for a full scan"
        )
    first, free = unit or (np.zeros(levels), np.zeros(levels))
    start = np.full((levels, p, q), np.inf)
    start[:, 0, 0] = first
    _fill.sized(2 * cuts)(start, free, latency, step, is_line, bisect)
    return CutTable(start, free, latency, step, is_line, bisect)


@lru_cache(maxsize=2)
def corner_table(costs: Costs, grid: Grid, words: int, cap: int | None) -> CutTable:
    """Return the table for every rectangle in the grid, rooted in a corner.

    The last tables are cached, with and without a cap, since `optimal` and `pinwheel` share them.
    """
    latency = costs.latency(words, np.arange(1, max(grid.width, grid.height)))
    return fill_table(grid.width, grid.height, latency, float(costs.step(words)), cap=cap)


def is_affine(latency: Floats) -> bool:
    if latency.size < 2:
        return True
    slope = (latency[-1] - latency[0]) / (latency.size - 1)
    straight = np.allclose(latency, latency[0] + slope * np.arange(latency.size), 1e-12, 0)
    return bool(straight and 0 <= slope <= latency[0] * (1 + 1e-12))


@inline
def _near(start: Floats, free: Floats, step: float, level: int, p: int, q: int) -> float:
    """Return R of the near part of a cut, which keeps the root."""
    inner = max(level - 1, 0)
    cycle: float = free[inner] if p == 1 and q == 1 else start[inner, p - 1, q - 1] + step
    return cycle


@inline
def _sides(
    start: Floats,
    free: Floats,
    latency: Floats,
    step: float,
    is_line: bool,
    level: int,
    p: int,
    q: int,
    axis: int,
    cut: int,
) -> tuple[float, float]:
    """When the root is free for its last child, and when that child's stream arrives."""
    if axis == 0:
        far = start[level, p - cut - 1, 0 if is_line else q - 1]
        return _near(start, free, step, level, cut, q), far + latency[cut - 1]
    far = start[level, 0 if is_line else p - 1, q - cut - 1]
    return _near(start, free, step, level, p, cut), far + latency[cut - 1]


@kernel
def _fill(
    start: Floats, free: Floats, latency: Floats, step: float, is_line: bool, bisect: bool
) -> None:
    cuts = np.ones(2, np.int64)  # each axis's best cut lies near that of the region before
    for level in range(min(1, start.shape[0] - 1), start.shape[0]):
        for p in range(1, start.shape[1] + 1):
            for q in range(1 + (p == 1), start.shape[2] + 1):
                best = np.inf
                for axis in range(2):
                    low, high = 1, (q if axis else p) - 1
                    cut = min(cuts[axis], high) if bisect else low
                    while low <= high:
                        ready, arrives = _sides(
                            start, free, latency, step, is_line, level, p, q, axis, cut
                        )
                        best, cuts[axis] = min(best, max(ready, arrives)), cut
                        if bisect and ready >= arrives:
                            cut = high = cut - 1
                        else:
                            cut = low = cut + 1
                start[level, p - 1, q - 1] = best


@kernel
def _unfold(
    start: Floats,
    free: Floats,
    latency: Floats,
    step: float,
    is_line: bool,
    bisect: bool,
    p: int,
    q: int,
    size: int,
    root: int,
    p_stride: int,
    q_stride: int,
    prefer: int,
) -> tuple[Ints, Ints, Ints, int]:
    """Return a region's parents and order, the cap left to each PE, and the tree's total hops.

    `prefer` is the axis to cut whenever that keeps the time, or -1 for neither.
    """
    parents, later = np.full(size, -1), np.zeros(size, np.int64)
    children, caps = np.zeros(size, np.int64), np.zeros(size, np.int64)
    hops = 0
    todo = [(root, p, q, start.shape[0] - 1, 0.0)]
    while todo:
        root, p, q, level, deadline = todo.pop()
        while p > 1 or q > 1:
            deadline = max(deadline, start[level, p - 1, q - 1])
            limit = deadline * (1 + 1e-13)
            best_axis, best_cut = 0, size
            for axis in (1, 0) if prefer == 1 else (0, 1):
                if best_axis == prefer and best_cut < size:
                    break
                low, high = 1, min((q if axis else p) - 1, best_cut - 1)
                while low <= high:
                    cut = (low + high) // 2 if bisect and low > 1 else low
                    ready, arrives = _sides(
                        start, free, latency, step, is_line, level, p, q, axis, cut
                    )
                    if max(ready, arrives) <= limit:
                        best_axis, best_cut, high = axis, cut, cut - 1
                    elif bisect and ready > limit:
                        high = cut - 1
                    else:
                        low = cut + 1
            child = root + best_cut * (q_stride if best_axis else p_stride)
            parents[child], later[child] = root, children[root]
            children[root] += 1
            hops += best_cut
            left = deadline - latency[best_cut - 1]
            if best_axis:
                todo.append((child, 1 if is_line else p, q - best_cut, level, left))
                q = best_cut
            else:
                todo.append((child, p - best_cut, 1 if is_line else q, level, left))
                p = best_cut
            level, deadline = max(level - 1, 0), deadline - step
        caps[root] = level
    return parents, np.where(parents < 0, 0, children[parents] - 1 - later), caps, hops
