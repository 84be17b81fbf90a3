"""Profiles of GPU software: sharded state, FlashAttention and overlap."""

from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx

import waferfold
from waferfold import compare, load_machine, train
from waferfold.perfmodel.cluster.devices.network import allreduce, gather_seconds
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.validation.studies import fsdp_training as fsdp
from waferfold.validation.studies import megatron_training
from waferfold.validation.studies import nccl_allreduce as nccl

# A layer has 1,200 weights, and the vocabulary 1,000.
TINY = ModelShape(layers=2, hidden=10, heads=1, vocab=100)
MEASURED = "gpt3-1.3b --batch 448 --seq 2048"  # llm-foundry's 1b on 8 A100: 164,109 tokens/s


def round_machine(**changes):
    """Two devices of 1,000 FLOP/s, a link of 100 B/s, and all else free."""
    link = {"topology": "switch", "size": 2, "bytes_per_second": 100, "hop_seconds": 0}
    free = ("launch_seconds", "step_seconds", "layer_seconds", "activation_passes")
    figures = dict.fromkeys(free, 0) | {"link_efficiency": 1, "efficiency": 1, "peak_flops": 1000}
    return load_machine("dgx-a100", network=[link], training="data", **figures | changes)


def step(recompute="none", **changes):
    job = {"count": 2, "batch": 4, "seq": 5, "microbatch": 1, "recompute": recompute}
    return train(TINY, machine=round_machine(**changes), **job)


def test_flash_attention_computes_half_the_scores_and_redoes_some():
    matrices, scores = 10 * 6 * 3400, 10 * 2 * 4 * 5 * 10  # FLOP; the scores are of one pass
    assert step().parts["compute"] == approx((matrices + 3 * scores) / 1000)
    flash = step(attention_efficiency=0.5).parts["compute"]
    assert flash == approx((matrices + 3.5 * scores / 2 / 0.5) / 1000)


@pytest.mark.parametrize(
    ("changes", "cause", "seconds"),
    [
        ({}, "gradient allreduce", 68),  # 2 x 3,400 bytes, of which half go each way twice
        ({"sharding": "optimiser", "gradient_bytes": 4}, "gradient allreduce", 68 + 34),
        ({"sharding": "all"}, "sharded state", 2 * 3 * 34),  # for each of two micro-batches
        ({"sharding": "all", "overlap": 0.25}, "sharded state", 0.75 * 2 * 3 * 34),
        # Only the 1.08 s of a micro-batch's own work can hide anything.
        ({"overlap": 1, "peak_flops": 1e5}, "gradient allreduce", 68 - 1.08),
    ],
)
def test_what_is_sent(changes, cause, seconds):
    assert step(**changes).parts[cause] == approx(seconds)


@pytest.mark.parametrize(
    ("sharding", "each", "gathered"),
    [(None, (2, 2, 12), 0), ("optimiser", (2, 2, 6), 0), ("all", (1, 1, 6), 2 * 2 * 1200)],
)
def test_memory_by_part_is_as_in_zero(sharding, each, gathered):
    """Figure 1 of Rajbhandari et al., arXiv:1910.02054, on two devices."""
    result = step(sharding=sharding)
    weights, gradients, optimiser, activations = result.memory_parts.values()
    assert [weights - gathered, gradients, optimiser] == [3400 * size for size in each]
    assert activations == 2 * 5 * (34 * 10 + 5 * 5) + 4 * 5 * 100
    assert sum(result.memory_parts.values()) == result.memory_bytes


@pytest.mark.parametrize("machine", ["cs3", "dgx-h100", "tpu-v3-pod", "graphcore-mk2"])
def test_memory_by_part_is_in_text_and_json(cli, machine):
    line = f"train gpt3-125m --batch 64 --machine {machine}"
    found, text = cli(line, "--format", "json").json, cli(line).out
    names = ["weights", "gradients", "optimiser", "activations"]
    assert list(found["memory_parts"]) == names[: 3 if found["basis"] == "bound" else 4]
    assert all(name in text for name in names)
    if machine == "cs3":
        assert sum(list(found["memory_parts"].values())[:3]) == found["memoryx_bytes"]


def test_the_h100_adds_in_its_switch_but_gathers_in_a_ring():
    machine = load_machine("dgx-h100")
    assert [allreduce(machine, n, 2**29).algorithm for n in (2, 8)] == ["ring", "in the switch"]
    assert 2 * gather_seconds(machine, 8, 2**29) > allreduce(machine, 8, 2**29).seconds


def test_the_fits_find_the_constants_in_the_files():
    h100, fitted = load_machine("dgx-h100"), fsdp.fit_machines(fsdp.runs())
    network = nccl.fit_network("dgx-h100", nccl.timed_allreduces("dgx-h100"))
    for machine, fit, keys in [
        *((one, fitted[gpu], fsdp.A100_CONSTANTS) for gpu, one in fsdp.built_in().items()),
        (h100, fitted["a100_80gb"], fsdp.A100_CONSTANTS[2:]),
        (
            h100,
            megatron_training.fit_machine(megatron_training.runs()),
            megatron_training.CONSTANTS,
        ),
        (h100, network, (*nccl.LATENCIES, *nccl.RATES["dgx-h100"])),
    ]:
        for key in keys:
            assert getattr(machine, key) == approx(getattr(fit, key), rel=2e-3), key
            assert machine.basis(key) == "fitted"


