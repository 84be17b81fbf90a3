"""Expert and context parallelism, uneven stages, and collectives between nodes."""

import json
import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from waferfold import InputError, ModelShape, compare, load_machine, load_model, train
from waferfold.perfmodel.cluster.devices.memory import memory_needed
from waferfold.perfmodel.cluster.devices.network import all_to_all_seconds, allreduce
from waferfold.perfmodel.cluster.devices.parallel import fastest_split
from waferfold.perfmodel.cluster.devices.split import RECOMPUTE, FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.validation.studies import experts_training
from waferfold.validation.studies.nccl_allreduce import h100_nodes

H100 = "--machine dgx-h100"
EXPERTS = {
    **{"model_type": "qwen3_moe", "vocab_size": 32000, "hidden_size": 2048, "head_dim": 128},
    **{"intermediate_size": 4096, "moe_intermediate_size": 1024, "num_hidden_layers": 40},
    **{"num_attention_heads": 16, "num_key_value_heads": 4, "num_experts": 128},
    **{"num_experts_per_tok": 8, "max_position_embeddings": 4096, "tie_word_embeddings": False},
}
LONG = {
    **{"model_type": "llama", "vocab_size": 128000, "hidden_size": 4096, "num_hidden_layers": 36},
    **{"intermediate_size": 12288, "num_attention_heads": 32, "num_key_value_heads": 8},
    **{"max_position_embeddings": 1048576, "tie_word_embeddings": False},
}
# A layer has 400 weights of attention, 40 in its router and 4 experts of 800.
TINY = ModelShape(layers=2, hidden=10, heads=2, vocab=100, experts=4, experts_used=1)


def round_machine(*sizes, **changes):
    """Switches with links of 100 B/s, memory of 1,000 B/s, and no latency or overlap."""
    level = {"topology": "switch", "bytes_per_second": 100, "hop_seconds": 0}
    figures = dict.fromkeys(("launch_seconds", "step_seconds", "overlap"), 0)
    figures |= {"link_efficiency": 1, "outer_link_efficiency": 1, "memory_bytes_per_second": 1000}
    network = [level | {"size": size} for size in sizes]
    return load_machine("dgx-h100", network=network, **figures | changes)


def test_experts_are_shared_out_and_a_job_that_ran_fits(cli):
    Path("m.json").write_text(json.dumps(EXPERTS))
    line = f"train m.json {H100} --count 16 --batch 128 --seq 4096 --tp 1 --pp 2"
    found = cli(line, "--format", "json", "--out", "step.png").json
    assert found["split"]["ep"] == 8
    others = 20 * 2048 * (2 * 20 * 128 + 128) + 32000 * 2048  # attention, routers, embedding
    others += 20 * 2 * (2048 + 128)  # norms
    assert found["memory_parts"]["weights"] / 2 - others == approx(2_013_265_920)
    assert min(found["parts"]["expert parallelism"], found["parts"]["small multiplies"]) > 0
    assert "ep 8" in cli(line).out
    assert "ep 8" in cli(f"compare {line} --ep 8").out
    cli(line, "--ep", 1, "--software", "megatron").refused("does not fit")


def test_a_million_tokens_are_refused_with_a_count_that_holds_them(cli):
    Path("m.json").write_text(json.dumps(LONG))
    line = f"train m.json {H100} --batch 1 --seq 1048576 --count"
    cli(line, 8).refused("does not fit", "It runs on 24 devices")
    split = cli(line, 24, "--format", "json").json["split"]
    assert split["cp"] > 1
    assert split["tp"] * split["cp"] * split["pp"] == 24


def test_a_pipeline_does_not_hide_the_logits():
    job = Job(ModelShape(layers=2, hidden=64, heads=2, vocab=10**6), 2, 1, 1000)
    split = Parallelism(1, 2, 1, 1, 1, "full")
    assert memory_needed(job, load_machine("dgx-h100"), split) > 4 * 1000 * 10**6 + 18 * 64 * 10**6


