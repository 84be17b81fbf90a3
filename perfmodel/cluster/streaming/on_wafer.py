"""The collectives inside one layer of a weight-streaming step.

The hidden dimension lies along x, and the tokens along y. So weights are broadcast down columns,
and each output feature's partial sums are reduced along the rows. They are costed one after another
with no overlap between them, which is an upper bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.streaming.step import symbol_values
from waferfold.perfmodel.cluster.streaming.timeline import timeline
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError

# The planner's cycles for a collective, an algorithm, a grid and a length in words.
Planner = Callable[[str, str, Grid, int], float]


@dataclass(frozen=True)
class LayerCollectives:
    """Modelled seconds in one layer, forward and backward, with the reduces by `algorithm`.

    `pipelined_seconds` is the least that the reduces take if each starts before the previous one
    has ended, since a root takes in one word a cycle.
    """

    algorithm: str
    reduces: int
    reduce_words: int
    reduce_seconds: float
    broadcast_seconds: float
    compute_seconds: float
    pipelined_seconds: float


def layer_collectives(
    job: Job, machine: StreamingCluster, wafer: Wafer, algorithm: str, planner: Planner
) -> LayerCollectives:
    if wafer.width is None or wafer.height is None:
        raise InputError(f"the wafer of {machine.name}, {wafer.name}, needs a width and a height.")
    values = symbol_values(job, machine)

    def messages(words: float) -> tuple[int, int]:
        """Split `words` into messages that fit a PE's memory. Return their count and length."""
        count = math.ceil(words / max(1, wafer.memory_bytes // 4))
        return count, math.ceil(words / count)

    # Going forward each output feature is a sum, and going backward each input feature is.
    rounds, words = messages(values["t"] / wafer.height)
    reduces = rounds * round(job.model.matrix_edges)
    reduce_cycles = reduces * planner("reduce", algorithm, Grid(wafer.width), words)
    # A word holds one non-zero weight with its index, and each pass streams them all.
    floods, flood_words = messages(values["rho"] * values["W_s"] / wafer.width)
    flood_cycles = 2 * floods * planner("broadcast", "flood", Grid(1, wafer.height), flood_words)
    first = [e for e in timeline(job, machine) if (e.activity, e.layer) == ("compute", "1")]
    seconds = wafer.seconds(reduce_cycles), wafer.seconds(flood_cycles)
    compute, pipelined = sum(e.end - e.start for e in first), wafer.seconds(reduces * words)
    return LayerCollectives(algorithm, reduces, words, *seconds, compute, pipelined)
