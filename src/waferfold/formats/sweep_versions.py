"""How each release has written a sweep's routing and its machine, which resuming must match."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from waferfold.autogen.spec.budget import STATIC, SWITCHED, Budget
from waferfold.formats.plan_files import TIMER
from waferfold.perfmodel.machine.wafer import RATE_KEYS, Wafer

# The keys of a machine that the first release hashed.
_FIRST_RELEASE_KEYS = (
    *("architecture", "width", "height", "clock_mhz", "memory_bytes", "hop_cycles", "ramp_cycles"),
    *("gap_cycles", "launch_cycles", "buffer_words", "colors", "switchable_colors"),
    *("route_positions", "input_queues", "output_queues"),
)


def stored_forms(machine: Wafer, budget: Budget) -> Iterator[tuple[dict[str, str], str]]:
    """Yield the options for routing and the machine's hash: today's, then the earlier releases'."""
    figures, whole = machine.figures(), Budget.whole(machine)
    colors = () if budget.colors == whole.colors else budget.colors
    queues = () if budget.queues == whole.queues else budget.queues
    if not machine.descriptor_cycles:  # the same machine as one that has no such key
        del figures["descriptor_cycles"]
    routing = "" if budget.routing == SWITCHED else budget.routing
    without_rates = {key: figures[key] for key in figures if key not in RATE_KEYS}
    timed = [figures | {"timer": revision} for revision in range(TIMER, 1, -1)]
    for keys in (*timed, without_rates):
        yield {"routing": routing, **_listed(colors, queues)}, short_hash(keys)

    # The first release named no routing: it listed all colours and queues for static routes, and
    # none for the others. Its WSE-2 had no queue 1.
    first = {key: value for key, value in figures.items() if key in _FIRST_RELEASE_KEYS}
    sides = "input_queues", "output_queues"
    without_queue_1 = first | {side: [q for q in first[side] if q != 1] for side in sides}
    for each in (first, without_queue_1):
        ids = _listed(colors or each["colors"], queues or each["input_queues"])
        yield ids if budget.routing == STATIC or colors or queues else {}, short_hash(each)


def _listed(colors: Sequence[int], queues: Sequence[int]) -> dict[str, str]:
    return {"colors": ",".join(map(str, colors)), "queues": ",".join(map(str, queues))}


def short_hash(document: dict[str, Any]) -> str:
    """Return a short hash. It starts with a letter, so that no spreadsheet reads it as a number."""
    return "h" + hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:8]
