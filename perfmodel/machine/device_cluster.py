"""A cluster of GPUs, TPUs or other chips: one device, and the network that joins them."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from annotated_types import Interval, Len

from waferfold.perfmodel.machine.base import Machine, NonNegative, Positive, Record, as_table
from waferfold.perfmodel.machine.software import SOFTWARE_KEYS, Profile, Share, Software
from waferfold.support.errors import InputError, choose

UNNAMED_SOFTWARE = "default"


class DoesNotFitError(InputError):
    """The job needs more memory than a device has."""


@dataclass(frozen=True, kw_only=True)
class Level(Record):
    """One dimension of a mesh or torus, or one switched tier.

    `bytes_per_second` is the rate each way of a link to a neighbour, or of a port to the switch.
    """

    topology: Literal["mesh", "torus", "switch"]
    size: Annotated[int, Interval(ge=1, le=2**20)]
    bytes_per_second: Positive
    hop_seconds: NonNegative


@dataclass(frozen=True, kw_only=True)
class DeviceCluster(Software, Machine):
    """A cluster of GPUs, TPUs or other chips. docs/reference/clusters.md describes each key.

    `network` lists the levels from the innermost. The keys inherited from `Software` describe the
    default software, and `profiles` holds the other kinds.
    """

    kind: ClassVar[str] = "cluster"

    network: Annotated[tuple[Level, ...], Len(1, 8)]
    launch_seconds: NonNegative = 0.0
    step_seconds: NonNegative = 0.0
    link_efficiency: Share = 1.0
    outer_link_efficiency: Share = 1.0
    in_switch_efficiency: Share | None = None
    measured_allreduce_devices: Annotated[int, Interval(ge=0)] = 0

    watts: Positive | None = None
    peak_flops: Positive | None = None
    memory_bytes: Positive | None = None
    memory_bytes_per_second: Positive | None = None
    dram_bytes: Positive | None = None
    dram_bytes_per_second: Positive | None = None
    profiles: Annotated[tuple[Profile, ...], Len(0, 16)] = ()

    def __post_init__(self) -> None:
        for software in (self, *self.profiles):
            needed = [] if software.training == "none" else ["peak_flops", "memory_bytes"]
            if software.training == "bound":
                needed.append("dram_bytes_per_second")
            if software.activation_passes or software.logit_passes or software.expert_passes:
                needed.append("memory_bytes_per_second")
            for key in needed:
                if getattr(self, key) is None:
                    raise InputError(f"the key {key!r} is missing, and training needs it. Add it.")
        if any(profile.software is None or profile.training == "none" for profile in self.profiles):
            raise InputError("each of the profiles needs the keys 'software' and 'training'.")
        if len({name.lower() for name in self.software_names}) < len(self.software_names):
            raise InputError("two kinds of software have the same name. Rename one.")

    @property
    def devices(self) -> int:
        return math.prod(level.size for level in self.network)

    @property
    def software_names(self) -> tuple[str, ...]:
        """The default software's name, and then each profile's."""
        return tuple(one.software or UNNAMED_SOFTWARE for one in (self, *self.profiles))

    @property
    def names_software(self) -> bool:
        """Whether --software has anything to choose from."""
        return bool(self.software or self.profiles)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.software})" if self.software else self.name

    def with_software(self, name: str) -> Self:
        """Return this machine with `name` as its default software, and the old as a profile."""
        names = self.software_names
        if not self.names_software and name != UNNAMED_SOFTWARE:
            raise InputError(f"{self.name} has no choice of software. Drop --software.")
        place = names.index(choose(f"{self.name} software", name, names))
        if place == 0:
            return self
        others = list(self.profiles)
        chosen = others.pop(place - 1)
        own = {k: v for k, v in self.sources.items() if k.partition(".")[0] in SOFTWARE_KEYS}
        hardware = {key: source for key, source in self.sources.items() if key not in own}
        old = replace(Profile(**_software_keys(self), sources=own), software=names[0])
        return replace(
            self,
            **_software_keys(chosen),
            sources=hardware | chosen.sources,
            profiles=(old, *others) if self.training != "none" else tuple(others),
        )

    def figures(self) -> dict[str, Any]:
        """Return the hardware's figures, and then the default software's."""
        figures = {key: value for key, value in super().figures().items() if key != "profiles"}
        return dict(sorted(figures.items(), key=lambda item: item[0] in SOFTWARE_KEYS))

    def to_dict(self) -> dict[str, Any]:
        profiles = [asdict(profile, dict_factory=as_table) for profile in self.profiles]
        return super().to_dict() | ({"profiles": profiles} if profiles else {})

    def check_trains(self) -> None:
        if self.training == "none":
            raise InputError(f"{self.name} does not train neural networks. Try compare allreduce.")

    def check_count(self, count: int) -> None:
        if count > self.devices:
            raise InputError(f"{self.name} has {self.devices:,} devices, not {count:,}.")


def running(machine: Machine, software: str | None) -> Machine:
    """Return the machine with this software as its default, which is the one that changes reach."""
    if software is not None and isinstance(machine, DeviceCluster) and machine.names_software:
        return machine.with_software(software)
    return machine


def _software_keys(software: Software) -> dict[str, Any]:
    return {key: getattr(software, key) for key in SOFTWARE_KEYS}
