"""Whether streams can share a colour on real switches, and with which positions and endings.

First each stream gets the mildest ending that moves the switches which must move after it. Other
switches on its path obey that ending too. Then each switch is solved by itself, by trying every
number of positions, with and without ring mode. It must be back at its first position at the end,
so that the program can run again.
"""

import numpy as np

from waferfold.autogen.ir.program import ADVANCE_ALL, ADVANCE_OWN, NO_ENDING, RESET_ALL
from waferfold.autogen.ir.steps import stacked
from waferfold.autogen.lowering.laying import (
    FIRST,
    GROUP,
    LAST,
    NEXT,
    ROUTE,
    ROUTER,
    Laid,
    Streams,
    link_hops,
)
from waferfold.autogen.lowering.wiring import Wiring, route_table
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.arrays import Bools, Ints
from waferfold.support.jit import inline, kernel

# No machine file makes the search for positions longer than this.
_MOST_POSITIONS = 16


def wire_bundles(
    streams: Streams, which: Ints, keys: Ints, machine: Wafer, may_circle: bool
) -> Wiring:
    """Bundle the streams `which` by their `keys`. A bundle that no router can run is left out.

    A bundle whose switches go round their positions more than once is left out too, unless
    `may_circle`. Going round saves a colour, and costs a control wavelet for each stream.
    """
    by_key = np.argsort(keys, kind="stable")
    which, bundles = which[by_key], np.cumsum(np.diff(keys[by_key], prepend=-1) != 0) - 1
    laid = streams.lay(which, bundles)
    runs, failed = laid.runs, laid.clashes
    bundle_of = np.full(streams.count, -1)
    bundle_of[which] = bundles
    is_still = runs[:, NEXT] == np.arange(len(runs))  # its switch has no other run
    endings, events = _endings(streams, which, laid, is_still)
    first_events = np.flatnonzero(np.diff(events[:, 0], prepend=-1))
    switches = events[first_events, 0]
    most = min(machine.route_positions, _MOST_POSITIONS)
    positions, rings = _solve.sized(8 * len(events))(
        runs[switches, ROUTE],
        np.append(first_events, len(events)),
        events,
        most,
        machine.switches_both_sides,
    )
    failed[runs[switches[positions[:, 0] == 0], GROUP]] = True
    if not may_circle:
        circles = np.bincount(runs[:, FIRST])[switches] > np.count_nonzero(positions, axis=1) + 1
        failed[runs[switches[circles], GROUP]] = True

    works = ~failed[runs[:, GROUP]]
    still = runs.compress(works & is_still, axis=0)
    switch, position = np.nonzero(positions * works[switches, None])
    tables = (
        route_table(still, still[:, ROUTE]),
        route_table(runs[switches[switch]], positions[switch, position], rings[switch]),
    )
    bundle_of[which[failed[bundles]]] = -1
    return Wiring(
        bundle_of, endings, stacked(tables), link_hops(runs if works.all() else runs[works])
    )


def _endings(streams: Streams, which: Ints, laid: Laid, is_still: Bools) -> tuple[Ints, Ints]:
    """Each stream's ending, and the *events*: where an ending reaches a switch that can move.

    An event is a row of the switch's first run, the ending, and the route that the switch needs
    next. They are sorted by switch.
    """
    runs, endings = laid.runs, np.full(streams.count, NO_ENDING, np.int32)
    routes, firsts, lasts = (runs[:, column].astype(np.int32) for column in (ROUTE, FIRST, LAST))
    next_routes = routes[runs[:, NEXT]]
    changes = np.flatnonzero(next_routes != routes)
    is_own = runs[changes, ROUTER] == streams.origin[lasts[changes]]
    endings[lasts[changes[is_own]]] = ADVANCE_OWN
    endings[lasts[changes[~is_own]]] = ADVANCE_ALL

    # A control wavelet reaches every switch on its way, and any other ending only the sender's.
    stream = which.astype(np.int32).repeat(laid.lengths)
    commands = (endings == ADVANCE_ALL)[stream]
    reaches = commands & ~is_still[laid.visits]
    reaches[np.cumsum(laid.lengths) - laid.lengths] |= endings[which] == ADVANCE_OWN
    stream, run = stream[reaches], laid.visits[reaches]
    needed = np.where(lasts[run] == stream, next_routes[run], routes[run])
    endings[endings == ADVANCE_ALL] = RESET_ALL
    endings[stream[commands[reaches] & (needed != routes[firsts[run]])]] = ADVANCE_ALL
    events = np.column_stack([firsts[run], endings[stream], needed])
    return endings.astype(np.int64), events.take(np.argsort(firsts[run], kind="stable"), axis=0)


@inline
def _serves(events: Ints, routes: Ints, ring: bool, both_sides: bool) -> bool:
    """Whether a switch with `routes.size` positions can follow its events. Fills in `routes`."""
    position, last = 0, routes.size - 1
    for event in range(len(events)):
        if events[event, 1] == RESET_ALL or (ring and position == last):
            position = 0
        else:
            position = min(position + 1, last)
        if routes[position] == 0:
            routes[position] = events[event, 2]
        if routes[position] != events[event, 2]:
            return False
    for later in range(1, routes.size):
        changed = routes[later] ^ routes[later - 1]
        if routes[later] == 0 or (changed >> 5 and changed & 31 and not both_sides):
            return False
    return position == 0


@kernel
def _solve(
    first_routes: Ints, bounds: Ints, events: Ints, most: int, both_sides: bool
) -> tuple[Ints, Bools]:
    """Find the fewest positions that serve each switch, and whether it needs ring mode.

    The positions are [switch, position]: routes, padded with zeros. A switch that cannot be served
    has only zeros.
    """
    positions = np.zeros((first_routes.size, most), np.int64)
    rings = np.zeros(first_routes.size, np.bool_)
    for switch in range(first_routes.size):
        own = events[bounds[switch] : bounds[switch + 1]]
        for attempt in range(2 * (most - 1)):
            count, rings[switch] = 2 + attempt // 2, attempt % 2 == 1
            positions[switch, 0] = first_routes[switch]
            if _serves(own, positions[switch, :count], rings[switch], both_sides):
                break
            positions[switch] = 0
    return positions, rings
