"""Colouring bundles (streams that share a colour), so that those which meet at a router differ."""

import numpy as np

from waferfold.autogen.lowering.wiring import Wiring
from waferfold.support.arrays import Bools, Ints
from waferfold.support.jit import kernel

MAX_COLORS = 62  # a set of colours is the bits of one integer


def color_bundles(wiring: Wiring, routers: int, can_switch: Bools) -> Ints | None:
    """Each bundle's colour, as an index of `can_switch`; or None if those colours do not suffice.

    Bundles that switch choose first, as only some colours may suit them. Otherwise the bundle that
    ends last chooses first: a tree of nested fan-in c then needs only c + 1 colours with no switch.
    """
    count, routes = wiring.bundles.max(initial=-1) + 1, wiring.routes
    last_stream = np.full(count, -1)
    last_stream[wiring.bundles] = np.arange(wiring.bundles.size)
    switches = np.bincount(wiring.bundles, wiring.endings, count) > 0
    order = np.argsort(-last_stream - switches * wiring.bundles.size, kind="stable")
    bits = 1 << np.arange(min(can_switch.size, MAX_COLORS))
    allowed = np.where(switches, bits[can_switch[:MAX_COLORS]].sum(), bits.sum())
    by_bundle = np.argsort(routes["color"], kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(routes["color"], minlength=count)))
    passed = routes["pe"][by_bundle].astype(np.int64)
    colors = _first_fit.sized(2 * passed.size)(order, allowed, bounds, passed, routers)
    return None if np.any(colors < 0) else colors


@kernel
def _first_fit(order: Ints, allowed: Ints, bounds: Ints, passed: Ints, routers: int) -> Ints:
    """Give each bundle, in `order`, the first allowed colour that is free on all its routers."""
    colors, taken = np.zeros(order.size, np.int64), np.zeros(routers, np.int64)
    for bundle in order:
        own, free = passed[bounds[bundle] : bounds[bundle + 1]], allowed[bundle]
        for router in own:
            free &= ~taken[router]
        if own.size and not free:
            colors[bundle] = -1
            break
        while own.size and not free >> colors[bundle] & 1:
            colors[bundle] += 1
        for router in own:
            taken[router] |= 1 << colors[bundle]
    return colors
