"""Allreduce and training on clusters of GPUs, TPUs and other chips."""

import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from pytest import approx

import waferfold
from waferfold import CostModel, symbols
from waferfold.perfmodel.cluster.devices.bound import bound_parts
from waferfold.perfmodel.cluster.devices.memory import memory_needed
from waferfold.perfmodel.cluster.devices.network import (
    allreduce,
    allreduce_options,
    message_seconds,
    spans,
)
from waferfold.perfmodel.cluster.devices.parallel import best_split
from waferfold.perfmodel.cluster.devices.split import RECOMPUTE, FixedParallelism, Parallelism
from waferfold.perfmodel.cluster.devices.step import step_parts
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, Level
from waferfold.validation.studies import nccl_allreduce as nccl
from waferfold.validation.studies import selene_training, tpu_training
from waferfold.validation.studies.cluster_studies import cluster, fit_training

RATE, HOP, STEP, LAUNCH, SIZE = 1e9, 1e-6, 3e-6, 7e-6, 1e6
SMALL = ModelShape(layers=12, hidden=1024, heads=8, vocab=1000)
DGX = "train gpt3-6.7b --machine dgx-a100 --batch 1024"


def network(*levels, **figures):
    built = tuple(
        Level(topology=topology, size=size, bytes_per_second=rate, hop_seconds=HOP)
        for topology, size, rate in levels
    )
    return DeviceCluster(
        name="test", network=built, step_seconds=STEP, launch_seconds=LAUNCH, **figures
    )


def times(machine):
    options = allreduce_options(machine, machine.devices, SIZE)
    return {option.algorithm: option.seconds - LAUNCH for option in options}


def seconds(job, machine, split):
    return sum(step_parts(job, machine, split).values())


@pytest.mark.parametrize(
    ("topology", "algorithm", "steps", "hops", "sizes"),
    [
        ("switch", "ring", 14, 14, 2 * 7 / 8),
        ("torus", "ring", 14, 14, 7 / 8),
        ("mesh", "ring", 14, 25, 2 * 7 / 8),
        ("switch", "tree", 6, 6, 2),
        ("mesh", "tree", 6, 8, 4),
    ],
)
def test_one_level_of_eight(topology, algorithm, steps, hops, sizes):
    expected = steps * STEP + hops * HOP + sizes * SIZE / RATE
    assert times(network((topology, 8, RATE)))[algorithm] == approx(expected)


@pytest.mark.parametrize("size", [0, 8, SIZE])
def test_a_ring_costs_the_wafer_s_five_term_expression(size):
    load = 2 * 7 / 8 * size / RATE
    terms = {"D": 14, "L": 14, "E": 8 * load, "C": load, "N": 8, "l": HOP, "T_R": (STEP - 1) / 2}
    expected = CostModel().five_term.subs({getattr(symbols, k): v for k, v in terms.items()})
    found = allreduce_options(network(("switch", 8, RATE)), 8, size)
    ring = next(option for option in found if option.algorithm == "ring")
    assert ring.seconds - LAUNCH == approx(float(expected))


def test_an_inner_ring_leaves_the_outer_tier_a_share():
    found = times(network(("switch", 4, 10 * RATE), ("switch", 2, RATE)))
    alpha, inner, outer = STEP + HOP, SIZE / (10 * RATE), SIZE / RATE
    assert found["tier by tier: ring, ring"] == approx(8 * alpha + 1.5 * inner + outer / 4)
    assert found["tier by tier: tree, ring"] == approx(6 * alpha + 2 * inner + outer)
    assert found["ring"] == approx(14 * alpha + 1.75 * outer / 4)


def test_a_torus_goes_dimension_by_dimension():
    found = times(network(*[("torus", 4, RATE)] * 3))["dimension by dimension: ring, ring, ring"]
    assert found == approx(18 * (STEP + HOP) + 63 / 64 * SIZE / RATE)


@pytest.mark.parametrize("name", ["dgx-a100", "tpu-v3-pod", "anton3"])
def test_trees_win_short_messages_and_rings_long(name):
    machine = cluster(name)
    assert "ring" not in allreduce(machine, machine.devices, 4).algorithm
    assert "tree" not in allreduce(machine, machine.devices, 2**36).algorithm
    assert allreduce(machine, 1, 2**36).seconds == 0


@pytest.mark.parametrize(
    ("name", "members", "stride", "expected"),
    [
        ("dgx-a100", 12, 1, [("switch", 8), ("switch", 2)]),
        ("dgx-a100", 32, 2, [("switch", 4), ("switch", 8)]),
        ("dgx-a100", 6, 64, [("switch", 6)]),
        ("tpu-v3-pod", 16, 1, [("mesh", 4), ("mesh", 4)]),
        ("tpu-v3-pod", 23, 1, [("mesh", 5), ("mesh", 5)]),
        ("tpu-v3-pod", 512, 1, [("torus", 32), ("mesh", 16)]),
        ("tpu-v3-multipod", 4096, 1, [("mesh", 32), ("mesh", 128)]),
        ("anton3", 512, 1, [("torus", 8)] * 3),
    ],
)
def test_spans(name, members, stride, expected):
    assert [(s.topology, s.members) for s in spans(cluster(name), members, stride)] == expected


