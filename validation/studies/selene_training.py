"""Published training steps on Selene, a cluster of A100 GPUs, and the fit to them."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.support.arrays import Floats
from waferfold.support.tables import read_table
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies.cluster_studies import (
    SHAPE_COLUMNS,
    TimedStep,
    cluster,
    fit_training,
    job_of_row,
    step_errors,
    step_table,
)
from waferfold.validation.studies.study import DATA, ErrorSummary, Study

GPU_CONSTANTS = ("efficiency", "activation_passes", "layer_seconds")


def selene_steps() -> list[TimedStep]:
    """Read the published steps. A row that gives no interleaving is taken to have none."""
    ways = ("tp", "pp", "dp", "microbatch")
    required = (
        "model",
        *SHAPE_COLUMNS,
        "seq",
        "gpus",
        *ways,
        "batch",
        "recompute",
        "step_s",
        "source",
    )
    steps = []
    for row in read_table(
        DATA / "training-selene.csv", required, ("interleave", "calculon_step_s")
    ):
        tp, pp, dp, microbatch = (row.whole(way) for way in ways)
        interleave = row.whole("interleave") if row.has("interleave") else 1
        split = Parallelism(tp, pp, dp, microbatch, interleave, row.text("recompute").split("+")[0])
        peer = row.number("calculon_step_s") if row.has("calculon_step_s") else None
        steps.append(
            TimedStep(
                job_of_row(row, "gpus", True), split, row.number("step_s"), row.text("source"), peer
            )
        )
    return steps


@cache
def left_out() -> LeftOut:
    rows = selene_steps()
    return LeftOut.of(rows, partial(_after_fit, rows))


def _after_fit(rows: Sequence[TimedStep], kept: Sequence[TimedStep]) -> Floats:
    return step_errors(rows, fit_training("dgx-a100", GPU_CONSTANTS, kept))


def selene_training() -> Study:
    rows = selene_steps()
    errors, by_size = step_errors(rows, cluster("dgx-a100")), left_out().errors
    shared = np.array([row.peer_seconds is not None for row in rows])
    without_shared = _after_fit(rows, [row for row in rows if row.peer_seconds is None])[shared]
    peer = [row.peer_seconds / row.seconds - 1 for row in rows if row.peer_seconds]
    beside = f"Calculon's own mean on them is {np.mean(np.abs(peer)):.2%}"
    return Study(
        "dgx-a100 against training on Selene, in seconds a step",
        "Narayanan et al., arXiv:2104.04473, and Korthikanti et al., arXiv:2205.05198, as "
        "tabulated in github.com/calculon-ai/calculon.",
        (
            "The first paper gives FLOP/s with recomputation counted, and its step times are "
            "derived from those.",
            "The rows of its Table 2 are taken to have tp 8 and no interleaving.",
            "The network's constants are not fitted here: they come from a100-allreduce.",
            "The form of the model was chosen on these same rows, which the left-out errors do not "
            "account for.",
        ),
        *step_table(rows, errors),
        (
            ErrorSummary.of("all rows", "fitted", errors, 0.15, mean_bound=0.05),
            ErrorSummary.of("Calculon's eight rows", "fitted", errors[shared], note=beside),
            ErrorSummary.of("Calculon's eight rows, left out", "held-out", without_shared),
            ErrorSummary.of("each model size left out", "held-out", by_size, 0.10),
        ),
    )
