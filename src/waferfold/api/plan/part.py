"""What is known of one part of a plan: its times, its rivals and its program."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from waferfold.autogen.analysis.timer import holds_up_senders
from waferfold.autogen.analysis.traffic import SharedLink
from waferfold.autogen.csl.limits import combines_at_half_rate, why_not_written
from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.program import Program
from waferfold.autogen.lowering.bundles import control_wavelets_are_free
from waferfold.autogen.planner.fit import routed
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.race import Alternative, cost_as_alternative
from waferfold.autogen.planner.rivals import cost_rivals
from waferfold.autogen.spec.budget import COUNTED, UnroutableError
from waferfold.autogen.spec.request import costs_as_called, narrowed_budget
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
            on_chip = self.request, self.costs.machine, self.program, self.recipe.any_length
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
        starts = self.request.ready
        timed = partial(self.recipe.cycles, self.called_costs, self.request.words)
        return critical_pe(timed, np.zeros(self.recipe.grid.size) if starts is None else starts)

    @cached_property
    def timing_caveat(self) -> str:
        request, machine, split = self.request, self.costs.machine, self.recipe.split
        if combines_at_half_rate(request, machine):
            return (
                "a lower bound, since WSE-2 takes the max of only one element a cycle: combining "
                "can take twice as long as modelled or simulated"
            )
        if link := self.busiest_link:
            return (
                f"a lower bound, since streams share links: the busiest, from PE {link.source} to "
                f"PE {link.target}, carries {link.words:,} words of {link.senders:,} PEs, so "
                "simulate it"
            )
        tasks = self.recipe.schedule(request.words).tasks if self.recipe.shares_links else []
        if any(holds_up_senders(task, self.called_costs) for task in tasks):
            return "a lower bound, since busy receivers hold senders up, so simulate it"
        takes_turns = split is not None and split.spines > 1
        if takes_turns and not control_wavelets_are_free(machine) and request.routing != COUNTED:
            return "a lower bound, since with no gap its streams contend for links, so simulate it"
        return self._late_caveat() or self._tree_caveat()

    def _late_caveat(self) -> str:
        """Say if late starts may make a run longer than modelled.

        Exact timing lets a sender go on though its receiver has not started. That matters little
        where the receivers would have to wait for the late PE's own words anyway.
        """
        request, kind = self.request, self.request.kind
        if request.starts is None or not np.ptp(request.starts.cycles):
            return ""
        hands_out = not kind.reduces and kind.after != "root"
        is_counted = all(stage.counts_stalls for stage in self.recipe.stages)
        if is_counted or not (hands_out or self.recipe.shares_links):
            return ""
        return "a lower bound, since late PEs hold their senders up, so simulate it"

    def _tree_caveat(self) -> str:
        """Say if a tree's streams may need one link at once, which exact timing does not count.

        Built-in trees take turns on a link, and a user's own may not. Under a narrow budget no
        switch may hold a stream back, so an early one takes slots from the one that is needed. The
        optimal tree's streams come just in time, and a gap of a few cycles absorbs what they lose.
        """
        machine, traits, tree = self.costs.machine, self.choice.traits, self.recipe.tree
        narrow = narrowed_budget(self.request, machine) is not None
        absorbed = machine.gap_cycles >= 2 * (machine.ramp_cycles + machine.buffer_words)
        early = narrow and not (traits.exact and absorbed)
        if tree is None or not (early or traits.may_cross):
            return ""
        if (shared := int(tree.link_streams().max())) < 2:
            return ""
        return (
            f"a lower bound if the {shared} streams on its busiest link run at once, so simulate it"
        )
