"""How a plan is routed, and the colours and queues that it may use.

A tree's *nested fan-in* bounds a PE's children and the streams on a link together.

With static routes, streams that meet at a router have different colours, and each colour that a PE
receives has an input queue of its own. So a nested fan-in of c takes c queues, and c + 1 colours
with the PE's own stream. A broadcast takes one more of each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from waferfold.autogen.spec.collectives import Collective
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError, NotApplicableError
from waferfold.support.report import quantity

SWITCHED, STATIC, COUNTED = ROUTINGS = ("switched", "static", "counted")


class UnroutableError(NotApplicableError):
    """The routers cannot run a schedule within its budget. `needs` is a budget that would do,
    if the machine has one."""

    def __init__(self, reason: str, needs: "Usage | None" = None) -> None:
        super().__init__(reason)
        self.needs = needs


class Usage(NamedTuple):
    """How many queue ids, colours and output queues something needs."""

    queues: int
    colors: int
    output_queues: int = 1

    def __str__(self) -> str:
        text = f"{quantity(self.colors, 'colour')} and {quantity(self.queues, 'queue')}"
        if self.output_queues > 1:
            text += f", {self.output_queues} of them for output"
        return text


@dataclass(frozen=True)
class Budget:
    """The colour and queue ids that the user can spare, and the kind of routing.

    A queue's id stands for both its input and its output queue.
    """

    colors: tuple[int, ...]
    queues: tuple[int, ...]
    routing: str = STATIC

    @classmethod
    def whole(cls, machine: Wafer, routing: str = SWITCHED) -> Self:
        """Return the budget of every colour and queue that the machine leaves free."""
        colors = tuple(color for color in machine.colors if color not in machine.avoided_colors)
        return cls(colors, _free_queues(machine), routing)

    def cap(self, kind: Collective) -> int:
        """The nested fan-in that is sure to fit with static routes; 1 if none is."""
        comes_back = kind.after != "root"
        return max(1, min(len(self.queues), len(self.colors) - 1) - comes_back)

    def capped(self, kind: Collective, cap: int) -> Self:
        """Return this budget with only the colours that static routes need under `cap`."""
        return replace(self, colors=self.colors[: cap + 1 + (kind.after != "root")])

    def palette(self, machine: Wafer) -> tuple[int, ...]:
        """Return the colours in order of use, with those that the machine avoids last."""
        return tuple(sorted(self.colors, key=lambda color: color in machine.avoided_colors))

    def output_queues(self, machine: Wafer) -> tuple[int, ...]:
        return tuple(queue for queue in self.queues if queue in machine.output_queues)

    def outputs_first(self, machine: Wafer) -> tuple[int, ...]:
        """Return the queues in the order in which a budget of fewer should keep them."""
        return tuple(sorted(self.queues, key=lambda queue: queue not in machine.output_queues))

    def check_free(self, machine: Wafer) -> None:
        for noun, ids, free in (
            ("colour", self.colors, machine.colors),
            ("queue", self.queues, _free_queues(machine)),
        ):
            if taken := [each for each in ids if each not in free]:
                raise InputError(
                    f"{noun} {taken[0]} is not free on {machine.name}. Choose from {listed(free)}."
                )
        if not self.output_queues(machine):
            raise InputError(
                f"one of the queues must be an output queue of {machine.name}: "
                f"{listed(machine.output_queues)}."
            )


def listed(ids: tuple[int, ...] | list[int]) -> str:
    return ", ".join(map(str, ids))


def _free_queues(machine: Wafer) -> tuple[int, ...]:
    return tuple(filter(machine.has_microthread, machine.input_queues))
