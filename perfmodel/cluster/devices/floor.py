"""A floor on the time of a step, which lets the search pass over most splits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster

Seconds = Callable[[Job, DeviceCluster, Parallelism], float]


@dataclass(frozen=True)
class Floor:
    """The least seconds of a split, for any size of micro-batch and any interleaving.

    A micro-batch takes at least `fixed` seconds, and `per_sample` more for each sample.
    """

    fixed: float
    per_sample: float
    samples: int
    pp: int
    stage_layers: int

    @classmethod
    def of(cls, job: Job, machine: DeviceCluster, split: Parallelism, seconds: Seconds) -> Self:
        """`seconds` is convex in a micro-batch's size, so never below the line through two."""
        one, two = (seconds(job, machine, replace(split, microbatch=n)) for n in (1, 2))
        samples = -(-job.batch // split.dp)
        return cls(2 * one - two, two - one, samples, split.pp, split.stage_layers(job))

    def at(self, microbatch: int, interleave: int) -> float:
        slots = -(-self.samples // microbatch) + (self.pp - 1) / interleave
        return (self.fixed + microbatch * self.per_sample) * slots

    @property
    def lowest(self) -> float:
        """At most `at` anywhere: the fixed seconds are paid once, and the bubble is the least."""
        idle = (self.pp - 1) / self.stage_layers
        return self.fixed * (1 + idle) + self.per_sample * (self.samples + idle)
