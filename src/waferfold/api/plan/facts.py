"""What is known of a plan, apart from how it is shown and saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from waferfold.api.plan.budget_cost import BudgetCost, budget_cost, cycles_of, planned_time
from waferfold.api.plan.part import PartFacts
from waferfold.autogen.algorithms.entry import Traits
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.algorithms.vendor import COSTED_ONLY
from waferfold.autogen.analysis.bound import Bound, tightest
from waferfold.autogen.analysis.floors import floor_of
from waferfold.autogen.analysis.terms import side_by_side
from waferfold.autogen.analysis.traffic import SharedLink
from waferfold.autogen.csl.limits import bytes_of_buffers
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.resources import Resources, resources_of
from waferfold.autogen.planner.lengths import worst_ratio
from waferfold.autogen.planner.parts import Chosen, choose_for_groups
from waferfold.autogen.planner.race import Alternative, Choice, best_cycles, score
from waferfold.autogen.planner.rivals import rival_outcome
from waferfold.autogen.planner.timing import Time
from waferfold.autogen.planner.whole_grid import expanded
from waferfold.autogen.spec.budget import COUNTED, UnroutableError
from waferfold.autogen.spec.collectives import Contract
from waferfold.autogen.spec.groups import corners_by_shape, groups_at, latest_group
from waferfold.autogen.spec.request import Request, narrowed_budget
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.activity import doing
from waferfold.support.errors import NotApplicableError
from waferfold.support.report import number, plain

if TYPE_CHECKING:
    from waferfold.perfmodel.model.cost_model import CostModel


@dataclass(frozen=True)
class LengthCost:
    """A plan's cycles at one of its lengths, and those of the best for that one alone."""

    length: int
    cycles: float
    best_cycles: float


