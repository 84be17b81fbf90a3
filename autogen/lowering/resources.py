"""The colours and queues that a routed program takes."""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.budget import Budget
from waferfold.autogen.ir.program import FabricProgram
from waferfold.autogen.ir.steps import RECEIVE


@dataclass(frozen=True)
class Usage:
    """How many colours and queue ids a program takes."""

    colors: int
    queues: int

    def __str__(self) -> str:
        return f"{self.colors} colour{'s' * (self.colors != 1)} and {self.queues} queues"

    def fits(self, budget: Budget) -> bool:
        return self.colors <= len(budget.colors) and self.queues <= len(budget.queues)


def usage(program: FabricProgram) -> Usage:
    """Counted on a routed program. Two ids are the least: one to receive on and one to send on."""
    queues = program.fan_in + int(np.any(program.steps["action"] == RECEIVE))
    return Usage(len(program.colors), max(queues, 2) if program.steps.size else 0)
