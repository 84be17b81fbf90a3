"""Cerebras's claims for weight streaming, as outputs of the model, and where each one fails."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.named import GPT3_VOCAB, NAMED_MODELS
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.streaming import step as streaming
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.errors import InputError
from waferfold.support.report import Table
from waferfold.support.units import figure, in_units
from waferfold.validation.studies.cerebras_training import streaming_clusters
from waferfold.validation.studies.study import Study

# A claim of a speed-up holds if the model gives this share of it.
NEARLY = 0.9

_SEQ = 2048
_TOKENS = 300e9  # what GPT-3 was trained on
_YEAR = 365.25 * 86_400


@dataclass(frozen=True)
class Finding:
    """The model's figure for a claim, in `unit`. `holds` is None if there is nothing to judge."""

    claim: str
    conditions: str
    modelled: float
    unit: str
    holds: bool | None
    note: str


def cerebras_claims() -> Study:
    machines = streaming_clusters()
    cs2 = machines["cs2"]
    findings = [*_capacity(cs2), *_scaling(cs2), *_sparsity(cs2), *_second_hand(machines)]
    lines, claim = [], ""
    for one in findings:
        if one.claim != claim:
            claim = one.claim
            lines.append((f"{claim}:", "", "", ""))
        scaled = one.unit in ("B", "s")
        value = in_units(one.modelled, one.unit) if scaled else f"{figure(one.modelled)} {one.unit}"
        verdict = {True: "holds", False: "fails", None: ""}[one.holds]
        lines.append((f"- {one.conditions}", value, verdict, one.note))
    return Study(
        "the vendor's claims for the CS-2, as outputs of the model",
        "Cerebras's talk at Hot Chips 2021. The scaling reports were seen second-hand; those of "
        "6.7b and 13b are from arXiv:2304.03208.",
        (
            "Every figure is a projection: no fitted run has more than two systems, or sparsity.",
            f"A speed-up holds if it is at least {NEARLY:.0%} of the claim. Scaling is from one "
            f"system on the same batch. Samples have {_SEQ:,} tokens unless it says otherwise.",
            "MemoryX's bandwidth and update rate are assumed. Activations are taken to fit.",
            "The reports are a sanity check with no bound. Two give no batch, and the CS-3's no "
            "model, so those here are examples.",
        ),
        Table(("claim and conditions", "modelled", "verdict", "note"), lines, "lrll"),
        [asdict(one) for one in findings],
        (),
    )


def _capacity(machine: StreamingCluster) -> Iterator[Finding]:
    claim, count = "120 trillion weights in 2.4 PB", machine.max_systems

    def job(layers: int, hidden: int) -> Job:
        shape = ModelShape(layers=layers, hidden=hidden, heads=100, vocab=GPT3_VOCAB)
        return Job(shape, count, 8 * count, _SEQ)

    largest = job(999, 100_000)
    for one, on, but in (
        (largest, machine, ""),
        (job(690, 120_000), machine, ""),
        (largest, replace(machine, state_bytes=24), ", 24 B a weight"),
    ):
        model, needed = one.model, streaming.memoryx_needed(one, on)
        try:
            streaming.check_fits(one, on)
        except InputError:
            wide = model.hidden > on.max_hidden
            fits, note = False, f"wider than {on.max_hidden:,}" if wide else "past MemoryX"
        else:
            fits, note = True, f"{model.parameters / 1e12:.1f} trillion"
        shape = f"{model.layers} layers of {model.hidden:,}{but}"
        yield Finding(claim, shape, needed, "B", fits, note)
    step = streaming.streaming_step(largest, machine)
    where = f"its step: {count} systems, batch {largest.batch:,}"
    yield Finding(claim, where, step.seconds, "s", None, step.bottleneck)
    years = _TOKENS / largest.tokens * step.seconds / _YEAR
    yield Finding(claim, f"training it on {_TOKENS / 1e9:.0f}B tokens", years, "years", None, "")


def _scaling(machine: StreamingCluster) -> Iterator[Finding]:
    count = machine.max_systems
    for name, samples in (("gpt3-1.3b", (8, 32, 128)), ("gpt3-175b", (1, 4, 8, 32))):
        for each in samples:
            job = Job(NAMED_MODELS[name], count, each * count, _SEQ)
            gain, limit = _speed_up(replace(job, count=1), job, machine)
            claim, where = f"near-linear to {count} systems", f"{name}, batch {job.batch:,}"
            yield Finding(claim, where, gain, "times", gain >= NEARLY * count, limit)


def _sparsity(machine: StreamingCluster) -> Iterator[Finding]:
    claim = "up to 10 times, at 90% sparsity on one system"
    for name, batch, seq in (
        ("gpt3-175b", 1024, 512),
        ("gpt3-175b", 1024, _SEQ),
        ("gpt3-175b", 1024, 32_768),
        ("gpt3-175b", 1, _SEQ),
        ("gpt3-6.7b", 1024, _SEQ),
        ("gpt3-1.3b", 1024, _SEQ),
        ("gpt3-1.3b", 8, _SEQ),
    ):
        job = Job(NAMED_MODELS[name], 1, batch, seq)
        gain, limit = _speed_up(job, replace(job, sparsity=0.9), machine)
        where = f"{name}, batch {batch:,} of {seq:,}"
        yield Finding(claim, where, gain, "times", gain >= NEARLY * 10, limit)


def _second_hand(machines: dict[str, StreamingCluster]) -> Iterator[Finding]:
    for machine, count, name, batch, seq, reported in (
        ("cs2", 16, "gpt3-1.3b", 256, 10_000, "15.87"),
        ("cs2", 16, "gpt3-1.3b", 1024, 10_000, "15.87"),
        ("cs3", 16, "gpt3-6.7b", 1024, _SEQ, "15.3"),
        ("cs2", 16, "gpt3-6.7b", 1040, _SEQ, "16, within 9%"),
        ("cs2", 12, "gpt3-13b", 1080, _SEQ, "12, within 9%"),
    ):
        job = Job(NAMED_MODELS[name], count, batch, seq)
        gain, _ = _speed_up(replace(job, count=1), job, machines[machine])
        where = f"{count} x {machine}, {name}, batch {batch:,} of {seq:,}"
        yield Finding("reported scaling", where, gain, "times", None, f"reported {reported}")


def _speed_up(before: Job, after: Job, machine: StreamingCluster) -> tuple[float, str]:
    """Return the speed-up and the new bottleneck."""
    slow, fast = (streaming.streaming_step(job, machine) for job in (before, after))
    return slow.seconds / fast.seconds, fast.bottleneck
