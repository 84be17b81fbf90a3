"""A step on a weight-streaming cluster. What only the report needs is worked out on demand."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from waferfold.api.train.request import Goal
from waferfold.api.train.step import Training, in_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.power import power_note
from waferfold.perfmodel.cluster.streaming import step as streaming
from waferfold.perfmodel.cluster.streaming.doubts import uncertainty
from waferfold.perfmodel.cluster.streaming.on_wafer import LayerCollectives, layer_collectives
from waferfold.perfmodel.cluster.streaming.timeline import ACTIVITIES, Event, timeline
from waferfold.perfmodel.machine.files import load_wafer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.expressions import Expr
from waferfold.support.report import Block, Report, Reportable, Table, Verbatim
from waferfold.support.units import in_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TREES = {"chain": "a chain", "optimal": "the optimal tree"}


@dataclass(frozen=True, repr=False, eq=False)
class StepFormula(Reportable):
    """The step time in sympy. `values` holds what this job puts for each symbol."""

    values: dict[str, float]

    @property
    def expression(self) -> Expr:
        return streaming.step_formula()

    def report(self) -> Report:
        lines = [f"{symbol} = {definition}" for symbol, definition in streaming.equations().items()]
        rows = [
            (name, f"{self.values[name]:.6g}", means) for name, means in streaming.MEANINGS.items()
        ]
        key = (
            "c, w, g and u are a layer's forward compute, weights in, gradients out and update, "
            "and _v marks those of the vocabulary projection."
        )
        blocks: list[Block] = [
            Verbatim("\n".join(lines)),
            key,
            Table(("symbol", "value", "meaning"), rows, "lrl"),
        ]
        return Report("The step time T, in seconds", blocks)

    def to_dict(self) -> dict[str, Any]:
        return {"expression": str(self.expression), "values": self.values}


@dataclass(frozen=True, repr=False, eq=False)
class Timeline(Reportable):
    """The step's events, in modelled seconds."""

    events: tuple[Event, ...]

    @property
    def seconds(self) -> float:
        return max(event.end for event in self.events)

    def report(self) -> Report:
        passes: dict[tuple[str, str], dict[str, Event]] = {}
        for event in self.events:
            passes.setdefault((event.layer, event.direction), {})[event.activity] = event
        rows = [
            (
                *key,
                f"{min(event.start for event in found.values()) * 1e3:,.3f}",
                *(
                    f"{(found[a].end - found[a].start) * 1e3:,.3f}" if a in found else ""
                    for a in ACTIVITIES
                ),
            )
            for key, found in passes.items()
        ]
        table = Table(
            ("layer", "pass", "starts", *ACTIVITIES), rows, "ll" + "r" * (1 + len(ACTIVITIES))
        )
        return Report(f"Timeline, in ms (modelled): it ends at {self.seconds * 1e3:,.3f}", [table])

    def to_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "events": [asdict(event) for event in self.events]}


