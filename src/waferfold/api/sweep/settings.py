"""What all the rows of a sweep share, as its file records it, so that only its own are resumed."""

import hashlib
import json
from typing import Any

from waferfold.api.sweep.rows import Settings
from waferfold.autogen.budget import COUNTED, STATIC, SWITCHED, Budget
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import DEFAULT_MODEL, Costs
from waferfold.support.report import printable

# The keys of a machine that the first release hashed.
_FIRST_KEYS = (
    *("architecture", "width", "height", "clock_mhz", "memory_bytes", "hop_cycles", "ramp_cycles"),
    *("gap_cycles", "launch_cycles", "buffer_words", "colors", "switchable_colors"),
    *("route_positions", "input_queues", "output_queues"),
)


def sweep_settings(
    request: Request, costs: Costs, root: str | None, offset: str | None, simulate: bool
) -> tuple[Settings, list[Settings]]:
    """The settings, and each way that the first release may have written them."""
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
            "op": request.op != "sum" and request.op,
            "dtype": vector.dtype != "f32" and vector.dtype,
            "packed": vector.packed,
            "max_fan_in": request.max_fan_in,
            "group_size": request.group_size,
            "offset": offset,
            "wrap": motion.wrap,
            "folded": motion.folded,
            "radius": motion.radius > 1 and motion.radius,
            "routing": routing,
            "colors": colors and ",".join(map(str, colors)),
            "queues": queues and ",".join(map(str, queues)),
            "cost_model": costs.model != DEFAULT_MODEL and _hash(costs.model.to_dict()),
            "simulate": bool(simulate),
        }
        changed = (key if on is True else f"{key}={on}" for key, on in options.items() if on)
        name = printable(machine.name).strip()
        return Settings(request.collective, name, " ".join(changed), _hash(figures))

    figures = machine.figures()
    # The first release named no routing: it listed all colours and queues for static routes, and
    # none for the others. Its WSE-2 had no queue 1.
    first = {key: value for key, value in figures.items() if key in _FIRST_KEYS}
    sides = "input_queues", "output_queues"
    without_queue_1 = first | {side: [q for q in first[side] if q != 1] for side in sides}
    listed = bool(budget.routing == STATIC or colors or queues)
    earlier = [
        written(
            each, "", listed and (colors or each["colors"]), listed and (queues or each[sides[0]])
        )
        for each in (first, without_queue_1)
    ]
    return written(figures, budget.routing * (budget.routing != SWITCHED), colors, queues), earlier


def _hash(document: dict[str, Any]) -> str:
    """It starts with a letter, or a spreadsheet might take it for a number."""
    return "h" + hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:8]
