"""The colours and queues that a plan with static routes may use.

Streams that meet at a router have different colours, and each stream that a PE receives has an
input queue of its own. So a nested fan-in of c takes c queues, and c + 1 colours with the PE's own
stream. A broadcast takes one more of each.
"""

from dataclasses import dataclass

from waferfold.autogen.collectives import Collective
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.errors import InputError

STATIC_COLLECTIVES = ("reduce", "broadcast", "allreduce")


@dataclass(frozen=True)
class Budget:
    """The ids that the user can spare. A queue's id stands for its input and its output queue."""

    colors: tuple[int, ...]
    queues: tuple[int, ...]

    def cap(self, kind: Collective) -> int:
        """The nested fan-in that is sure to fit; 1 if none is."""
        floods = kind.after == "all"
        return max(1, min(len(self.queues), len(self.colors) - 1) - floods)

    def output_queue(self, machine: Wafer) -> int:
        """A PE sends on one colour only, and so needs one output queue."""
        usable = [queue for queue in self.queues if queue in machine.output_queues]
        if not usable:
            raise InputError(
                f"one of the queues must be an output queue of {machine.name}: "
                f"{_listed(machine.output_queues)}."
            )
        return usable[0]

    def input_queues(self, machine: Wafer) -> list[int]:
        """In the order they are used. The output queue's id comes last, so that the step that
        receives and sends at once never has one id, and so one microthread, for both."""
        output = self.output_queue(machine)
        return [*(queue for queue in self.queues if queue != output), output]

    def check_free(self, machine: Wafer) -> None:
        for noun, ids, free in (
            ("colour", self.colors, machine.colors),
            ("queue", self.queues, machine.input_queues),
        ):
            if taken := [each for each in ids if each not in free]:
                raise InputError(
                    f"{noun} {taken[0]} is not free on {machine.name}. Choose from {_listed(free)}."
                )
        self.output_queue(machine)


def _listed(ids: tuple[int, ...]) -> str:
    return ", ".join(map(str, ids))
