"""`emit`: write a plan as CSL."""

import json
from dataclasses import dataclass, replace
from typing import Any

from waferfold.api.check import check, plan_on
from waferfold.api.plan.budget import ROUTINGS
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.report import plan_title, with_caveat
from waferfold.api.plan.result import Plan
from waferfold.api.plan.run import find_plan, warn_of_budget
from waferfold.autogen.collectives import COLLECTIVES
from waferfold.autogen.csl import writer
from waferfold.autogen.request import OPS, Request
from waferfold.perfmodel.grid import GridLike, PointLike, as_grid, as_point
from waferfold.perfmodel.machine_files import load_wafer
from waferfold.support.errors import InputError, NotApplicableError, choose, whole_number
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_folder, write_folder
from waferfold.support.report import Facts, Report, Reportable, counted


@dataclass(frozen=True, repr=False, eq=False)
class Emission(Reportable):
    """A plan as CSL. `files` holds each file's text by its name."""

    plan: Plan
    files: dict[str, str]
    resources: dict[str, Any]

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the files in a folder. One that holds others is left alone unless `force`."""
        write_folder(path, self.files, force)

    def report(self) -> Report:
        used, plan = self.resources, self.plan
        facts = [
            ("files", ", ".join(self.files)),
            ("time", _predicted(plan)),
            ("routing", plan.budget_cost.describe(plan.cycles) if plan.budget_cost else ""),
            *(
                (key.replace("_", " "), ", ".join(map(str, used[key])))
                for key in ("colors", "input_queues", "output_queues", "task_ids")
            ),
            ("memory", f"your buffer of {used['buffer_bytes']:,} bytes, and no other"),
            ("next", "README.md there has the commands to build and run the example"),
        ]
        return Report(f"CSL for {plan_title(plan)}", [Facts(facts), writer.UNTESTED])

    def to_dict(self) -> dict[str, Any]:
        plan = self.plan
        found = {"algorithm": plan.algorithm, "root": list(plan.root), "cycles": plan.cycles}
        return (
            found
            | self.resources
            | {"basis": "modelled", "files": list(self.files), "caveat": writer.UNTESTED}
        )


def emit(
    collective: str | None = None,
    grid: GridLike | None = None,
    length: int | str | None = None,
    *,
    plan: Plan | PathLike | None = None,
    out: PathLike | None = None,
    name: str | None = None,
    task_id: int | str | None = None,
    origin: PointLike = (0, 0),
    force: bool = False,
    **options: Any,
) -> Emission:
    """Write a reduce, broadcast or allreduce as a CSL module, with an example, to the folder `out`.

    Give the arguments of `plan`, which then routes statically, or a `plan` to write exactly.
    `name` starts the module's file names. `task_id` and `origin` are what the example passes it.
    A folder that holds other files is left alone unless `force`.
    """
    if out is not None:
        check_folder(out)
    corner = as_point("the origin", origin, None)
    if plan is None:
        if collective is None or grid is None or length is None:
            raise InputError("emit needs a collective with its grid and length, or a saved plan.")
        plan = warn_of_budget(
            _static_plan(collective, grid, length, PlanOptions.of("emit", options))
        )
    elif options or (collective, grid, length) != (None, None, None):
        raise InputError(
            "a saved plan is written as it is. Give it, or the options of plan, not both."
        )
    plan = plan_on(plan, None)
    request, machine = plan.request, plan.machine
    if request.budget is None:
        raise NotApplicableError(
            "this plan has switched routes, and CSL is written with static ones only. Make it "
            "again with --routing static."
        )
    if not plan.recipe.stages:
        raise NotApplicableError(
            "one PE by itself has nothing to send, so there is no code to write."
        )
    writer.check_emittable(request, machine)
    program = check(plan).program
    unused = (task for task in writer.TASK_IDS if task not in program.colors)
    where = writer.Placement(
        name or plan.collective,
        next(unused, writer.TASK_IDS[0])
        if task_id is None
        else whole_number("the task id", task_id, 0),
        corner,
    )
    writer.check_placement(where, request, machine, program.colors)
    inputs = writer.inputs_used(program, request, machine)
    resources = {
        "colors": program.colors,
        "input_queues": sorted(inputs),
        "output_queues": [request.budget.output_queue(machine)],
        "task_ids": [where.task_id],
        "buffer_bytes": request.vector.bytes,
    }
    title = f"{plan_title(plan)}, by {plan.algorithm}. Written by waferfold."
    facts = {
        "title": title,
        "cycles": plan.cycles,
        "predicted": _predicted(plan),
        "resources": resources,
    }
    files = writer.write_csl(request, machine, program, plan.root, where, facts)
    files["plan.json"] = json.dumps(plan.to_dict(), separators=(",", ":")) + "\n"
    emission = Emission(plan, files, resources)
    if out is not None:
        emission.save(out, force=force)
    return emission


def _predicted(plan: Plan) -> str:
    return with_caveat(f"{counted(plan.cycles, 'cycle')} (modelled), by {plan.algorithm}", plan)


def _static_plan(collective: str, grid: GridLike, length: int | str, options: PlanOptions) -> Plan:
    if choose("routing", options.routing or "static", ROUTINGS) != "static":
        raise NotApplicableError("CSL is written with static routes only. Drop the routing.")
    # Ahead of the search, which can be long, and whose own limit leaves no room for a kernel.
    vector, op = options.vector(length), choose("op", options.op, OPS)
    machine = load_wafer(options.machine)
    request = Request(choose("collective", collective, COLLECTIVES), as_grid(grid), vector, op=op)
    writer.check_emittable(request, machine)
    return find_plan(collective, grid, length, replace(options, machine=machine, routing="static"))
