"""What the routers do for a task, before it is known which colours they do it on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from waferfold.autogen.ir.program import FILTER, ROUTE
from waferfold.autogen.ir.steps import stacked
from waferfold.autogen.lowering.laying import GROUP, ROUTER
from waferfold.support.arrays import Ints


@dataclass(frozen=True, eq=False)
class Wiring:
    """A task's routes by *bundle*: streams that share a colour, taking turns on its switches.

    bundles, endings: each stream's bundle (-1 if it has none yet) and ending
    routes, filters:  as in a program, with a bundle in place of each colour
    channels:         the channel of each bundle that is a whole one. The bundles of one
                      channel take the same colour in every copy of every task
    """

    bundles: Ints
    endings: Ints
    routes: NDArray[Any]
    link_hops: int
    filters: NDArray[Any] = field(default_factory=lambda: np.zeros(0, FILTER))
    channels: dict[int, int] = field(default_factory=dict)

    def joined(self, other: "Wiring") -> "Wiring":
        """Merge in the wiring of other streams, numbering its bundles after this one's."""
        if not (taken := self.bundles.max(initial=-1) + 1):
            return replace(other, endings=other.endings * (other.bundles >= 0))
        routes, filters = other.routes.copy(), other.filters.copy()
        routes["color"] += taken
        filters["color"] += taken
        return Wiring(
            np.where(other.bundles < 0, self.bundles, other.bundles + taken),
            np.where(other.bundles < 0, self.endings, other.endings),
            stacked([self.routes, routes]),
            self.link_hops + other.link_hops,
            np.concatenate([self.filters, filters]),
            self.channels | {taken + bundle: own for bundle, own in other.channels.items()},
        )


def no_wiring(streams: int) -> Wiring:
    return Wiring(np.full(streams, -1), np.zeros(streams, np.int64), np.zeros(0, ROUTE), 0)


def route_table(
    runs: Ints, routes: Ints, ring: ArrayLike = 0, words: ArrayLike = 0
) -> NDArray[Any]:
    """Build a table of routes, with `routes[i]` at the switch of `runs[i]`."""
    table = np.empty(len(runs), ROUTE)
    table["pe"], table["color"] = runs[:, ROUTER], runs[:, GROUP]
    table["source"], table["targets"] = routes >> 5, routes & 31
    table["ring"], table["words"] = ring, words
    return table