@dataclass(frozen=True, repr=False, eq=False)
class StreamingTraining(Training):
    """A step on wafers. `parts` has the seconds that each cause would take by itself."""

    machine: StreamingCluster
    parts: dict[str, float]

    @classmethod
    def of(cls, job: Job, machine: StreamingCluster, goal: Goal) -> StreamingTraining:
        streaming.check_fits(job, machine)
        step = streaming.streaming_step(job, machine)
        projection, rates = uncertainty(job, machine, step)
        return cls(
            job=job,
            machine=machine,
            goal=goal,
            step_seconds=step.seconds,
            bottleneck=step.bottleneck,
            peak_flops=machine.peak_flops,
            watts=machine.watts,
            projection=projection,
            samples_per_second_range=rates,
            parts=step.parts,
        )

    @property
    def scaling_efficiency(self) -> float:
        alone = streaming.streaming_step(replace(self.job, count=1), self.machine).seconds
        return alone / (self.job.count * self.step_seconds)

    @property
    def smallest_compute_bound_batch(self) -> int:
        return streaming.smallest_compute_bound_batch(self.job, self.machine)

    @property
    def memoryx_bytes(self) -> float:
        return streaming.memoryx_needed(self.job, self.machine)

    @property
    def memory_parts(self) -> dict[str, float]:
        """The bytes by part. MemoryX holds all but the activations, which are for one sample."""
        return streaming.memory_parts(self.job, self.machine)

    @property
    def formula(self) -> StepFormula:
        return StepFormula(streaming.symbol_values(self.job, self.machine))

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(tuple(timeline(self.job, self.machine)))

    @cached_property
    def collectives(self) -> tuple[LayerCollectives, ...]:
        """One layer's collectives on the wafer, with a chain and the optimal tree."""
        # The algorithms are slow to import, and a job on GPUs never needs them.
        from waferfold.autogen.algorithms.table import ALGORITHMS
        from waferfold.autogen.spec.request import Request

        costs = Costs(load_wafer(self.machine))

        def cycles(collective: str, algorithm: str, grid: Grid, words: int) -> float:
            request = Request(collective, grid, Vector(words))
            return ALGORITHMS[algorithm].recipe(request, costs).cycles(costs, words)

        return tuple(
            layer_collectives(self.job, self.machine, costs.machine, name, cycles)
            for name in _TREES
        )

    def details(self) -> tuple[list[tuple[str, str]], list[Block]]:
        parts = ", ".join(
            f"{name} {in_units(time, 's')}" for name, time in self.parts.items() if time
        )
        memory = (in_units(size, "B") for size in (self.memoryx_bytes, self.machine.memoryx_bytes))
        state = self.memory_parts
        a_sample = in_units(state.pop("activations"), "B")
        in_the_end = max("compute", "feed", key=self.parts.__getitem__)
        facts = [
            ("", f"each by itself: {parts}"),
            (f"{in_the_end}-bound", f"from a batch of {self.smallest_compute_bound_batch:,}"),
            ("MemoryX", "{} needed, of up to {}".format(*memory)),
            ("", in_parts(state)),
            ("activations", f"{a_sample} a sample, outside MemoryX; taken to fit"),
            ("power", power_note(self.machine)),
        ]
        head_dim = self.job.model.head_dim
        if self.job.model.attention_width and (padding := self.machine.head_padding(head_dim)) > 1:
            facts.append(("heads", f"{head_dim:,} wide, and costed as {head_dim * padding:,.0f}"))
        first, wafer = self.collectives[0], load_wafer(self.machine)
        if wafer.timing_note:
            facts.append(("wafer", wafer.timing_note))
        about = (
            f"On the wafer a layer computes for {in_units(first.compute_seconds, 's')}, broadcasts "
            f"its weights down the columns, and makes {first.reduces:,} reduces of length "
            f"{first.reduce_words:,} along the rows. The table plans them one after another "
            "(modelled), which is the worst case: fully pipelined, the reduces need at least "
            f"{in_units(first.pipelined_seconds, 's')}. The step's efficiency is fitted to whole "
            "runs, so it already pays for whatever these really cost."
        )
        rows = [
            (
                _TREES[c.algorithm],
                in_units(c.broadcast_seconds, "s"),
                in_units(c.reduce_seconds, "s"),
                f"{(c.broadcast_seconds + c.reduce_seconds) / c.compute_seconds:,.0%}",
            )
            for c in self.collectives
        ]
        return facts, [
            about,
            Table(
                ("reduce by", "broadcasts", "reduces", "both, as a share of compute"), rows, "lrrr"
            ),
        ]

    def to_dict(self) -> dict[str, Any]:
        return self.summary() | {
            "parts": self.parts,
            "smallest_compute_bound_batch": self.smallest_compute_bound_batch,
            "memoryx_bytes": self.memoryx_bytes,
            "wafer": load_wafer(self.machine).name,
            "collectives": [asdict(c) for c in self.collectives],
        }

    def plot(self) -> Figure:
        """Return a figure of the step's timeline."""
        from waferfold.api.train.plot import timeline_figure

        return timeline_figure(self, self.timeline.events)
