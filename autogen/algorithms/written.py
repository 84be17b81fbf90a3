"""An algorithm that is written as a function of a `Builder`. Its recipe is its steps."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from waferfold.autogen.algorithms.entry import Build
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.analysis.traffic import senders_on_links
from waferfold.autogen.ir.builder import Builder, finish
from waferfold.autogen.ir.schedule import Phase, whole
from waferfold.autogen.ir.source_lines import definition
from waferfold.autogen.ir.steps import ADDS, OUTPUT, RECEIVES, SEND, SENDS, Steps, memory_bytes
from waferfold.autogen.ir.task import Origins, Task
from waferfold.autogen.spec.budget import COUNTED
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Bools
from waferfold.support.errors import InputError, NotApplicableError
from waferfold.support.report import quantity

Written = Callable[[Builder], object]


@dataclass(frozen=True, eq=False)
class ListedSteps(Stage):
    """A stage that lists every step, and so serves only one length."""

    kind = "steps"
    may_have_windows: ClassVar[bool] = False

    grid: Grid
    columns: Steps

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ListedSteps) and np.array_equal(self.columns, other.columns)

    def __hash__(self) -> int:
        return hash(self.columns.tobytes())

    @property
    def moves_words(self) -> bool:  # type: ignore[override]
        return bool(np.any(self.columns["buffer"] == OUTPUT))

    def phases(self, words: int) -> list[Phase]:
        return [whole(Task(self.grid, words, self.columns))]

    def why_not_written(self, vector: Vector) -> str:
        if vector.packed and np.any(self.columns["stride"] != 1):
            return "a slice of packed 16-bit elements cannot have a stride"
        if vector.ends_in_half_word and Task(self.grid, vector.words, self.columns).moves_words:
            return (
                "it moves packed words to other places, and the last is half empty. Use an even "
                "length"
            )
        return ""

    def code_cycles(self, costs: Costs, words: int) -> int:
        """Each step pays for a descriptor, and about as much again for its task."""
        return self._most_steps_on_two_tasks * 2 * costs.machine.descriptor_cycles

    @cached_property
    def _most_steps_on_two_tasks(self) -> int:
        """A PE that sends and receives many slices has two tasks, which share its one processor."""
        steps = self.columns
        slices = np.column_stack([steps[name] for name in ("pe", "buffer", "offset", "words")])

        def has_many_slices(among: Bools) -> Bools:
            pes = np.unique(slices[among], axis=0)[:, 0]
            return np.bincount(pes, minlength=steps["pe"].max() + 1) > 2

        sends = steps["action"] == SEND
        has_two_tasks = has_many_slices(sends) & has_many_slices(~sends)
        return int(np.bincount(steps["pe"])[has_two_tasks].max(initial=0))

    def describe(self) -> str:
        actions = self.columns["action"]
        streams = quantity(int(np.count_nonzero(actions & SENDS)), "stream")
        fused = np.count_nonzero((actions & SENDS > 0) & (actions & RECEIVES > 0))
        passing = f"; in {fused:,} of those a PE sends words on as they arrive" if fused else ""
        return f"{streams} in {quantity(actions.size, 'step')}{passing}"

    def check(self, request: Request, costs: Costs) -> None:
        task = Task(request.scope, request.words, self.columns)
        if task.has_windows and not self.may_have_windows:
            raise NotApplicableError("listed steps cannot join streams, or take windows of them")
        if self.columns["by_columns"].any():
            raise NotApplicableError("listed steps cannot count their slices by columns")
        needed = memory_bytes(request.vector, task.buffers, self.columns)
        if needed > costs.machine.memory_bytes:
            raise NotApplicableError(
                f"its buffers take {needed:,} bytes with their scratch and FIFO, and a PE of "
                f"{costs.machine.name} has {costs.machine.memory_bytes:,} of memory"
            )
        if request.max_fan_in is not None and (most := _fan_in(task)) > request.max_fan_in:
            raise NotApplicableError(
                f"{most:,} PEs add to one PE or send over one link, above the cap of "
                f"{request.max_fan_in}"
            )


def written(function: Written) -> Build:
    """Turn a function of a `Builder` into the `build` of an entry in the table of algorithms."""
    return partial(_build, function)


def run_written(function: Written, request: Request) -> tuple[Task, Origins]:
    """Call the function, and return its unchecked task and where each step was written.

    The task is on the request's scope.
    """
    grid, root = request.scope, request.root or (0, 0)
    builder = Builder(grid, request.words, grid.index(root), request.scope_contract(root))
    try:
        inspect.signature(function).bind(builder)
    except (TypeError, ValueError):
        raise InputError("it must take one argument, the builder, as in def chain(s).") from None
    if inspect.isgenerator(function(builder)):
        raise InputError("it yields, and so never runs. Call the builder, and yield nothing.")
    task, lines = finish(builder, may_keep=request.routing == COUNTED)
    return task, lambda step: str(lines[step]) if step >= 0 else definition(function)


def listed_recipe(request: Request, costs: Costs, task: Task) -> Recipe:
    stage = ListedSteps(task.grid, task.steps)
    stage.check(request, costs)
    return Recipe(request.scope, request.root or (0, 0), (stage,) if task.steps.size else ())


def _build(function: Written, request: Request, costs: Costs) -> Recipe:
    return listed_recipe(request, costs, run_written(function, request)[0])


def _fan_in(task: Task) -> int:
    """The most other PEs that one PE adds from, or that send over one link."""
    steps = task.steps
    adds = steps[(steps["action"] & ADDS > 0) & (task.hops > 0)]
    pairs = np.unique(np.column_stack([adds["pe"], steps["pe"][adds["sender"]]]), axis=0)
    return int(max(np.bincount(pairs[:, 0], minlength=1).max(), senders_on_links(task).max()))
