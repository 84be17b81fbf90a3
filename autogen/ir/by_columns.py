"""Slices that count a buffer's messages by columns.

An all-to-all's buffer holds a message for each PE, row after row. For the PEs of one row, all the
messages of a column belong together. A step that is `by_columns` sees them side by side, as one
slice. Its addresses lie past the end of memory, and `homes` says which words they stand for.
"""

import numpy as np

from waferfold.autogen.ir.steps import Buffers
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints


def homes(grid: Grid, buffers: Buffers) -> Ints:
    """Return the word of memory that each address stands for. Ordinary ones map to themselves.

    >>> homes(Grid(3, 2), Buffers(6))[6:].tolist()
    [0, 3, 1, 4, 2, 5]
    """
    found, words = np.tile(np.arange(buffers.words), 2), buffers.input
    if words % grid.size == 0:
        order = np.arange(words).reshape(grid.height, grid.width, -1).swapaxes(0, 1).ravel()
        for start in buffers.starts[buffers.sizes >= words]:
            found[buffers.words + start :][:words] = start + order
    return found
