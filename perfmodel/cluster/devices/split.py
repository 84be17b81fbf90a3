"""How a training step is shared among devices."""

import math
from dataclasses import dataclass

from waferfold.perfmodel.cluster.job import Job

RECOMPUTE = ("none", "selective", "full")


@dataclass(frozen=True)
class Parallelism:
    """One way to share a training step among devices, called a *split*.

    Devices are numbered by tp, then cp, then dp, then pp, and the product of those is their count.

    tp, pp, dp: the degrees of tensor, pipeline and data parallelism
    interleave: the chunks of layers on each pipeline stage
    recompute:  "none"; "selective" redoes attention's scores, with sequence parallelism; or "full"
    cp:         context parallelism: the devices that share out each sample's tokens
    ep:         expert parallelism: the neighbours in a stage that share out each layer's experts
    """

    tp: int
    pp: int
    dp: int
    microbatch: int
    interleave: int
    recompute: str
    cp: int = 1
    ep: int = 1

    def __str__(self) -> str:
        used = [key for key in ("cp", "ep") if getattr(self, key) > 1]
        keys = "tp", "pp", "dp", *used, "microbatch", "interleave", "recompute"
        return ", ".join(f"{key} {getattr(self, key)}" for key in keys)

    @property
    def stage_devices(self) -> int:
        return self.tp * self.cp * self.dp

    @property
    def passes(self) -> int:
        """A layer's work in forward passes: two for the backward one, and one to recompute."""
        return 3 + (self.recompute == "full")

    def tokens(self, job: Job) -> float:
        """Return a device's share of a micro-batch's tokens."""
        return self.microbatch * job.seq / (self.tp * self.cp)

    def microbatches(self, job: Job) -> int:
        """Return how many micro-batches each data-parallel copy runs in a step."""
        return -(-job.batch // (self.dp * self.microbatch))

    def stage_layers(self, job: Job) -> int:
        """Return the number of layers on the fullest stage. Every stage is costed as that one."""
        return -(-job.model.layers // self.pp)


@dataclass(frozen=True)
class FixedParallelism:
    """The parts of a split that the user fixed. The rest is searched."""

    tp: int | None = None
    pp: int | None = None
    microbatch: int | None = None
    interleave: int | None = None
    recompute: str | None = None
    cp: int | None = None
    ep: int | None = None

    @property
    def least_count(self) -> int:
        """The fewest devices that these parts allow. Any other count is a multiple of it."""
        return (self.pp or 1) * math.lcm((self.tp or 1) * (self.cp or 1), self.ep or 1)
