"""One modelled step of training: what every kind of machine reports."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from waferfold.api.train.csv_rows import csv_of
from waferfold.api.train.request import Goal
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.projection import Range
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.report import Block, Facts, Report, Reportable
from waferfold.support.units import figure, in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DAY_SECONDS = 86_400
WHOLE_RUN = ("days", "meets_deadline", "device_hours", "kilowatt_hours", "cost")


@dataclass(frozen=True, repr=False, eq=False)
class Training(Reportable):
    """One modelled step of training, as `train` returns it.

    On a weight-streaming cluster it also has `parts`, `formula`, `timeline`, `collectives`,
    `memoryx_bytes` and `smallest_compute_bound_batch`. On other clusters it also has `parts`,
    `split`, `memory_bytes`, `software` and `other_software`.

    Attributes
    ----------
    job
        The step's `model`, `count`, `batch`, `seq` and `sparsity`.
    machine
        The cluster that it runs on.
    step_seconds
        The modelled time of a step.
    bottleneck
        The cause that takes the longest, such as `"compute"`.
    peak_flops, watts
        The dense peak FLOP/s of one system or device, and its power if that is known.
    projection
        The reasons why the job lies beyond the measured runs. It is empty if the job does not.
    samples_per_second_range
        Where a real run's rate is expected to lie, as `low` and `high`.

    Examples
    --------
    >>> import waferfold as wf
    >>> step = wf.train("gpt3-1.3b", batch=128)
    >>> low, high = step.tokens_per_second_range
    >>> low < step.tokens_per_second < high
    True
    """

    job: Job
    machine: StreamingCluster | DeviceCluster
    goal: Goal
    step_seconds: float
    bottleneck: str
    peak_flops: float
    watts: float | None
    projection: tuple[str, ...]
    samples_per_second_range: Range

    @property
    def parameters(self) -> int:
        """The number of parameters in the model."""
        return self.job.model.parameters

    @property
    def samples_per_second(self) -> float:
        """The modelled throughput, in samples a second."""
        return self.job.batch / self.step_seconds

    @property
    def tokens_per_second(self) -> float:
        """The modelled throughput, in tokens a second."""
        return self.job.tokens / self.step_seconds

    @property
    def tokens_per_second_range(self) -> Range:
        """Where a real run's tokens a second are expected to lie, as `low` and `high`."""
        return Range(*(rate * self.job.seq for rate in self.samples_per_second_range))

    @property
    def share_of_peak(self) -> float:
        """The dense model's FLOP/s over the dense peak. Sparsity can take it past 1."""
        return self.job.dense_flops / (self.step_seconds * self.job.count * self.peak_flops)

    @property
    def tokens(self) -> float | None:
        """The number of tokens to train on, if it was given."""
        return self.goal.tokens

    @property
    def days(self) -> float | None:
        """The modelled days to train on `tokens`, or None if that was not given."""
        return None if self.tokens is None else self.tokens / self.tokens_per_second / DAY_SECONDS

    @property
    def meets_deadline(self) -> bool | None:
        """Whether the modelled `days` are within those that were asked for, if any were."""
        return None if self.goal.days is None else (self.days or 0) <= self.goal.days

    @property
    def device_hours(self) -> float | None:
        """The hours that `tokens` take, times the count of systems or devices."""
        return None if self.days is None else 24 * self.days * self.job.count

    @property
    def kilowatt_hours(self) -> float | None:
        """The energy that `tokens` take at full power, if that is known."""
        hours = self.device_hours
        return None if hours is None or self.watts is None else hours * self.watts / 1000

    @property
    def cost(self) -> float | None:
        """`device_hours` times the price, if one was given, in its currency."""
        hours, price = self.device_hours, self.goal.price
        return None if hours is None or price is None else hours * price

    @property
    @abstractmethod
    def scaling_efficiency(self) -> float | None:
        """The speed-up over one system or device on the same batch, divided by the count.

        It is None if a single one cannot run the job.
        """

    @property
    @abstractmethod
    def memory_parts(self) -> dict[str, float]:
        """Bytes of weights, gradients, optimiser and, where they are counted, activations."""

    @abstractmethod
    def details(self) -> tuple[list[tuple[str, str]], list[Block]]:
        """Return the facts and blocks that this kind of machine adds to the report."""

    @abstractmethod
    def plot(self) -> Figure:
        """Return a figure of where the step's time goes."""

    @property
    def basis(self) -> str:
        """Whether the step is modelled, a projection or a lower bound, in words."""
        if self.is_bound:
            return "a lower bound"
        return "modelled; a projection" if self.projection else "modelled"

    @property
    def is_bound(self) -> bool:
        """Whether the step is only a lower bound."""
        return False

    @property
    def heading(self) -> str:
        """The heading of the report, with the count and the machine."""
        return self.title(f"{self.job.count:,} x {self.machine_title}")

    @property
    def machine_title(self) -> str:
        """The machine's name, with its software if that has one."""
        return self.machine.name

    def title(self, where: str) -> str:
        """Return a heading that names the model and the job.

        Parameters
        ----------
        where
            What the job runs on, such as `"16 x cs2"`.
        """
        job = self.job
        sparse = f", {job.sparsity * 100:g}% sparse" if job.sparsity else ""
        return f"{job.model.name} on {where}: {job}{sparse}"

    def report(self) -> Report:
        """Return the step's time, throughput and range, as a report for people."""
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
        facts = [*self._deadline_facts(), *facts, *self._whole_run_facts()]
        if self.projection:
            facts.append(("projection", "; ".join(self.projection)))
        return Report(self.heading, [Facts(facts), *own_blocks])

    def to_csv(self) -> str:
        """Return a header and a row of the main figures, as `--format csv` prints them."""
        return csv_of([self.summary()])

    def _deadline_facts(self) -> list[tuple[str, str]]:
        return [] if self.goal.days is None else [("deadline", verdict(self))]

    def _whole_run_facts(self) -> list[tuple[str, str]]:
        if self.tokens is None or self.days is None or self.device_hours is None:
            return []
        least, days = "at least " * self.is_bound, f"{figure(self.days)} days"
        if not self.is_bound:
            low, high = (self.tokens / rate / DAY_SECONDS for rate in self.tokens_per_second_range)
            days += f" ({span(Range(high, low))})"
        takes = f"{least}{figure(self.device_hours)} device-hours"
        if self.kilowatt_hours is not None:
            takes += f", and {in_units(1000 * self.kilowatt_hours, 'Wh')} at full power"
        facts = [("in all", f"{least}{days} for {self.tokens:,.0f} tokens"), ("takes", takes)]
        if self.cost is not None:
            facts.append(
                ("cost", f"{least}{figure(self.cost)}, at {self.goal.price:g} a device-hour")
            )
        return facts

    def _range_text(self) -> str:
        if self.is_bound:
            return "up to that throughput, with no lower limit"
        samples, tokens = map(span, (self.samples_per_second_range, self.tokens_per_second_range))
        is_fitted = not self.projection and self.machine.basis("fitted_runs.spread") == "fitted"
        origin = "from runs left out of the fit" if is_fitted else "partly assumed"
        return f"{samples} samples/s, {tokens} tokens/s ({origin})"

    def summary(self) -> dict[str, Any]:
        """Return the main figures of `to_dict`, without the breakdown of the step's time."""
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
            "deadline_days": self.goal.days,
            **{key: getattr(self, key) for key in WHOLE_RUN},
            "memory_parts": self.memory_parts,
        }


