"""The software that trains on a cluster. One machine may have several kinds, each a profile."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Literal

from annotated_types import Interval, Len

from waferfold.perfmodel.machine.base import Count, NonNegative, Record, Source
from waferfold.perfmodel.machine.fitted_runs import FittedRuns

Share = Annotated[float, Interval(ge=1e-6, le=1)]


@dataclass(frozen=True, kw_only=True)
class Software(Record):
    """The figures of one kind of training software. docs/reference/clusters.md describes each key.

    None means that the software lacks the feature.
    """

    software: Annotated[str, Len(1, 200)] | None = None
    training: Literal["3d", "data", "bound", "none"] = "none"
    sharding: Literal["optimiser", "all"] | None = None
    state_bytes: Annotated[int, Interval(ge=2, le=1000)] = 16
    gradient_bytes: Annotated[int, Interval(ge=1, le=8)] | None = None
    efficiency: Share = 1.0
    attention_efficiency: Share | None = None
    activation_passes: NonNegative = 0.0
    logit_passes: NonNegative | None = None
    expert_passes: NonNegative | None = None
    layer_seconds: NonNegative = 0.0
    overlap: Annotated[float, Interval(ge=0, le=1)] | None = None
    measured_seq: Count | None = None
    measured_training_devices: Annotated[int, Interval(ge=0)] = 0
    fitted_runs: tuple[FittedRuns, ...] | None = None

    @property
    def has_flash_attention(self) -> bool:
        """Whether attention's scores stay on the chip, and only the unmasked ones are computed."""
        return self.attention_efficiency is not None


@dataclass(frozen=True, kw_only=True)
class Profile(Software):
    """Software other than a machine's default, with the sources of its own figures."""

    sources: dict[str, Source] = field(default_factory=dict, compare=False, repr=False)


SOFTWARE_KEYS = tuple(one.name for one in fields(Software))
