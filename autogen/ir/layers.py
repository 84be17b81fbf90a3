"""Who sends to whom in one phase of an algorithm, for counting links and for pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from waferfold.autogen.ir.links import streams_on_links
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Layer:
    """The streams of one phase, such as the reduce of an allreduce. Entry i is one stream.

    sources, targets: PE indices
    order:  each stream's rank among the streams that its target takes
    cycles: when each stream starts (modelled), if that is known
    column_first: whether the streams turn from a column into a row, and not the other way
    """

    label: str
    sources: Ints
    targets: Ints
    order: Ints
    cycles: Floats | None = None
    column_first: bool = False

    def on(self, pes: Ints) -> "Layer":
        """Repeat the layer on other PEs. `pes` is [copy, PE]."""
        ends = pes[:, self.sources].ravel(), pes[:, self.targets].ravel()
        cycles = None if self.cycles is None else np.tile(self.cycles, len(pes))
        return Layer(self.label, *ends, np.tile(self.order, len(pes)), cycles, self.column_first)

    @staticmethod
    def merged(layers: Sequence["Layer"]) -> "Layer":
        """Return layers of one kind as one."""
        names = "sources", "targets", "order", *["cycles"] * (layers[0].cycles is not None)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(x, name) for x in layers]) for name in names
        }
        return replace(layers[0], **columns)


def links_used(grid: Grid, layers: Sequence[Layer]) -> int:
    """Count the directed links that any stream of the layers crosses."""
    each = [streams_on_links(grid, x.sources, x.targets, x.column_first) for x in layers]
    return int(np.any(each, axis=0).sum())
