"""What the studies of training share: a published job, a timed step, its error, and the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.devices.step import Work, timed, work_of
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.files import load_machine
from waferfold.support.arrays import Floats
from waferfold.support.report import Table
from waferfold.support.tables import Row
from waferfold.support.units import figure
from waferfold.validation.calibration.clusters import fit_constants

_SIZES = ("layers", "hidden", "heads", "kv_heads", "ffn", "vocab")


@dataclass(frozen=True)
class TimedStep:
    job: Job
    split: Parallelism
    seconds: float
    source: str
    peer_seconds: float | None = None


def cluster(name: str) -> DeviceCluster:
    machine = load_machine(name)
    assert isinstance(machine, DeviceCluster)
    return machine


def fit_training(name: str, keys: Sequence[str], rows: Sequence[TimedStep]) -> DeviceCluster:
    machine = cluster(name)
    return fit_constants(machine, keys, partial(_errors, _measured_work(rows, machine)))


def sizes_of(row: Row) -> dict[str, Any]:
    """Return the sizes of the model that a row gives."""
    return {key: row.whole(key) for key in _SIZES if row.has(key)}


def job_of(row: Row, devices: str, **design: Any) -> Job:
    """Return a row's job. Its count is in the column `devices`. `design` adds to its shape."""
    shape = ModelShape(name=row.text("model"), **sizes_of(row), **design)
    return Job(shape, row.whole(devices), row.whole("batch"), row.whole("seq"))


def step_errors(rows: Sequence[TimedStep], machine: DeviceCluster) -> Floats:
    return _errors(_measured_work(rows, machine), machine)


def _measured_work(rows: Sequence[TimedStep], machine: DeviceCluster) -> list[tuple[Work, float]]:
    return [(work_of(row.job, machine, row.split), row.seconds) for row in rows]


def _errors(measured: Sequence[tuple[Work, float]], machine: DeviceCluster) -> Floats:
    return np.array(
        [sum(timed(work, machine).values()) / seconds - 1 for work, seconds in measured]
    )


def step_table(rows: Sequence[TimedStep], errors: Floats) -> tuple[Table, list[dict[str, object]]]:
    table, records = [], list[dict[str, object]]()
    for row, error in zip(rows, errors.tolist(), strict=True):
        job, split, times = row.job, row.split, (row.seconds, row.seconds * (1 + error))
        ways = f"{split.tp}, {split.pp}, {split.dp}"
        where = job.model.name, f"{job.count:,}", ways, split.recompute
        table.append((*where, *map(figure, times), f"{error:+.1%}"))
        records.append(
            {"model": job.model.name, "count": job.count, "batch": job.batch, **vars(split)}
            | {"measured_seconds": times[0], "modelled_seconds": times[1], "error": error}
            | {"source": row.source}
        )
    header = ("model", "devices", "tp, pp, dp", "recompute", "measured", "modelled", "error")
    return Table(header, table, "lrrlrrr"), records
