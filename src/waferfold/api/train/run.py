"""`train`: predict the time of a training step."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict, Unpack, overload

from waferfold.api.train.devices import ClusterTraining
from waferfold.api.train.result import Scaling
from waferfold.api.train.step import Training
from waferfold.api.train.streaming import StreamingTraining
from waferfold.perfmodel.cluster.devices.machine import DeviceCluster, DoesNotFitError
from waferfold.perfmodel.cluster.devices.parallel import RECOMPUTE, FixedParallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.files import ModelLike, load_model
from waferfold.perfmodel.cluster.streaming.machine import StreamingCluster
from waferfold.perfmodel.machine_files import MachineLike, load_machine, wrong_kind
from waferfold.support.errors import InputError, choose, quoted, whole_number
from waferfold.support.ranges import is_list, whole_numbers
from waferfold.support.units import amount

MAX_COUNTS = 256
MAX_BATCH = MAX_SEQ = 2**32

Number = int | str
Amount = float | str


class _Options(TypedDict, total=False):
    machine: MachineLike
    batch: Number | None
    seq: Number | None
    sparsity: Amount | None
    tokens: Amount | None
    tp: Number | None
    pp: Number | None
    microbatch: Number | None
    interleave: Number | None
    recompute: str | None


@overload
def train(model: ModelLike, *, count: int = ..., **options: Unpack[_Options]) -> Training: ...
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
    count: Number | Sequence[Number] = 1,
    batch: Number | None = None,
    seq: Number | None = None,
    sparsity: Amount | None = None,
    tokens: Amount | None = None,
    tp: Number | None = None,
    pp: Number | None = None,
    microbatch: Number | None = None,
    interleave: Number | None = None,
    recompute: str | None = None,
) -> Training | Scaling:
    """Predict a step of `batch` samples of `seq` tokens, shared among `count` systems or devices.

    `model` is a name, a config.json, a Model Zoo YAML or a `ModelShape`; its own batch, length and
    sparsity are the defaults. `tokens` asks how long that many take. A list for `count`, in which
    "1..64" doubles, gives a scaling table, with the batch held.

    On a cluster of other devices, `tp` to `recompute` fix parts
    of the split, and the rest is searched; a count in a list that cannot hold the model is left out
    with a warning.

    >>> train("gpt3-6.7b", count=16, batch=1024).bottleneck
    'compute'
    """
    found = load_machine(machine)
    if isinstance(found, DeviceCluster):
        found.check_trains()
    shape = load_model(model)
    dense = isinstance(found, DeviceCluster) and sparsity is None and shape.sparsity is None
    job = make_job(shape, batch, seq, 0 if dense else sparsity)
    total = read_tokens(tokens)
    ways = {"tp": tp, "pp": pp, "microbatch": microbatch, "interleave": interleave}
    fixed = FixedParallelism(
        **{key: whole_number(key, way) for key, way in ways.items() if way is not None},
        recompute=None if recompute is None else choose("recompute", recompute, RECOMPUTE),
    )
    if isinstance(found, StreamingCluster) and fixed != FixedParallelism():
        raise InputError(f"{found.name} only shares out samples, so it takes no split. Drop it.")
    if isinstance(found, DeviceCluster) and (job.sparsity or dense):
        message = f"{found.name} gains nothing from unstructured sparsity, so this runs dense."
        warnings.warn(message, stacklevel=2)

    def on(systems: int) -> Training:
        sized = replace(job, count=systems)
        if isinstance(found, StreamingCluster):
            return StreamingTraining.of(sized, found, total)
        if isinstance(found, DeviceCluster):
            return ClusterTraining.of(sized, found, total, fixed)
        raise wrong_kind(found, "train", StreamingCluster, DeviceCluster, to_train=True)

    if not is_list(count):
        return on(whole_number("the count", count))
    rows, too_small = [], []
    for systems in whole_numbers("count", count, MAX_COUNTS):
        try:
            rows.append(on(systems))
        except DoesNotFitError as error:
            too_small.append(error)
    if not rows:
        raise too_small[-1]
    for left_out in too_small:
        warnings.warn(f"{left_out} That count is left out.", stacklevel=2)
    return Scaling(tuple(rows))


def read_tokens(tokens: Amount | None) -> float | None:
    total = None if tokens is None else amount("tokens", tokens, "300B or 3e11")
    if total is not None and total < 1:
        raise InputError(f"tokens must be 1 or more, such as 300B, not {quoted(tokens)}.")
    return total


def make_job(
    model: ModelLike, batch: Number | None, seq: Number | None, sparsity: Amount | None
) -> Job:
    """A job on one system, from what the user gave and the model's defaults."""
    shape, sizes = load_model(model), []
    for name, given, default, most in (
        ("batch", batch, shape.batch, MAX_BATCH),
        ("seq", seq, shape.seq, MAX_SEQ),
    ):
        if given is None and default is None:
            raise InputError(f"{shape.name} gives no {name}. Say it with --{name}.")
        sizes.append(whole_number(name, default if given is None else given))
        if sizes[-1] > most:
            raise InputError(f"a {name} of {sizes[-1]:,} is past the limit of {most:,}.")
    zeros = shape.sparsity if sparsity is None else amount("sparsity", sparsity, "0.75")
    if zeros is None:
        raise InputError(
            f"a prediction is for one level of sparsity on every matrix, and none could be read "
            f"from {shape.name}. It has no level, several or a schedule, or its filter leaves "
            "matrices out or is too intricate to check. Say the level with --sparsity."
        )
    if zeros >= 1:
        raise InputError(f"sparsity is a share below 1, such as 0.75, not {quoted(sparsity)}.")
    return Job(shape, 1, sizes[0], sizes[1], zeros)