@dataclass(frozen=True, repr=False, eq=False)
class PlanFacts:
    """A request and the recipes chosen for it. Each cost is worked out when it is first needed.

    Where blocks differ, the algorithm, recipe, root and tree are those of the north-west one, and
    the costs are those of the whole grid.
    """

    request: Request
    machine: Wafer
    _parts: tuple[PartFacts, ...]
    why_counted: str = ""  # why real routers cannot run it, if they were asked for
    _emit_arguments: tuple[str, ...] = ()  # those with which `waferfold emit` writes this very plan
    _named: str = ""  # the algorithm that was asked for, if it was one of ours. It is not saved

    @classmethod
    def of(
        cls, request: Request, costs: Costs, choice: Choice | Chosen, why_counted: str = ""
    ) -> Self:
        """Return the plan of some recipes, which must be known to fit the request's budget."""
        if isinstance(choice, Choice):
            choice = [(corners_by_shape(request)[request.scope], choice)]
        parts = (PartFacts(groups_at(request, corners), own, costs) for corners, own in choice)
        return cls(request, costs.machine, tuple(parts), why_counted)

    @property
    def algorithm(self) -> str:
        """The name of the algorithm that was chosen."""
        return self._parts[0].choice.algorithm

    @property
    def recipe(self) -> Recipe:
        """The algorithm's stages. It shows an inner layer, whose types may change."""
        return self._parts[0].recipe

    @property
    def traits(self) -> Traits:
        """The algorithm's properties."""
        return self._parts[0].choice.traits

    @property
    def collective(self) -> str:
        """The collective's name, such as "allreduce"."""
        return self.request.collective

    @property
    def grid(self) -> Grid:
        """The whole grid of PEs."""
        return self.request.grid

    @property
    def length(self) -> int:
        """The vector's elements. Of several lengths it is the longest, which `cycles` is for."""
        return self.request.vector.length

    @property
    def root(self) -> Point:
        """The root's (x, y), counted within a line or block. With "any", it is the worst one."""
        return self.recipe.root

    @property
    def tree(self) -> Tree | None:
        """The tree, if the algorithm is one tree. It spans one line or block."""
        return self.recipe.tree

    @property
    def has_root(self) -> bool:
        """False where `root` means nothing, as in a ring."""
        return self.request.kind.rooted or self.traits.has_root

    @property
    def costs(self) -> Costs:
        """The machine's constants and the cost model, together."""
        return self._parts[0].costs

    @property
    def cost_model(self) -> "CostModel":
        """The formulas that it is timed by."""
        return self.costs.model

    @cached_property
    def cycles(self) -> float:
        """The time from the launch until the last PE has its result."""
        return plain(self._slowest.cycles)

    @property
    def basis(self) -> str:
        """How `cycles` was found: "modelled", or "simulated" where no model is exact."""
        return self._slowest.time.basis

    @cached_property
    def lengths(self) -> tuple[LengthCost, ...]:
        """The cost at each length that was asked for, from the shortest."""
        if not self.request.lengths:
            best = _first_runnable(self.alternatives)
            return (LengthCost(self.length, self.cycles, plain(best.cycles)),)
        own = _slowest_by_length(part.outcome.by_length for part in self._parts)
        return tuple(map(LengthCost, self.request.lengths, own, self._best_by_length))

    @cached_property
    def cycles_ignoring_starts(self) -> float | None:
        """With late starts, the cycles of a plan that was made without knowing them."""
        return self._ignoring_starts.cycles if self._ignoring_starts else None

    @cached_property
    def held_up_by(self) -> Point | None:
        """With starts, the PE that the result waits for: were it later, the result would be too."""
        if self.request.starts is None or not self.cycles:
            return None
        pes = self._slowest.pes[:, self._slowest.critical_member()]
        return self.grid.point(pes[self.request.starts.cycles[pes].argmax()])

    @property
    def seconds(self) -> float:
        """`cycles` at the machine's clock."""
        return self.machine.seconds(self.cycles)

    @cached_property
    def floor_cycles(self) -> float:
        """The floor: a time that no algorithm can beat."""
        return plain(binding_floor(self).cycles)

    @cached_property
    def phases(self) -> tuple[tuple[str, float], ...]:
        """If it runs in phases: what each does, and the cycle by which it has ended everywhere."""
        part, words = self._parts[0], self.request.words
        labels = [] if self.traits.costed_only else [p.label for p in part.schedule().phases]
        if not any(labels) or self.request.finds_index:
            return ()
        ends = self.recipe.phase_ends(part.called_costs, words, part.request.ready)
        # The phases are modelled, and so must be brought to end with a time that is simulated.
        scale = part.cycles / max(ends)
        ends = ends if part.costs.own_model else [round(end * scale) for end in ends]
        return tuple(zip(labels, map(plain, ends), strict=True))

    @cached_property
    def five_term(self) -> FiveTerms:
        """The plan's `depth`, `distance`, `energy`, `contention` and `links`, and the `cycles`
        that the five-term model gives for them."""
        terms = [part.recipe.terms(self.costs, self.request.words) for part in self._parts]
        return side_by_side(terms, [len(part.pes) for part in self._parts])

    @cached_property
    def alternatives(self) -> tuple[Alternative, ...]:
        """Every algorithm that applies, this one too, from the fastest. With several lengths, they
        go by their worst ratio. Where an allreduce's root is free, each rival has its best."""
        with doing("costing the rivals"):
            rivals = [self._on_all_parts(each.algorithm) for each in self._parts[0].rivals[0]]
        return tuple(sorted(rivals, key=score))

    @cached_property
    def from_best_root(self) -> Alternative | None:
        """A fixed pattern that is asked for by name has its root in the corner. This is the same
        pattern from its best root, if that is faster."""
        part = self._parts[0]
        if self._parts[1:] or not is_from_corner(self):
            return None
        found = rival_outcome(self.algorithm, part.request, self.costs)
        return None if isinstance(found, str) or score(found) >= score(part.outcome) else found

    @property
    def left_out(self) -> dict[str, str]:
        """Why each of the other algorithms does not apply."""
        return self._parts[0].rivals[1]

    @property
    def routing(self) -> str:
        """One of "switched", "static" and "counted", which is for a router that no chip has."""
        return self.request.routing

    @cached_property
    def resources(self) -> Resources | None:
        """What it takes of the chip. None for the vendor's library, and for a plan that cannot
        be routed: a counted one that no router runs, or one past a limit on size."""
        if self.traits.costed_only:
            return None
        try:
            programs = [part.program for part in self._parts]
        except UnroutableError:
            return None
        memory = bytes_of_buffers(self.request, programs, [part.recipe for part in self._parts])
        return replace(resources_of(programs, self.request.vector), memory_bytes=memory)

    @cached_property
    def not_emitted(self) -> str:
        """Why `emit` cannot write this plan; empty if it can."""
        if self.traits.costed_only:
            return f"{COSTED_ONLY}. Call the library, or choose another algorithm"
        if self.routing == COUNTED:
            because = f", since {self.why_counted}" if self.why_counted else ""
            return f"its routes are counted, which no chip can do{because}"
        busy = [part for part in self._parts if part.recipe.stages] or self._parts[:1]
        reason = next(filter(None, (part.why_not_written for part in busy)), "")
        if any(stage.outline(self.request.words) for stage in self.recipe.stages):
            for other in self.alternatives:
                if other.algorithm != self.algorithm and not other.costed_only:
                    return f"{reason}. Try {_how_to_ask(other)}, at {number(other.cycles)} cycles"
        return reason

    @cached_property
    def budget_cost(self) -> BudgetCost | None:
        """The time that static routes, or fewer colours or queues than are free, have cost."""
        if self.traits.costed_only or not narrowed_budget(self.request, self.machine):
            return None
        return budget_cost(self.request, self.costs, self._parts, self._asked_for)

    @cached_property
    def packed_cycles(self) -> float | None:
        """For 16-bit elements that travel one to a word, the cycles if they were packed."""
        vector = self.request.vector
        if self.request.motion.tile or self.request.motion.listed:
            return None  # packing changes which slices there can be
        if vector.word_bytes > 2 or vector.length % (2 * self.request.message_count or 1):
            return None
        packed = replace(self.request, vector=replace(vector, packed=True))
        return cycles_of(packed, self.costs, self._asked_for or BEST)

    @cached_property
    def folded_cycles(self) -> float | None:
        """For a shift that wraps, the cycles if each line counted its PEs as 0, 2, ..., 3, 1."""
        return None if self._folded is None else plain(self._folded.cycles)

    @cached_property
    def busiest_link(self) -> SharedLink | None:
        """The most loaded link that several PEs send over, if the plan is timed from its steps."""
        return self._slowest.busiest_link

    @cached_property
    def timing_caveat(self) -> str:
        """Empty, unless a user's own streams share links and are too many to simulate."""
        return next(filter(None, (part.time.caveat for part in self._parts)), "")

    def schedule(self) -> Task:
        """Return every step of every PE."""
        return expanded(self.grid, self._parts)

    def contract(self) -> Contract:
        """Return what each PE holds before and after, in the groups that run `recipe`."""
        return self._parts[0].contract()

    @cached_property
    def _folded(self) -> Time | None:
        if not (motion := self.request.motion).wrap:
            return None
        if motion.folded:
            return self._slowest.time
        return planned_time(
            replace(self.request, motion=replace(motion, folded=True)), self.costs, BEST
        )

    @cached_property
    def _ignoring_starts(self) -> "PlanFacts | None":
        if self.request.starts is None or self._asked_for is None:
            return None
        standing = replace(self.request, starts=None)
        try:
            chosen = choose_for_groups(standing, self.costs, self._asked_for)
        except NotApplicableError:
            return None
        untimed = [(corners, replace(choice, tried={})) for corners, choice in chosen]
        return PlanFacts.of(self.request, self.costs, untimed)

    @cached_property
    def _best_by_length(self) -> tuple[float, ...]:
        return _slowest_by_length(best_cycles(part.request, self.costs) for part in self._parts)

    @property
    def _slowest(self) -> PartFacts:
        return max(self._parts, key=lambda part: part.cycles)

    @property
    def _asked_for(self) -> str | None:
        """What to plan again for a comparison: `best`, unless this plan is not the best."""
        if self.algorithm not in ALGORITHMS:
            return None
        return BEST if is_best(self) and not self.traits.costed_only else self.algorithm

    def _on_all_parts(self, algorithm: str) -> Alternative:
        """Cost a rival on the whole grid. A part that it does not suit takes its own best."""
        rows = []
        for part in self._parts:
            name = part.choice.algorithm if algorithm == self.algorithm else algorithm
            own = part.rivals[0]
            best = _first_runnable(own)
            rows.append(next((each for each in own if each.algorithm == name), best))
        root, basis = rows[0].root, max(rows, key=lambda each: each.cycles).basis
        if not self.request.lengths:
            return Alternative(algorithm, max(each.cycles for each in rows), root=root, basis=basis)
        cycles = _slowest_by_length(each.by_length for each in rows)
        ratio = worst_ratio(cycles, self._best_by_length)
        return Alternative(algorithm, cycles[-1], ratio, cycles, root, basis)


