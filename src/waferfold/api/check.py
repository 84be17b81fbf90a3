"""`check`: prove a plan without moving data, and without trusting the search."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.files import load_plan
from waferfold.api.plan.own import declining
from waferfold.api.plan.report import plan_title
from waferfold.api.plan.result import Plan
from waferfold.autogen.ir.program import ADVANCE_OWN, Program
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.resources import Resources, resources_of
from waferfold.autogen.lowering.routing import route
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.whole_grid import expanded_program, program_at_roots
from waferfold.autogen.spec.budget import COUNTED
from waferfold.perfmodel.machine.files import MachineLike, load_wafer
from waferfold.support.activity import doing
from waferfold.support.errors import InputError
from waferfold.support.files import PathLike
from waferfold.support.report import Facts, Report, Reportable, quantity
from waferfold.validation.check.cases import check_cases
from waferfold.validation.check.routes import check_routes
from waferfold.validation.check.schedule import check_schedule


@dataclass(frozen=True, repr=False, eq=False)
class Check(Reportable):
    """A plan that passed the static checker.

    Attributes
    ----------
    plan
        The plan that was proved.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.check(wf.plan("reduce", grid=8, length=16, algorithm="chain")).program.colors
    [0, 1]
    """

    plan: Plan
    _programs: tuple[Program, ...]  # for one group of each of the plan's parts

    @cached_property
    def schedule(self) -> Task:
        """Every step of every PE. They are listed only when they are asked for."""
        return self.plan.schedule()

    @cached_property
    def program(self) -> Program:
        """What every router and every PE is told. Its steps match those of `schedule`."""
        return expanded_program(self._by_kinds, parts_of(self.plan))

    def facts(self) -> list[tuple[str, str]]:
        """Return the report's lines, each with its label."""
        plan, program = self.plan, self._by_kinds
        if plan.routing == COUNTED:
            proved = "routes stay on the grid and colours do not clash"
            routes = "on counted routes, which no chip has"
        else:
            proved = f"the routers of {plan.machine.name} can run it, and they end as they began"
            commands = program.count_steps(program.steps["ending"] > ADVANCE_OWN)
            routes = quantity(commands, "control wavelet")
        return [
            ("checker", f"passed: every contribution arrives once, no wait is cyclic, {proved}"),
            ("fabric", f"{quantity(program.count_steps(), 'step')}, {routes}"),
            ("takes", str(self._resources)),
        ]

    @cached_property
    def _by_kinds(self) -> Program:
        return program_at_roots(self.plan.grid, parts_of(self.plan), self._programs)

    @property
    def _resources(self) -> Resources:
        return self.plan.resources or resources_of(self._programs, self.plan.request.vector)

    def report(self) -> Report:
        return Report(
            f"check: {plan_title(self.plan)}, by {self.plan.algorithm}", [Facts(self.facts())]
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "correct": True,
            "steps": self._by_kinds.count_steps(),
            "colors": self._by_kinds.colors,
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
    return Check(plan, tuple(_proved(plan, part) for part in parts_of(plan)))


def _proved(plan: Plan, part: Part) -> Program:
    """Prove one group of a part. Its routes stay within it, so the others are copies."""
    request, recipe = part.request, part.recipe
    if recipe.with_cases(request.words) is not None:
        with doing("checking each root"), declining(plan.algorithm):
            program = routed(request, recipe, plan.machine).program
            check_cases(program, request, plan.machine)
        return program
    if request.job != request.collective and recipe.stages:
        request = replace(request, collective="allreduce")  # any PE may need the result
    schedule = part.schedule()
    with doing("checking the steps"):
        check_schedule(schedule, request.scope_contract(recipe.root))
    with doing("routing"), declining(plan.algorithm):
        if any(stage.outline(request.words) for stage in recipe.stages):
            own = route(schedule, plan.machine, request.budget)
        else:
            own = routed(part.request, recipe, plan.machine)
    with doing("checking the routes"):
        check_routes(own, plan.machine)
    return own.program


def plan_on(plan: Plan | PathLike, machine: MachineLike | None) -> Plan:
    """Return a plan or a saved one, on its own machine unless another is named."""
    if not isinstance(plan, Plan | str | os.PathLike):
        raise InputError(
            f"a plan is a Plan or the path of a saved one, not a {type(plan).__name__}. For an "
            "algorithm of your own, give its function to plan, as algorithm."
        )
    found = plan if isinstance(plan, Plan) else load_plan(plan)
    return found if machine is None else replace(found, machine=load_wafer(machine))
