"""`train`: predict the time of a training step."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict, Unpack, overload

from waferfold.api.train.request import (
    Amount,
    Number,
    fixed_split,
    make_job,
    read_counts,
    read_goal,
)
from waferfold.api.train.result import Scaling
from waferfold.api.train.sizing import most_of, sized, step_or_advice
from waferfold.api.train.step import Training, verdict
from waferfold.perfmodel.cluster.devices.split import FixedParallelism
from waferfold.perfmodel.cluster.models.files import ModelLike, load_model
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.files import MachineLike, load_machine, wrong_kind
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.errors import InputError, whole_number
from waferfold.support.ranges import is_list


class JobOptions(TypedDict, total=False):
    """What `train` and `compare` both take."""

    batch: Number | None
    seq: Number | None
    sparsity: Amount | None
    tokens: Amount | None
    days: Amount | None
    software: str | None
    tp: Number | None
    pp: Number | None
    cp: Number | None
    ep: Number | None
    microbatch: Number | None
    interleave: Number | None
    recompute: str | None


class _Options(JobOptions, total=False):
    machine: MachineLike
    price: Amount | None


@overload
def train(
    model: ModelLike, *, count: int | None = ..., **options: Unpack[_Options]
) -> Training: ...
@overload
def train(  # type: ignore[overload-overlap]  # text is a Sequence too
    model: ModelLike, *, count: str, **options: Unpack[_Options]
) -> Training | Scaling: ...
@overload
def train(model: ModelLike, *, count: Sequence[Number], **options: Unpack[_Options]) -> Scaling: ...


def train(
    model: ModelLike,
    *,
    machine: MachineLike = "cs2",
    count: Number | Sequence[Number] | None = None,
    batch: Number | None = None,
    seq: Number | None = None,
    sparsity: Amount | None = None,
    tokens: Amount | None = None,
    days: Amount | None = None,
    price: Amount | None = None,
    tp: Number | None = None,
    pp: Number | None = None,
    cp: Number | None = None,
    ep: Number | None = None,
    microbatch: Number | None = None,
    interleave: Number | None = None,
    recompute: str | None = None,
    software: str | None = None,
) -> Training | Scaling:
    """Predict the time of a training step, on Cerebras systems or on a cluster of other devices.

    Parameters
    ----------
    model
        A built-in name, a `config.json`, a Model Zoo YAML or a `ModelShape`. Its own batch, length,
        sparsity and count of wafers are the defaults.
    machine
        A weight-streaming cluster or a cluster of other devices: a built-in name, a file or a
        loaded machine.
    count
        The number of systems or devices. A list, a range such as `"1..64"` that doubles, or one
        with a step such as `"8..64:8"`, gives a scaling table at a fixed batch. A count in it that
        cannot run the job is left out with a warning.
        The default is 1 or, on wafers, the count in the model's file.
    batch, seq
        The samples in a step, over all systems or devices, and the tokens in a sample.
    sparsity
        The share of the layers' weights that are zero. Only wafers gain from it.
    tokens
        The number of tokens to train on, such as `"300B"`. The result then has the `days`,
        the `device_hours` and the `kilowatt_hours`.
    days
        A deadline for `tokens`. The result is then the step on the fewest systems or devices that
        meet it, or if none do, on the fastest count. `count` may list those to choose from.
    price
        What one system or device costs for an hour, in any currency. The result then has a `cost`.
    tp, pp, cp, ep
        The degrees of tensor, pipeline, context and expert parallelism, on a cluster of other
        devices. The search chooses whichever of these and the next three options are not given.
    microbatch, interleave
        The samples in a micro-batch, and the chunks of layers on each pipeline stage.
    recompute
        What the backward pass recomputes: `"none"`, `"selective"` or `"full"`.
    software
        One of the software profiles of a cluster of other devices, such as `"fsdp"`.

    Returns
    -------
    Training or Scaling
        The modelled step for one count, or a `Scaling` for a list of counts.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.train("gpt3-6.7b", count=16, batch=1024).bottleneck
    'compute'
    """
    found = load_machine(machine)
    fixed = fixed_split(tp, pp, microbatch, interleave, recompute, cp, ep)
    if isinstance(found, DeviceCluster):
        found.check_trains()
        found = found if software is None else found.with_software(software)
    elif not isinstance(found, StreamingCluster):
        raise wrong_kind(found, "train", StreamingCluster, DeviceCluster, to_train=True)
    elif fixed != FixedParallelism():
        raise InputError(f"{found.name} only shares out samples, so it takes no split. Drop it.")
    elif software is not None:
        raise InputError(f"{found.name} has no choice of software. Drop --software.")
    shape = load_model(model)
    dense = isinstance(found, DeviceCluster) and sparsity is None and shape.sparsity is None
    job, goal = (
        make_job(shape, batch, seq, 0 if dense else sparsity),
        read_goal(tokens, days, price),
    )
    if isinstance(found, DeviceCluster) and (job.sparsity or dense):
        message = f"{found.name} gains nothing from unstructured sparsity, so this runs dense."
        warnings.warn(message, stacklevel=2)
    if goal.days is not None:
        if count is not None:
            goal = replace(goal, counts=read_counts("the count", count, goal))
        if not (step := sized(job, found, goal, fixed)).meets_deadline:
            warnings.warn(f"{verdict(step)}.", stacklevel=2)
        return step
    if count is None:
        count = (shape.systems or 1) if isinstance(found, StreamingCluster) else 1

    def on(systems: int) -> Training:
        return step_or_advice(replace(job, count=systems), found, goal, fixed)

    if not is_list(count):
        return on(whole_number("the count", count))
    rows, refused = [], {}
    for systems in read_counts("the count", count, goal):
        try:
            rows.append(on(systems))
        except InputError as error:
            if systems > most_of(found):
                raise
            refused[systems] = error
    if not rows:
        raise refused[max(refused)]
    for systems, reason in refused.items():
        warnings.warn(f"{reason} The count of {systems:,} is left out.", stacklevel=2)
    return Scaling(tuple(rows))
