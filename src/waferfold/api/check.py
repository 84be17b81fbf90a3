"""`check`: prove a plan without moving data, and without trusting the search."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.files import load_plan
from waferfold.api.plan.own import declining
from waferfold.api.plan.report import plan_title
from waferfold.api.plan.result import Plan
from waferfold.api.plan.run import replan
from waferfold.autogen.ir.cells import check_cell_count
from waferfold.autogen.ir.program import ADVANCE_OWN, Program
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering import replicate
from waferfold.autogen.lowering.replicate import Part
from waferfold.autogen.lowering.resources import Resources, resources_of
from waferfold.autogen.lowering.routing import route
from waferfold.autogen.lowering.stand_in import stand_in
from waferfold.autogen.spec.budget import COUNTED
from waferfold.perfmodel.machine.files import MachineLike, load_wafer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.activity import doing
from waferfold.support.errors import InputError
from waferfold.support.files import PathLike
from waferfold.support.report import Facts, Report, Reportable, quantity
from waferfold.validation.check.phases import check_phases
from waferfold.validation.check.routes import check_routes
from waferfold.validation.check.schedule import check_schedule

# On a larger grid, an all-to-all, a shift or a halo is proved on a part that stands for the rest.
_MOST_PES_CHECKED_WHOLE = 4096


@dataclass(frozen=True, repr=False, eq=False)
class Check(Reportable):
    """A plan that passed the static checker, with what it was expanded to.

    A large plan may be proved on a part of its grid that stands for the rest. Its schedule and its
    program are then those of that part.

    Attributes
    ----------
    plan
        The plan that was proved.
    schedule
        Every step of every PE.
    program
        What the routers and the PEs are told.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.check(wf.plan("reduce", grid=8, length=16, algorithm="chain")).program.colors
    [0, 1]
    """

    plan: Plan
    schedule: Task
    program: Program

    def facts(self) -> list[tuple[str, str]]:
        """Return the report's lines, each with its label."""
        plan, steps = self.plan, self.program.steps
        if plan.routing == COUNTED:
            proved = "routes stay on the grid and colours do not clash"
            routes = "on counted routes, which no chip has"
        else:
            proved = f"the routers of {plan.machine.name} can run it, and they end as they began"
            routes = quantity(
                int(np.count_nonzero(steps["ending"] > ADVANCE_OWN)), "control wavelet"
            )
        if self.program.grid != plan.grid:
            routes += f", on {self.program.grid} PEs that stand for the whole grid"
        return [
            ("checker", f"passed: every contribution arrives once, no wait is cyclic, {proved}"),
            ("fabric", f"{quantity(steps.size, 'step')}, {routes}"),
            ("takes", str(self._resources)),
        ]

    @property
    def _resources(self) -> Resources:
        return resources_of(self.program, self.plan.request.vector)

    def report(self) -> Report:
        return Report(
            f"check: {plan_title(self.plan)}, by {self.plan.algorithm}", [Facts(self.facts())]
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "correct": True,
            "checked_grid": [self.program.grid.width, self.program.grid.height],
            "steps": self.program.steps.size,
            "colors": self.program.colors,
            "route_positions": self.program.route_positions,
            "routing": self.plan.routing,
            "resources": asdict(self._resources),
        }


def check(plan: Plan | PathLike, *, machine: MachineLike | None = None) -> Check:
    """Prove that a plan is right, without moving any data. A broken one raises `CheckError`.

    Parameters
    ----------
    plan
        A plan, or the path of a saved one.
    machine
        Check it for this machine instead of its own.

    Returns
    -------
    Check
        What was proved, and what the plan takes of the chip.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.check(wf.plan("reduce", grid=8, length=16)).to_dict()["correct"]
    True
    """
    plan = plan_on(plan, machine)
    if plan.request.kind.moves and plan.grid.size > _MOST_PES_CHECKED_WHOLE:
        small = stand_in(plan.grid, parts_of(plan))
        return check_as(plan, small.grid, small.parts)
    return check_as(plan, plan.grid, parts_of(plan))


def check_as(plan: Plan, grid: Grid, parts: Sequence[Part]) -> Check:
    """Check a plan on its own grid and parts, or on smaller ones that stand for them.

    One group of each part is proved. Its routes stay within it, so the others are copies.
    """
    for part in parts:
        check_cell_count(_least_cells(part))
    with doing("listing the steps"):
        schedules = [part.schedule() for part in parts]
        schedule = replicate.schedule(grid, parts, schedules)
    programs = [_proved(plan, part, own) for part, own in zip(parts, schedules, strict=True)]
    return Check(plan, schedule, replicate.program(grid, parts, programs))


def _least_cells(part: Part) -> int:
    """A lower bound on the slices that the checker must follow, found without listing steps."""
    recipe, words, pes = part.recipe, part.request.words, part.recipe.grid.size
    if recipe.phases(words):
        return 0  # phases are proved a line at a time
    of_pieces = pes * min(pes, words) if part.request.kind.in_pieces else 0
    return max(of_pieces, sum(stage.least_cells(words) for stage in recipe.stages))


def _proved(plan: Plan, part: Part, schedule: Task) -> Program:
    request, recipe = part.request, part.recipe
    contract = request.scope_contract(recipe.root)
    with doing("checking the steps"):
        if phases := recipe.phases(request.words):
            check_phases(phases, recipe.grid, contract)
        else:
            check_schedule(schedule, contract)
    with doing("routing"), declining(plan.algorithm):
        program = route(schedule, plan.machine, request.budget)
    with doing("checking the routes"):
        check_routes(program, schedule, plan.machine)
    return program


def plan_on(plan: Plan | PathLike, machine: MachineLike | None) -> Plan:
    """Return a plan or a saved one, on its own machine unless another is named."""
    if not isinstance(plan, Plan | str | os.PathLike):
        raise InputError(
            f"a plan is a Plan or the path of a saved one, not a {type(plan).__name__}. For an "
            "algorithm of your own, give its function to plan, as algorithm."
        )
    found = plan if isinstance(plan, Plan) else load_plan(plan)
    return found if machine is None else replan(found, load_wafer(machine))
