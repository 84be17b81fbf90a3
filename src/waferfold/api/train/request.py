"""Reading what a user asks of `train` or `compare train`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from waferfold.perfmodel.cluster.devices.split import RECOMPUTE, FixedParallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.files import ModelLike, load_model
from waferfold.support.errors import InputError, choose, quoted, whole_number
from waferfold.support.ranges import is_list, whole_numbers
from waferfold.support.units import amount

MAX_BATCH = MAX_SEQ = 2**32
MAX_COUNTS, MAX_COUNTS_TO_SIZE = 256, 100_000

Number = int | str
Amount = float | str


def fixed_split(
    tp: Number | None,
    pp: Number | None,
    microbatch: Number | None,
    interleave: Number | None,
    recompute: str | None,
    cp: Number | None,
    ep: Number | None,
) -> FixedParallelism:
    ways = {
        "tp": tp,
        "pp": pp,
        "cp": cp,
        "ep": ep,
        "microbatch": microbatch,
        "interleave": interleave,
    }
    return FixedParallelism(
        **{key: whole_number(key, way) for key, way in ways.items() if way is not None},
        recompute=None if recompute is None else choose("recompute", recompute, RECOMPUTE),
    )


@dataclass(frozen=True)
class Goal:
    """The whole run: its `tokens`, the `days` that it may take, and a device-hour's `price`.

    `counts` are those that a deadline may choose from. If it is empty, any will do.
    """

    tokens: float | None = None
    days: float | None = None
    price: float | None = None
    counts: Sequence[int] = ()


def read_goal(tokens: Amount | None, days: Amount | None, price: Amount | None) -> Goal:
    goal = Goal(
        None if tokens is None else amount("tokens", tokens, "300B or 3e11"),
        None if days is None else amount("days", days, "30 or 0.5"),
        None if price is None else amount("the price", price, "2.50"),
    )
    if goal.tokens is not None and goal.tokens < 1:
        raise InputError(f"tokens must be 1 or more, such as 300B, not {quoted(tokens)}.")
    if goal.days == 0:
        raise InputError(f"days must be more than 0, not {quoted(days)}.")
    if goal.tokens is None and (days is not None or price is not None):
        option = "--price" if days is None else "--days"
        raise InputError(f"{option} is for a whole run. Say how long with --tokens, such as 300B.")
    return goal


def read_counts(what: str, given: Number | Sequence[Number], goal: Goal) -> list[int]:
    """Return the counts for a table or, with a deadline, those to choose from."""
    if not is_list(given):
        return [whole_number(what, given)]
    return whole_numbers("count", given, MAX_COUNTS if goal.days is None else MAX_COUNTS_TO_SIZE)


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
    if shape.seq_doubt and seq is None:
        warnings.warn(f"{shape.seq_doubt}. Give the real length with --seq.", stacklevel=3)
    elif shape.seq_doubt:
        shape = replace(shape, seq_doubt="")
    return Job(shape, 1, sizes[0], sizes[1], zeros)
