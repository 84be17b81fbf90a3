"""A stage: one part of an algorithm, such as a reduce along a tree, or a broadcast."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from waferfold.autogen.ir.layers import Layer
from waferfold.autogen.ir.phases import Phase
from waferfold.autogen.ir.sharing import Sharing
from waferfold.autogen.ir.steps import Steps
from waferfold.autogen.spec.budget import Usage
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.five_terms import FiveTerms
from waferfold.support.arrays import Floats

STAGES: dict[str, type["Stage"]] = {}
# The metadata of a field that a saved plan leaves out while it has its default.
STORED_IF_SET = {"stored_if_set": True}


class Repeat(NamedTuple):
    """How work repeats along a line.

    Except for a `margin` of PEs at each end, every PE does the same as the PE a `period` away.
    """

    margin: int
    period: int


class Stage(ABC):
    """A frozen dataclass, whose fields are the parameters that a saved plan holds.

    A subclass need define only `steps`. The other methods are fast paths, for stages with too many
    steps to list: where one returns None, its result is worked out from the steps.

    kind: its name in saved plans. Once released, a kind must give the same steps for good
    meets_at_root: it ends at the root, or begins there, so its cycles add to another such stage's
    is_regular: PEs that do the same on the same channels are routed alike, so a few stand for all
    moves_words: it leaves its result in the output, so even one PE alone has work to do
    any_length: each of its steps moves a whole vector, so the same routes serve every length
    counts_stalls: its late cycles allow for a late receiver that keeps its sender from the others
    """

    kind: ClassVar[str]
    meets_at_root: ClassVar[bool] = False
    is_regular: ClassVar[bool] = False
    moves_words: ClassVar[bool] = False
    any_length: ClassVar[bool] = False
    counts_stalls: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            STAGES[cls.kind] = cls

    @abstractmethod
    def steps(self, words: int) -> Steps:
        """Return the stage's steps. The grid has two PEs or more, unless `moves_words` is set."""

    def cycles(self, costs: Costs, words: int) -> float | None:
        """Return the cycles under exact timing, without the launch."""
        return None

    def late_cycles(self, costs: Costs, words: int, starts: Floats) -> float | None:
        """As `cycles`, if each PE starts at its own cycle in `starts`."""
        return None

    def late_sends(self, costs: Costs, words: int, starts: Floats) -> Floats | None:
        """Return when each PE begins to send under `starts`, if each sends just once."""
        return None

    def code_cycles(self, costs: Costs, words: int) -> int:
        """Return the cycles of the code on its busiest PE, or 0 if the gaps surely cover it."""
        return 0

    def terms(self, costs: Costs, words: int) -> FiveTerms | None:
        """Return the terms of the five-term model."""
        return None

    def layers(self, costs: Costs, words: int) -> list[Layer] | None:
        """Return who sends to whom, as a layer for each set of streams."""
        return None

    def phases(self, words: int) -> list[Phase]:
        """Return its phases, if it is a whole collective in phases.

        Such a stage is proved a line at a time.
        """
        return []

    def phase_ends(self, costs: Costs, words: int, starts: Floats | None = None) -> list[float]:
        """The cycle by which each of its `phases` has ended everywhere, without the launch."""
        return []

    def sharing(self) -> Sharing | None:
        """Return the rule that its slices follow, if they are not the PEs' pieces.

        The rule lets PEs share their emitted code.
        """
        return None

    def repeats(self) -> tuple[Repeat, Repeat] | None:
        """Return how its work repeats along x and y, if it does.

        A small patch of the grid then stands for the whole: see `patch.py`.
        """
        return None

    def sufficient_budget(self, static: bool) -> Usage | None:
        """Return a budget that is sure to suffice on real routers, which spares a trial routing."""
        return None

    def sample_steps(self, words: int) -> Steps:
        """Return fewer steps that take the same colours, queues, switches and filters as all."""
        return self.steps(words)

    def least_cells(self, words: int) -> int:
        """Return a lower bound on the cells in all its steps, so the checker can refuse at once."""
        return 0

    def why_not_written(self, words: int) -> str:
        """Return why its steps are too many to emit, or "" if they are not."""
        return ""

    def describe(self) -> str:
        """Describe the stage's shape in a line or two, for a report."""
        return self.kind

    def check(self, request: Request, costs: Costs) -> None:  # noqa: B027 (most have nothing to check)
        """Raise if parameters that were read from a file do not suit the request or the machine."""