def test_fsdp_takes_tensor_parallelism(cli):
    line = f"train llama3-405b {H100} --count 128 --batch 32 --software fsdp --tp 8 --format json"
    found = cli(line).json
    assert found["split"]["tp"] == 8
    assert min(found["parts"]["tensor parallelism"], found["parts"]["sharded state"]) > 0


@pytest.mark.parametrize("fixed", [{}, {"cp": 1}])
def test_stages_that_differ_by_a_layer_interleave(fixed):
    job = {"machine": "dgx-h100", "count": 4096, "batch": 512, "seq": 8192} | fixed
    model = load_model("llama3-405b")
    uneven, even = train(model, **job), train(replace(model, layers=128), **job)
    assert 0.35 < uneven.share_of_peak < 0.45
    assert uneven.split.interleave > 1
    assert uneven.step_seconds == approx(even.step_seconds, rel=0.01)


def test_experts_by_hand():
    machine = round_machine(4, expert_passes=1)
    job, split = Job(TINY, 4, 4, 5), Parallelism(1, 1, 4, 1, 1, "none", ep=2)
    parts = step_parts(job, machine, split)
    # Half of 5 tokens of 20 bytes leave, in 4 all-to-alls for each of 2 layers.
    assert parts["expert parallelism"] == approx(2 * 4 * 50 / 100)
    # Each of 2 matrices meets 5 rows of 10 and of 40, and a device has 2 experts.
    assert parts["small multiplies"] == approx(2 * 3 * 2 * (2 * 5 * 50 + 1600) / 1000)
    # 6 bytes a parameter go round: the experts' among 2 devices, and the others' among 4.
    assert parts["gradient allreduce"] == approx(6 * (3200 / 2 + 1880 * 3 / 4) / 100)


def test_context_parallelism_by_hand():
    machine, dense = round_machine(4), ModelShape(layers=2, hidden=10, heads=2, vocab=100)
    whole, shared = Parallelism(1, 1, 4, 1, 1, "none"), Parallelism(1, 1, 1, 4, 1, "none", cp=4)
    job = Job(dense, 4, 4, 8)
    parts, alone = step_parts(job, machine, shared), step_parts(job, machine, whole)
    # 3 rings a layer, in which a device receives 3/4 of 32 tokens' keys and values.
    assert parts.pop("context parallelism") == approx(2 * 3 * 24 * 40 / 100)
    assert parts == approx(alone)
    assert memory_needed(job, machine, shared) == approx(memory_needed(job, machine, whole))


