"""Whether the error ranges of training predictions contain runs that they were not made from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from waferfold.perfmodel.cluster.devices import doubts as on_devices
from waferfold.perfmodel.cluster.devices.parallel import best_split
from waferfold.perfmodel.cluster.devices.split import FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.named import NAMED_MODELS
from waferfold.perfmodel.cluster.streaming import doubts as on_wafers
from waferfold.perfmodel.cluster.streaming.step import streaming_step
from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.support.report import Table
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies import (
    cerebras_training,
    experts_training,
    fsdp_training,
    megatron_training,
    selene_training,
)
from waferfold.validation.studies.cluster_studies import sizes_of
from waferfold.validation.studies.study import Coverage, Study, published

_LEAST_HELD = 0.9
_SHORT = 2048  # the longest sequence in the fit that tests the ranges' assumed widths


@dataclass(frozen=True)
class _Check:
    runs: str
    held: list[bool]
    spread: float | None = None


def left_out_groups() -> dict[str, LeftOut]:
    """The errors that each `spread` in the built-in machines' files comes from."""
    wafers, fsdp = cerebras_training.left_out(), fsdp_training.left_out()
    kinds = [
        row.machine if row.job.model.vocab_projection else "bert"
        for row in cerebras_training.measurements()
    ]
    on_h100 = [run.gpu.startswith("h100") for run in fsdp_training.runs()]
    return {
        "cs2, decoders": wafers.only([kind == "cs2" for kind in kinds]),
        "cs2, BERT": wafers.only([kind == "bert" for kind in kinds]),
        "cs3": wafers.only([kind == "cs3" for kind in kinds]),
        "dgx-a100, megatron": selene_training.left_out(),
        "dgx-a100, fsdp": fsdp.only([not one for one in on_h100]),
        "dgx-h100, megatron": megatron_training.left_out(),
        "dgx-h100, fsdp": fsdp.only(on_h100),
        "dgx-h100, experts": experts_training.left_out(),
    }


def training_ranges() -> Study:
    inside = [_Check(name, out.held(), out.spread) for name, out in left_out_groups().items()]
    machines = fsdp_training.built_in()
    unseen = [
        _Check(
            "llm-foundry's 760m and 7b",
            [_run_is_held(run, machines[run.gpu]) for run in fsdp_training.unfitted_runs()],
        ),
        _Check(f"llm-foundry's longer runs, from a fit up to {_SHORT:,}", list(_longer_runs())),
        _Check("torchtitan's Llama 3 8B on H100", list(_torchtitan())),
        _Check("Llama 2 7B and Llama 3 8B on a CS-3", list(_cs3())),
    ]
    rows = [
        {"runs": one.runs, "spread": one.spread, "held": sum(one.held), "of": len(one.held)}
        for one in (*inside, *unseen)
    ]
    lines = [
        (c.runs, "" if c.spread is None else f"{c.spread:.3f}", f"{sum(c.held)} of {len(c.held)}")
        for c in (*inside, *unseen)
    ]
    return Study(
        "the ranges of training's predictions against runs that they were not made from",
        "The runs of the other training studies; github.com/pytorch/torchtitan, commit b5bcd76c6; "
        "and Argonne's workshop and course logs for the CS-3.",
        (
            "A row with a spread tests each model with constants fitted without it, and a spread "
            "from the other models' errors. The other rows are runs that are in no fit.",
            "torchtitan's H100 has 96 GB at 2.4 TB/s and a limit of 500 W, which is not modelled.",
            "No CS-3 log states its length, which is taken as 2,048.",
            "The assumed widths were chosen with these runs known, so this is no blind test.",
        ),
        Table(("runs", "spread", "in range"), lines, "lrr"),
        rows,
        (),
        (
            Coverage.of("left-out runs in range", [h for c in inside for h in c.held], _LEAST_HELD),
            Coverage.of("other runs in range", [h for c in unseen for h in c.held], _LEAST_HELD),
        ),
    )


def _is_held(job: Job, machine: DeviceCluster, split: Parallelism, tokens_a_second: float) -> bool:
    seconds = sum(step_parts(job, machine, split).values())
    _, (low, high) = on_devices.uncertainty(job, machine, split, seconds)
    return low <= tokens_a_second / job.seq <= high


def _run_is_held(run: fsdp_training.Run, machine: DeviceCluster) -> bool:
    return _is_held(run.job, machine, run.split, run.tokens_per_second)


def _longer_runs() -> Iterator[bool]:
    runs = fsdp_training.runs()
    machines = fsdp_training.fit_machines([run for run in runs if run.job.seq <= _SHORT])
    for run in runs:
        if run.job.seq > _SHORT:
            yield _run_is_held(run, replace(machines[run.gpu], measured_seq=_SHORT))


def _torchtitan() -> Iterator[bool]:
    h100 = fsdp_training.built_in()["h100_80gb"]
    machine = replace(h100, memory_bytes=96e9, memory_bytes_per_second=2.4e12)
    for row in published("training-torchtitan-h100.csv"):
        if row.whole("bits") == 16:
            job = Job(NAMED_MODELS[row.text("model")], *map(row.whole, ("gpus", "batch", "seq")))
            split = best_split(job, machine, FixedParallelism(tp=1, pp=1, cp=1))
            yield _is_held(job, machine, split, job.count * row.number("tokens_per_s_per_gpu"))


def _cs3() -> Iterator[bool]:
    machine = cerebras_training.streaming_clusters()["cs3"]
    for row in published("training-cs3.csv"):
        shape = replace(NAMED_MODELS["llama3-8b"], **sizes_of(row))
        job = Job(shape, row.whole("systems"), row.whole("batch"), 2048)
        _, (low, high) = on_wafers.uncertainty(job, machine, streaming_step(job, machine))
        yield low <= row.number("samples_per_s") <= high
