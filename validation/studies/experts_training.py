"""Published runs of mixtures of experts on H100 GPUs, and the fit of one constant to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from waferfold.perfmodel.cluster.devices.doubts import uncertainty
from waferfold.perfmodel.cluster.devices.parallel import best_split
from waferfold.perfmodel.cluster.devices.split import FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.named import NAMED_MODELS
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.arrays import Floats
from waferfold.support.report import Table
from waferfold.validation.calibration.clusters import fit_constants
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies.cluster_studies import cluster
from waferfold.validation.studies.study import SAME_ROWS, Coverage, ErrorSummary, Study, published

_SIZES = (
    *("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab", "experts"),
    *("experts_used", "expert_layers", "expert_ffn", "shared_ffn", "latent_weights", "window"),
    *("window_layers", "other_parameters", "other_in_layers"),
)


@dataclass(frozen=True)
class Run:
    """A published run, with the profile nearest to its software and what it says of its split."""

    job: Job
    software: str
    fixed: FixedParallelism
    tokens_per_second: float
    source: str

    def machine(self, expert_passes: float | None) -> DeviceCluster:
        return replace(_profile(self.software), expert_passes=expert_passes)

    def step(self, machine: DeviceCluster) -> tuple[Parallelism, float]:
        """Return the fastest split that keeps the published parts, and its seconds."""
        split = best_split(self.job, machine, self.fixed)
        return split, sum(step_parts(self.job, machine, split).values())

    def error(self, seconds: float) -> float:
        return self.job.tokens / seconds / self.tokens_per_second - 1


@cache
def runs() -> tuple[Run, ...]:
    models, found = dict(NAMED_MODELS), []
    for row in published("experts-models.csv"):
        name = row.text("model")
        sizes: dict[str, Any] = {key: int(row.text(key)) for key in _SIZES}
        design: dict[str, Any] = {"family": row.text("family"), "gated": True, "tied": False}
        models[name] = ModelShape(name=name, **design, **sizes)
    for row in published("training-h100-experts.csv"):
        job = Job(models[row.text("model")], *map(row.whole, ("gpus", "batch", "seq")))
        ways: dict[str, Any] = {k: row.whole(k) for k in ("tp", "pp", "cp", "ep") if row.has(k)}
        rate = job.count * row.number("tokens_per_s_per_gpu")
        found.append(
            Run(job, row.text("software"), FixedParallelism(**ways), rate, row.text("source"))
        )
    return tuple(found)


def fit_expert_passes(rows: Sequence[Run]) -> float | None:
    """Fit one value for both profiles. Each trial searches for the splits again."""
    fitted = fit_constants(
        cluster("dgx-h100"), ["expert_passes"], lambda trial: _errors(rows, trial.expert_passes)
    )
    return fitted.expert_passes


@cache
def left_out() -> LeftOut:
    """The errors on the mixtures of experts. The one dense run is in no fit."""
    rows = [run for run in runs() if run.job.model.experts]
    return LeftOut.of(rows, lambda kept: _errors(rows, fit_expert_passes(kept)))


def experts_training() -> Study:
    table, records, held, errors, dense = [], [], [], list[float](), list[float]()
    left_out_errors = iter(left_out().errors.tolist())
    for run in runs():
        job, machine = run.job, _profile(run.software)
        split, seconds = run.step(machine)
        error = run.error(seconds)
        out = next(left_out_errors) if job.model.experts else error
        (errors if job.model.experts else dense).append(error)
        _, (low, high) = uncertainty(job, machine, split, seconds)
        held.append(low <= run.tokens_per_second / job.seq <= high)
        rates = run.tokens_per_second, run.tokens_per_second * (1 + error)
        ways = f"{split.pp}, {split.cp}, {split.ep}"
        shown = *(f"{rate / job.count:,.0f}" for rate in rates), f"{error:+.1%}", f"{out:+.1%}"
        table.append((job.model.name, run.software, f"{job.count:,}", ways, *shown))
        records.append(
            {"model": job.model.name, "software": run.software, "count": job.count}
            | {"batch": job.batch, "seq": job.seq, **vars(split), "source": run.source}
            | {"measured_tokens_per_second": rates[0], "modelled_tokens_per_second": rates[1]}
            | {"error": error, "held_out_error": out, "in_range": held[-1]}
        )
    header = "model", "profile", "GPUs", "pp, cp, ep", "measured", "modelled", "error", "left out"
    return Study(
        "dgx-h100 against mixtures of experts and context parallelism, in tokens a second a GPU",
        "github.com/NVIDIA-NeMo/Automodel, commit 36044ad3d; NVIDIA-NeMo/Megatron-Bridge, commit "
        "067f987df; and alibaba/Pai-Megatron-Patch, issue 643.",
        (
            "The figures are transcribed, and come from three kinds of software, all newer than "
            "the profiles. Two runs of one model differ by 1.3 times.",
            "Automodel shards all state, so it is costed as fsdp. Its benchmarks replace the "
            "router by one that spreads tokens evenly.",
            "The first run is on H800 GPUs, whose slower NVLink is not modelled, and drops tokens.",
            "The micro-batch, interleaving and recomputation, and ep where it is not given, are "
            "the model's fastest.",
            "The range has an assumed width beside the fitted spread, chosen with these runs "
            "known. training-ranges counts the runs that the spread alone holds.",
            SAME_ROWS,
        ),
        Table(header, table, "llrrrrrr"),
        records,
        (
            ErrorSummary.of("mixtures of experts", "fitted", errors),
            ErrorSummary.of("each model left out", "held-out", left_out().errors, median_bound=0.2),
            ErrorSummary.of("context parallelism, in no fit", "held-out", dense),
        ),
        (Coverage.of("runs inside the range that train prints", held, 1),),
    )


@cache
def _profile(software: str) -> DeviceCluster:
    return cluster("dgx-h100").with_software(software)


def _errors(rows: Sequence[Run], expert_passes: float | None) -> Floats:
    return np.array([run.error(run.step(run.machine(expert_passes))[1]) for run in rows])
