"""Running a kernel's whole order word by word, and comparing its results with NumPy's."""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.csl.kernel_module import Compiled
from waferfold.autogen.fabric.mesh import mesh_bytes
from waferfold.autogen.fabric.run import Words, check_memory
from waferfold.autogen.kernel.joint import Region, joint_program
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.support.activity import doing
from waferfold.validation.simulator import data


@dataclass(frozen=True)
class KernelSimulation:
    """The simulated time of a kernel's order, and whether its results were right.

    The calls run on the colours and queues that they share, with no barrier between them. Each sums
    or moves random integers, and its first and last runs must give exactly NumPy's result.
    """

    cycles: int
    correct: bool


def simulate_kernel(compiled: Compiled) -> KernelSimulation:
    outline, grid = compiled.outline, compiled.outline.grid
    with doing("simulating") as work:
        joint = joint_program(outline, compiled.variants, compiled.shares, is_checked=True)
        words = joint.program.buffers.words
        check_memory(12 * grid.size * words + mesh_bytes(joint.program, joint.machine, False))
        before = data.random_memory(grid.size, Vector(1, "i32"), "sum", 0, words)
        run = joint.run(after := before.copy(), work.update)
    return KernelSimulation(
        run.cycles, all(_is_right(r, grid, before, after) for r in joint.regions)
    )


def _is_right(region: Region, grid: Grid, before: Words, after: Words) -> bool:
    variant, words = region.variant, region.buffers.words
    own = variant.pes(grid), slice(region.address, region.address + words)
    vector, exact = Vector(variant.request.words, "i32"), np.zeros((words, 2))
    for contract in (part.contract() for part in variant.parts):
        expected = data.expected_values(before[own], contract, vector, "sum")
        if not data.compare(after[own], contract, vector, expected, exact).correct:
            return False
    return True