def _slowest_by_length(parts: Iterable[Iterable[float]]) -> tuple[float, ...]:
    return tuple(plain(max(each)) for each in zip(*parts, strict=True))


def binding_floor(plan: PlanFacts) -> Bound:
    """The bound that sets the plan's floor."""
    latest = (latest_group(plan.request, part.groups) for part in plan._parts)
    return tightest(*(floor_of(group.request, plan.costs) for group in latest))


def ignoring_starts(plan: PlanFacts) -> PlanFacts | None:
    """The plan that is made without knowing the late starts, and then timed under them."""
    return plan._ignoring_starts


def folded_time(plan: PlanFacts) -> Time | None:
    """For a shift that wraps, its time if each line were folded."""
    return plan._folded


def parts_of(plan: PlanFacts) -> tuple[PartFacts, ...]:
    """What is known of each kind of block or line."""
    return plan._parts


def slowest_part(plan: PlanFacts) -> PartFacts:
    """The part whose time is the plan's."""
    return plan._slowest


def rechosen(plan: PlanFacts) -> Chosen:
    """The plan's recipes for another request or machine, where they have no claim to be optimal."""
    chosen = []
    for part in plan._parts:
        recipe, old = replace(part.recipe, optimality=""), part.choice
        chosen.append((part.groups.corners, Choice(old.algorithm, old.traits, recipe)))
    return chosen


def is_best(plan: PlanFacts) -> bool:
    """Whether no rival that `best` could choose beats it."""
    own = next(each for each in plan.alternatives if each.algorithm == plan.algorithm)
    return score(own) <= score(_first_runnable(plan.alternatives))


def _first_runnable(rivals: Sequence[Alternative]) -> Alternative:
    """The first rival that `best` could choose: not one that is only costed."""
    return next((each for each in rivals if not each.costed_only), rivals[0])


def is_from_corner(plan: PlanFacts) -> bool:
    """Whether it is a fixed pattern's allreduce that was given no root, and took the corner."""
    is_pattern = plan.algorithm in ALGORITHMS and ALGORITHMS[plan.algorithm].best_root is not None
    return is_pattern and plan._parts[0].outcome.root == (0, 0)


def _how_to_ask(rival: Alternative) -> str:
    """The flags that plan a rival. A pattern that is only named would keep the corner."""
    x, y = rival.root or (0, 0)
    needs_root = (x, y) != (0, 0) and ALGORITHMS[rival.algorithm].best_root is not None
    return f"--algorithm {rival.algorithm}" + (f" --root {x},{y}" if needs_root else "")
