"""Published timings of allreduce on A100 and H100 GPUs, and the fit of each network to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from waferfold.perfmodel.cluster.devices.network import allreduce
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.arrays import Floats
from waferfold.support.report import Table
from waferfold.support.units import in_units
from waferfold.validation.calibration.clusters import fit_constants, held_out_errors
from waferfold.validation.studies.cluster_studies import cluster
from waferfold.validation.studies.study import ErrorSummary, Study, published

LATENCIES = ("launch_seconds", "step_seconds")
RATES = {
    "dgx-a100": ("link_efficiency", "outer_link_efficiency"),
    "dgx-h100": ("link_efficiency", "in_switch_efficiency"),
}
LONG_BYTES = 2**27


@dataclass(frozen=True)
class TimedAllreduce:
    gpus: int
    size: int
    seconds: float
    source: str


def timed_allreduces(name: str) -> list[TimedAllreduce]:
    return _read(f"allreduce-{name.removeprefix('dgx-')}.csv")


def _read(file: str) -> list[TimedAllreduce]:
    return [
        TimedAllreduce(
            r.whole("gpus"), r.whole("bytes"), r.number("microseconds") / 1e6, r.text("source")
        )
        for r in published(file)
    ]


def fit_network(name: str, rows: Sequence[TimedAllreduce]) -> DeviceCluster:
    """Fit the latencies to the shorter messages, and the rates to the long ones.

    NCCL reaches its full rate only on long messages, and those are what training sends.
    """
    machine = cluster(name)
    short, long = ([r for r in rows if (r.size >= LONG_BYTES) == side] for side in (False, True))
    for keys, own in [(RATES[name], long), (LATENCIES, short)] * 3:
        machine = fit_constants(machine, keys, partial(allreduce_errors, own))
    return machine


def a100_allreduce() -> Study:
    rows = timed_allreduces("dgx-a100")
    errors = allreduce_errors(rows, cluster("dgx-a100"))
    held_out = _held_out("dgx-a100", rows, [row.source for row in rows])
    long = np.array([row.gpus == 8 and row.size >= LONG_BYTES for row in rows])
    return Study(
        "dgx-a100 against NCCL allreduce on 2 to 16 A100",
        "Logs in the GitHub repositories named in each row.",
        (
            "The logs are test fixtures, from nodes like a DGX A100 but not confirmed to be one.",
            "The sources disagree by up to 2 times around 1 MiB.",
            "Only one source has two nodes, so its left-out error keeps the fitted rate between "
            "nodes.",
        ),
        *allreduce_table(rows, errors),
        (
            ErrorSummary.of("all rows", "fitted", errors, median_bound=0.20),
            ErrorSummary.of("8 GPUs, from 128 MiB", "fitted", errors[long], 0.10),
            ErrorSummary.of("each source left out", "held-out", held_out),
        ),
    )


def h100_allreduce() -> Study:
    rows = timed_allreduces("dgx-h100")
    errors = allreduce_errors(rows, cluster("dgx-h100"))
    held_out = _held_out("dgx-h100", rows, [row.size for row in rows])
    long = np.array([row.size >= LONG_BYTES for row in rows])
    return Study(
        "dgx-h100 against NCCL allreduce on 2 to 8 H100",
        "github.com/ai-dynamo/aiconfigurator, commit 095f58a51; the mean of two runs.",
        (
            "Every run is within one node. h100-nodes has runs on several.",
            "The log does not say which algorithm ran. On 8 GPUs a long message is too fast for a "
            "ring, so the switch is taken to add.",
        ),
        *allreduce_table(rows, errors),
        (
            ErrorSummary.of("all rows", "fitted", errors, median_bound=0.20),
            ErrorSummary.of("from 128 MiB", "fitted", errors[long], 0.10),
            ErrorSummary.of("each size left out", "held-out", held_out),
        ),
    )


def h100_nodes() -> Study:
    rows = _read("allreduce-h100-nodes.csv")
    errors = allreduce_errors(rows, cluster("dgx-h100"))
    long = np.array([row.size >= 100 * 2**20 for row in rows])
    return Study(
        "dgx-h100 against NCCL allreduce on one to four nodes",
        "github.com/NVIDIA/nccl-tests, issue 309, and "
        "github.com/drmysore/nebius-h100-16gpu-benchmark.",
        (
            "The figures are transcribed, and come from two different clusters.",
            "No constant is fitted to them: the rate between nodes is from a100-allreduce, and the "
            "others from h100-allreduce. The form of the model was chosen with them known.",
            "The logs do not say which algorithm ran. On two nodes a long message is too fast for "
            "a ring, or for one tier after the other.",
        ),
        *allreduce_table(rows, errors),
        (
            ErrorSummary.of("from 100 MiB", "held-out", errors[long], 0.15),
            ErrorSummary.of("shorter messages", "held-out", errors[~long]),
        ),
    )


def _held_out(name: str, rows: Sequence[TimedAllreduce], groups: Sequence[object]) -> Floats:
    return held_out_errors(
        rows, groups, lambda kept: allreduce_errors(rows, fit_network(name, kept))
    )


def allreduce_errors(rows: Sequence[TimedAllreduce], machine: DeviceCluster) -> Floats:
    return np.array(
        [allreduce(machine, row.gpus, row.size).seconds / row.seconds - 1 for row in rows]
    )


def allreduce_table(
    rows: Sequence[TimedAllreduce], errors: Floats
) -> tuple[Table, list[dict[str, object]]]:
    table, records = [], list[dict[str, object]]()
    for row, error in zip(rows, errors.tolist(), strict=True):
        times = row.seconds, row.seconds * (1 + error)
        shown = (in_units(time, "s") for time in times)
        table.append((row.source, str(row.gpus), f"{row.size:,}", *shown, f"{error:+.1%}"))
        records.append(
            {"gpus": row.gpus, "bytes": row.size, "source": row.source, "error": error}
            | {"measured_seconds": times[0], "modelled_seconds": times[1]}
        )
    header = ("source", "GPUs", "bytes", "measured", "modelled", "error")
    return Table(header, table, "lrrrrr"), records
