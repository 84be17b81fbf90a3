"""An exchange as a stage of a recipe. It lists its steps, so a saved plan needs no scheduler."""

from dataclasses import dataclass

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.written import ListedSteps
from waferfold.autogen.ir.schedule import Phase, whole
from waferfold.autogen.ir.steps import OUTPUT, RECEIVE, SEND, Buffers, Steps, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.moves import MoveList
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints
from waferfold.support.errors import NotApplicableError


@dataclass(frozen=True, eq=False)
class Exchange(ListedSteps):
    kind = "exchange"
    may_have_windows = True

    def phases(self, words: int) -> list[Phase]:
        return [whole(Task(self.grid, words, self.columns, Buffers.of(self.columns, words).output))]

    def is_rough(self, costs: Costs, is_late: bool) -> bool:
        """A list may hold moves that get in each other's way anywhere."""
        return True

    def check(self, request: Request, costs: Costs) -> None:
        if request.motion.listed is None:
            raise NotApplicableError("its stage is for an exchange")
        super().check(request, costs)


def exchange_recipe(request: Request, costs: Costs, steps: Steps) -> Recipe:
    stage = Exchange(request.scope, steps)
    stage.check(request, costs)
    return Recipe(request.scope, (0, 0), (stage,))


def sends_and_receives(moves: MoveList, which: Ints) -> tuple[Steps, Steps]:
    """Return the first step and the last of some moves. They name no senders yet."""
    words = moves.words[which]
    left = {"offset": moves.offsets[which], "stride": moves.strides[which]}
    lands = moves.lands[which]
    return (
        make_steps(moves.sources[which], action=SEND, words=words, **left),
        make_steps(moves.targets[which], action=RECEIVE, words=words, offset=lands, buffer=OUTPUT),
    )
