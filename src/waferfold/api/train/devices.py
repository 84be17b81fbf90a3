"""A step on a cluster of GPUs, TPUs or other chips."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from waferfold.api.train.request import Goal
from waferfold.api.train.step import Training, in_parts
from waferfold.perfmodel.cluster.devices.bound import bound_memory, bound_parts
from waferfold.perfmodel.cluster.devices.doubts import uncertainty
from waferfold.perfmodel.cluster.devices.memory import memory_parts
from waferfold.perfmodel.cluster.devices.parallel import best_split
from waferfold.perfmodel.cluster.devices.split import FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.power import power_note
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.errors import InputError
from waferfold.support.report import Block, Table
from waferfold.support.units import figure, in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class ClusterTraining(Training):
    """A step on a cluster of devices.

    `parts` has the seconds of each cause, which sum to the step. If `split` is None, the step is
    only a lower bound, and is the largest part.
    """

    machine: DeviceCluster
    parts: dict[str, float]
    split: Parallelism | None

    @classmethod
    def of(
        cls, job: Job, machine: DeviceCluster, goal: Goal, fixed: FixedParallelism
    ) -> ClusterTraining:
        """Model a step. It runs dense, as unstructured sparsity gains nothing on these devices."""
        machine.check_trains()
        assert machine.peak_flops is not None
        machine.check_count(job.count)
        job, split = replace(job, sparsity=0.0), None
        if machine.training == "bound":
            if fixed != FixedParallelism():
                raise InputError(f"{machine.name} has only a bound, which takes no split. Drop it.")
            parts = bound_parts(job, machine)
        else:
            split = best_split(job, machine, fixed)
            parts = step_parts(job, machine, split)
        seconds = sum(parts.values()) if split else max(parts.values())
        projection, rates = uncertainty(job, machine, split, seconds)
        return cls(
            job=job,
            machine=machine,
            goal=goal,
            step_seconds=seconds,
            bottleneck=max(parts, key=parts.__getitem__),
            peak_flops=machine.peak_flops,
            watts=machine.watts,
            projection=projection,
            samples_per_second_range=rates,
            parts=parts,
            split=split,
        )

    @property
    def software(self) -> str | None:
        """The name of the machine's profile, if it has one."""
        return self.machine.software

    @property
    def machine_title(self) -> str:
        return self.machine.title

    @cached_property
    def other_software(self) -> tuple[ClusterTraining, ...]:
        """The same job with each other profile that can run it, at that profile's best split."""
        return with_other_software(self.job, self.machine, self.goal)

    @property
    def is_bound(self) -> bool:
        return self.split is None

    @cached_property
    def scaling_efficiency(self) -> float | None:
        try:
            alone = self.of(replace(self.job, count=1), self.machine, Goal(), FixedParallelism())
        except InputError:  # one device cannot hold the model
            return None
        return alone.step_seconds / (self.job.count * self.step_seconds)

    @property
    def memory_bytes(self) -> float | None:
        """The bytes on the fullest device, or None if the step is only a bound."""
        return None if self.split is None else sum(self.memory_parts.values())

    @property
    def memory_parts(self) -> dict[str, float]:
        """The bytes on the fullest device, by part. A bound counts no activations."""
        if self.split is None:
            return bound_memory(self.job, self.machine)
        return memory_parts(self.job, self.machine, self.split)

    def details(self) -> tuple[list[tuple[str, str]], list[Block]]:
        parts = in_parts(self.memory_parts)
        if self.memory_bytes is None:
            longer = "a real data-parallel step is longer, and the rates above are upper limits"
            facts = [("bound", longer), ("memory", f"{parts}; activations are not counted")]
        else:
            total = in_units(self.memory_bytes, "B")
            room = in_units(self.machine.memory_bytes or 0, "B")
            facts = [("split", str(self.split)), ("memory", f"{total} a device, of {room}")]
            facts.append(("", parts))
        facts.append(("power", power_note(self.machine)))
        if self.software:
            facts.append(("software", self.software + self.software_note))
        facts += [("or", other.as_alternative()) for other in self.other_software]
        rows = [
            (cause, in_units(seconds, "s"), f"{seconds / self.step_seconds:.0%}")
            for cause, seconds in self.parts.items()
            if seconds
        ]
        return facts, [Table(("cause", "time", "of the step"), rows, "lrr")]

    @property
    def software_note(self) -> str:
        """What the software is, in brackets, if its machine's file says."""
        source = self.machine.sources.get("software")
        return f" ({source.note})" if source and source.note else ""

    def as_alternative(self) -> str:
        """A phrase that offers this result to a user who ran the job with other software."""
        rate = f"{figure(self.tokens_per_second)} tokens/s"
        projected = ", as a projection" if self.projection else ""
        return f"--software {self.software}{self.software_note} gives {rate} at its best{projected}"

    def summary(self) -> dict[str, Any]:
        split = None if self.split is None else asdict(self.split)
        others = [
            {
                "software": other.software,
                "tokens_per_second": other.tokens_per_second,
                "tokens_per_second_range": list(other.tokens_per_second_range),
                "projection": list(other.projection),
            }
            for other in self.other_software
        ]
        own = {"split": split, "memory_bytes": self.memory_bytes, "software": self.software}
        return super().summary() | own | {"other_software": others}

    def to_dict(self) -> dict[str, Any]:
        return self.summary() | {"parts": self.parts}

    def plot(self) -> Figure:
        """Return a figure with a bar for each cause of the step's time."""
        from waferfold.api.train.plot import parts_figure

        return parts_figure(self, self.parts)


def with_other_software(
    job: Job, machine: DeviceCluster, goal: Goal
) -> tuple[ClusterTraining, ...]:
    found = []
    for name in machine.software_names[1:]:
        with suppress(InputError):  # software that cannot run the job is no alternative
            other = machine.with_software(name)
            found.append(ClusterTraining.of(job, other, goal, FixedParallelism()))
    return tuple(found)
