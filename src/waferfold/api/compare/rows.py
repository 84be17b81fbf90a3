"""The rows of a comparison. A machine that cannot run the task has a `reason`, and no seconds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from waferfold.api.train.devices import ClusterTraining
from waferfold.api.train.step import WHOLE_RUN, Training, verdict
from waferfold.perfmodel.cluster.evidence import GRADES, Evidence
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.report import quantity
from waferfold.support.units import figure, in_units


@dataclass(frozen=True)
class AllreduceRow:
    """Modelled seconds for `bytes` on each of the participants, which are of one `unit`."""

    machine: str
    participants: int
    unit: str
    bytes: int
    evidence: Evidence
    seconds: float | None = None
    algorithm: str | None = None
    rounds: int = 1
    reason: str = ""
    is_projection: bool = False  # beyond the measurements that validate its machine
    is_bound: ClassVar[bool] = False
    seconds_range: ClassVar[None] = None

    @property
    def label(self) -> str:
        return f"{self.machine}, {quantity(self.participants, self.unit)}"

    @property
    def note(self) -> str:
        rounds = ""
        if self.rounds > 1:
            rounds = f"{self.rounds:,} rounds, as the size is past a PE's memory; "
        return self.reason or rounds + self.evidence.note

    def to_dict(self) -> dict[str, Any]:
        return {
            "machine": self.machine,
            "participants": self.participants,
            "unit": self.unit,
            "bytes": self.bytes,
            "algorithm": self.algorithm,
            "rounds": self.rounds,
            "seconds": self.seconds,
            "evidence": self.evidence.grade,
            "projection": self.is_projection,
            "note": self.note,
        }


@dataclass(frozen=True)
class TrainingRow:
    """One machine's row. `step` is what `train` gives, and peak and power total all `devices`.

    `devices` is None if a count was to be found for a deadline, and none can run the job.
    """

    machine: StreamingCluster | DeviceCluster
    devices: int | None
    evidence: Evidence
    step: Training | None = None
    reason: str = ""

    @property
    def seconds(self) -> float | None:
        return None if self.step is None else self.step.step_seconds

    @property
    def is_bound(self) -> bool:
        return self.step is not None and self.step.is_bound

    @property
    def is_projection(self) -> bool:
        return bool(self.step and self.step.projection)

    @property
    def label(self) -> str:
        power = "" if self.watts is None else f", {in_units(self.watts, 'W')}"
        unit = "system" if isinstance(self.machine, StreamingCluster) else "device"
        late = ", too slow" if self.step and self.step.meets_deadline is False else ""
        return f"{self.machine_title}, {quantity(self.devices or 0, unit)}{power}{late}"

    @property
    def seconds_range(self) -> tuple[float, float] | None:
        """The least and the most that a step is expected to take."""
        if self.step is None or self.is_bound:
            return None
        low, high = self.step.samples_per_second_range
        return self.step.job.batch / high, self.step.job.batch / low

    @property
    def machine_title(self) -> str:
        return self.machine.name if self.step is None else self.step.machine_title

    @property
    def peak_flops(self) -> float | None:
        return None if self.step is None else self.step.job.count * self.step.peak_flops

    @property
    def watts(self) -> float | None:
        step = self.step
        return None if step is None or step.watts is None else step.job.count * step.watts

    @property
    def joules(self) -> float | None:
        return None if self.watts is None or self.seconds is None else self.watts * self.seconds

    @property
    def note(self) -> str:
        if self.step is None:
            return self.reason
        beyond = "" if self.is_bound else "; ".join(self.step.projection)
        split = self.step.split if isinstance(self.step, ClusterTraining) else None
        return (
            (f"{verdict(self.step)}; " if self.step.meets_deadline is False else "")
            + (f"{split}; " if split else "")
            + self.evidence.note
            + (f"; a projection: {beyond}" if beyond else "")
            + self._measured_alternatives()
        )

    def _measured_alternatives(self) -> str:
        """If this row is a projection, describe each other software profile that is not."""
        if not (isinstance(self.step, ClusterTraining) and self.step.projection):
            return ""
        return "".join(
            f"; {other.software}, which is no projection, gives "
            f"{figure(other.tokens_per_second)} tokens/s"
            for other in self.step.other_software
            if not other.projection
        )

    def to_dict(self) -> dict[str, Any]:
        step = self.step
        return {
            "machine": self.machine.name,
            "software": step.software if isinstance(step, ClusterTraining) else None,
            "count": self.devices,
            "devices": self.devices,
            "seconds": self.seconds,
            "bound": self.is_bound,
            "peak_flops": self.peak_flops,
            "watts": self.watts,
            "joules": self.joules,
            "tokens_per_second": None if step is None else step.tokens_per_second,
            "tokens_per_second_range": None if step is None else list(step.tokens_per_second_range),
            "samples_per_second": None if step is None else step.samples_per_second,
            "samples_per_second_range": (
                None if step is None else list(step.samples_per_second_range)
            ),
            "sparsity": None if step is None else step.job.sparsity,
            "memory_parts": None if step is None else step.memory_parts,
            **{key: step and getattr(step, key) for key in WHOLE_RUN},
            "bottleneck": None if step is None else step.bottleneck,
            "evidence": self.evidence.grade,
            "projection": self.is_projection,
            "note": self.note,
        }


def evidence_text(row: AllreduceRow | TrainingRow) -> str:
    is_stretched = row.is_projection and row.evidence.grade == "validated"
    return GRADES["projected" if is_stretched else row.evidence.grade]
