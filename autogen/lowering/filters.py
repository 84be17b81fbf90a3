"""One colour for all of a sender's streams: every receiver sees them all, and filters its own.

Words then travel past their receiver. So this serves only a sender whose links nobody else uses.
"""

from dataclasses import replace

import numpy as np

from waferfold.autogen.ir import views
from waferfold.autogen.ir.program import FILTER, MAX_FILTER_PERIOD, RAMP
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.lowering.laying import GROUP, ROUTE, ROUTER, Streams, link_hops
from waferfold.autogen.lowering.wiring import Wiring, no_wiring, route_table
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Ints


def wire_filters(schedule: Schedule, streams: Streams, machine: Wafer) -> Wiring:
    """For each sender that has more receivers than a switch has positions, and can do this."""
    which = _candidates(streams, machine.route_positions)
    if not which.size or not machine.filters:
        return no_wiring(streams.count)
    opens = np.diff(streams.origin[which], prepend=-1) != 0
    firsts, bundle = np.flatnonzero(opens), np.cumsum(opens) - 1
    words, receivers = streams.words[which], streams.targets[streams.first[which]]
    period = np.add.reduceat(words, firsts)
    # Each sender's streams, as if they were one multicast.
    leading = which[firsts]
    multicasts = replace(
        streams,
        origin=streams.origin[leading],
        column_first=streams.column_first[leading],
        words=period,
        first=np.append(firsts, which.size),
        targets=receivers,
        hops=np.add.reduceat(streams.hops[which], firsts),
    )
    runs, _ = multicasts.lay(np.arange(firsts.size), np.arange(firsts.size))

    failed = period > MAX_FILTER_PERIOD
    shared = views.senders_on_links(schedule).reshape(RAMP, -1) > 1
    for port in range(RAMP):
        failed[runs[shared[port, runs[:, ROUTER]] & (runs[:, ROUTE] >> port & 1 > 0), GROUP]] = True
    failed[bundle[np.bincount(receivers)[receivers] > machine.filters]] = True

    filters, before = np.empty(which.size, FILTER), np.cumsum(words) - words
    filters["pe"], filters["color"], filters["kept"] = receivers, bundle, words
    # The count comes round to 0 just as the receiver's own words begin.
    filters["period"] = period[bundle]
    filters["start"] = (before[firsts][bundle] - before) % period[bundle]
    wiring, runs = no_wiring(streams.count), runs[~failed[runs[:, GROUP]]]
    wiring.bundles[which] = np.where(failed[bundle], -1, bundle)
    routes = route_table(runs, runs[:, ROUTE])
    return replace(
        wiring, routes=routes, link_hops=link_hops(runs), filters=filters[~failed[bundle]]
    )


def _candidates(streams: Streams, positions: int) -> Ints:
    """By sender: the streams of those that send many, each to a receiver of its own, one way."""
    size, unicast = streams.grid.size, np.diff(streams.first) == 1
    sent = np.bincount(streams.origin[unicast], minlength=size)
    which = np.flatnonzero(unicast & (sent[streams.origin] > positions))
    if not which.size:
        return which
    which = which[np.argsort(streams.origin[which], kind="stable")]
    origin = streams.origin[which]
    pairs = np.unique(origin * size + streams.targets[streams.first[which]])
    turned = np.bincount(origin, streams.column_first[which], size)
    suits = (np.bincount(pairs // size, minlength=size) == sent) & (turned % sent.clip(1) == 0)
    return np.asarray(which[suits[origin]])
