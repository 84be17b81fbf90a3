"""One modelled step of training: what every kind of machine reports."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.projection import Range
from waferfold.perfmodel.machine import Machine
from waferfold.support.report import Block, Facts, Report, Reportable
from waferfold.support.units import figure, in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Training(Reportable):
    """A modelled step. Each kind of machine adds its own details.

    tokens:     how many are to be trained on, if the user said
    peak_flops: the dense peak of one system or device, and `watts` its power, if known
    projection: why the result lies beyond the measurements; empty if it does not
    samples_per_second_range: where a real run's rate is expected to lie, as `low` and `high`
    """

    job: Job
    machine: Machine
    tokens: float | None
    step_seconds: float
    bottleneck: str
    peak_flops: float
    watts: float | None
    projection: tuple[str, ...]
    samples_per_second_range: Range

    @property
    def parameters(self) -> int:
        return self.job.model.parameters

    @property
    def samples_per_second(self) -> float:
        return self.job.batch / self.step_seconds

    @property
    def tokens_per_second(self) -> float:
        return self.job.tokens / self.step_seconds

    @property
    def tokens_per_second_range(self) -> Range:
        return Range(*(rate * self.job.seq for rate in self.samples_per_second_range))

    @property
    def share_of_peak(self) -> float:
        """The dense model's FLOP/s over the dense peak. Sparsity can take it past 1."""
        return self.job.dense_flops / (self.step_seconds * self.job.count * self.peak_flops)

    @property
    def days(self) -> float | None:
        return None if self.tokens is None else self.tokens / self.tokens_per_second / 86_400

    @property
    @abstractmethod
    def scaling_efficiency(self) -> float | None:
        """The speed-up over one system on the same batch, over the count. None if one cannot."""

    @property
    @abstractmethod
    def memory_parts(self) -> dict[str, float]:
        """Bytes of weights, gradients, optimiser and, where they are counted, activations."""

    @abstractmethod
    def details(self) -> tuple[list[tuple[str, str]], list[Block]]:
        """The machine's own facts and blocks for the report."""

    @abstractmethod
    def plot(self) -> Figure:
        """Where the step's time goes."""

    @property
    def basis(self) -> str:
        if self.is_bound:
            return "a lower bound"
        return "modelled; a projection" if self.projection else "modelled"

    @property
    def is_bound(self) -> bool:
        """Whether the step is only a lower bound."""
        return False

    @property
    def heading(self) -> str:
        return self.title(f"{self.job.count:,} x {self.machine_title}")

    @property
    def machine_title(self) -> str:
        """The machine's name, with its software if that has one."""
        return self.machine.name

    def title(self, where: str) -> str:
        job = self.job
        sparse = f", {job.sparsity * 100:g}% sparse" if job.sparsity else ""
        return f"{job.model.name} on {where}: {job}{sparse}"

    def report(self) -> Report:
        model, (own_facts, own_blocks) = self.job.model, self.details()
        used = f", of which a token uses {model.active_parameters:,}" if model.experts else ""
        rates = f"{figure(self.samples_per_second)} samples/s, "
        rates += f"{figure(self.tokens_per_second)} tokens/s"
        skipped = ", counting the multiplies that sparsity skips" if self.job.sparsity else ""
        facts = [
            (
                "model",
                f"{self.parameters:,} parameters{used}; {model.layers:,} layers of "
                f"{model.hidden:,}",
            ),
            ("step", f"{in_units(self.step_seconds, 's')} ({self.basis})"),
            ("throughput", rates),
            ("range", self._range_text()),
            ("of dense peak", f"{self.share_of_peak:.1%}{skipped}"),
        ]
        if self.job.count > 1 and self.scaling_efficiency is not None:
            facts.append(
                ("scaling", f"{self.scaling_efficiency:.1%} of linear, from one on the same batch")
            )
        facts += [("bottleneck", self.bottleneck), *own_facts]
        if self.tokens is not None and self.days is not None:
            facts.append(("in all", f"{figure(self.days)} days for {self.tokens:,.0f} tokens"))
        if self.projection:
            facts.append(("projection", "; ".join(self.projection)))
        return Report(self.heading, [Facts(facts), *own_blocks])

    def _range_text(self) -> str:
        if self.is_bound:
            return "up to that throughput, with no lower limit"
        samples, tokens = map(span, (self.samples_per_second_range, self.tokens_per_second_range))
        is_fitted = not self.projection and self.machine.basis("fitted_runs.spread") == "fitted"
        origin = "from runs left out of the fit" if is_fitted else "partly assumed"
        return f"{samples} samples/s, {tokens} tokens/s ({origin})"

    def summary(self) -> dict[str, Any]:
        """The keys of `to_dict` that every machine has."""
        job = self.job
        return {
            "model": job.model.name,
            "machine": self.machine.name,
            "count": job.count,
            "batch": job.batch,
            "seq": job.seq,
            "seq_note": job.model.seq_doubt or None,
            "sparsity": job.sparsity,
            "parameters": self.parameters,
            "active_parameters": job.model.active_parameters,
            "basis": "bound" if self.is_bound else "modelled",
            "projection": list(self.projection),
            "step_seconds": self.step_seconds,
            "samples_per_second": self.samples_per_second,
            "samples_per_second_range": list(self.samples_per_second_range),
            "tokens_per_second": self.tokens_per_second,
            "tokens_per_second_range": list(self.tokens_per_second_range),
            "share_of_peak": self.share_of_peak,
            "scaling_efficiency": self.scaling_efficiency,
            "bottleneck": self.bottleneck,
            "days": self.days,
            "memory_parts": self.memory_parts,
        }


def span(rates: Range) -> str:
    """To three digits, since more would claim too much."""
    return " to ".join(f"{float(f'{rate:.3g}'):,.15g}" for rate in rates)


def in_parts(sizes: dict[str, float]) -> str:
    return ", ".join(f"{part} {in_units(size, 'B')}" for part, size in sizes.items())