def test_the_measured_runs_are_within_their_bounds():
    study = fsdp.fsdp_training()
    for gpu in fsdp.GPUS:
        errors = sorted(abs(row["held_out_error"]) for row in study.rows if row["gpu"] == gpu)
        assert errors[len(errors) // 2] <= 0.05
    assert max(abs(row["error"]) for row in megatron_training.megatron_training().rows) <= 0.15
    assert study.passed
    assert nccl.h100_allreduce().passed


def test_train_gives_each_measured_run_the_studys_figure():
    machines = fsdp.built_in()
    assert {run.gpu for run in fsdp.runs()} == set(machines)
    for run, error in zip(fsdp.runs(), fsdp.rate_errors(fsdp.runs(), machines), strict=True):
        job = {"count": run.job.count, "batch": run.job.batch, "seq": run.job.seq}
        job |= {"microbatch": run.split.microbatch, "recompute": run.split.recompute}
        job |= {"tp": 1, "pp": 1, "cp": 1}
        result = train(run.job.model, machine=machines[run.gpu], **job)
        assert result.tokens_per_second == approx(run.tokens_per_second * (1 + error))
        assert not result.projection


def test_train_keeps_its_default_and_points_to_the_newer_figure(cli):
    line = f"train {MEASURED} --machine dgx-a100 --count 8"
    old, new = (cli(f"{line} {more} --format json").json for more in ("", "--software FSDP"))
    assert (old["software"], round(old["tokens_per_second"])) == ("megatron", 123_728)
    assert new["tokens_per_second"] == approx(164_109, rel=0.05)
    assert old["other_software"][0]["tokens_per_second"] == new["tokens_per_second"]
    for run in (cli(line), cli(f"{line},16")):
        assert "--software fsdp" in run.out
        assert f"{new['tokens_per_second']:,.0f}" in run.out
    cli(f"{line} --seq 131072").refused("does not fit", "--software fsdp")


def test_compare_names_the_fastest_profile(cli):
    line = f"compare train {MEASURED} --machine dgx-a100:8"
    (row,) = cli(line, "--format", "json").json["rows"]
    assert (row["software"], row["evidence"]) == ("fsdp", "validated")
    assert "dgx-a100 (fsdp)" in cli(line).out
    assert "dgx-a100 (megatron)" in cli(line, "--software", "megatron").out
    assert "tp 2" in cli(line, "--tp", 2).out
    (row,) = compare("train", "gpt3-1.3b", batch=512, machines="dgx-h100:8").rows
    assert (row.step.software, row.is_projection) == ("megatron", True)
    assert "fsdp, which is no projection" in row.note


def test_compare_takes_no_unmeasured_profile_and_keeps_a_users_own_figures():
    def chosen(machine):
        (row,) = compare("train", "gpt3-1.3b", machines=[(machine, 8)], batch=448).rows
        return row.step.software

    dgx = load_machine("dgx-a100")
    dream = replace(dgx.profiles[0], efficiency=1.0, measured_training_devices=0)
    assert chosen(replace(dgx, profiles=(dream,))) == "megatron"
    assert chosen(load_machine("dgx-a100", efficiency=0.1)) == "megatron"
    assert chosen(load_machine("dgx-a100", memory_bytes=40e9)) == "fsdp"


def test_a_profile_is_data_in_a_users_file(cli):
    own = 'base = "dgx-h100"\n[[profiles]]\nsoftware = "mine"\ntraining = "data"\n'
    Path("m.toml").write_text(own + "efficiency = 0.5\n")
    found = cli("train gpt3-125m --batch 8 --machine m.toml --software mine --format json").json
    assert (found["share_of_peak"], found["software"]) == (approx(0.5), "mine")
    assert "With --software mine" in cli("machines m.toml").out
    for text, words in (
        (own.replace("mine", "Megatron"), "same name"),
        (own.replace('training = "data"', ""), "'training'"),
        (own + "eficiency = 0.5", "eficiency"),
    ):
        Path("m.toml").write_text(text)
        cli("machines m.toml").refused(words)


def test_changing_software_and_back_loses_nothing():
    machine = load_machine("dgx-h100")
    assert machine.with_software("fsdp").with_software("megatron").to_dict() == machine.to_dict()


def test_published_rates_are_not_called_assumed():
    lines = [line.split() for line in str(waferfold.machines("dgx-a100")).splitlines()]
    basis = {words[0]: words[2] for words in lines if words and words[0].startswith("network.")}
    assert basis["network.2.bytes_per_second"] == "published"
    assert basis["network.2.hop_seconds"] == "assumed"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train gpt3-175b --machine dgx-a100 --count 1021 --batch 1536", "runs on 1,020"),
        (f"train {MEASURED} --machine dgx-h100 --software fspd", "fsdp"),
        (f"train {MEASURED} --software fsdp", "Drop --software"),
        ("train llama3-70b --machine dgx-h100 --software fsdp --batch 1 --seq 1000000", "on 64 d"),
        ("train llama3-70b --machine dgx-a100 --batch 1 --seq 1000000", "No larger count"),
        (f"train {MEASURED} --machine tpu-v3-pod --software fsdp", "no choice"),
        (f"compare train {MEASURED} --machine cs2 --tp 2", "no split"),
        (f"compare train {MEASURED} --software deepspeed", "fsdp"),
        (f"compare train {MEASURED} --machine cs2 --software fsdp", "Drop --software"),
    ],
)
def test_refusals(cli, line, words):
    cli(line).refused(words)
