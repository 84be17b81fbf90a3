"""`compare`: one task on several machines, side by side."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, overload

from waferfold.api.compare.result import (
    AllreduceComparison,
    TrainingComparison,
)
from waferfold.api.compare.rows import AllreduceRow, TrainingRow
from waferfold.api.train.run import Amount, Number, make_job, read_tokens, train
from waferfold.autogen.rounds import allreduce_rounds, squarest_grid
from waferfold.perfmodel.cluster.devices import network
from waferfold.perfmodel.cluster.devices.machine import DeviceCluster
from waferfold.perfmodel.cluster.evidence import allreduce_evidence, training_evidence
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.files import ModelLike
from waferfold.perfmodel.cluster.streaming.machine import StreamingCluster
from waferfold.perfmodel.cluster.streaming.swarmx import swarmx_seconds
from waferfold.perfmodel.machine import Machine
from waferfold.perfmodel.machine_files import MachineLike, built_in_names, load_machine, wrong_kind
from waferfold.perfmodel.wafer import Wafer
from waferfold.support import ranges
from waferfold.support.errors import InputError, choose, quoted, whole_number
from waferfold.support.units import byte_size

RANGE_FACTOR = 4
MAX_SIZES = 64
TRAINING_COUNT = 16

Entry = MachineLike | tuple[MachineLike, Number]
Machines = MachineLike | Sequence[Entry] | None
Sizes = Amount | Iterable[Amount]


@overload
def compare(
    task: Literal["allreduce"],
    *,
    bytes: Sizes,
    machines: Machines = ...,
    count: Number | None = ...,
) -> AllreduceComparison: ...


@overload
def compare(
    task: Literal["train"],
    model: ModelLike,
    *,
    machines: Machines = ...,
    count: Number | None = ...,
    batch: Number | None = ...,
    seq: Number | None = ...,
    tokens: Amount | None = ...,
) -> TrainingComparison: ...


def compare(
    task: str,
    model: ModelLike | None = None,
    *,
    bytes: Sizes | None = None,
    machines: Machines = None,
    count: Number | None = None,
    batch: Number | None = None,
    seq: Number | None = None,
    tokens: Amount | None = None,
) -> AllreduceComparison | TrainingComparison:
    """An "allreduce" of `bytes` on each participant, or a dense step to "train" `model`.

    `machines` lists names, files or machines, each with its own count if it is written "cs2:16"
    or [("cs2", 16)]. The default is every built-in one that suits. `count` serves the others: an
    allreduce uses the whole machine unless told, and training uses 16, or all if there are fewer.
    `bytes` is a size, a list, or a range such as "1KiB..1GiB", which grows by a factor of 4.
    A machine that cannot run the task has a row with the reason, and None for its seconds.

    >>> [row.evidence.grade for row in compare("allreduce", bytes="1MiB", machines="anton3").rows]
    ['published']
    """
    task = choose("comparison", task, ("allreduce", "train"))
    for_training = {"model": model, "batch": batch, "seq": seq, "tokens": tokens}
    for name, value in ({"bytes": bytes} if task == "train" else for_training).items():
        if value is not None:
            raise InputError(f"compare {task} takes no {name}. Drop it.")
    shared = None if count is None else whole_number("the count", count)
    if task == "allreduce":
        if bytes is None:
            raise InputError("compare allreduce needs a size. Give bytes, such as 1MiB.")
        sizes = sorted(ranges.numbers("sizes", bytes, byte_size, MAX_SIZES, RANGE_FACTOR))
        field = _entries(machines, shared) or [(m, shared) for m in _built_in() if size_of(m)]
        return AllreduceComparison(tuple(_allreduces(*entry, sizes) for entry in field))
    if model is None:
        raise InputError("compare train needs a model, such as gpt3-6.7b.")
    job = make_job(model, batch, seq, 0)
    total = read_tokens(tokens)
    field = _entries(machines, shared) or [
        (machine, shared) for machine in _built_in() if not isinstance(machine, Wafer)
    ]
    return TrainingComparison(job, total, tuple(_training(*entry, job, total) for entry in field))


def _built_in() -> list[Machine]:
    """Wafers first, then the clusters of wafers, then the rest."""
    found = map(load_machine, built_in_names())
    return sorted(found, key=lambda m: (not isinstance(m, Wafer), isinstance(m, DeviceCluster)))


def _entries(machines: Machines, shared: int | None) -> list[tuple[Machine, int | None]]:
    """The machines that the user named, each with its count."""
    if machines is None:
        return []
    listed: Sequence[Entry] = (
        [machines] if isinstance(machines, str) or not isinstance(machines, Sequence) else machines
    )
    if not listed:
        raise InputError("the list of machines is empty. Name one, or leave the list out.")
    found = []
    for entry in listed:
        machine, count = _with_count(entry, shared)
        what = f"the count in {quoted(entry)}"
        found.append((load_machine(machine), None if count is None else whole_number(what, count)))
    return found


def _with_count(entry: Entry, shared: int | None) -> tuple[MachineLike, Number | None]:
    if isinstance(entry, tuple):
        if len(entry) != 2:
            raise InputError(f"give a machine and a count, as in ('cs2', 16), not {quoted(entry)}.")
        return entry
    named = isinstance(entry, str) and not entry.lower().endswith(".toml")
    match = re.fullmatch(r"(.+):([^:/\\]*)", str(entry)) if named else None
    return (match[1], match[2]) if match else (entry, shared)


def size_of(machine: Machine) -> int | None:
    """Its PEs, systems or devices. None for a wafer with no limit."""
    if isinstance(machine, Wafer):
        return machine.width * machine.height if machine.width and machine.height else None
    if isinstance(machine, StreamingCluster):
        return machine.max_systems
    return machine.devices if isinstance(machine, DeviceCluster) else None


def _allreduces(machine: Machine, count: int | None, sizes: list[int]) -> tuple[AllreduceRow, ...]:
    if not isinstance(machine, Wafer | StreamingCluster | DeviceCluster):
        raise wrong_kind(machine, "compare allreduce", Wafer, StreamingCluster, DeviceCluster)
    most = size_of(machine)
    if (count := count or most) is None:
        raise InputError(f"{machine.name} has no size. Give a count of PEs: {machine.name}:4096.")
    unit = {Wafer.kind: "PE", StreamingCluster.kind: "system"}.get(machine.kind, "device")
    rows = [AllreduceRow(machine.name, count, unit, n, allreduce_evidence(machine)) for n in sizes]
    try:
        if most is not None and count > most:
            raise InputError(f"{machine.name} has {most:,} {unit}s, not {count:,}.")
        return tuple(_timed(row, machine) for row in rows)
    except InputError as error:
        return tuple(replace(row, reason=str(error)) for row in rows)


def _timed(row: AllreduceRow, machine: Wafer | StreamingCluster | DeviceCluster) -> AllreduceRow:
    count, size = row.participants, row.bytes
    if count == 1:
        return replace(row, seconds=0.0, algorithm="none")
    if isinstance(machine, Wafer):
        run = allreduce_rounds(machine, squarest_grid(machine, count), size)
        # A wafer's constants are fitted to other collectives and grids than this one.
        row = replace(row, is_projection=row.evidence.grade == "validated")
        return replace(row, seconds=run.seconds, algorithm=run.algorithm, rounds=run.count)
    if isinstance(machine, StreamingCluster):
        seconds = sum(swarmx_seconds(machine, count, size, reduces) for reduces in (True, False))
        return replace(row, seconds=seconds, algorithm="SwarmX reduce, broadcast")
    best = network.allreduce(machine, count, size)
    beyond = 0 < machine.measured_allreduce_devices < count
    return replace(row, seconds=best.seconds, algorithm=best.algorithm, is_projection=beyond)


def _training(machine: Machine, count: int | None, job: Job, tokens: float | None) -> TrainingRow:
    if not isinstance(machine, StreamingCluster | DeviceCluster):
        raise wrong_kind(machine, "compare train", StreamingCluster, DeviceCluster, to_train=True)
    count = count or min(TRAINING_COUNT, size_of(machine) or TRAINING_COUNT)
    row = TrainingRow(machine, count, training_evidence(machine))
    try:
        step = train(
            job.model,
            machine=machine,
            count=count,
            batch=job.batch,
            seq=job.seq,
            sparsity=0,
            tokens=tokens,
        )
    except InputError as error:
        return replace(row, reason=str(error))
    return replace(row, step=step)
