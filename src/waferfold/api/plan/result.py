"""The plan: what the user holds."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

from waferfold.api.explanation.result import Explanation
from waferfold.api.plan.budget import moved_to, over_budget
from waferfold.api.plan.explain import explain_plan
from waferfold.api.plan.facts import PlanFacts, parts_of, rechosen
from waferfold.api.plan.groups_report import group_name
from waferfold.api.plan.motion import check_moves_fit, motion_keys
from waferfold.api.plan.own import declining
from waferfold.api.plan.part import PartFacts
from waferfold.api.plan.report import plan_report, plan_title
from waferfold.api.plan.starts import starts_keys
from waferfold.autogen.exports.drawing import Drawing
from waferfold.autogen.exports.formats import SUFFIXES, export
from waferfold.autogen.planner.lengths import FIXES_LENGTH
from waferfold.autogen.planner.parts import Chosen
from waferfold.autogen.planner.race import Alternative
from waferfold.autogen.spec.budget import COUNTED, UnroutableError
from waferfold.autogen.spec.groups import groups_at
from waferfold.autogen.spec.request import Request, narrowed_budget, with_op
from waferfold.formats.plan_files import FORMAT, TIMER, forest
from waferfold.formats.plan_stages import stages_to_list
from waferfold.perfmodel.machine.files import load_wafer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.activity import doing
from waferfold.support.errors import NotApplicableError
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Report, Reportable, number, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAN_SUFFIXES = (".json", *SUFFIXES)


@dataclass(frozen=True, repr=False, eq=False)
class Plan(PlanFacts, Reportable):
    """A way to run a collective, with its costs and its rivals.

    `basis` says whether its time is modelled or simulated. Each cost is worked out when it is first
    asked for. Where blocks differ, the algorithm, root and tree are those of the north-west one,
    and the costs are those of the whole grid.

    Attributes
    ----------
    machine
        The wafer that it is timed on. `dataclasses.replace(plan, machine=wafer)` gives the same
        recipe on another, with no new search.
    why_counted
        Why no real router can run it, if so. It then has counted routes, and cannot be emitted.

    Examples
    --------
    >>> import waferfold as wf
    >>> plan = wf.plan("reduce", grid=64, length=16)
    >>> plan.alternatives[0].algorithm, plan.cycles >= plan.floor_cycles
    ('optimal', True)
    >>> plan.save("tree.svg")
    """

    def __post_init__(self) -> None:
        """`dataclasses.replace` may name another machine. No cost of the old one then holds."""
        if self.machine != self.costs.machine:
            vars(self).update(vars(_moved(self, self.costs.machine)))

    def report(self, verbose: bool = False) -> Report:
        """Return the report that `print` and Jupyter show.

        Parameters
        ----------
        verbose
            Add the tree's statistics, the five terms and the machine's constants.
        """
        return plan_report(self, verbose)

    def to_dict(self) -> dict[str, Any]:
        """Return the plan as it is saved, and as `--format json` prints it."""
        return own_keys(self) | {
            "budget": self.budget_cost and self.budget_cost.to_dict(),
            "lengths": [asdict(each) for each in self.lengths],
            "cycles_ignoring_starts": self.cycles_ignoring_starts,
            "packed_cycles": self.packed_cycles,
            "folded_cycles": self.folded_cycles,
            "alternatives": [_rival_keys(other) for other in self.alternatives],
            "from_best_root": self.from_best_root and _rival_keys(self.from_best_root),
            "left_out": self.left_out,
        }

    def explain(self) -> Explanation:
        """Return where the cycles go, which floor binds, and what a better machine would gain."""
        return explain_plan(self)

    def plot(self) -> Figure:
        """Return a matplotlib figure of who sends to whom."""
        from waferfold.autogen.exports.picture import figure

        return figure(self.drawing())

    def save(self, path: PathLike) -> None:
        """Write the plan, its graph or its picture.

        Parameters
        ----------
        path
            Its suffix picks the format: .json, .dot, .graphml, .svg, .png or .pdf.
        """
        suffix = check_output(path, PLAN_SUFFIXES)
        if suffix == ".json":
            write_whole(path, json.dumps(self.to_dict()) + "\n")
        else:
            with doing("drawing"):
                write_whole(path, export(self.drawing(), suffix))

    def drawing(self) -> Drawing:
        """Return the streams, as the pictures and graphs are made from them."""
        subtitle = f"{self.algorithm}: {number(self.cycles)} cycles ({self.basis})"
        if self.routing == COUNTED:
            subtitle += "; on idealised routers"
        if self.timing_caveat:
            subtitle += "; a lower bound"
        title, parts = plan_title(self), parts_of(self)
        starts = self.request.ready
        layers = tuple(chain.from_iterable(part.layers(starts) for part in parts_of(self)))
        has_roots = (self.request.kind.rooted or p.choice.traits.has_root for p in parts_of(self))
        roots = tuple(root for part in compress(parts, has_roots) for root in part.roots.tolist())
        first = None
        if (scope := self.request.scope) != self.grid:
            shown = f"{subtitle}; the first {group_name(self.request)} is shown"
            root = (scope.index(self.root),) if self.has_root else ()
            own = None if starts is None else starts[parts[0].pes[0]]
            streams = self.recipe.layers(parts_of(self)[0].called_costs, self.request.words, own)
            first = Drawing(title, shown, scope, root, tuple(streams))
        return Drawing(title, subtitle, self.grid, roots, layers, first)


def own_keys(plan: Plan) -> dict[str, Any]:
    """Return a saved plan without its comparisons, for which other plans have to be made."""
    request, link = plan.request, plan.busiest_link
    budget, (_, *others) = narrowed_budget(request, plan.machine), parts_of(plan)
    document: dict[str, Any] = {
        "format": FORMAT,
        "collective": plan.collective,
        "algorithm": plan.algorithm,
        "grid": [plan.grid.width, plan.grid.height],
        "root": list(plan.root),
        "root_is_free": request.root is None,
        **({"any_root": True} if request.any_root else {}),
        "axis": request.axis,
        "block": request.block and [request.block.width, request.block.height],
        "op": request.op,
        "ops": list(request.all_ops),
        **asdict(request.vector),
        "max_fan_in": request.max_fan_in,
        "group_size": request.group_size,
        **motion_keys(request),
        **starts_keys(plan.grid, request.starts),
        "split": plan.recipe.split and plan.recipe.split.to_dict(),
        "stages": stages_to_list(plan.recipe),
        "other_blocks": [_part_keys(plan.grid, part) for part in others],
        "phases": [{"phase": label, "ends": end} for label, end in plan.phases],
        "routing": plan.routing,
        "colors": budget and list(budget.colors),
        "queues": budget and list(budget.queues),
        "resources": plan.resources and asdict(plan.resources),
        "not_emitted": plan.not_emitted or None,
        "machine": plan.machine.to_dict(),
        "cost_model": plan.costs.own_model and plan.cost_model.to_dict(),
        "basis": plan.basis,
        "timer": TIMER,
        "cycles": plan.cycles,
        "lengths": [{"length": length} for length in request.lengths or [request.vector.length]],
        "held_up_by": plan.held_up_by and list(plan.held_up_by),
        "timing_caveat": plan.timing_caveat or None,
        "busiest_link": link
        and {
            "source": list(link.source),
            "target": list(link.target),
            "senders": link.senders,
            "words": link.words,
            "cycles": plain(link.cycles),
        },
        "seconds": plan.seconds,
        "floor_cycles": plan.floor_cycles,
        "five_term": asdict(plan.five_term),
        "optimality": plan.recipe.optimality or None,
    }
    if plan.tree or any(part.recipe.tree and part.recipe.grid.size > 1 for part in others):
        parents, order = forest(plan.grid, parts_of(plan))
        document |= {"parents": parents.tolist(), "order": order.tolist()}
    return document


def routed_plan(request: Request, costs: Costs, chosen: Chosen) -> Plan:
    """Return the plan of some recipes that have not yet been routed.

    One that needs more than the user's budget is refused. One that needs more than the machine has
    is kept, on counted routes.
    """
    plan = Plan.of(request, costs, chosen)
    for part in parts_of(plan):
        name = part.choice.algorithm
        if request.lengths and not part.recipe.any_length:
            raise NotApplicableError(f"{name} cannot serve several lengths: {FIXES_LENGTH}.")
        try:
            if request.budget is not None and not part.choice.traits.costed_only:
                _ = part.program
        except UnroutableError as reason:
            if narrowed_budget(request, costs.machine):
                if reason.needs is not None:
                    raise over_budget(request, costs.machine, name, reason.needs) from None
                with declining(name):
                    raise
            return Plan.of(replace(request, budget=None), costs, chosen, str(reason))
    return plan


def _moved(plan: Plan, made_for: Wafer) -> Plan:
    """Return the plan's recipes on its new machine, where they have no claim to be optimal."""
    machine = load_wafer(plan.machine)
    machine.check_fits(plan.grid, plan.request.vector)
    check_moves_fit(plan.request, machine)
    request = moved_to(plan.request, made_for, machine)
    costs = with_op(request, replace(plan.costs, machine=machine))
    for part in parts_of(plan):
        if part.recipe.tree is None and part.recipe.split is None:
            with declining(part.choice.algorithm):
                for stage in part.recipe.stages:
                    stage.check(groups_at(request, part.groups.corners).request, costs)
    return routed_plan(request, costs, rechosen(plan))


def _rival_keys(rival: Alternative) -> dict[str, Any]:
    """A rival in JSON: its algorithm and cycles, and whichever other keys apply to it."""
    more = {
        "worst_ratio": rival.worst_ratio,
        "root": rival.root and list(rival.root),
        "costed_only": rival.costed_only,
        "basis": rival.basis == "simulated" and rival.basis,
    }
    keys = {"algorithm": rival.algorithm, "cycles": plain(rival.cycles)}
    return keys | {key: value for key, value in more.items() if value}


def _part_keys(grid: Grid, part: PartFacts) -> dict[str, Any]:
    """In JSON, the blocks that differ from the first. The grid's `parents` hold their trees."""
    recipe = part.recipe
    return {
        "corners": [list(grid.point(corner)) for corner in part.groups.corners],
        "block": [recipe.grid.width, recipe.grid.height],
        "algorithm": part.choice.algorithm,
        "root": list(recipe.root),
        "split": recipe.split and recipe.split.to_dict(),
        "stages": stages_to_list(recipe),
        "cycles": plain(part.cycles),
        "optimality": recipe.optimality or None,
    }
