"""What a modelled time rests on, worked out from the sources in a machine's file.

A *main* figure is one that sets the time. The grades are:

validated: the model was fitted to measurements of this machine, and no main figure is assumed
projected: as validated, but for a training job that lies outside those measurements
published: every main figure comes from a specification, and nothing was measured
assumed:   a main figure is assumed, or the user gave a figure that the model reads
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from waferfold.perfmodel.machine.base import Machine
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.perfmodel.machine.wafer import TIMING_KEYS, Wafer
from waferfold.support.report import quantity

Grade = Literal["validated", "projected", "published", "assumed"]

GRADES: dict[Grade, str] = {
    "validated": "validated against measurements",
    "projected": "projected from measurements",
    "published": "published specifications only",
    "assumed": "assumed",
}
_IDEAL = {"launch_seconds": 0, "step_seconds": 0, "link_efficiency": 1, "outer_link_efficiency": 1}
_LOSSES = {
    "launch_seconds": "launch time",
    "step_seconds": "step time",
    "link_efficiency": "loss on links",
    "outer_link_efficiency": "loss on links",
}


@dataclass(frozen=True)
class Evidence:
    """A grade, with a `note` on how far the measurements reach or which figures are assumed."""

    grade: Grade
    note: str


def allreduce_evidence(machine: Wafer | StreamingCluster | DeviceCluster) -> Evidence:
    if isinstance(machine, Wafer):
        reach = ""
        if machine.basis("gap_cycles") == "fitted":
            reach = f"fitted {machine.sources['gap_cycles'].note}".strip()
        found = _grade(machine, ["clock_mhz", *TIMING_KEYS], ["memory_bytes"], reach)
        return Evidence(found.grade, "; ".join(filter(None, (found.note, machine.timing_note))))
    if isinstance(machine, StreamingCluster):
        main = ["link_bytes_per_second", "memoryx_bytes_per_second", "swarmx_fan_out"]
        return _grade(machine, [*main, "swarmx_hop_seconds", "swarmx_node_seconds"], [], "")
    most = machine.measured_allreduce_devices
    reach = f"measured on 2 to {most:,} devices" if most else ""
    main = _present(machine, "in_switch_efficiency")
    return _grade_cluster(machine, main, ["measured_allreduce_devices"] if most else [], reach)


def training_evidence(machine: StreamingCluster | DeviceCluster) -> Evidence:
    if isinstance(machine, StreamingCluster):
        main = ["peak_flops", "link_bytes_per_second", "efficiency"]
        main += ["layer_seconds", "logit_seconds", *_present(machine, "input_tokens_per_second")]
        minor = [key for key in machine.figures() if key not in (*main, "watts", "max_systems")]
        most, noun = machine.measured_systems, "system"
    elif machine.training == "none":
        return _grade(machine, ["training"], [], "")
    else:
        most, noun = machine.measured_training_devices, "device"
        main = ["peak_flops"]
        main.append("dram_bytes_per_second" if machine.training == "bound" else "efficiency")
        minor = ["training", "memory_bytes", "state_bytes"]
        if most:
            minor.append("measured_training_devices")
        if machine.training == "3d" or machine.activation_passes or machine.layer_seconds:
            main += ["activation_passes", "layer_seconds"]
            minor.append("memory_bytes_per_second")
        main += _present(machine, "attention_efficiency", "logit_passes")
        minor += _present(machine, "sharding", "gradient_bytes", "overlap", "fitted_runs")
        minor += _present(machine, "expert_passes")
    reach = f"fitted to runs on up to {quantity(most, noun)}" if most else ""
    if isinstance(machine, DeviceCluster):
        return _grade_cluster(machine, main, minor, reach)
    return _grade(machine, main, minor, reach)


def _present(machine: Machine, *keys: str) -> list[str]:
    return [key for key in keys if getattr(machine, key) is not None]


def _grade_cluster(
    machine: DeviceCluster, main: list[str], minor: list[str], reach: str
) -> Evidence:
    """Grade a cluster as `_grade` does, with its network's figures added.

    A loss that nobody published, and that the model leaves out, does not lower the grade.
    """
    keys = ["launch_seconds", "step_seconds", "link_efficiency"]
    if len(machine.network) > 1:
        keys.append("outer_link_efficiency")
    ideal = [key for key in keys if getattr(machine, key) == _IDEAL[key]]
    # Where only the innermost level was timed, whatever goes beyond it is marked as a projection.
    timed_within = 0 < machine.measured_allreduce_devices <= machine.network[0].size
    untimed = [key for key in keys if key == "outer_link_efficiency" and timed_within]
    main = [*main, *(key for key in keys if key not in (*ideal, *untimed))]
    minor = [*minor, *untimed, *(ideal if reach else [])]
    # Timed allreduces test the links, whatever was assumed in describing them.
    (minor if machine.measured_allreduce_devices else main).append("network")
    found = _grade(machine, main, minor, reach)
    unknown = [key for key in ideal if machine.basis(key) in ("assumed", "given")]
    losses = " or ".join(dict.fromkeys(_LOSSES[key] for key in unknown))
    note = f"{found.note}; no {losses} is counted" if losses else found.note
    return Evidence(found.grade, note)


def _grade(machine: Machine, main: Sequence[str], minor: Sequence[str], reach: str) -> Evidence:
    """Grade a machine by the sources of its `main` and `minor` figures.

    A minor figure may be assumed, since a fit absorbs its error, but a user's change to it voids
    the fit. `reach` says how far the measurements reach, and is empty if there were none.
    """
    given = [key for key in (*main, *minor) if machine.basis(key) == "given"]
    assumed = [key for key in main if machine.basis(key) == "assumed"]
    doubts = []
    if given:
        doubts.append(f"given with no source: {', '.join(given)}")
    if assumed:
        doubts.append(f"assumed: {', '.join(assumed)}")
    if doubts:
        return Evidence("assumed", "; ".join(doubts))
    return Evidence("validated", reach) if reach else Evidence("published", "nothing was measured")