def in_days(deadline: float | None) -> str:
    """Word a deadline with the digits that were typed, which `quantity` would round."""
    return f"{deadline:g} day{'s' * (deadline != 1)}"


def verdict(step: Training) -> str:
    """Say whether a step that was sized meets its deadline."""
    count, deadline = f"{step.job.count:,}", in_days(step.goal.days)
    takes = f"{'at least ' * step.is_bound}{figure(step.days or 0)} days"
    if not step.meets_deadline:
        said = (
            f"no count meets {deadline} at this batch. The fastest is {count}, which takes {takes}"
        )
    elif step.is_bound:
        said = f"fewer than {count} cannot meet {deadline}, and a real run may need more"
    else:
        said = f"the least count that meets {deadline} is {count}, which takes {takes}"
    return f"of the counts given, {said}" if step.goal.counts else said


def whole_run_cells(step: Training) -> dict[str, str]:
    """Return a table's cells for all the tokens, under their headings. A bound's are marked."""
    if step.days is None or step.device_hours is None:
        return {}
    cells = {"days": figure(step.days), "device-hours": figure(step.device_hours)}
    if step.kilowatt_hours is not None:
        cells["run's energy"] = in_units(1000 * step.kilowatt_hours, "Wh")
    if step.cost is not None:
        cells["cost"] = figure(step.cost)
    return {heading: ">= " * step.is_bound + cell for heading, cell in cells.items()}


def span(rates: Range) -> str:
    """Format a range to three significant digits, since more would claim too much precision."""
    return " to ".join(f"{float(f'{rate:.3g}'):,.15g}" for rate in rates)


def in_parts(sizes: dict[str, float]) -> str:
    return ", ".join(f"{part} {in_units(size, 'B')}" for part, size in sizes.items())
