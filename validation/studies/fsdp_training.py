"""llm-foundry's runs with fully sharded state on A100 and H100 GPUs, and the fit to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from waferfold.perfmodel.cluster.devices.parallel import fits_in_memory
from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.devices.step import Work, timed, work_of
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.small_parameters import like_gpt
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.arrays import Floats
from waferfold.support.report import Table
from waferfold.validation.calibration.clusters import fit_constants
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies.cluster_studies import cluster, job_of
from waferfold.validation.studies.study import (
    SAME_ROWS,
    Coverage,
    ErrorSummary,
    Study,
    published,
)

A100_CONSTANTS = (
    *("efficiency", "attention_efficiency"),
    *("activation_passes", "logit_passes", "layer_seconds"),
)
# The H100's runs have no small model, and only small models show the other three constants.
H100_CONSTANTS = A100_CONSTANTS[:2]
GPUS = {"a100_40gb": "A100 40 GB", "a100_80gb": "A100 80 GB", "h100_80gb": "H100"}

Machines = Mapping[str, DeviceCluster]  # by the keys of GPUS


@dataclass(frozen=True)
class Run:
    gpu: str
    job: Job
    split: Parallelism
    work: Work
    tokens_per_second: float


@cache
def runs(file: str = "training-llm-foundry.csv") -> tuple[Run, ...]:
    """Read the 16-bit runs, each with its own micro-batch and recomputation."""
    machines, found = built_in(), []
    for row in published(file):
        if row.whole("bits") != 16:
            continue
        gpu, job = row.text("gpu"), job_of(row, "gpus")
        job = replace(job, model=like_gpt(job.model, job.seq))
        recompute = "full" if row.text("checkpointing") == "1" else "none"
        split = Parallelism(1, 1, job.count, row.whole("microbatch"), 1, recompute)
        work = work_of(job, machines[gpu], split)
        found.append(Run(gpu, job, split, work, row.number("tokens_per_s")))
    return tuple(found)


def unfitted_runs() -> tuple[Run, ...]:
    """Read the runs of two more model sizes from the same tables, which no fit uses."""
    return runs("training-llm-foundry-unfitted.csv")


def built_in() -> Machines:
    a100, h100 = (cluster(name).with_software("fsdp") for name in ("dgx-a100", "dgx-h100"))
    return _by_gpu(a100, h100)


def fit_machines(rows: Sequence[Run]) -> Machines:
    """Fit five constants to the A100's runs. The H100 inherits three, and fits two."""
    _, a100, h100 = built_in().values()
    on_a100, on_h100 = ([r for r in rows if r.gpu.startswith(gpu)] for gpu in ("a100", "h100"))
    a100 = fit_constants(a100, A100_CONSTANTS, lambda m: rate_errors(on_a100, _by_gpu(m, h100)))
    h100 = replace(h100, **{k: getattr(a100, k) for k in A100_CONSTANTS if k not in H100_CONSTANTS})
    h100 = fit_constants(h100, H100_CONSTANTS, lambda m: rate_errors(on_h100, {"h100_80gb": m}))
    return _by_gpu(a100, h100)


def rate_errors(rows: Sequence[Run], machines: Machines) -> Floats:
    """Return each run's relative error in throughput, positive where the model is faster."""
    rates = [row.job.tokens / sum(timed(row.work, machines[row.gpu]).values()) for row in rows]
    return np.array([rate / r.tokens_per_second - 1 for rate, r in zip(rates, rows, strict=True)])


@cache
def left_out() -> LeftOut:
    rows = runs()
    return LeftOut.of(rows, lambda kept: rate_errors(rows, fit_machines(kept)))


def fsdp_training() -> Study:
    rows, unfitted, machines = runs(), unfitted_runs(), built_in()
    errors, held_out = rate_errors(rows, machines), left_out().errors
    table, records = [], []
    for row, error, out in zip(rows, errors.tolist(), held_out.tolist(), strict=True):
        job, rates = row.job, (row.tokens_per_second, row.tokens_per_second * (1 + error))
        where = job.model.name, f"{job.count} x {GPUS[row.gpu]}", f"{job.seq:,}", f"{job.batch:,}"
        table.append((*where, *(f"{rate:,.0f}" for rate in rates), f"{error:+.1%}", f"{out:+.1%}"))
        records.append(
            {"model": job.model.name, "gpu": row.gpu, "count": job.count, "seq": job.seq}
            | {"batch": job.batch, **vars(row.split), "error": error, "held_out_error": out}
            | {"measured_tokens_per_second": rates[0], "modelled_tokens_per_second": rates[1]}
        )
    summaries = [ErrorSummary.of("all rows", "fitted", errors)]
    for gpu, name in GPUS.items():
        own = held_out[[row.gpu == gpu for row in rows]]
        label = f"{name}, each size left out"
        summaries.append(ErrorSummary.of(label, "held-out", own, median_bound=0.05))
    never = rate_errors(unfitted, machines)
    summaries.append(
        ErrorSummary.of("760m and 7b, in no fit", "held-out", never, median_bound=0.05)
    )
    fits = [fits_in_memory(row.job, machines[row.gpu], row.split) for row in (*rows, *unfitted)]
    header = ("model", "GPUs", "seq", "batch", "measured", "modelled", "error", "size left out")
    return Study(
        "the fsdp software on dgx-a100 and dgx-h100 against MPT models, in tokens a second",
        "github.com/mosaicml/llm-foundry, commit 8c8dd48f7, scripts/train/benchmarking.",
        (
            "The A100 nodes are joined by RoCE, and not InfiniBand, at the same rate.",
            "The A100 40 GB is dgx-a100 with that part's memory and its 1.555 TB/s. Its runs kept "
            "their state in 16 bits, and six H100 runs did not shard the weights. Neither is "
            "modelled.",
            "Shapes are from that commit's YAML files, and heads may have differed in the runs.",
            SAME_ROWS,
        ),
        Table(header, table, "llrrrrrr"),
        records,
        summaries,
        (Coverage.of("runs that the model finds to fit in memory", fits, 0.95),),
    )


def _by_gpu(a100: DeviceCluster, h100: DeviceCluster) -> Machines:
    smaller = replace(a100, memory_bytes=40e9, memory_bytes_per_second=1.555e12)
    return dict(zip(GPUS, (smaller, a100, h100), strict=True))
