"""Published training throughput of the CS-2 and CS-3, and the fit of their constants to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.streaming.step import streaming_step
from waferfold.perfmodel.machine.files import load_machine
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.arrays import Floats
from waferfold.support.report import Table
from waferfold.support.units import figure
from waferfold.validation.calibration.clusters import fit_constants
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies.cluster_studies import job_of
from waferfold.validation.studies.study import SAME_ROWS, ErrorSummary, Study, published

CS2_CONSTANTS = ("efficiency", "layer_seconds", "logit_seconds", "input_tokens_per_second")


@dataclass(frozen=True)
class Measurement:
    machine: str
    job: Job
    samples_per_second: float
    source: str
    date: str


def measurements() -> list[Measurement]:
    found = []
    for row in published("training-cerebras.csv"):
        flags = {key: row.text(key) == "1" for key in ("gated", "vocab_projection")}
        job = job_of(row, "systems", **flags)
        machine = row.text("system").lower().replace("-", "")
        rate = row.number("samples_per_s")
        found.append(Measurement(machine, job, rate, row.text("source"), row.text("date")))
    return found


def fit_machines(rows: Sequence[Measurement]) -> dict[str, StreamingCluster]:
    """Fit four constants to the CS-2's rows. The CS-3 inherits three, and fits its efficiency."""
    built_in = streaming_clusters()

    def fit(machine: StreamingCluster, keys: Sequence[str]) -> StreamingCluster:
        own = [row for row in rows if row.machine == machine.name]
        return fit_constants(machine, keys, lambda trial: _errors(own, {machine.name: trial}))

    cs2 = fit(built_in["cs2"], CS2_CONSTANTS)
    # If no run is limited by its feed of input tokens, the rows say nothing of that rate, so the
    # fitted value must not be kept.
    steps = (streaming_step(row.job, cs2) for row in rows)
    if all(step.seconds > step.parts["feed"] for step in steps):
        cs2 = replace(cs2, input_tokens_per_second=None)
    inherited = {key: getattr(cs2, key) for key in CS2_CONSTANTS[1:]}
    return {"cs2": cs2, "cs3": fit(replace(built_in["cs3"], **inherited), CS2_CONSTANTS[:1])}


@cache
def left_out() -> LeftOut:
    rows = measurements()
    return LeftOut.of(rows, lambda kept: _errors(rows, fit_machines(kept)))


def cerebras_training() -> Study:
    rows = measurements()
    errors = _errors(rows, streaming_clusters())
    held_out, gpt3 = left_out().errors, np.char.startswith(left_out().models, "gpt3")
    decoders = [
        row.machine == "cs2" and row.job.model.vocab_projection and row.date >= "2024"
        for row in rows
    ]
    table, records = [], []
    for row, error, out in zip(rows, errors.tolist(), held_out.tolist(), strict=True):
        job, rates = row.job, (row.samples_per_second, row.samples_per_second * (1 + error))
        where = job.model.name, f"{job.count} x {row.machine}", f"{job.batch:,}"
        table.append((*where, *map(figure, rates), f"{error:+.1%}", f"{out:+.1%}"))
        records.append(
            {
                "model": job.model.name,
                "machine": row.machine,
                "count": job.count,
                "batch": job.batch,
            }
            | {"measured_samples_per_second": rates[0], "modelled_samples_per_second": rates[1]}
            | {"error": error, "held_out_error": out, "source": row.source}
        )
    header = ("model", "machine", "batch", "measured", "modelled", "error", "model left out")
    return Study(
        "cs2 and cs3 against training runs, in samples a second",
        "arXiv:2409.00287, and Argonne's user guides and course logs. Each row's source is in the "
        "JSON.",
        (
            "Rates were worked out from epoch times and read off plots. Three rows' sequence "
            "lengths are inferred.",
            "Runs on software of early 2023 and three outliers are not here. Software alone made "
            "one job 1.6 times faster over 2023.",
            "No run has more than two systems, sparsity or experts, and the CS-3 has only two "
            "rows.",
            "Heads are costed as a multiple of 64 wide. Only gpt3-2.7b shows that, so its "
            "left-out error is no blind test: with no padding it is 13%.",
            "The CS-2's gpt-j-6b ran on software of 2023, and BERT-base slows by a quarter as its "
            "batch grows. These and BERT-large are not within 10%.",
            SAME_ROWS,
        ),
        Table(header, table, "llrrrrr"),
        records,
        (
            ErrorSummary.of("GPT-3 rows", "fitted", errors[gpt3], mean_bound=0.05),
            ErrorSummary.of("all rows", "fitted", errors, 0.60, median_bound=0.07),
            ErrorSummary.of("GPT-3 rows, each size left out", "held-out", held_out[gpt3], 0.10),
            ErrorSummary.of(
                "CS-2 decoders of 2024, each left out", "held-out", held_out[decoders], 0.10
            ),
            ErrorSummary.of("all rows, each model left out", "held-out", held_out),
        ),
    )


def streaming_clusters() -> dict[str, StreamingCluster]:
    machines = (load_machine(name) for name in ("cs2", "cs3"))
    return {m.name: m for m in machines if isinstance(m, StreamingCluster)}


def _errors(rows: Sequence[Measurement], machines: dict[str, StreamingCluster]) -> Floats:
    """Return each row's relative error in throughput, positive where the model is faster."""
    rates = [row.job.batch / streaming_step(row.job, machines[row.machine]).seconds for row in rows]
    return np.divide(rates, [row.samples_per_second for row in rows]) - 1
