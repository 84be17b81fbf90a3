"""The settings that a sweep's file records with each row, so that only matching rows resume."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from waferfold.api.plan.motion import offset_numbers
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.starts import StartsLike, StartsTable, read_starts, skew_numbers
from waferfold.api.sweep.machines import WhatIf
from waferfold.api.sweep.rows import Settings
from waferfold.autogen.spec.budget import COUNTED, STATIC, SWITCHED, Budget
from waferfold.perfmodel.machine.grid import as_grid

# The keys of a machine that the first release hashed.
_FIRST_RELEASE_KEYS = (
    *("architecture", "width", "height", "clock_mhz", "memory_bytes", "hop_cycles", "ramp_cycles"),
    *("gap_cycles", "launch_cycles", "buffer_words", "colors", "switchable_colors"),
    *("route_positions", "input_queues", "output_queues"),
)


def sweep_settings(
    collective: str, given: PlanOptions, what_if: WhatIf, root: str | None, simulate: bool
) -> tuple[Settings, list[Settings]]:
    """The settings on one machine, and each way that the first release may have written them."""
    # An option that would fail at every point raises here, instead of giving a failed row for each.
    anywhere = replace(given, machine=what_if.wafer, root=None, starts=None, skew=None)
    request, costs = anywhere.request(collective, 1, 1)
    # An offset or a skew of one number follows each grid's direction, so it is kept as given.
    offset = None if given.offset is None else ",".join(map(str, offset_numbers(given.offset)))
    skew = None if given.skew is None else ",".join(map(str, skew_numbers(given.skew)))
    starts = None if given.starts is None else _starts_hash(given.starts)
    machine, vector, motion = costs.machine, request.vector, request.motion
    budget, whole = request.budget or Budget.whole(machine, COUNTED), Budget.whole(machine)
    colors, queues = (
        None if ids == free else ids
        for ids, free in ((budget.colors, whole.colors), (budget.queues, whole.queues))
    )

    def written(figures: dict[str, Any], routing: str, colors: Any, queues: Any) -> Settings:
        options = {
            "root": root,
            "axis": request.axis != "both" and request.axis,
            "op": request.all_ops != ("sum",) and ",".join(request.all_ops),
            "dtype": vector.dtype != "f32" and vector.dtype,
            "packed": vector.packed,
            "max_fan_in": request.max_fan_in,
            "group_size": request.group_size,
            "offset": offset,
            "wrap": motion.wrap,
            "folded": motion.folded,
            "radius": motion.radius > 1 and motion.radius,
            "block": given.block is not None and as_grid(given.block),
            "starts": starts,
            "skew": skew,
            "routing": routing,
            "colors": colors and ",".join(map(str, colors)),
            "queues": queues and ",".join(map(str, queues)),
            "cost_model": costs.own_model and _hash(costs.own_model.to_dict()),
            "simulate": bool(simulate),
        }
        changed = (key if on is True else f"{key}={on}" for key, on in options.items() if on)
        shared = request.collective, what_if.name, " ".join(changed), _hash(figures)
        return Settings(*shared, what_if.constants)

    figures = machine.figures()
    if not machine.descriptor_cycles:  # the same machine as one that has no such key
        del figures["descriptor_cycles"]
    # The first release named no routing: it listed all colours and queues for static routes, and
    # none for the others. Its WSE-2 had no queue 1.
    first = {key: value for key, value in figures.items() if key in _FIRST_RELEASE_KEYS}
    sides = "input_queues", "output_queues"
    without_queue_1 = first | {side: [q for q in first[side] if q != 1] for side in sides}
    listed = bool(budget.routing == STATIC or colors or queues)
    earlier = [
        written(
            each, "", listed and (colors or each["colors"]), listed and (queues or each[sides[0]])
        )
        for each in (first, without_queue_1)
    ]
    routing = "" if budget.routing == SWITCHED else budget.routing
    return written(figures, routing, colors, queues), earlier


def _starts_hash(starts: StartsLike) -> str:
    if isinstance(read := read_starts(starts), StartsTable):
        return _hash(
            {"rows": sorted((*pe, cycle) for pe, (_, cycle) in read.rows.items() if cycle)}
        )
    return _hash({"array": read.tolist()})


def _hash(document: dict[str, Any]) -> str:
    """Return a short hash. It starts with a letter, so that no spreadsheet reads it as a number."""
    return "h" + hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:8]
