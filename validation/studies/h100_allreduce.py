"""Published timings of allreduce within a node of H100 GPUs, and the fit to them."""

from collections.abc import Sequence

import numpy as np

from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.validation.calibration.clusters import held_out_errors
from waferfold.validation.studies import a100_allreduce as nccl
from waferfold.validation.studies.cluster_studies import cluster
from waferfold.validation.studies.study import ErrorSummary, Study

RATES = ("link_efficiency", "in_switch_efficiency")


def timed_allreduces() -> list[nccl.TimedAllreduce]:
    return nccl.timed_allreduces("allreduce-h100.csv")


def fit_network(rows: Sequence[nccl.TimedAllreduce]) -> DeviceCluster:
    return nccl.fit_network(rows, "dgx-h100", RATES)


def h100_allreduce() -> Study:
    rows = timed_allreduces()
    errors = nccl.allreduce_errors(rows, cluster("dgx-h100"))
    held_out = held_out_errors(
        rows,
        [row.size for row in rows],
        lambda kept: nccl.allreduce_errors(rows, fit_network(kept)),
    )
    long = np.array([row.size >= nccl.LONG_BYTES for row in rows])
    return Study(
        "dgx-h100 against NCCL allreduce on 2 to 8 H100",
        "github.com/ai-dynamo/aiconfigurator, commit 095f58a51; the mean of two runs.",
        (
            "Every run is within one node. The rate between nodes is assumed.",
            "The log does not say which algorithm ran. On 8 GPUs a long message is too fast for a "
            "ring, so the switch is taken to add.",
        ),
        *nccl.allreduce_table(rows, errors),
        (
            ErrorSummary.of("all rows", "fitted", errors, median_bound=0.20),
            ErrorSummary.of("from 128 MiB", "fitted", errors[long], 0.10),
            ErrorSummary.of("each size left out", "held-out", held_out),
        ),
    )
