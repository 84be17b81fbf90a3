"""The rows of `compare train`: one job on each machine, at that machine's best."""

from collections.abc import Sequence
from dataclasses import replace

from waferfold.api.compare.rows import TrainingRow
from waferfold.api.train.devices import ClusterTraining
from waferfold.api.train.step import Training
from waferfold.api.train.streaming import StreamingTraining
from waferfold.perfmodel.cluster.devices.split import FixedParallelism
from waferfold.perfmodel.cluster.evidence import training_evidence
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.base import Machine
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.files import wrong_kind
from waferfold.perfmodel.machine.software import SOFTWARE_KEYS
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.errors import InputError, choose

TRAINING_COUNT = 16


def training_rows(
    entries: Sequence[tuple[Machine, int | None]],
    job: Job,
    tokens: float | None,
    fixed: FixedParallelism,
    software: str | None,
) -> tuple[TrainingRow, ...]:
    if software is not None:
        software = _known_software(software, [machine for machine, _ in entries])
    if fixed != FixedParallelism() and all(isinstance(m, StreamingCluster) for m, _ in entries):
        raise InputError("wafers only share out samples, so they take no split. Drop it.")
    rows = []
    for machine, count in entries:
        if isinstance(machine, StreamingCluster):
            usual = job.model.systems or min(TRAINING_COUNT, machine.max_systems)
        elif isinstance(machine, DeviceCluster):
            usual = min(TRAINING_COUNT, machine.devices)
        else:
            kinds = StreamingCluster, DeviceCluster
            raise wrong_kind(machine, "compare train", *kinds, to_train=True)
        rows.append(_row(replace(job, count=count or usual), machine, tokens, fixed, software))
    return tuple(rows)


def _known_software(name: str, machines: Sequence[Machine]) -> str:
    clusters = [m for m in machines if isinstance(m, DeviceCluster) and m.names_software]
    names = [one for cluster in clusters for one in cluster.software_names]
    if not names:
        raise InputError("none of these machines has a choice of software. Drop --software.")
    return choose("software", name, dict.fromkeys(names))


def _row(
    job: Job,
    machine: StreamingCluster | DeviceCluster,
    tokens: float | None,
    fixed: FixedParallelism,
    software: str | None,
) -> TrainingRow:
    step: Training
    try:
        if isinstance(machine, StreamingCluster):
            step = StreamingTraining.of(job, machine, tokens)
        else:
            step = _fastest(job, _candidates(machine, software), tokens, fixed)
            machine = step.machine
    except InputError as error:
        return TrainingRow(machine, job.count, training_evidence(machine), reason=str(error))
    evidence = training_evidence(machine)
    if step.projection and evidence.grade == "validated":
        evidence = replace(evidence, grade="projected")
    return TrainingRow(machine, job.count, evidence, step)


def _candidates(machine: DeviceCluster, software: str | None) -> list[DeviceCluster]:
    """Return the machine with each software profile that is worth trying."""
    if software is not None and machine.names_software:
        return [machine.with_software(software)]
    # If the user gave figures for the default software, use those and try no other profile.
    if any(key in SOFTWARE_KEYS and key not in machine.sources for key in machine.figures()):
        return [machine]
    profiles = map(machine.with_software, machine.software_names)
    return [one for one in profiles if one.measured_training_devices] or [machine]


def _fastest(
    job: Job, candidates: list[DeviceCluster], tokens: float | None, fixed: FixedParallelism
) -> ClusterTraining:
    steps, reasons = [], []
    for machine in candidates:
        split = FixedParallelism() if machine.training == "bound" else fixed
        try:
            steps.append(ClusterTraining.of(job, machine, tokens, split))
        except InputError as error:
            reasons.append(str(error))
    if not steps:
        raise InputError(" ".join(dict.fromkeys(reasons)))
    return min(steps, key=lambda step: step.step_seconds)
