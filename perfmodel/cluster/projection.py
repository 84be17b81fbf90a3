"""How far a job lies from the measured runs, and so how far its prediction may be out.

A width is a natural logarithm: a rate r with a width w lies between r / e^w and r * e^w. Inside
the measured runs the width is their `spread`, which is fitted. Each way in which a job lies outside
them adds a width that is assumed. Widths add in quadrature, as independent errors do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.machine.base import Machine
from waferfold.perfmodel.machine.fitted_runs import Design, FittedRuns
from waferfold.support.report import quantity

UNMEASURED = math.log(2)  # the spread of a machine whose file gives none
SLIGHT, MODERATE, SERIOUS = 0.1, 0.2, 0.4  # the widths that a doubt may add

_SCALE_DOUBLING_WIDTH = 0.03  # the width for each doubling of the count or the model's size
_SAME_SIZE = 1.05  # a size within 5% counts as the same, since vocabularies are often padded
_SMALLER_MODEL = 2  # a model half the size of the smallest measured one still counts as inside


class Range(NamedTuple):
    """Where the real figure is expected to lie."""

    low: float
    high: float


@dataclass(frozen=True)
class Doubt:
    """One way in which a job lies outside the measured runs, and the width that it adds."""

    reason: str
    width: float


Uncertainty = tuple[tuple[str, ...], Range]  # why a step is a projection, and its samples a second


@dataclass(frozen=True)
class Measured:
    """What was measured on one machine, with one kind of software.

    most:           the most systems or devices in a run, and `unit` is what they are called
    doubling_width: the width for each doubling of the length or the vocabulary past the runs'
    longest:        if given, the longest measured sample, which overrides that of `groups`
    """

    groups: Sequence[FittedRuns]
    most: int
    unit: str
    doubling_width: float
    longest: int | None = None

    def nearest(self, model: ModelShape) -> FittedRuns | None:
        """The first group that is like the model: above all in having experts, then in family."""

        def unlike(runs: FittedRuns) -> tuple[bool, bool]:
            has_experts = "experts" in (runs.designs or ())
            return has_experts != bool(model.experts), family_of(model) not in runs.families

        return min(self.groups, key=unlike, default=None)

    def has(self, design: Design, model: ModelShape) -> bool:
        """Whether a run in the group nearest to the model had this design."""
        runs = self.nearest(model)
        return runs is not None and design in (runs.designs or ())

    def rate_range(self, job: Job, seconds: float, peak_flops: float, doubts: list[Doubt]) -> Range:
        """Return the range in samples a second, capped by what the machine's peak FLOP/s allows."""
        runs = self.nearest(job.model)
        spread = runs.spread if runs and self.most else UNMEASURED
        factor = math.exp(math.hypot(spread, *(doubt.width for doubt in doubts)))
        model = job.model
        scores = model.layers * model.attention_width * model.tokens_attended(job.seq)
        ceiling = job.count * peak_flops / ((6 * model.used_weights + 12 * scores) * job.seq)
        rate = job.batch / seconds
        return Range(rate / factor, max(rate, min(ceiling, rate * factor)))

    def doubts(self, job: Job, machine: Machine, timing_keys: Sequence[str]) -> list[Doubt]:
        """The doubts that apply to wafers and to other devices alike."""
        left_out = [Doubt(caveat, SERIOUS) for caveat in job.model.caveats]
        if not self.most:
            return [Doubt("no run on this machine was measured", 0), *left_out]
        changed = _changed_figures(machine, timing_keys)
        return [*changed, *self._beyond(job), *self._unmeasured_designs(job.model), *left_out]

    def _unmeasured_designs(self, model: ModelShape) -> Iterator[Doubt]:
        if model.kv_heads < model.heads and not self.has("grouped", model):
            yield Doubt("no run with grouped attention was measured", SLIGHT)
        if model.latent_weights and not self.has("latent", model):
            yield Doubt("no run with latent attention was measured", MODERATE)

    def _beyond(self, job: Job) -> Iterator[Doubt]:
        model, runs = job.model, self.nearest(job.model)
        most, kind = self.most, "run"
        if runs and runs.most_count:
            most, kind = runs.most_count, "similar run"
        if job.count > most:
            reason = f"no {kind} on more than {quantity(most, self.unit)} was measured"
            yield Doubt(reason, _SCALE_DOUBLING_WIDTH * math.log2(job.count / most))
        longest = self.longest or (runs.seq[1] if runs else job.seq)
        if job.seq > longest:
            reason = f"no similar run had samples over {longest:,} tokens"
            yield Doubt(reason, self.doubling_width * math.log2(job.seq / longest))
        if runs is None:
            yield Doubt("the machine's file has no fitted_runs to say which jobs were measured", 0)
            return
        if job.count < runs.least_count:
            reason = f"no {kind} on fewer than {quantity(runs.least_count, self.unit)} was measured"
            yield Doubt(reason, _SCALE_DOUBLING_WIDTH * math.log2(runs.least_count / job.count))
        if job.seq < runs.seq[0]:
            reason = f"no similar run had samples under {runs.seq[0]:,} tokens"
            yield Doubt(reason, self.doubling_width * math.log2(runs.seq[0] / job.seq))
        if model.vocab > runs.largest_vocab * _SAME_SIZE:
            reason = f"no similar run had a vocabulary over {runs.largest_vocab:,}"
            yield Doubt(reason, self.doubling_width * math.log2(model.vocab / runs.largest_vocab))
        yield from _other_size(model, runs)
        if family_of(model) not in runs.families:
            yield Doubt(f"no model of the family {family_of(model)} was measured", SLIGHT)


def family_of(model: ModelShape) -> str:
    """Return the model's family or, if it names none, the family that its shape resembles."""
    looks_like = "llama" if model.gated else "gpt" if model.vocab_projection else "bert"
    return model.family or looks_like


def _changed_figures(machine: Machine, keys: Sequence[str]) -> list[Doubt]:
    """Return a doubt if any of these figures has no source.

    Such a figure is the user's own, and not that of the machine that was measured.
    """
    given = [k for k in keys if machine.basis(k) == "given" and getattr(machine, k) is not None]
    reason = f"the measured runs may not hold for the given {', '.join(given)}"
    return [Doubt(reason, MODERATE)] if given else []


def _other_size(model: ModelShape, runs: FittedRuns) -> Iterator[Doubt]:
    (least, most), size = runs.parameters, model.parameters
    if size > most * _SAME_SIZE:
        reason = f"no similar model had over {_in_words(most)} parameters"
        yield Doubt(reason, _SCALE_DOUBLING_WIDTH * math.log2(size / most))
    if size * _SMALLER_MODEL < least:
        # Fixed costs dominate a small model's step, and they are the least well known.
        reason = f"no similar model had under {_in_words(least)} parameters"
        yield Doubt(reason, SLIGHT * math.log2(least / size))


def _in_words(number: int) -> str:
    return f"{number / 1e9:,.4g} billion" if number >= 1e9 else f"{number / 1e6:.3g} million"
