"""The timing of a sum by two chains, one from each end of a line, for every root at once."""

import numpy as np

from waferfold.support.arrays import Floats


def chain_arrivals(ready: Floats, hop: float) -> tuple[Floats, Floats]:
    """Return when each PE can receive the sum from the line's start, and the sum from its end.

    The last axis of `ready` has the cycle at which each PE starts. A PE adds `hop` cycles.
    """
    along = hop * np.arange(ready.shape[-1])
    from_start = np.maximum.accumulate(ready - along, axis=-1) + along
    from_end = np.maximum.accumulate((ready + along)[..., ::-1], axis=-1)[..., ::-1] - along
    return from_start, from_end
