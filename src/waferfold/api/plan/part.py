"""What is known of one part of a plan: its times, its rivals and its program."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from waferfold.autogen.analysis.traffic import SharedLink
from waferfold.autogen.csl.limits import why_not_written
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.program import Program
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.race import Alternative, cost_as_alternative
from waferfold.autogen.planner.rivals import cost_rivals
from waferfold.autogen.planner.timing import Time
from waferfold.autogen.spec.budget import UnroutableError
from waferfold.autogen.spec.request import costs_as_called
from waferfold.autogen.spec.starts import critical_pe
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class PartFacts(Part):
    """One part. Its times are those of its slowest group, from whose corner its PEs count."""

    costs: Costs

    @cached_property
    def called_costs(self) -> Costs:
        """The costs that its steps are timed by, with any charge for their descriptors."""
        return self.recipe.charged(costs_as_called(self.request, self.costs), self.request.words)

    @cached_property
    def cycles(self) -> float:
        return self.choice.cycles(self.request, self.costs)

    @property
    def program(self) -> Program:
        """The program of one group, which shows what the part takes of the chip."""
        return routed(self.request, self.recipe, self.costs.machine).program

    @property
    def why_not_written(self) -> str:
        own = (stage.why_not_written(self.request.vector) for stage in self.recipe.stages)
        try:
            on_chip = self.request, self.costs.machine, self.program, self.recipe
        except UnroutableError as reason:  # it is known to fit, but is too large to route
            return str(reason)
        return next(filter(None, own), "") or why_not_written(*on_chip)

    @cached_property
    def outcome(self) -> Alternative:
        """Its own row among the rivals. The search that chose it has often timed it already."""
        name = self.choice.algorithm
        if isinstance(known := self.choice.tried.get(name), Alternative):
            return known
        return cost_as_alternative(name, self.request, self.recipe, self.costs)

    @cached_property
    def rivals(self) -> tuple[tuple[Alternative, ...], dict[str, str]]:
        """The algorithms that apply, and why each of the others does not."""
        name = self.choice.algorithm
        return cost_rivals(
            self.request, self.costs, {**self.choice.tried, name: self.outcome}, name
        )

    @cached_property
    def busiest_link(self) -> SharedLink | None:
        return self.recipe.busiest_link(self.called_costs, self.request.words)

    def layers(self, starts: Floats | None) -> list[Layer]:
        """The streams of all its groups, for the whole grid's `starts`.

        Groups that start in different ways have no times in common, so those are left out.
        """
        own = self.recipe.layers(self.called_costs, self.request.words, self.request.ready)
        layers = [layer.on(self.pes) for layer in own]
        if starts is None or self.request.starts is None:
            return layers
        if not self.groups.start_alike:
            return [replace(layer, cycles=None) for layer in layers]
        # The recipe was timed for the latest group, and the others are that much earlier.
        delays = starts[self.groups.corners] - starts[self.groups.corners].max()
        return [
            layer
            if layer.cycles is None
            else replace(layer, cycles=layer.cycles + delays.repeat(one.sources.size))
            for layer, one in zip(layers, own, strict=True)
        ]

    def critical_member(self) -> int:
        """The PE of a group whose start the result waits for."""
        starts, costs = self.request.ready, self.called_costs
        # Steps that take turns pass on only part of a delay, which would hide whose it is.
        costs = replace(costs, machine=replace(costs.machine, full_duplex=True))
        timed = partial(self.recipe.cycles, costs, self.request.words)
        return critical_pe(timed, np.zeros(self.recipe.grid.size) if starts is None else starts)

    @cached_property
    def time(self) -> Time:
        return self.choice.time(self.request, self.costs)
