"""`compare`: one task on several machines, side by side."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, Unpack, overload

from waferfold.api.compare.result import (
    AllreduceComparison,
    TrainingComparison,
)
from waferfold.api.compare.rows import AllreduceRow
from waferfold.api.compare.training import training_rows
from waferfold.api.train.request import (
    Amount,
    Goal,
    Number,
    fixed_split,
    make_job,
    read_counts,
    read_goal,
)
from waferfold.api.train.run import JobOptions
from waferfold.autogen.planner.long_allreduce import allreduce_buckets, squarest_grid
from waferfold.perfmodel.cluster.devices import network
from waferfold.perfmodel.cluster.evidence import allreduce_evidence
from waferfold.perfmodel.cluster.models.files import ModelLike
from waferfold.perfmodel.cluster.streaming.swarmx import swarmx_seconds
from waferfold.perfmodel.machine.base import Machine
from waferfold.perfmodel.machine.changes import key_called, name_and_value, settable_keys
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, running
from waferfold.perfmodel.machine.files import (
    Changed,
    MachineLike,
    built_in_names,
    load_machine,
    wrong_kind,
)
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support import ranges
from waferfold.support.errors import InputError, choose, quoted, whole_number
from waferfold.support.units import byte_size

RANGE_FACTOR = 4
MAX_SIZES = 64

Counts = Number | Sequence[Number]
Entry = MachineLike | tuple[MachineLike, Counts]
Machines = MachineLike | Sequence[Entry] | None
Sizes = Amount | Iterable[Amount]
Prices = Amount | Mapping[str, Amount]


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
    count: Counts | None = ...,
    price: Prices | None = ...,
    **options: Unpack[JobOptions],
) -> TrainingComparison: ...


def compare(
    task: str,
    model: ModelLike | None = None,
    *,
    bytes: Sizes | None = None,
    machines: Machines = None,
    count: Counts | None = None,
    batch: Number | None = None,
    seq: Number | None = None,
    sparsity: Amount | None = None,
    tokens: Amount | None = None,
    days: Amount | None = None,
    price: Prices | None = None,
    software: str | None = None,
    tp: Number | None = None,
    pp: Number | None = None,
    cp: Number | None = None,
    ep: Number | None = None,
    microbatch: Number | None = None,
    interleave: Number | None = None,
    recompute: str | None = None,
) -> AllreduceComparison | TrainingComparison:
    """Model one task, an allreduce or a training step, on several machines.

    Training takes the options of `train`, and gives each to the machines that can use it. A machine
    that cannot run the task has a row with the reason, and None for its seconds.

    Parameters
    ----------
    task
        `"allreduce"` or `"train"`.
    model
        The model to train, as for `train`.
    bytes
        For an allreduce, the size on each participant: one size, a list, or a range such as
        `"1KiB..1GiB"`, which grows by a factor of 4.
    machines
        Names, files or machines. Each has its own count if it is written as `"cs2:16"` or `[("cs2",
        16)]`. The default is every built-in machine that suits the task.
    count
        The PEs, systems or devices of each machine that has no count of its own. By default an
        allreduce uses the whole machine, and training uses 16, or all if there are fewer, or on
        wafers the count in the model's file. Training also takes a list.
    batch, seq, tokens, days
        As for `train`. With `days`, each machine has one row, and chooses from any counts given.
    price
        The price of a device-hour: one for all, or a dict with one for each machine's name.
    sparsity
        The share of weights that are zero, on wafers. By default every machine runs dense.
    software
        A software profile. By default each machine gets its fastest measured one.
    tp, pp, cp, ep, microbatch, interleave, recompute
        As for `train`, on the clusters that are not of wafers.

    Returns
    -------
    AllreduceComparison or TrainingComparison
        The modelled time on each machine, and the evidence that it rests on.

    Examples
    --------
    >>> import waferfold as wf
    >>> result = wf.compare("allreduce", bytes="1MiB", machines="anton3")
    >>> [row.evidence.grade for row in result.rows]
    ['published']
    """
    task = choose("comparison", task, ("allreduce", "train"))
    for_training: dict[str, object] = {"model": model, "batch": batch, "seq": seq}
    for_training |= {"tokens": tokens, "days": days, "price": price, "tp": tp}
    for_training |= {"sparsity": sparsity, "software": software, "pp": pp, "cp": cp, "ep": ep}
    for_training |= {"microbatch": microbatch, "interleave": interleave, "recompute": recompute}
    for name, value in ({"bytes": bytes} if task == "train" else for_training).items():
        if value is not None:
            raise InputError(f"compare {task} takes no {name}. Drop it.")
    if task == "allreduce":
        if bytes is None:
            raise InputError("compare allreduce needs a size. Give bytes, such as 1MiB.")
        shared = [] if count is None else [whole_number("the count", count)]
        sizes = sorted(ranges.numbers("sizes", bytes, byte_size, MAX_SIZES, RANGE_FACTOR))
        entries = _entries(task, machines, shared, Goal())
        series = (_allreduces(m, one, sizes) for m, own in entries for one in own or (None,))
        return AllreduceComparison(tuple(series))
    if model is None:
        raise InputError("compare train needs a model, such as gpt3-6.7b.")
    job, goal = make_job(model, batch, seq, sparsity or 0), read_goal(tokens, days, None)
    fixed = fixed_split(tp, pp, microbatch, interleave, recompute, cp, ep)
    counts = [] if count is None else read_counts("the count", count, goal)
    entries = _entries(task, machines, counts, goal)
    prices = _prices(price, [machine for machine, _ in entries])
    asked = [(m, own, read_goal(tokens, days, prices.get(m.name))) for m, own in entries]
    return TrainingComparison(
        job, goal.tokens, goal.days, training_rows(asked, job, fixed, software)
    )


def _prices(price: Prices | None, machines: Sequence[Machine]) -> dict[str, Amount | None]:
    """Return each machine's price by its name. One that `--set` changed keeps its plain name."""
    names = {machine.name: machine.name.partition(" (")[0] for machine in machines}
    if not isinstance(price, Mapping):
        return dict.fromkeys(names, price)
    known = dict.fromkeys([*names.values(), *names])
    given = {choose("machine to price", name, known): own for name, own in price.items()}
    return {name: given.get(name, given.get(plain)) for name, plain in names.items()}


