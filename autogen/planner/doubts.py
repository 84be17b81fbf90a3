"""Where the timer may be off, and how long a simulation it is worth to find out."""

from enum import Enum

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.analysis.timer import is_held_up
from waferfold.autogen.spec.budget import COUNTED
from waferfold.autogen.spec.request import Request, narrowed_budget
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs

# Only in a plan as short as this can a few cycles exceed the accuracy that is promised.
SHORT_CYCLES = 500


class Doubt(Enum):
    """Each value is how many words the simulator may move. It moves some 30 million a second."""

    CLOSE = 100_000  # the timer is a few cycles off at most
    ROUGH = 30_000_000  # it is off by a share that falls as the lines grow longer
    TANGLED = 2_000_000_000  # a user's streams may get in each other's way to any degree


def doubt_of(
    request: Request, recipe: Recipe, costs: Costs, modelled: float, is_own: bool
) -> Doubt | None:
    """Return None where the timer's `modelled` cycles can be trusted."""
    if not recipe.stages or not all(stage.has_steps for stage in recipe.stages):
        return None
    if recipe.with_cases(request.words):  # a run would show one root, and the time is for all
        return None
    machine, is_late = costs.machine, request.starts is not None
    is_narrow = request.routing != COUNTED and narrowed_budget(request, machine) is not None
    # With few colours, or on a user's tree, no switch may hold back a stream that comes early.
    crosses = (is_own or is_narrow) and recipe.tree and recipe.tree.link_streams().max() > 1
    if (crosses and is_own) or (recipe.shares_links and _is_tangled(request, recipe, costs)):
        return Doubt.TANGLED
    # Where a send and a receive take turns, the timer rounds each up to whole cycles. The
    # simulator rounds only their sum.
    may_round = machine.word_cycles % 1 and not machine.full_duplex
    rounds_twice = may_round and _may_have_two_at_once(recipe, request.words)
    is_rough = any(stage.is_rough(costs, is_late) for stage in recipe.stages)
    lacks_queues = recipe.leans_on_queues and (is_narrow or request.routing == COUNTED)
    if is_own or crosses or rounds_twice or is_rough or lacks_queues:
        return Doubt.ROUGH
    is_unusual = (is_narrow and not recipe.tree) or machine.word_cycles < 1
    if is_unusual or request.collective == "all-to-all":
        return Doubt.CLOSE
    return Doubt.CLOSE if _is_short_and_tight(request, recipe, machine, modelled) else None


def _may_have_two_at_once(recipe: Recipe, words: int) -> bool:
    """Whether a PE may send while it receives. Steps are listed only if that can settle it."""
    if recipe.tree:
        return False
    if any(stage.outline(words) for stage in recipe.stages):
        return True
    return any(task.has_two_at_once for task in recipe.schedule(words).tasks)


def _is_tangled(request: Request, recipe: Recipe, costs: Costs) -> bool:
    if request.starts is not None or recipe.busiest_link(costs, request.words):
        return True
    return any(is_held_up(task, costs) for task in recipe.schedule(request.words).tasks)


def _is_short_and_tight(request: Request, recipe: Recipe, machine: Wafer, modelled: float) -> bool:
    # The timer takes every queue to be of the median depth, which tells in a late PE's stall.
    if request.starts is not None and not (request.kind.reduces and recipe.tree):
        return modelled < 2 * SHORT_CYCLES
    takes_turns_on_links = not all(stage.tasks_keep_apart for stage in recipe.stages)
    if not machine.gap_hides_early_words or takes_turns_on_links:
        return modelled < SHORT_CYCLES
    if machine.full_duplex or modelled > 2 * SHORT_CYCLES:
        return False
    # In a ring with long chunks, ports that take turns can lose half a gap more than is modelled.
    stages = (stage for stage in recipe.stages if stage.sharing())
    tasks = (
        each.task
        for stage in stages
        for phase in stage.phases(request.words)
        for each in phase.copies
    )
    return any(task.steps["fifo"].max() > machine.gap_cycles for task in tasks)