def test_a_pipeline_is_paced_by_its_slowest_link():
    machine = network(("switch", 8, 10 * RATE), ("switch", 4, RATE))
    fixed = LAUNCH + STEP + HOP
    assert message_seconds(machine, 4, SIZE, 2) == approx(fixed + SIZE / RATE / 10)
    assert message_seconds(machine, 5, SIZE, 2) == approx(fixed + SIZE / RATE)


@pytest.mark.parametrize(
    ("count", "batch", "memory"), [(8, 32, 8e10), (6, 37, 8e10), (12, 24, 5e8), (1, 29, 4e9)]
)
def test_the_search_equals_brute_force(count, batch, memory):
    job, machine = Job(SMALL, count, batch, 512), replace(cluster("dgx-a100"), memory_bytes=memory)
    found = []
    for tp, pp, size, chunks, how in product(
        (1, 2, 4, 8), range(1, 13), range(1, batch + 1), range(1, 13), RECOMPUTE
    ):
        if count % (tp * pp):
            continue
        split = Parallelism(tp, pp, count // (tp * pp), size, chunks, how)
        rounds = -(-batch // (split.dp * size))
        if chunks > 1 and (pp == 1 or -(-12 // pp) % chunks or rounds % pp):
            continue
        if memory_needed(job, machine, split) <= memory:
            found.append(seconds(job, machine, split))
    best = best_split(job, machine, FixedParallelism())
    assert seconds(job, machine, best) == approx(min(found), rel=1e-9)
    assert memory_needed(job, machine, best) <= memory


@pytest.mark.parametrize(("recompute", "chunks"), list(product(RECOMPUTE, (1, 3))))
def test_activations_follow_korthikanti(recompute, chunks):
    """Table 2 of arXiv:2205.05198, and the first stage's share from its section 4.2.3."""
    s, h, a, t, p, layers = 2048, 12288, 96, 8, 8, 96
    job = Job(ModelShape(layers=layers, hidden=h, heads=a, vocab=51200), 64, 128, s)
    scores = 5 * a * s / (h * t)
    kept = {"none": 10 + 24 / t + scores, "selective": 34 / t, "full": 2}[recompute]
    redone = {"none": 0, "selective": scores, "full": 8 + 24 / t + scores}[recompute]
    held = layers * (1 + (p - 1) / (p * chunks) if chunks > 1 else 1)
    state = 16 * (12 * h * h * layers / p + 51200 * h) / t
    needed = memory_needed(job, cluster("dgx-a100"), Parallelism(t, p, 1, 1, chunks, recompute))
    assert needed == approx(state + s * h * (kept * held + redone))


def test_compute_and_the_bubble_follow_narayanan():
    machine = network(("switch", 8, RATE), training="3d", peak_flops=1e12, memory_bytes=1e12)
    job = Job(replace(SMALL, vocab_projection=False), 8, 16, 512)
    parts = step_parts(job, machine, Parallelism(2, 4, 1, 1, 3, "full"))
    flops = 96 * 16 * 512 * 12 * 1024**2 * (1 + 512 / (6 * 1024))
    assert parts["compute"] == approx(flops / 8e12)
    bubble = parts.pop("pipeline bubble")
    assert bubble / sum(parts.values()) == approx((4 - 1) / (3 * 16))


def test_a_bound_is_never_above_the_full_model():
    rng = random.Random(6)
    for _ in range(40):
        machine = replace(cluster(rng.choice(["tpu-v3-pod", "dgx-a100"])), training="data")
        machine = replace(machine, efficiency=rng.choice([0.5, 1.0]), dram_bytes_per_second=1e9)
        model = replace(SMALL, layers=rng.randint(1, 24), kv_heads=rng.choice([1, 8]))
        count = rng.randint(1, 1024)
        job = Job(model, count, count * rng.randint(1, 9), rng.choice([8, 2048]))
        full = seconds(job, machine, best_split(job, machine, FixedParallelism()))
        assert 0 < max(bound_parts(job, machine).values()) <= full * (1 + 1e-12)


def test_a_bound_by_hand_and_labelled(cli):
    line = "train gpt3-6.7b --machine sambanova-sn10 --count 2 --batch 8 --seq 16"
    found = cli(line, "--format", "json").json
    held = found["parameters"] * (2 + 14 / 2)
    assert found["step_seconds"] == approx(2 * (held - 320e6) / 100e9)
    assert (found["basis"], found["bottleneck"]) == ("bound", "DRAM streaming")
    assert "a lower bound" in cli(line).out


def test_the_fits_find_the_constants_in_the_files():
    dgx, gpu = cluster("dgx-a100"), selene_training.GPU_CONSTANTS
    tpu = fit_training("tpu-v3-pod", ["efficiency"], tpu_training.tpu_steps()[:1])
    for machine, fitted, keys in [
        (
            dgx,
            nccl.fit_network("dgx-a100", nccl.timed_allreduces("dgx-a100")),
            nccl.LATENCIES + nccl.RATES["dgx-a100"],
        ),
        (dgx, fit_training("dgx-a100", gpu, selene_training.selene_steps()), gpu),
        (cluster("tpu-v3-pod"), tpu, ["efficiency"]),
        (cluster("tpu-v3-multipod"), tpu, ["efficiency"]),
    ]:
        for key in keys:
            assert getattr(machine, key) == approx(getattr(fitted, key), rel=2e-3), key
            assert machine.sources[key].basis == "fitted"


def test_the_studies_keep_their_bounds():
    rows = nccl.a100_allreduce().rows
    errors = sorted(abs(row["error"]) for row in rows)
    assert errors[len(errors) // 2] <= 0.20
    assert max(abs(r["error"]) for r in rows if r["gpus"] == 8 and r["bytes"] >= 2**27) <= 0.10
    selene = selene_training.selene_training()
    errors = [abs(row["error"]) for row in selene.rows]
    assert selene.passed
    assert max(errors) <= 0.15
    assert sum(errors) / len(errors) <= 0.05
    assert sum(errors[-8:]) / 8 < 0.0365
    assert [row["count"] for row in tpu_training.tpu_training().rows] == [16, 4096, 4096]


@pytest.mark.slow
def test_every_selene_run_is_accepted_and_fits(cli):
    rows = selene_training.selene_steps()
    assert rows
    for row in rows:
        job, given = row.job, dict(vars(row.split))
        del given["dp"]
        given |= {key: getattr(job.model, key) for key in ("layers", "hidden", "heads", "vocab")}
        given |= {"count": job.count, "batch": job.batch, "seq": job.seq}
        line = " ".join(f"--{key} {value}" for key, value in given.items())
        found = cli(f"train --machine dgx-a100 --format json {line}").json
        assert found["split"] == vars(row.split)
        assert found["memory_bytes"] <= 80e9
        studied = seconds(job, cluster("dgx-a100"), row.split)
        assert found["step_seconds"] == approx(studied, rel=1e-3)


def test_a_list_leaves_out_counts_that_cannot_hold_the_model(cli):
    run = cli(f"{DGX} --count 1,8,64 --format json")
    assert [row["count"] for row in run.json["rows"]] == [8, 64]
    assert "does not fit in memory on 1 x" in run.err


def test_a_longer_sample_than_was_measured_is_a_projection(cli):
    line = "compare train gpt3-1.3b --machine dgx-a100:8 --batch 8 --software megatron --seq"
    inside, outside = cli(line, 2048).out, cli(line, 4096).out
    assert ("validated" in inside, "project" in inside) == (True, False)
    assert ("validated" in outside, "project" in outside) == (False, True)


def test_changed_hardware_is_a_projection():
    def reasons(**figures):
        machine = waferfold.load_machine("dgx-a100", **figures)
        return waferfold.train("gpt3-1.3b", machine=machine, count=8, batch=8).projection

    assert reasons() == ()
    assert "peak_flops" in reasons(peak_flops=1e15)[0]


def test_an_own_machine_and_a_plot(cli):
    Path("mine.toml").write_text(
        'kind = "cluster"\ntraining = "data"\npeak_flops = 1e14\nmemory_bytes = 8e10\n'
        'network = [{topology = "torus", size = 4, bytes_per_second = 1e9, hop_seconds = 0}]\n'
    )
    line = "train gpt3-125m --machine mine.toml --count 4 --batch 8 --format json --out step.png"
    found = cli(line).json
    assert found["parts"]["gradient allreduce"] == approx(2 * found["parameters"] * 0.75 / 1e9)
    assert found["projection"] == ["no run on this machine was measured"]
    assert Path("step.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train gpt3-6.7b --machine anton3", "does not train"),
        ("train gpt3-2.7b --machine tpu-v3-pod --count 64,1024 --batch 1024", "the whole model"),
        ("train gpt3-125m --machine tpu-v3-pod --count 16 --batch 8", "batch of at least 16"),
        ("train gpt3-125m --machine tpu-v3-pod --count 4 --batch 8 --tp 2", "data parallelism"),
        ("train gpt3-125m --machine graphcore-mk2 --batch 8 --pp 1", "only a bound"),
        ("train gpt3-175b --machine sambanova-sn10 --batch 8", "does not fit"),
        (DGX, "does not fit"),
        (f"{DGX} --count 4000", "3,072 devices"),
        (f"{DGX} --count 8 --pp 3", "must divide the count"),
        (f"{DGX} --count 6 --tp 3", "32 heads"),
        (f"{DGX} --count 8 --pp 1 --interleave 2", "needs a pipeline"),
        (f"{DGX} --count 24 --pp 3 --interleave 2", "32 layers"),
        (f"{DGX} --count 8 --microbatch 2048", "at most the batch"),
        (f"{DGX} --count 8 --recompute some", "selective"),
    ],
)
def test_refusals(cli, line, words):
    cli(line).refused(words)
