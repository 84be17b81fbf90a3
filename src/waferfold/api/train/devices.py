"""A step on a cluster of GPUs, TPUs or other chips."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from waferfold.api.train.step import Training
from waferfold.perfmodel.cluster.devices.bound import bound_parts
from waferfold.perfmodel.cluster.devices.machine import DeviceCluster
from waferfold.perfmodel.cluster.devices.parallel import (
    FixedParallelism,
    Parallelism,
    best_split,
    memory_needed,
    step_parts,
)
from waferfold.perfmodel.cluster.job import Job
from waferfold.support.errors import InputError
from waferfold.support.report import Block, Table
from waferfold.support.units import in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A figure with no source is the user's own, and no longer that of the machine that was measured.
_MEASURED_WITH = ("network", "peak_flops", "efficiency")


@dataclass(frozen=True, repr=False, eq=False)
class ClusterTraining(Training):
    """`parts` sum to the step. With no `split` the step is a lower bound: the largest part."""

    machine: DeviceCluster
    parts: dict[str, float]
    split: Parallelism | None

    @classmethod
    def of(
        cls, job: Job, machine: DeviceCluster, tokens: float | None, fixed: FixedParallelism
    ) -> ClusterTraining:
        """These machines gain nothing from unstructured sparsity, so the job runs dense."""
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
        most, longest = machine.measured_training_devices, machine.measured_seq or job.seq
        changed = ", ".join(key for key in _MEASURED_WITH if key not in machine.sources)
        beyond = {
            f"the measured runs may not hold for the given {changed}": bool(most and changed),
            f"no run on more than {most:,} devices was fitted to": 0 < most < job.count,
            "no run on this machine was measured": not most,
            f"no run with samples over {longest:,} tokens was fitted to, and attention is costed "
            "without FlashAttention": job.seq > longest,
            "experts are costed as dense layers, with no routing traffic": job.model.experts > 0,
            "keys and values are split more ways than they have heads": bool(
                split and job.model.kv_heads % split.tp
            ),
        }
        reasons = tuple(reason for reason, holds in beyond.items() if holds)
        slowest = max(parts, key=parts.__getitem__)
        return cls(
            job,
            machine,
            tokens,
            seconds,
            slowest,
            machine.peak_flops,
            machine.watts,
            reasons,
            parts,
            split,
        )

    @property
    def is_bound(self) -> bool:
        return self.split is None

    @cached_property
    def scaling_efficiency(self) -> float | None:
        try:
            alone = self.of(replace(self.job, count=1), self.machine, None, FixedParallelism())
        except InputError:  # one device cannot hold the model
            return None
        return alone.step_seconds / (self.job.count * self.step_seconds)

    @property
    def memory_bytes(self) -> float | None:
        """On the fullest device."""
        return None if self.split is None else memory_needed(self.job, self.machine, self.split)

    def details(self) -> tuple[list[tuple[str, str]], list[Block]]:
        facts = [
            ("bound", "a real data-parallel step is longer, and the rates above are upper limits")
        ]
        if self.memory_bytes is not None:
            sizes = (
                in_units(size or 0, "B") for size in (self.memory_bytes, self.machine.memory_bytes)
            )
            facts = [("split", str(self.split)), ("memory", "{} a device, of {}".format(*sizes))]
        rows = [
            (cause, in_units(seconds, "s"), f"{seconds / self.step_seconds:.0%}")
            for cause, seconds in self.parts.items()
            if seconds
        ]
        return facts, [Table(("cause", "time", "of the step"), rows, "lrr")]

    def summary(self) -> dict[str, Any]:
        split = None if self.split is None else asdict(self.split)
        return super().summary() | {"split": split, "memory_bytes": self.memory_bytes}

    def to_dict(self) -> dict[str, Any]:
        return self.summary() | {"parts": self.parts}

    def plot(self) -> Figure:
        """A bar for each cause."""
        from waferfold.api.train.plot import parts_figure

        return parts_figure(self, self.parts)