def with_settings(
    task: str, machines: Sequence[str], settings: Sequence[str], software: str | None = None
) -> list[Entry]:
    """Return the machines, or the task's usual ones, each with the `NAME=VALUE`s that it has."""
    named = [_with_count(entry) for entry in machines] or [(m, None) for m in _usual(task)]
    loaded = [running(load_machine(machine), software) for machine, _ in named]
    every_key = dict.fromkeys(key for machine in loaded for key in settable_keys(machine))
    keys = [key_called(name_and_value(setting)[0], every_key, "key") for setting in settings]
    found: list[Entry] = []
    for machine, (_, count) in zip(loaded, named, strict=True):
        own = (s for s, key in zip(settings, keys, strict=True) if key in settable_keys(machine))
        changed = load_machine(Changed(machine, tuple(own)))
        found.append(changed if count is None else (changed, count))
    return found


def _usual(task: str) -> list[Machine]:
    """The machines that are compared if none is named."""
    if task == "allreduce":
        return [machine for machine in _built_in() if participant_count(machine)]
    return [machine for machine in _built_in() if not isinstance(machine, Wafer)]


def _built_in() -> list[Machine]:
    """Return the built-in machines: wafers first, then clusters of wafers, then the rest."""
    found = map(load_machine, built_in_names())
    return sorted(found, key=lambda m: (not isinstance(m, Wafer), isinstance(m, DeviceCluster)))


def _entries(
    task: str, machines: Machines, shared: Sequence[int], goal: Goal
) -> list[tuple[Machine, Sequence[int]]]:
    """The machines that the user named, or else the usual ones, each with any counts given."""
    if machines is None:
        return [(machine, shared) for machine in _usual(task)]
    listed: Sequence[Entry] = (
        [machines] if isinstance(machines, str) or not isinstance(machines, Sequence) else machines
    )
    if not listed:
        raise InputError("the list of machines is empty. Name one, or leave the list out.")
    found = []
    for entry in listed:
        name, own = _with_count(entry)
        machine = load_machine(name)
        counts = shared if own is None else read_counts(f"the count in {quoted(entry)}", own, goal)
        found.append((machine, counts))
    return found


def _with_count(entry: Entry) -> tuple[MachineLike, Counts | None]:
    if isinstance(entry, tuple):
        if len(entry) != 2:
            raise InputError(f"give a machine and a count, as in ('cs2', 16), not {quoted(entry)}.")
        return entry
    named = isinstance(entry, str) and not entry.lower().endswith(".toml")
    match = (
        re.fullmatch(r"(.+?):((?:[^:/\\]*\.\.[^:/\\]*:)*[^:/\\]*)", str(entry)) if named else None
    )
    return (match[1], match[2]) if match else (entry, None)


def participant_count(machine: Machine) -> int | None:
    """Return a machine's number of PEs, systems or devices, or None for a wafer with no limit."""
    if isinstance(machine, Wafer):
        return machine.width * machine.height if machine.width and machine.height else None
    if isinstance(machine, StreamingCluster):
        return machine.max_systems
    return machine.devices if isinstance(machine, DeviceCluster) else None


def _allreduces(machine: Machine, count: int | None, sizes: list[int]) -> tuple[AllreduceRow, ...]:
    if not isinstance(machine, Wafer | StreamingCluster | DeviceCluster):
        raise wrong_kind(machine, "compare allreduce", Wafer, StreamingCluster, DeviceCluster)
    most = participant_count(machine)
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
        run = allreduce_buckets(machine, squarest_grid(machine, count), size)
        # A wafer's constants are fitted to other collectives and grids than this one.
        row = replace(row, is_projection=row.evidence.grade == "validated")
        return replace(row, seconds=run.seconds, algorithm=run.algorithm, rounds=run.count)
    if isinstance(machine, StreamingCluster):
        seconds = sum(swarmx_seconds(machine, count, size, reduces) for reduces in (True, False))
        return replace(row, seconds=seconds, algorithm="SwarmX reduce, broadcast")
    best = network.allreduce(machine, count, size)
    beyond = 0 < machine.measured_allreduce_devices < count
    return replace(row, seconds=best.seconds, algorithm=best.algorithm, is_projection=beyond)
