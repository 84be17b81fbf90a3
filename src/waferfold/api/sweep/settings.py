"""The settings that a sweep's file records with each row, so that only matching rows resume."""

from dataclasses import replace

from waferfold.api.plan.motion import offset_numbers
from waferfold.api.plan.move_lists import read_moves
from waferfold.api.plan.options import PlanOptions, is_any_root
from waferfold.api.plan.starts import StartsLike, StartsTable, read_starts, skew_numbers
from waferfold.api.sweep.machines import WhatIf
from waferfold.autogen.spec.budget import COUNTED, Budget
from waferfold.autogen.spec.request import Request
from waferfold.formats.sweep_rows import Settings
from waferfold.formats.sweep_versions import short_hash, stored_forms
from waferfold.perfmodel.machine.changes import base_and_settings
from waferfold.perfmodel.machine.grid import as_grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs


def any_request(collective: str, given: PlanOptions, machine: Wafer) -> tuple[Request, Costs]:
    """Return a request on one PE. An option that would fail at every point raises here, once."""
    anywhere = replace(
        given,
        machine=machine,
        root=given.root if is_any_root(given.root) else None,
        starts=None,
        skew=None,
        moves=None if given.moves is None else [(0, 0, 0, 0)],
    )
    return anywhere.request(collective, 1, 2 if given.tile is None else None)


def sweep_settings(
    collective: str, given: PlanOptions, what_if: WhatIf, root: str | None, simulate: bool
) -> tuple[Settings, list[Settings]]:
    """The settings on one machine, and each way that the first release may have written them."""
    request, costs = any_request(collective, given, what_if.wafer)
    # An offset or a skew of one number follows each grid's direction, so it is kept as given.
    offset = None if given.offset is None else ",".join(map(str, offset_numbers(given.offset)))
    skew = None if given.skew is None else ",".join(map(str, skew_numbers(given.skew)))
    starts = None if given.starts is None else _starts_hash(given.starts)
    machine, vector, motion = costs.machine, request.vector, request.motion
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
        "tile": motion.tile,
        "corners": motion.corners,
        "block": given.block is not None and as_grid(given.block),
        "starts": starts,
        "skew": skew,
        "moves": given.moves is not None
        and short_hash({"rows": read_moves(given.moves).rows.tolist()}),
    }
    model = costs.own_model and short_hash(costs.own_model.to_dict())
    last = {"cost_model": model, "simulate": bool(simulate)}
    forms = []
    for routes, digest in stored_forms(machine, request.budget or Budget.whole(machine, COUNTED)):
        changed = (
            k if on is True else f"{k}={on}" for k, on in (options | routes | last).items() if on
        )
        shared = request.collective, what_if.name, " ".join(changed), digest
        forms.append(Settings(*shared, what_if.constants))
    base, changes = base_and_settings(what_if.name)
    if changes:  # earlier releases gave every changed machine this one name
        forms += [replace(form, machine=f"{base} (changed)") for form in forms]
    return forms[0], forms[1:]


def _starts_hash(starts: StartsLike) -> str:
    if isinstance(read := read_starts(starts), StartsTable):
        return short_hash(
            {"rows": sorted((*pe, cycle) for pe, (_, cycle) in read.rows.items() if cycle)}
        )
    return short_hash({"array": read.tolist()})
