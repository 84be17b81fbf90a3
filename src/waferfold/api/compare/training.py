"""The rows of `compare train`: one job on each machine, at that machine's best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from waferfold.api.compare.rows import TrainingRow
from waferfold.api.train.request import Goal
from waferfold.api.train.sizing import Cluster, sized, step_on
from waferfold.api.train.step import Training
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
    entries: Sequence[tuple[Machine, Sequence[int], Goal]],
    job: Job,
    fixed: FixedParallelism,
    software: str | None,
) -> tuple[TrainingRow, ...]:
    """Return a row for each machine's counts or, with a deadline, for the fewest that meet it."""
    machines = [machine for machine, _, _ in entries]
    if software is not None:
        software = _known_software(software, machines)
    if fixed != FixedParallelism() and all(isinstance(m, StreamingCluster) for m in machines):
        raise InputError("wafers only share out samples, so they take no split. Drop it.")
    rows = []
    for machine, counts, goal in entries:
        if isinstance(machine, StreamingCluster):
            usual = job.model.systems or min(TRAINING_COUNT, machine.max_systems)
        elif isinstance(machine, DeviceCluster):
            usual = min(TRAINING_COUNT, machine.devices)
        else:
            kinds = StreamingCluster, DeviceCluster
            raise wrong_kind(machine, "compare train", *kinds, to_train=True)
        if goal.days is not None:
            find = partial(sized, job, goal=replace(goal, counts=counts))
            rows.append(_row(machine, None, find, fixed, software))
            continue
        for count in counts or [usual]:
            find = partial(step_on, replace(job, count=count), goal=goal)
            rows.append(_row(machine, count, find, fixed, software))
    return tuple(rows)


def _known_software(name: str, machines: Sequence[Machine]) -> str:
    clusters = [m for m in machines if isinstance(m, DeviceCluster) and m.names_software]
    names = [one for cluster in clusters for one in cluster.software_names]
    if not names:
        raise InputError("none of these machines has a choice of software. Drop --software.")
    return choose("software", name, dict.fromkeys(names))


def _row(
    machine: Cluster,
    count: int | None,
    find: Callable[..., Training],
    fixed: FixedParallelism,
    software: str | None,
) -> TrainingRow:
    """Return the row of the best step that `find` gives with any of the machine's software."""
    steps, reasons = [], []
    for each in (
        [machine] if isinstance(machine, StreamingCluster) else _candidates(machine, software)
    ):
        is_bound = isinstance(each, DeviceCluster) and each.training == "bound"
        try:
            steps.append(find(each, fixed=FixedParallelism() if is_bound else fixed))
        except InputError as error:
            reasons.append(str(error))
    if not steps:
        reason = " ".join(dict.fromkeys(reasons))
        return TrainingRow(machine, count, training_evidence(machine), reason=reason)
    step = min(steps, key=lambda s: (s.job.count if s.meets_deadline else math.inf, s.step_seconds))
    evidence = training_evidence(step.machine)
    if step.projection and evidence.grade == "validated":
        evidence = replace(evidence, grade="projected")
    return TrainingRow(step.machine, step.job.count, evidence, step)


def _candidates(machine: DeviceCluster, software: str | None) -> list[DeviceCluster]:
    """Return the machine with each software profile that is worth trying."""
    if software is not None and machine.names_software:
        return [machine.with_software(software)]
    # If the user gave figures for the default software, use those and try no other profile.
    if any(key in SOFTWARE_KEYS and key not in machine.sources for key in machine.figures()):
        return [machine]
    profiles = map(machine.with_software, machine.software_names)
    return [one for one in profiles if one.measured_training_devices] or [machine]
