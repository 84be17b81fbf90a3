"""How each release has written a sweep's routing and its machine, which resuming must match."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.spec.budget import STATIC, SWITCHED, Budget
from waferfold.formats.sweep_rows import SweepRow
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
    for key in ("descriptor_cycles", *RATE_KEYS):
        if figures[key] == getattr(Wafer, key):  # the same machine as one that has no such key
            del figures[key]
    routing = "" if budget.routing == SWITCHED else budget.routing
    for each in (figures, {key: figures[key] for key in figures if key not in RATE_KEYS}):
        yield {"routing": routing, **_listed(colors, queues)}, short_hash(each)

    # The first release named no routing: it listed all colours and queues for static routes, and
    # none for the others. Its WSE-2 had no queue 1.
    first = {key: value for key, value in figures.items() if key in _FIRST_RELEASE_KEYS}
    sides = "input_queues", "output_queues"
    without_queue_1 = first | {side: [q for q in first[side] if q != 1] for side in sides}
    for each in (first, without_queue_1):
        ids = _listed(colors or each["colors"], queues or each["input_queues"])
        yield ids if budget.routing == STATIC or colors or queues else {}, short_hash(each)


def still_holds(row: SweepRow, machine: Wafer) -> bool:
    """Whether a row from before the machine had its rates has the time that it would get now."""
    entry, options = ALGORITHMS.get(row.chosen or ""), row.settings.options
    # No PE of a tree sends and receives by two operations at once.
    is_tree = row.chosen is None or bool(entry and entry.traits.has_root)
    has_slow_op = "op=" in options and any((machine.max_cycles, machine.negate_cycles))
    return machine.word_cycles == 1 and (machine.full_duplex or is_tree) and not has_slow_op


def _listed(colors: Sequence[int], queues: Sequence[int]) -> dict[str, str]:
    return {"colors": ",".join(map(str, colors)), "queues": ",".join(map(str, queues))}


def short_hash(document: dict[str, Any]) -> str:
    """Return a short hash. It starts with a letter, so that no spreadsheet reads it as a number."""
    return "h" + hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:8]
