"""`emit`: write a plan as CSL."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from waferfold.api.check import check, plan_on
from waferfold.api.plan.budget import IdsLike, listed_ids
from waferfold.api.plan.chip_report import call_text, chip_facts, machine_facts
from waferfold.api.plan.facts import parts_of, rechosen
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.move_lists import read_moves
from waferfold.api.plan.options import LengthsLike, PlanOptions, read_lengths
from waferfold.api.plan.report import length_tables, plan_title, with_caveat
from waferfold.api.plan.result import Plan, own_keys
from waferfold.api.plan.run import find_plan, warn_of_budget
from waferfold.autogen.csl import limits, placement, stamps, writer
from waferfold.autogen.csl.module import Module, Tile, module_of
from waferfold.autogen.ir.program import Program
from waferfold.autogen.spec.budget import COUNTED, listed
from waferfold.perfmodel.machine.files import load_wafer
from waferfold.perfmodel.machine.grid import GridLike, PointLike, as_point
from waferfold.support.activity import doing
from waferfold.support.errors import InputError, NotApplicableError
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_folder, texts_in, write_folder
from waferfold.support.report import Facts, Report, Reportable, quantity

_TIMED_ON = {None: "", "simulator": "; for the vendor's simulator", "hardware": "; for hardware"}
ID_LABELS = {
    "colors": "colours",
    "input_queues": "input queues",
    "output_queues": "output queues",
    "task_ids": "task ids",
    "dsr_ids": "DSR ids",
}
_BUILD_IT = "README.md there has the commands to build and run the example"
_IMPORT_IT = "import each file as its first comment says, with a task id such as the first here"


@dataclass(frozen=True, repr=False, eq=False)
class Emission(Reportable):
    """A plan as CSL.

    Attributes
    ----------
    plan
        The plan that was written.
    files
        Each file's text, by its name.
    resources
        The ids of the colours, queues, tasks and registers that the module takes, and its sizes.
    risks
        What this module does that others have reported to go wrong on its chip.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.emit("reduce", grid=8, length=16, colors="4-7").resources["colors"]
    [4, 5]
    """

    plan: Plan
    files: dict[str, str]
    resources: dict[str, Any]
    risks: tuple[str, ...] = ()

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the files, beside any others. Those of an earlier `emit` are replaced if unedited.

        Parameters
        ----------
        path
            The folder, which is made if need be.
        force
            Also replace files that `emit` did not write, or that have been edited since.
        """
        save_files(self.files, path, force)

    def report(self) -> Report:
        used, plan = self.resources, self.plan
        facts = [
            ("files", ", ".join(self.files)),
            ("time", _predicted(plan)),
            *machine_facts(plan),
            *chip_facts(plan, compares=False),
            *((label, listed(used[key])) for key, label in ID_LABELS.items()),
            ("PE programs", f"{used['pe_programs']:,} distinct"),
            ("code size", f"at most {used['code_bytes']:,} bytes on a PE (estimated)"),
            *(("risk", risk) for risk in self.risks),
            ("next", _BUILD_IT if "README.md" in self.files else _IMPORT_IT),
        ]
        return Report(
            f"CSL for {plan_title(plan)}", [Facts(facts), *length_tables(plan), writer.UNTESTED]
        )

    def to_dict(self) -> dict[str, Any]:
        plan = self.plan
        found = {"algorithm": plan.algorithm, "root": list(plan.root), "cycles": plan.cycles}
        counts = {"routing": plan.routing, "resources": plan.resources and asdict(plan.resources)}
        about = {"basis": self.plan.basis, "files": list(self.files), "caveat": writer.UNTESTED}
        calls = {"lengths": list(map(asdict, plan.lengths)), "ops": list(plan.request.all_ops)}
        return found | calls | self.resources | counts | about | {"risks": list(self.risks)}


def emit(
    collective: str | None = None,
    grid: GridLike | None = None,
    length: LengthsLike | None = None,
    *,
    plan: Plan | PathLike | None = None,
    out: PathLike | None = None,
    name: str | None = None,
    task_id: IdsLike | None = None,
    dsr_id: IdsLike | None = None,
    origin: PointLike = (0, 0),
    module_only: bool = False,
    force: bool = False,
    **options: Any,
) -> Emission:
    """Write a plan as a CSL module, with an example that runs it.

    Give either the arguments of `plan`, or a plan that you already have.

    Parameters
    ----------
    collective, grid, length, options
        As for `plan`. With a list of lengths or of ops, the module takes them when it is called.
    plan
        A plan, or the path of a saved one, to write as it is.
    out
        The folder to write in. Without it the files are only returned.
    name
        Starts the module's file names. By default it is the collective's.
    task_id, dsr_id
        The local task ids and the register ids that the example gives the module. A module that
        sends while it receives may take two of each, and a FIFO a third register id.
    origin
        Where the example puts the grid's north-west corner.
    module_only
        Write just the module's two files, with no example.
    force
        Also replace files that `emit` did not write, or that have been edited since.

    Returns
    -------
    Emission
        The files, and what the module takes of the chip.

    Examples
    --------
    >>> import waferfold as wf
    >>> list(wf.emit("reduce", grid=8, length=16, out="kernel").files)[:2]
    ['README.md', 'kernel.csl']
    """
    if out is not None:
        check_folder(out)
    corner = as_point("the origin", origin, None)
    if module_only and any(corner):
        raise InputError(
            "the origin places the example, and the module alone has none. Give the module its "
            "x0 and y0 when you import it."
        )
    tasks = () if task_id is None else listed_ids("the task id", task_id)
    dsrs = () if dsr_id is None else listed_ids("the DSR id", dsr_id)
    if plan is None:
        if collective is None or grid is None or (length is None and not options.get("tile")):
            raise InputError("emit needs a collective with its grid and length, or a saved plan.")
        plan = _new_plan(collective, grid, length, PlanOptions.of("emit", options))
    elif options or (collective, grid, length) != (None, None, None):
        raise InputError(
            "a saved plan is written as it is. Give it, or the options of plan, not both."
        )
    plan = _as_the_chip_sends(plan_on(plan, None))
    _refuse(plan.not_emitted)
    name = name or plan.collective.replace("-", "_")
    placement.check_place(name, corner, plan.grid, plan.machine)
    emission = _emission(plan, name, corner, tasks, dsrs, module_only)
    if out is not None:
        emission.save(out, force=force)
    return emission


