"""Published training steps on Selene, a cluster of A100 GPUs, and the fit to them."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.support.arrays import Floats
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies.cluster_studies import (
    TimedStep,
    cluster,
    fit_training,
    job_of,
    step_errors,
    step_table,
)
from waferfold.validation.studies.study import SAME_ROWS, ErrorSummary, Study, published

GPU_CONSTANTS = ("efficiency", "activation_passes", "layer_seconds")


def selene_steps() -> list[TimedStep]:
    """Read the published steps. A row that gives no interleaving is taken to have none."""
    steps = []
    for row in published("training-selene.csv"):
        tp, pp, dp, microbatch = map(row.whole, ("tp", "pp", "dp", "microbatch"))
        interleave = row.whole("interleave") if row.has("interleave") else 1
        split = Parallelism(tp, pp, dp, microbatch, interleave, row.text("recompute").split("+")[0])
        peer = row.number("calculon_step_s") if row.has("calculon_step_s") else None
        job, seconds = job_of(row, "gpus"), row.number("step_s")
        steps.append(TimedStep(job, split, seconds, row.text("source"), peer))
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
            SAME_ROWS,
        ),
        *step_table(rows, errors),
        (
            ErrorSummary.of("all rows", "fitted", errors, 0.15, mean_bound=0.05),
            ErrorSummary.of("Calculon's eight rows", "fitted", errors[shared], note=beside),
            ErrorSummary.of("Calculon's eight rows, left out", "held-out", without_shared),
            ErrorSummary.of("each model size left out", "held-out", by_size, 0.10),
        ),
    )
