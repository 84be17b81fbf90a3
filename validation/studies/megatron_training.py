"""Published training steps of Megatron-LM on H100 GPUs, and the fit to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from waferfold.perfmodel.cluster.devices.parallel import best_split
from waferfold.perfmodel.cluster.devices.split import FixedParallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.small_parameters import like_gpt
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.arrays import Floats
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies.cluster_studies import (
    TimedStep,
    cluster,
    fit_training,
    sizes_of,
    step_errors,
    step_table,
)
from waferfold.validation.studies.study import SAME_ROWS, ErrorSummary, Study, published

CONSTANTS = ("efficiency", "attention_efficiency", "overlap")


@dataclass(frozen=True)
class Run:
    """A published run. Its source gives only the tensor and pipeline parallelism (`fixed`)."""

    job: Job
    fixed: FixedParallelism
    seconds: float

    def on(self, machine: DeviceCluster) -> TimedStep:
        split = best_split(self.job, machine, self.fixed)
        return TimedStep(self.job, split, self.seconds, "NVIDIA/Megatron-LM")


def runs() -> list[Run]:
    found = []
    for row in published("training-megatron-h100.csv"):
        seq = row.whole("seq")
        shape = like_gpt(ModelShape(**sizes_of(row), tied=False), seq)
        shape = replace(shape, name=f"{shape.parameters / 1e9:.3g}B")
        job = Job(shape, row.whole("gpus"), row.whole("batch"), seq)
        seconds = job.dense_flops / (job.count * row.number("tflops_per_gpu") * 1e12)
        found.append(Run(job, FixedParallelism(row.whole("tp"), row.whole("pp"), cp=1), seconds))
    return found


def fit_machine(rows: Sequence[Run]) -> DeviceCluster:
    """Fit dgx-h100 twice: the best split depends on the constants, so it is searched for again."""
    machine = cluster("dgx-h100")
    for _ in range(2):
        machine = fit_training("dgx-h100", CONSTANTS, [row.on(machine) for row in rows])
    return machine


@cache
def left_out() -> LeftOut:
    rows = runs()
    return LeftOut.of(rows, lambda kept: _errors(rows, fit_machine(kept)))


def megatron_training() -> Study:
    machine = cluster("dgx-h100")
    steps = [row.on(machine) for row in runs()]
    errors = step_errors(steps, machine)
    return Study(
        "the megatron software on dgx-h100 against GPT models, in seconds a step",
        "The table of weak scaling in github.com/NVIDIA/Megatron-LM, of July 2024.",
        (
            "The source is a picture that gives FLOP/s. Step times are derived from those, with "
            "attention counted in full, as Megatron-LM's own code of that time does.",
            "It gives no micro-batch or interleaving, so the model's fastest are taken.",
            SAME_ROWS,
        ),
        *step_table(steps, errors),
        (
            ErrorSummary.of("all rows", "fitted", errors, 0.15),
            ErrorSummary.of("each model size left out", "held-out", left_out().errors),
        ),
    )


def _errors(rows: Sequence[Run], machine: DeviceCluster) -> Floats:
    return step_errors([row.on(machine) for row in rows], machine)
