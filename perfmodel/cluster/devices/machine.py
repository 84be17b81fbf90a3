"""A cluster of GPUs, TPUs or other chips: one device, and the network that joins them."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval, Len

from waferfold.perfmodel.machine import Count, Machine, NonNegative, Positive, Record
from waferfold.support.errors import InputError

Share = Annotated[float, Interval(ge=1e-6, le=1)]


class DoesNotFitError(InputError):
    """The job needs more memory than a device has."""


@dataclass(frozen=True, kw_only=True)
class Level(Record):
    """One dimension of a mesh or torus, or one switched tier.

    bytes_per_second: each way, of one link to a neighbour or of a device's port to the switch
    """

    topology: Literal["mesh", "torus", "switch"]
    size: Annotated[int, Interval(ge=1, le=2**20)]
    bytes_per_second: Positive
    hop_seconds: NonNegative


@dataclass(frozen=True, kw_only=True)
class DeviceCluster(Machine):
    """docs/clusters.md describes each key. `network` runs from the innermost level."""

    kind: ClassVar[str] = "cluster"

    network: Annotated[tuple[Level, ...], Len(1, 8)]
    launch_seconds: NonNegative = 0.0
    step_seconds: NonNegative = 0.0
    link_efficiency: Share = 1.0
    outer_link_efficiency: Share = 1.0
    measured_allreduce_devices: Annotated[int, Interval(ge=0)] = 0

    training: Literal["3d", "data", "bound", "none"] = "none"
    watts: Positive | None = None
    peak_flops: Positive | None = None
    memory_bytes: Positive | None = None
    memory_bytes_per_second: Positive | None = None
    dram_bytes: Positive | None = None
    dram_bytes_per_second: Positive | None = None
    state_bytes: Annotated[int, Interval(ge=2, le=1000)] = 16
    efficiency: Share = 1.0
    activation_passes: NonNegative = 0.0
    layer_seconds: NonNegative = 0.0
    measured_seq: Count | None = None
    measured_training_devices: Annotated[int, Interval(ge=0)] = 0

    def __post_init__(self) -> None:
        needed = [] if self.training == "none" else ["peak_flops", "memory_bytes"]
        needed += ["dram_bytes_per_second"] * (self.training == "bound")
        needed += ["memory_bytes_per_second"] * bool(self.activation_passes)
        for key in needed:
            if getattr(self, key) is None:
                raise InputError(f"the key {key!r} is missing, and training needs it. Add it.")

    @property
    def devices(self) -> int:
        return math.prod(level.size for level in self.network)

    def check_trains(self) -> None:
        if self.training == "none":
            raise InputError(f"{self.name} does not train neural networks. Try compare allreduce.")

    def check_count(self, count: int) -> None:
        if count > self.devices:
            raise InputError(f"{self.name} has {self.devices:,} devices, not {count:,}.")
