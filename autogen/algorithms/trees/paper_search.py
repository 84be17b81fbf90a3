"""Auto-Gen (Luczynski et al., HPDC 2024): the pre-order tree of least five-term cost on a row.

The paper tabulates e(n, D, c), the least energy of n PEs at depth D and contention index c:

    e(n, D, c) = min over 0 < i < n of  e(i, D, c-1) + e(n-i, D-1, c) + i

e is convex in n, so each row of the table is a merge of two sorted lists of slopes. Counting them
gives a closed form: the row (D, c) has binom(D+s-1, s) slopes of value s, for s = 1 to c, and e
sums the n - 1 smallest. So c only decides whether n PEs fit, and if the cost never falls as D, E or
C grows, each depth has one candidate. The search is O(P) where the table is O(P^4).
"""

from dataclasses import dataclass

import numpy as np

from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import NotApplicableError
from waferfold.support.jit import kernel


@dataclass(frozen=True)
class _Candidates:
    """For each depth from 1 to P - 1: the least contention index, and the energy of one word."""

    depth: Ints
    index: Ints
    energy: Ints


def autogen_terms(costs: Costs, pes: int, words: int) -> FiveTerms:
    """Return the five terms of Auto-Gen's tree. The contention is the contention index times B."""
    if pes == 1:
        return FiveTerms()
    found = _candidates(pes)
    best = int(np.argmin(_checked_cycles(found, costs, pes, words)))
    energy, contention = words * int(found.energy[best]), words * int(found.index[best])
    return costs.terms(words, found.depth[best], pes - 1, energy, contention, pes - 1)


def autogen_row(costs: Costs, pes: int, words: int) -> Ints:
    """The parents of Auto-Gen's tree."""
    return _unfold.sized(2 * pes)(pes, autogen_terms(costs, pes, words).depth)


def autogen_rows(costs: Costs, pes: int, words: int) -> list[Ints]:
    """As `autogen_row`, for every row from 1 PE up to `pes`, with one pass through the model."""
    if pes == 1:
        return [np.array([-1])]
    # Arrays are [depth - 1, size - 2]. The last slope that a row takes is its contention index.
    depth, senders = np.arange(1, pes)[:, None], np.arange(1, pes)
    index = _slopes.sized(4 * pes)(pes)
    energy = np.cumsum(index, axis=1, dtype=np.float64)
    cycles = costs.five_term(words, depth, senders, words * energy, float(words) * index, senders)
    depths = np.argmin(np.where(depth <= senders, cycles, np.inf), axis=0) + 1
    unfold = _unfold.sized(pes * pes)
    return [np.array([-1]), *map(unfold, range(2, pes + 1), depths.tolist())]


@kernel
def _slopes(pes: int) -> Ints:
    """For each depth, its first `pes` - 1 slopes: binom(D+s-1, s) of each value s."""
    slopes = np.zeros((pes - 1, pes - 1), np.int64)
    for depth in range(1, pes):
        filled, slope, count = 0, 1, depth
        while filled < pes - 1:
            slopes[depth - 1, filled : filled + count] = slope
            filled, count, slope = filled + count, count * (depth + slope) // (slope + 1), slope + 1
    return slopes


def _candidates(pes: int) -> _Candidates:
    depth = np.arange(1, pes)
    index, energy = np.zeros_like(depth), np.zeros_like(depth)
    index[0], energy[0] = pes - 1, pes * (pes - 1) // 2  # the star
    # Deeper trees place all their PEs sooner, so the unfinished ones are the first after the star.
    left, slopes, slope = np.full(pes - 2, pes - 1), depth[1:], 1
    while left.size:
        unfinished = slice(1, left.size + 1)
        taken = np.minimum(left, slopes)
        index[unfinished] = slope
        energy[unfinished] += slope * taken
        left = (left - taken)[left > taken]
        slopes = slopes[: left.size] * (depth[1 : left.size + 1] + slope) // (slope + 1)
        slope += 1
    return _Candidates(depth, index, energy)


def _checked_cycles(found: _Candidates, costs: Costs, pes: int, words: int) -> Floats:
    """Return the candidates' costs. Raise if a larger D, E or C is seen to make any cheaper."""
    depth, energy, index = (a.astype(np.float64) for a in (found.depth, found.energy, found.index))
    terms = {"D": depth, "E": words * energy, "C": words * index}

    def cycles(values: dict[str, Floats]) -> Floats:
        return costs.five_term(words, values["D"], pes - 1, values["E"], values["C"], pes - 1)

    base = cycles(terms)
    for name, term in terms.items():
        most = term.max()  # the chain's depth, and the star's energy and contention
        for larger in (term + (1 if name == "D" else words), term * 2, term + most):
            if np.any(cycles({**terms, name: np.minimum(larger, most)}) < base * (1 - 1e-12)):
                raise NotApplicableError(
                    f"Auto-Gen needs a five-term cost that never falls as D, E or C grows, "
                    f"and {costs.model.five_term} falls with {name}"
                )
    return base


@kernel
def _unfold(pes: int, depth: int) -> Ints:
    """Follow the recurrence down. Of equal cuts take the farthest, as the authors' code does."""
    parents = np.full(pes, -1)
    todo = [(0, pes, depth)]
    while todo:
        root, size, depth = todo.pop()
        while size > 1:
            if depth == 1:
                cut = size - 1
            else:
                # binom(depth + s, s) PEs fit within slope s: find the s that takes them all.
                slope, below, under, within = 0, 0, 0, 1
                while within < size:
                    slope += 1
                    below, under, within = under, within, within * (depth + slope) // slope
                cut = min(under, size - (under - below))
            parents[root + cut] = root
            todo.append((root + cut, size - cut, depth - 1))
            size = cut
    return parents