@doing("writing CSL")
def _emission(
    plan: Plan,
    name: str,
    origin: tuple[int, int],
    tasks: tuple[int, ...],
    dsrs: tuple[int, ...],
    module_only: bool,
) -> Emission:
    request, machine = plan.request, plan.machine
    module = module_of_plan(plan, check(plan)._programs)
    program = module.tile.program
    task_ids = placement.task_ids(tasks, program, machine)
    has_second = module.has_send_task or (module.threads > 1 and len(tasks) > 1)
    dsr_ids = placement.dsr_ids(dsrs, module.threads, bool(module.fifo_words), program)
    where = placement.Placement(name, origin, task_ids[: 1 + has_second], dsr_ids, task_ids[1])
    resources = {
        "colors": program.colors,
        "input_queues": program.input_queues,
        "output_queues": program.output_queues,
        "task_ids": list(where.task_ids),
        "dsr_ids": list(where.dsr_ids),
        "buffer_bytes": request.vector.bytes,
        "output_bytes": request.output_words * request.vector.word_bytes,
        "pe_programs": len(module.tables.programs),
        "code_bytes": module.cast.most_bytes,
        "may_block": module.may_block,
    }
    risks = limits.risks(program, machine)
    facts = {
        "title": f"{plan_title(plan)}, by {plan.algorithm}. Written by waferfold.",
        "cycles": plan.cycles,
        "predicted": _predicted(plan) + _TIMED_ON[machine.timed_on],
        "calls": call_text(plan),
        "resources": resources,
        "takes": plan.resources,
        "risks": risks,
    }
    files = writer.write_csl(module, machine, where, facts, module_only)
    if not module_only:
        files["plan.json"] = json.dumps(own_keys(plan), separators=(",", ":")) + "\n"
    return Emission(plan, stamps.stamped(files), resources, risks)


def module_of_plan(plan: Plan, programs: Sequence[Program], in_kernel: bool = False) -> Module:
    """Return the code of a plan, from the proved program of one group of each of its parts."""
    has_root = plan.has_root and not plan.request.any_root
    tile = Tile.of(plan.grid, parts_of(plan), programs, has_root)
    return module_of(plan.request, tile, in_kernel)


def save_files(files: Mapping[str, str], path: PathLike, force: bool) -> None:
    """Write stamped files. Unless by `force`, none replaces one that is a user's or is edited."""
    there = {} if force else texts_in(path, files)
    ours = stamps.unedited(there)
    if kept := [name for name, text in there.items() if name not in ours and text != files[name]]:
        raise InputError(_would_replace(path, kept))
    write_folder(path, files)


def _would_replace(path: PathLike, names: list[str]) -> str:
    is_example = not all(name.endswith(("_layout.csl", "_pe.csl")) for name in names)
    leave = "write just the module with --module-only" if is_example else "give another --name"
    return (
        f"{path} holds {', '.join(names)}, which emit did not write, or which you have edited "
        f"since. Choose another folder, {leave}, or replace what is listed with --force."
    )


def _new_plan(
    collective: str, grid: GridLike, length: LengthsLike | None, options: PlanOptions
) -> Plan:
    """Plan for `emit`. A request that no plan could make emittable is refused before the search."""
    length = None if length is None else read_lengths(length)
    options = replace(options, moves=None if options.moves is None else read_moves(options.moves))
    # A vector that is too long is refused below, with the length that can be emitted.
    machine = load_wafer(options.machine)
    roomy = replace(options, starts=None, machine=replace(machine, memory_bytes=10**15))
    request, _ = roomy.request(collective, grid, length)
    if request.routing == COUNTED:
        _refuse("counted routes are for an idealised router. Choose switched or static")
    check_moves_fit(request, machine)
    _refuse(limits.why_no_operation(request) or limits.why_no_room(request, machine))
    plan = find_plan(collective, grid, length, options)
    return plan if plan.not_emitted else warn_of_budget(plan)


def _as_the_chip_sends(plan: Plan) -> Plan:
    """Pack a stored plan's 16-bit elements, if the chip cannot send them unpacked."""
    request = plan.request
    if not all(
        limits.is_packed_when_written(request, plan.machine, p.recipe) for p in parts_of(plan)
    ):
        return plan
    warnings.warn(
        f"{plan.machine.name} packs 16-bit elements, so this plan is written and timed packed. "
        "Planning it again may find a faster one.",
        stacklevel=3,
    )
    packed = replace(request, vector=replace(request.vector, packed=True))
    return Plan.of(packed, plan.costs, rechosen(plan))


def _refuse(reason: str) -> None:
    if reason:
        raise NotApplicableError(f"this plan cannot be emitted: {reason}.")


def _predicted(plan: Plan) -> str:
    return with_caveat(
        f"{quantity(plan.cycles, 'cycle')} ({plan.basis}), by {plan.algorithm}", plan
    )
