"""The plan: what the user holds."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from waferfold.api.plan.budget import over_budget
from waferfold.api.plan.facts import PlanFacts
from waferfold.api.plan.motion import motion_keys
from waferfold.api.plan.own import declining
from waferfold.api.plan.report import plan_report, plan_title
from waferfold.autogen.algorithms.stored import stages_to_list
from waferfold.autogen.budget import COUNTED, UnroutableError
from waferfold.autogen.choice import Choice
from waferfold.autogen.exports.drawing import Drawing
from waferfold.autogen.exports.formats import SUFFIXES, export
from waferfold.autogen.lowering import replicate
from waferfold.autogen.request import Request, narrowed_budget
from waferfold.perfmodel.cost_model import DEFAULT_MODEL, Costs
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Report, Reportable, number, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 2
PLAN_SUFFIXES = (".json", *SUFFIXES)


class Plan(PlanFacts, Reportable):
    """A way to run a collective, with its costs and its rivals. All cycles are modelled."""

    def report(self) -> Report:
        return plan_report(self)

    def to_dict(self) -> dict[str, Any]:
        request, link = self.request, self.busiest_link
        budget = narrowed_budget(request, self.machine)
        document: dict[str, Any] = {
            "format": FORMAT,
            "collective": self.collective,
            "algorithm": self.algorithm,
            "grid": [self.grid.width, self.grid.height],
            "root": list(self.root),
            "root_is_free": request.root is None,
            "axis": request.axis,
            "op": request.op,
            **asdict(request.vector),
            "max_fan_in": request.max_fan_in,
            "group_size": request.group_size,
            **motion_keys(request),
            "split": self.recipe.split and self.recipe.split.to_dict(),
            "stages": stages_to_list(self.recipe),
            "phases": [{"phase": label, "ends": end} for label, end in self.phases],
            "routing": self.routing,
            "colors": budget and list(budget.colors),
            "queues": budget and list(budget.queues),
            "budget": self.budget_cost and self.budget_cost.to_dict(),
            "resources": self.resources and asdict(self.resources),
            "not_emitted": self.not_emitted or None,
            "machine": self.machine.to_dict(),
            "cost_model": None if self.cost_model == DEFAULT_MODEL else self.cost_model.to_dict(),
            "basis": "modelled",
            "cycles": self.cycles,
            "packed_cycles": self.packed_cycles,
            "folded_cycles": self.folded_cycles,
            "timing_caveat": self.timing_caveat or None,
            "busiest_link": link
            and {
                "source": list(link.source),
                "target": list(link.target),
                "senders": link.senders,
                "words": link.words,
                "cycles": plain(link.cycles),
            },
            "seconds": self.seconds,
            "floor_cycles": self.floor_cycles,
            "five_term": asdict(self.five_term),
            "optimality": self.recipe.optimality or None,
            "alternatives": [
                {"algorithm": other.algorithm, "cycles": plain(other.cycles)}
                for other in self.alternatives
            ],
            "left_out": self.left_out,
        }
        if self.tree is not None:
            parents, order = replicate.forest(request, self.tree)
            document |= {"parents": parents.tolist(), "order": order.tolist()}
        return document

    def plot(self) -> Figure:
        """A picture of who sends to whom."""
        from waferfold.autogen.exports.picture import figure

        return figure(self.drawing())

    def save(self, path: PathLike) -> None:
        """Write the plan. The suffix picks the format: .json, .dot, .graphml, .svg, .png, .pdf."""
        suffix = check_output(path, PLAN_SUFFIXES)
        if suffix == ".json":
            write_whole(path, json.dumps(self.to_dict()) + "\n")
        else:
            write_whole(path, export(self.drawing(), suffix))

    def drawing(self) -> Drawing:
        """The streams, as the pictures and graphs are made from them."""
        subtitle = f"{self.algorithm}: {number(self.cycles)} cycles (modelled)"
        if self.routing == COUNTED:
            subtitle += "; on idealised routers"
        if self.busiest_link:
            subtitle += "; a lower bound, since streams share links"
        layers = replicate.layers(self.request, self.recipe, self.costs)
        roots = replicate.groups(self.request)[:, self.request.scope.index(self.root)].tolist()
        return Drawing(plan_title(self), subtitle, self.grid, tuple(roots * self.has_root), layers)


def routed_plan(request: Request, costs: Costs, choice: Choice) -> Plan:
    """The plan of a recipe that may not fit. One that is over a budget of the user's is refused,
    and one that is past the machine itself is kept, on counted routes."""
    plan = Plan.of(request, costs, choice)
    try:
        if request.budget is not None:
            _ = plan._sample
    except UnroutableError as reason:
        if narrowed_budget(request, costs.machine):
            if reason.needs is not None:
                raise over_budget(request, costs.machine, choice.algorithm, reason.needs) from None
            with declining(choice.algorithm):
                raise
        return Plan.of(replace(request, budget=None), costs, choice, str(reason))
    return plan
