"""A summary of the measured runs that a machine's constants were fitted to."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from waferfold.perfmodel.machine.base import Count, Record
from waferfold.support.errors import InputError

Design = Literal["experts", "grouped", "latent", "window"]


@dataclass(frozen=True, kw_only=True)
class FittedRuns(Record):
    """One group of similar runs. docs/reference/weight-streaming.md describes each key."""

    families: tuple[str, ...]
    designs: tuple[Design, ...] | None = None
    least_count: Count = 1
    most_count: Count | None = None
    seq: tuple[Count, Count]
    parameters: tuple[Count, Count]
    largest_vocab: Count
    spread: Annotated[float, Interval(ge=0, le=10)]

    def __post_init__(self) -> None:
        for key, (least, most) in (("seq", self.seq), ("parameters", self.parameters)):
            if least > most:
                raise InputError(f"{key} in fitted_runs must run from the least to the most.")
