"""What is known of a plan, apart from how it is shown and saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from waferfold.api.plan.budget_cost import BudgetCost, budget_cost, cycles_of
from waferfold.autogen.algorithms.entry import Traits
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST
from waferfold.autogen.budget import COUNTED, UnroutableError
from waferfold.autogen.choice import Alternative, Choice, cost_rivals
from waferfold.autogen.collectives import Contract
from waferfold.autogen.csl.limits import combines_at_half_rate, why_not_written
from waferfold.autogen.floors import floor_cycles
from waferfold.autogen.ir import views
from waferfold.autogen.ir.program import FabricProgram
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.lowering import replicate
from waferfold.autogen.lowering.bundles import hides_commands
from waferfold.autogen.lowering.resources import (
    Resources,
    resources_of,
    sample_program,
    thinning_is_exact,
)
from waferfold.autogen.request import Request, narrowed_budget
from waferfold.autogen.trees.tree import Tree
from waferfold.perfmodel.cost_model import CostModel, Costs, FiveTerms
from waferfold.perfmodel.grid import Grid, Point
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.report import number, plain


@dataclass(frozen=True, repr=False, eq=False)
class PlanFacts:
    """A request and the recipe chosen for it. Each cost is worked out when it is first needed."""

    request: Request
    machine: Wafer
    cost_model: CostModel
    _choice: Choice
    why_counted: str = ""  # if real routers were asked for, and cannot run it

    @classmethod
    def of(cls, request: Request, costs: Costs, choice: Choice, why_counted: str = "") -> Self:
        """For a recipe that is known to fit the request's budget."""
        return cls(request, costs.machine, costs.model, choice, why_counted)

    @property
    def algorithm(self) -> str:
        return self._choice.algorithm

    @property
    def recipe(self) -> Recipe:
        return self._choice.recipe

    @property
    def traits(self) -> Traits:
        """The algorithm's properties."""
        return self._choice.traits

    @property
    def collective(self) -> str:
        return self.request.collective

    @property
    def grid(self) -> Grid:
        return self.request.grid

    @property
    def length(self) -> int:
        return self.request.vector.length

    @property
    def root(self) -> Point:
        return self.recipe.root

    @property
    def tree(self) -> Tree | None:
        """The tree, if the algorithm is one tree. With an axis, it is that of one line."""
        return self.recipe.tree

    @property
    def has_root(self) -> bool:
        """False where `root` means nothing, as in a ring."""
        return self.request.kind.rooted or self.traits.has_root

    @property
    def costs(self) -> Costs:
        return Costs(self.machine, self.cost_model)

    @cached_property
    def cycles(self) -> float:
        """Exact timing, or what `busiest_link` needs if that is more."""
        if isinstance(known := self._choice.tried.get(self.algorithm), float):
            return plain(known)
        return plain(self.recipe.cycles(self.costs, self.request.words))

    @property
    def seconds(self) -> float:
        return self.machine.seconds(self.cycles)

    @cached_property
    def floor_cycles(self) -> float:
        """No algorithm is faster than this."""
        return plain(floor_cycles(self.request, self.costs))

    @cached_property
    def phases(self) -> tuple[tuple[str, float], ...]:
        """If it runs in phases: what each does, and the cycle by which it has ended everywhere."""
        words, costs = self.request.words, self.costs
        if not (phases := self.recipe.phases(words)):
            return ()
        ends = (costs.launch + end for end in self.recipe.stages[0].phase_ends(costs, words))
        return tuple((phase.label, plain(end)) for phase, end in zip(phases, ends, strict=True))

    @cached_property
    def five_term(self) -> FiveTerms:
        return replicate.terms(self.request, self.recipe, self.costs)

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        """Every algorithm that applies, this one too, from the fastest."""
        return self._rivals[0]

    @property
    def left_out(self) -> dict[str, str]:
        """Why each of the other algorithms does not apply."""
        return self._rivals[1]

    @property
    def routing(self) -> str:
        """Switched, static, or counted, which is for the idealised router that no chip has."""
        return self.request.routing

    @cached_property
    def resources(self) -> Resources | None:
        """What it takes of the chip. None for a counted plan that cannot be routed at all."""
        try:
            return resources_of(self._sample, self.request.vector)
        except UnroutableError:
            return None

    @cached_property
    def not_emitted(self) -> str:
        """Why `emit` cannot write this plan; empty if it can."""
        if self.routing == COUNTED:
            because = f", since {self.why_counted}" if self.why_counted else ""
            return f"its routes are counted, which no chip can do{because}"
        reason = why_not_written(self.request, self.machine, self.recipe, self._sample)
        if any(stage.why_not_written(self.request.words) for stage in self.recipe.stages):
            for other in (each for each in self.alternatives if each.algorithm != self.algorithm):
                return (
                    f"{reason}. Try --algorithm {other.algorithm}, at {number(other.cycles)} cycles"
                )
        return reason

    @cached_property
    def budget_cost(self) -> BudgetCost | None:
        """With static routes, or fewer colours or queues than are free, what that cost."""
        if not narrowed_budget(self.request, self.machine):
            return None
        return budget_cost(self.request, self.costs, self._choice, self._sample, self._asked_for)

    @cached_property
    def packed_cycles(self) -> float | None:
        """For 16-bit elements that travel one to a word, the cycles if they were packed."""
        vector = self.request.vector
        if vector.word_bytes > 2 or vector.length % (2 * self.request.blocks or 1):
            return None
        packed = replace(self.request, vector=replace(vector, packed=True))
        return cycles_of(packed, self.costs, self._asked_for or BEST)

    @cached_property
    def folded_cycles(self) -> float | None:
        """For a shift that wraps, the cycles if each line counted its PEs as 0, 2, ..., 3, 1."""
        if not (motion := self.request.motion).wrap:
            return None
        if motion.folded:
            return self.cycles
        return cycles_of(
            replace(self.request, motion=replace(motion, folded=True)), self.costs, BEST
        )

    @cached_property
    def busiest_link(self) -> views.SharedLink | None:
        """In a plan that is timed from its steps: of the links that several PEs send over."""
        if self._timed_steps is None:
            return None
        return views.busiest_shared_link(self._timed_steps, self.costs)

    @cached_property
    def timing_caveat(self) -> str:
        """Why a run may take longer than `cycles`; empty if no reason is known."""
        if combines_at_half_rate(self.request, self.machine):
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
        if self._timed_steps and views.holds_up_senders(self._timed_steps, self.costs):
            return "a lower bound, since busy receivers hold senders up, so simulate it"
        takes_turns = self.recipe.split is not None and self.recipe.split.spines > 1
        if takes_turns and not hides_commands(self.machine) and self.routing != COUNTED:
            return "a lower bound, since with no gap its streams contend for links, so simulate it"
        return self._tree_caveat()

    def schedule(self) -> Schedule:
        """Every step of every PE, built on demand."""
        return replicate.schedule(self.request, self.recipe)

    def contract(self) -> Contract:
        """What each PE holds before and after."""
        return replicate.contract(self.request, self.root)

    @cached_property
    def _sample(self) -> FabricProgram:
        thin = (
            thinning_is_exact(self.request, self.recipe, self.machine) and not self.traits.may_cross
        )
        return self._choice.sample or sample_program(self.request, self.recipe, self.machine, thin)

    @property
    def _asked_for(self) -> str | None:
        """What to plan again for a comparison: `best`, unless this plan is not the best."""
        if self.algorithm not in ALGORITHMS:
            return None
        return BEST if self.cycles <= self.alternatives[0].cycles else self.algorithm

    @cached_property
    def _rivals(self) -> tuple[tuple[Alternative, ...], dict[str, str]]:
        known = {**self._choice.tried, self.algorithm: self.cycles}
        return cost_rivals(self.request, self.costs, known, self.algorithm)

    @cached_property
    def _timed_steps(self) -> Schedule | None:
        """The schedule of one group, unless the time has a closed form."""
        words = self.request.words
        if self.tree is not None or self.recipe.closed_form_cycles(self.costs, words) is not None:
            return None
        return self.recipe.schedule(words)

    def _tree_caveat(self) -> str:
        """Exact timing gives each stream its links to itself.

        Built-in trees take turns on a link, and a user's own may not. Under a narrow budget no
        switch may hold a stream back, so an early one takes slots from the one that is needed. The
        optimal tree's streams come just in time, and a gap of a few cycles absorbs what they lose.
        """
        machine, narrow = self.machine, narrowed_budget(self.request, self.machine) is not None
        absorbed = machine.gap_cycles >= 2 * (machine.ramp_cycles + machine.buffer_words)
        early = narrow and not (self.traits.exact and absorbed)
        if self.tree is None or not (early or self.traits.may_cross):
            return ""
        if (shared := int(self.tree.link_streams().max())) < 2:
            return ""
        return (
            f"a lower bound if the {shared} streams on its busiest link run at once, so simulate it"
        )


def is_lower_bound(plan: PlanFacts) -> bool:
    """Whether a run is expected to take longer than `cycles`. Other caveats are only risks."""
    return plan.tree is None and plan.recipe.split is None and bool(plan.timing_caveat)