@pytest.mark.parametrize(("nodes", "copies"), [(1, 1), (1, 8), (2, 2), (8, 8)])
def test_an_all_to_all_matches_tokens_routed_at_random(nodes, copies):
    targets = np.random.default_rng(1).integers(8 * nodes, size=(4000, copies))
    between = np.mean([len(set(row // 8) - {0}) for row in targets])
    within = np.mean([sum(target % 8 > 0 for target in set(row)) for row in targets])
    for rate, sent in (100, within), (1e-3, between):
        machine = round_machine(8, 8)
        outer = replace(machine.network[1], bytes_per_second=rate)
        found = all_to_all_seconds(
            replace(machine, network=(machine.network[0], outer)), 8 * nodes, 1, copies
        )
        assert found == approx(sent / rate if sent else within / 100, rel=0.03)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_equals_brute_force(seed):
    rng = random.Random(seed)
    machine = load_machine(("dgx-h100", "dgx-a100")[seed % 2])
    machine = machine.with_software(("megatron", "fsdp")[seed // 2 % 2])
    model = ModelShape(layers=7, hidden=2048, heads=4, vocab=1000, experts=4, experts_used=2)
    job = Job(model, rng.choice([8, 12, 16]), rng.randint(2, 12), rng.choice([8192, 16384]))
    cps = range(1, job.seq // 4096 + 1) if machine.has_flash_attention else [1]
    found = {}
    for tp, cp, pp, ep in product((1, 2, 4), cps, range(1, 8), (1, 2, 4)):
        dp, over = divmod(job.count, tp * cp * pp)
        if over or job.count % (pp * ep) or dp > job.batch:
            continue
        share = -(-job.batch // dp)
        for size, chunks, how in product(range(1, share + 1), range(1, 5), RECOMPUTE):
            if chunks == 1 or not (pp == 1 or -(-7 // pp) % chunks or -(-share // size) % pp):
                split = Parallelism(tp, pp, dp, size, chunks, how, cp, ep)
                seconds = sum(step_parts(job, machine, split).values())
                found[split] = memory_needed(job, machine, split), seconds
    for memory in np.quantile([needed for needed, _ in found.values()], [0.02, 0.3, 1]):
        best = fastest_split(job, replace(machine, memory_bytes=memory), FixedParallelism())
        least = min(seconds for needed, seconds in found.values() if needed <= memory)
        assert found[best][0] <= memory
        assert found[best][1] == approx(least, rel=1e-8)


def test_two_nodes_are_little_slower_than_one(cli):
    (row,) = cli("compare allreduce --bytes 16GiB --machine dgx-h100:16 --format json").json["rows"]
    assert row["seconds"] == approx(0.0685, rel=0.05)
    assert h100_nodes().passed
    inside, beyond = compare("allreduce", bytes=8, machines=["dgx-h100:32", "dgx-h100:40"]).rows
    assert (inside.is_projection, beyond.is_projection) == (False, True)


def test_an_allreduce_between_nodes_grows_with_its_size_and_is_no_faster_than_within_one():
    machine = load_machine("dgx-h100")
    for count in (16, 32, 1024):
        times = [allreduce(machine, count, 1.1**n).seconds for n in range(250)]
        assert times == sorted(times)
        assert times[-1] > allreduce(machine, 8, 1.1**249).seconds


def test_the_measured_experts_are_within_their_bounds():
    study = experts_training.experts_training()
    assert study.passed
    fitted = experts_training.fit_expert_passes(experts_training.runs()[:8])
    for name, software in product(("dgx-a100", "dgx-h100"), ("megatron", "fsdp")):
        assert load_machine(name).with_software(software).expert_passes == approx(fitted, rel=2e-3)
    refused = []
    for run, row in zip(experts_training.runs(), study.rows, strict=True):
        job = {"count": run.job.count, "batch": run.job.batch, "seq": run.job.seq}
        job |= {"machine": "dgx-h100", **vars(run.fixed)}
        own = train(run.job.model, software=run.software, **job)
        assert own.tokens_per_second == approx(row["modelled_tokens_per_second"])
        try:
            low, high = train(run.job.model, **job).tokens_per_second_range
            assert low < run.tokens_per_second < high
        except InputError as error:
            assert "--software fsdp" in str(error)
            refused.append(run.job.model.name)
    assert refused == ["kimi-k2", "llama3-70b"]  # these fit only with all their state sharded


MIXED = "train gpt3-125m --experts 8 --experts-used 2 --batch 64"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"train gpt3-125m --batch 8 {H100} --count 8 --ep 2", "no experts"),
        (f"{MIXED} {H100} --count 6 --ep 3", "8 experts"),
        (f"{MIXED} {H100} --count 8 --ep 8 --pp 2", "ep times pp"),
        (f"{MIXED} {H100} --count 8 --cp 3", "error: cp, 3, must divide the count"),
        (f"{MIXED} {H100} --count 8 --cp 8 --seq 4", "4 tokens"),
        (f"{MIXED} {H100} --count 8 --ep 0", "ep"),
        (f"{MIXED} --machine dgx-a100 --count 8 --cp 2", "FlashAttention"),
        (f"{MIXED} --machine tpu-v3-pod --count 8 --ep 2", "data parallelism only"),
        (f"{MIXED} --ep 2", "no split"),
    ],
)
def test_refusals(cli, line, words):
    cli(line).refused(words)


def test_the_range_of_a_long_sample_leaves_attention_within_the_peak():
    seq = 2**24
    step = train("llama3-8b", machine="dgx-h100", count=2048, batch=1, seq=seq)
    unmasked = 12 * 32 * 4096 * seq / 2
    assert step.tokens_per_second_range.high * unmasked <= 2048 * step.peak_flops
