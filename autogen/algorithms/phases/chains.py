"""A reduce-scatter on one line by two chains, one in each direction.

Each chunk is summed towards its owner from both ends of the line. A PE passes on the sums for the
PEs behind it, adds its own chunk from each side, and then passes on the sums for those ahead. Every
step that receives and sends is fused, so it needs no FIFO, and no PE's ports take turns. The price
is a gap for each PE, which a ring that streams does not pay.
"""

import numpy as np

from waferfold.autogen.algorithms.phases.rings import Chunks
from waferfold.autogen.ir.steps import ADD, FORWARD, SEND, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs


def chains_reduce_scatter(chunks: Chunks) -> Task:
    count, edges, sizes = chunks.sizes.size, chunks.edges, chunks.sizes
    pe, zeros = np.arange(count), np.zeros(count, np.int64)
    # Arrays are [PE, step]: pass westward, add from the east, add from the west, pass eastward.
    offset = np.column_stack([zeros, edges[:-1], edges[:-1], edges[1:]])
    words = np.column_stack([edges[:-1], sizes, sizes, chunks.words - edges[1:]])
    words[-1, 1] = words[0, 2] = 0
    action = np.tile([FORWARD, ADD, ADD, FORWARD], (count, 1))
    action[-1, 0] = action[0, 3] = SEND
    exists = words > 0
    index = np.cumsum(exists).reshape(exists.shape) - 1
    from_east, from_west = np.roll(index[:, 0], -1), np.roll(index[:, 3], 1)
    sender = np.column_stack([from_east, from_east, from_west, from_west])
    is_first = np.cumsum(exists, axis=1) == 1
    columns = {
        "pe": pe[:, None],
        "action": action,
        "offset": offset,
        "words": words,
        "sender": np.where(action == SEND, -1, sender),
        "skip": np.column_stack([zeros, edges[:-1], zeros, sizes]) * (action != SEND),
        "after": np.where(is_first, -1, index - 1),
        # Neighbouring streams of one direction meet at a router, so they alternate.
        "channel": pe[:, None] % 2 + np.array([2, 2, 0, 0]),
    }
    steps = make_steps(**{n: np.broadcast_to(c, exists.shape)[exists] for n, c in columns.items()})
    return Task(Grid(count), chunks.words, steps, chain=(count - 1, count - 1))


def chains_at_least(chunks: Chunks, costs: Costs) -> float:
    """Return a quick lower bound on its cycles: the eastward sums wait for each owner in turn."""
    return float(costs.step(chunks.sizes[chunks.sizes > 0][1:]).sum())
