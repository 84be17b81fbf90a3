"""Lower bounds: the least time over a distance, and the paper's bound on five-term cost."""

from functools import lru_cache

import numpy as np

from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints
from waferfold.support.errors import InputError

MAX_BOUND_PES = 2048


def least_latencies(costs: Costs, words: int, hops: int) -> Floats:
    """Return a lower bound on the latency over each distance from 0 to `hops` hops.

    No chain of messages, whether of one word or of all `words`, covers a distance sooner. Each hop
    is costed at the cheapest rate that a message pays. With the usual costs, that is one message
    over the whole distance.
    """
    distances = np.arange(1, hops + 1)
    rates = costs.latency([[1], [words]], distances).min(axis=0) / distances
    return np.append(0.0, np.round(np.minimum.accumulate(rates) * distances, 6))


def lower_bound(costs: Costs, pes: int, words: int) -> float:
    """Return the paper's lower bound on the five-term cost of a reduce tree on a row.

    It takes O(P^3) time, once for each P. It does not bound exact time, which can lie 7% below it.
    """
    if pes > MAX_BOUND_PES:
        raise InputError(
            f"the lower bound takes cubic time, and is limited to {MAX_BOUND_PES:,} PEs a side."
        )
    if pes == 1:
        return 0
    depths = np.arange(1, pes)
    energies = words * _least_energies(pes).astype(float)
    return float(costs.five_term(words, depths, pes - 1, energies, words, pes - 1).min())


@lru_cache(maxsize=64)
def _least_energies(pes: int) -> Ints:
    """Return e*(P, D), the paper's bound on the energy of one word, for depths D = 1 to P - 1."""
    energy = np.full((pes + 1, pes), 2**29, np.int32)  # [n, D]; the fill stands for infinity
    energy[1] = 0
    for n in range(2, pes + 1):
        cut = np.arange(1, n, dtype=np.int32)
        choices = energy[1:n, 1:n] + energy[n - 1 : 0 : -1, : n - 1]
        choices += np.minimum(cut, n - cut + 1)[:, None]
        energy[n, 1:n] = choices.min(axis=0)
        energy[n, n:] = energy[n, n - 1]  # more depth than PEs buys nothing
    return energy[pes, 1:].astype(np.int64)
