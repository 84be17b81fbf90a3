"""Published training steps on TPU v3, beside the model's."""

import numpy as np

from waferfold.perfmodel.cluster.devices.parallel import best_split
from waferfold.perfmodel.cluster.devices.split import FixedParallelism
from waferfold.validation.studies.cluster_studies import (
    TimedStep,
    cluster,
    job_of,
    step_errors,
    step_table,
)
from waferfold.validation.studies.study import ErrorSummary, Study, published


def tpu_steps() -> list[TimedStep]:
    steps, machine = [], cluster("tpu-v3-multipod")
    for row in published("training-tpu-v3.csv"):
        job = job_of(row, "chips", vocab_projection=False)
        split = best_split(job, machine, FixedParallelism())
        steps.append(TimedStep(job, split, row.number("step_s"), row.text("source")))
    return steps


def tpu_training() -> Study:
    rows = tpu_steps()
    small = step_errors(rows[:1], cluster("tpu-v3-pod"))
    large = step_errors(rows[1:], cluster("tpu-v3-multipod"))
    return Study(
        "tpu-v3-pod and tpu-v3-multipod against BERT-large, in seconds a step",
        "Google's logs of MLPerf Training v0.7, in github.com/mlcommons/training_results_v0.7.",
        (
            "One constant is fitted to one row, so that row proves nothing.",
            "The runs on 4,096 chips include evaluation, and the rate between pods is assumed.",
        ),
        *step_table(rows, np.concatenate([small, large])),
        (
            ErrorSummary.of("16 chips", "fitted", small),
            ErrorSummary.of("4,096 chips", "held-out", large),
        ),
    )
