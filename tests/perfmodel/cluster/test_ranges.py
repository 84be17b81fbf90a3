"""The range of a prediction, and what makes it a projection."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from waferfold import compare, load_machine, load_model, train
from waferfold.perfmodel.cluster.models.named import NAMED_MODELS
from waferfold.validation.calibration.spread import LeftOut
from waferfold.validation.studies import (
    cerebras_training,
    experts_training,
    fsdp_training,
    megatron_training,
    selene_training,
    tpu_training,
    training_ranges,
)

GPT = load_model("gpt3-6.7b")


def ratio(result):
    low, high = result.samples_per_second_range
    assert low <= result.samples_per_second <= high
    return high / low


def groups():
    """Each group of fitted runs in the built-in files, with the jobs that it stands for."""
    cs2, cs3, a100, h100 = map(load_machine, ("cs2", "cs3", "dgx-a100", "dgx-h100"))

    def on_wafer(name, decoder):
        own = [row.job for row in cerebras_training.measurements() if row.machine == name]
        return [job for job in own if job.model.vocab_projection == decoder]

    def sharded(gpu):
        return [run.job for run in fsdp_training.runs() if run.gpu.startswith(gpu)]

    return {
        "cs2, decoders": (cs2.fitted_runs[0], on_wafer("cs2", True)),
        "cs2, BERT": (cs2.fitted_runs[1], on_wafer("cs2", False)),
        "cs3": (cs3.fitted_runs[0], on_wafer("cs3", True)),
        "dgx-a100, megatron": (
            a100.fitted_runs[0],
            [r.job for r in selene_training.selene_steps()],
        ),
        "dgx-a100, fsdp": (a100.profiles[0].fitted_runs[0], sharded("a100")),
        "dgx-h100, megatron": (h100.fitted_runs[0], [r.job for r in megatron_training.runs()]),
        "dgx-h100, fsdp": (h100.profiles[0].fitted_runs[0], sharded("h100")),
        "tpu": (load_machine("tpu-v3-pod").fitted_runs[0], [tpu_training.tpu_steps()[0].job]),
    }


def test_the_files_say_what_the_runs_and_their_errors_were():
    left_out = training_ranges.left_out_groups()
    for name, (runs, jobs) in groups().items():
        lengths, sizes = [job.seq for job in jobs], [job.model.parameters for job in jobs]
        assert runs.seq == (min(lengths), max(lengths)), name
        assert runs.parameters == approx((min(sizes), max(sizes)), rel=0.005), name
        assert runs.least_count == min(job.count for job in jobs), name
        assert runs.largest_vocab == max(job.model.vocab for job in jobs), name
        if name != "tpu":
            assert runs.spread == approx(left_out[name].spread, abs=0.001), name


@pytest.mark.parametrize("software", ["megatron", "fsdp"])
def test_the_files_say_which_mixtures_of_experts_were_measured(software):
    runs = load_machine("dgx-h100").with_software(software).fitted_runs[1]
    own = [run.job for run in experts_training.runs() if run.software == software]
    jobs = [job for job in own if job.model.experts]
    counts, lengths, sizes = zip(*((j.count, j.seq, j.model.parameters) for j in jobs), strict=True)
    assert (runs.least_count, runs.most_count) == (min(counts), max(counts))
    assert runs.seq == (min(lengths), max(lengths))
    assert runs.parameters == approx((min(sizes), max(sizes)), rel=0.005)
    assert set(runs.families) == {job.model.family for job in jobs}
    assert ("latent" in runs.designs) == any(job.model.latent_weights for job in jobs)
    assert runs.spread == approx(experts_training.left_out().spread, abs=0.001)


@pytest.mark.parametrize(
    ("machine", "count"), [("cs2", 1), ("cs3", 1), ("dgx-a100", 64), ("dgx-h100", 64)]
)
def test_a_mixture_of_experts_is_a_projection_with_a_wider_range(machine, count):
    mixed = replace(GPT, experts=2, experts_used=1, expert_layers=1, expert_ffn=8)
    dense, found = (train(one, machine=machine, count=count, batch=512) for one in (GPT, mixed))
    assert any("experts" in reason for reason in found.projection)
    assert ratio(found) > ratio(dense)


def test_the_ranges_hold_nine_in_ten_runs_that_they_were_not_made_from():
    left_out, unseen = training_ranges.training_ranges().coverage
    assert (left_out.rows, unseen.rows) == (234, 121)
    assert left_out.held >= 0.9 * left_out.rows
    assert unseen.held >= 0.9 * unseen.rows


def test_a_model_cannot_widen_the_range_that_judges_it():
    left_out = LeftOut(np.expm1([0.1, -0.1, 0.1, 0.5]), ["a", "a", "b", "c"])
    assert left_out.spread == approx(2 * np.sqrt((0.01 + 0.01 + 0.25) / 3))
    assert left_out.held() == [True, True, True, False]


@pytest.mark.parametrize("name", [name for name in NAMED_MODELS if name.startswith("gpt3")])
@pytest.mark.parametrize("batch", [128, 1024])
def test_a_gpt3_on_one_cs2_has_a_narrow_range(name, batch):
    assert ratio(train(name, batch=batch, seq=2048)) <= 1.5


@pytest.mark.parametrize(
    ("machine", "count"), [("cs2", 1), ("cs3", 1), ("dgx-a100", 64), ("dgx-h100", 64)]
)
@pytest.mark.parametrize(
    ("shape", "job", "reason"),
    [
        ({}, {"seq": 8192}, "samples over"),
        ({}, {"seq": 256}, "samples under"),
        ({"vocab": 140_000, "layers": 30}, {}, "vocabulary"),
        ({"family": "phi"}, {}, "family phi"),
        ({"kv_heads": 8}, {}, "grouped"),
        ({"latent_weights": 4 * 4096**2}, {}, "latent"),
        ({"window": 512}, {}, "window"),
        ({"hidden": 64, "ffn": 64, "embedding_dim": 64, "other_parameters": 0}, {}, "under"),
    ],
)
def test_beyond_the_runs_is_a_projection_with_a_wider_range(machine, count, shape, job, reason):
    model = replace(GPT, family="gptj" if machine == "cs3" else "gpt")
    usual = {"machine": machine, "count": count, "batch": 512}
    usual["seq"] = 4096 if machine == "dgx-h100" else 2048
    inside, outside = train(model, **usual), train(replace(model, **shape), **usual | job)
    assert inside.projection == ()
    assert [reason in one for one in outside.projection] == [True]
    low = [one.samples_per_second_range.low / one.samples_per_second for one in (inside, outside)]
    assert low[1] < low[0]
    assert "a projection" in str(outside)
    assert "projection" not in str(inside)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"count": 3}, "more than 2 systems"),
        ({"sparsity": 0.1}, "sparse"),
        ({"batch": 1}, "MemoryX"),
        ({"machine": load_machine("cs2", peak_flops=1e16)}, "peak_flops"),
        ({"machine": replace(load_machine("cs2"), fitted_runs=None)}, "no fitted_runs"),
        ({"machine": "dgx-a100", "count": 64, "tp": 16}, "beyond one node"),
        ({"machine": "dgx-a100", "count": 8, "software": "fsdp", "tp": 2}, "fully sharded"),
        ({"machine": "dgx-a100", "count": 8, "software": "fsdp", "cp": 2}, "context parallelism"),
        ({"machine": "dgx-a100", "count": 4}, "fewer than 8 devices"),
        (
            {"machine": "dgx-a100", "count": 256, "software": "fsdp", "tp": 1, "pp": 1},
            "more than 128 devices",
        ),
    ],
)
def test_other_projections(asked, reason):
    assert [reason in one for one in train(GPT, **{"batch": 512} | asked).projection] == [True]


def test_a_decoder_that_waits_for_its_feed_is_a_projection():
    result = train("gpt3-111m", batch=2048, sparsity=0.9)
    assert result.bottleneck == "feed"
    assert "feed" in str(result.projection)


def test_ten_million_tokens_are_not_validated_and_cannot_pass_the_peak(cli):
    line = "compare train gpt3-1.3b --batch 8 --seq 10000000 --machine cs2:1"
    assert "validated" not in cli(line).out + cli(line, "--format", "json").out
    far = train("gpt3-175b", machine="cs3", count=64, batch=2**20, seq=16)
    flops = 6 * far.job.model.used_weights + 12 * 96 * 12288 * 16 / 2
    assert far.tokens_per_second_range.high * flops == approx(64 * 12.5e15)


def test_every_prediction_has_a_range(cli):
    compared = compare("train", "gpt3-125m", batch=64).to_dict()["rows"]
    scaled = cli("train gpt3-125m --batch 64 --count 1,4 --format json").json["rows"]
    ran = [row for row in (*compared, *scaled) if row["samples_per_second"]]
    assert len(ran) == 10
    for row in ran:
        low, high = row["samples_per_second_range"]
        if row.get("bound"):
            assert (low, high) == (0, row["samples_per_second"])
        else:
            assert 0 < low < row["samples_per_second"] < high
