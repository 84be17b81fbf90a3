"""A table of the words that crossed each link in a run."""

from typing import Any

import numpy as np

from waferfold.autogen.fabric.run import Run
from waferfold.autogen.ir.program import EAST, NORTH, PORT_NAMES, SOUTH, WEST

LINK_COLUMNS = ("x", "y", "direction", "words", "basis")


def link_records(run: Run) -> list[dict[str, Any]]:
    """Return a record for each link, idle ones too, by the PE that it leaves, row after row."""
    exists = np.ones(run.link_load.shape, bool)
    exists[EAST, :, -1] = exists[WEST, :, 0] = exists[SOUTH, -1] = exists[NORTH, 0] = False
    ys, xs, ways = np.nonzero(exists.transpose(1, 2, 0))
    columns = xs, ys, np.array(PORT_NAMES)[ways], run.link_load[ways, ys, xs]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [dict(zip(LINK_COLUMNS, (*row, "simulated"), strict=True)) for row in rows]
