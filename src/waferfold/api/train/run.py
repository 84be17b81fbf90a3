"""`train`: predict the time of a training step."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict, Unpack, overload

from waferfold.api.train.devices import ClusterTraining, with_other_software
from waferfold.api.train.request import Amount, Number, fixed_split, make_job, read_tokens
from waferfold.api.train.result import Scaling
from waferfold.api.train.step import Training
from waferfold.api.train.streaming import StreamingTraining
from waferfold.perfmodel.cluster.devices.split import FixedParallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.files import ModelLike, load_model
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, DoesNotFitError
from waferfold.perfmodel.machine.files import MachineLike, load_machine, wrong_kind
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.errors import InputError, whole_number
from waferfold.support.ranges import is_list, whole_numbers

MAX_COUNTS = 256


class JobOptions(TypedDict, total=False):
    """What `train` and `compare` both take."""

    batch: Number | None
    seq: Number | None
    sparsity: Amount | None
    tokens: Amount | None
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
        The number of systems or devices. A list, or a range such as `"1..64"` that doubles, gives a
        scaling table at a fixed batch. A count in it that cannot hold the model is left out with a
        warning. The default is 1 or, on wafers, the count in the model's file.
    batch, seq
        The samples in a step, over all systems or devices, and the tokens in a sample.
    sparsity
        The share of the layers' weights that are zero. Only wafers gain from it.
    tokens
        The number of tokens to train on, such as `"300B"`. The result then has the `days`.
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
    job, total = make_job(shape, batch, seq, 0 if dense else sparsity), read_tokens(tokens)
    if isinstance(found, DeviceCluster) and (job.sparsity or dense):
        message = f"{found.name} gains nothing from unstructured sparsity, so this runs dense."
        warnings.warn(message, stacklevel=2)
    if count is None:
        count = (shape.systems or 1) if isinstance(found, StreamingCluster) else 1

    def on(systems: int) -> Training:
        return _step(replace(job, count=systems), found, total, fixed)

    if not is_list(count):
        return on(whole_number("the count", count))
    rows, too_small = [], {}
    for systems in whole_numbers("count", count, MAX_COUNTS):
        try:
            rows.append(on(systems))
        except DoesNotFitError as error:
            too_small[systems] = error
    if not rows:
        raise too_small[max(too_small)]
    for systems, reason in too_small.items():
        warnings.warn(f"{reason} The count of {systems:,} is left out.", stacklevel=2)
    return Scaling(tuple(rows))


def _step(
    job: Job,
    machine: StreamingCluster | DeviceCluster,
    tokens: float | None,
    fixed: FixedParallelism,
) -> Training:
    if isinstance(machine, StreamingCluster):
        return StreamingTraining.of(job, machine, tokens)
    try:
        return ClusterTraining.of(job, machine, tokens, fixed)
    except DoesNotFitError as error:
        others = with_other_software(job, machine, tokens)
        hints = "".join(f" Or: {other.as_alternative()}." for other in others)
        raise DoesNotFitError(f"{error}{hints}") from None
