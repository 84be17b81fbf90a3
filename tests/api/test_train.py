import random
from dataclasses import replace

import pytest
import sympy
from conftest import FIXTURES

import waferfold
from waferfold import load_machine, train
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.streaming.swarmx import swarmx_seconds
from waferfold.validation.studies import cerebras_training as streaming_study

# A layer has 1,200 weights, and the vocabulary projection 1,000.
TINY = ModelShape(layers=2, hidden=10, heads=1, vocab=100)
GPT = waferfold.load_model("gpt3-1.3b")


def round_machine(**changes):
    """1,000 FLOP/s, and all else free."""
    free = ("layer", "token", "logit", "swarmx_hop", "swarmx_node")
    fast = ("link_bytes", "memoryx_bytes", "updates", "input_tokens")
    figures = {f"{key}_seconds": 0 for key in free} | {f"{key}_per_second": 1e20 for key in fast}
    figures |= {"peak_flops": 2000, "efficiency": 0.5, "head_multiple": 1}
    return load_machine("cs2", **figures | changes)


def random_training(seed):
    rng = random.Random(seed)
    heads, count = rng.choice([4, 16, 64]), rng.choice([1, 2, 5, 16, 192])
    model = ModelShape(
        layers=rng.choice([1, 2, 7, 40]),
        hidden=64 * heads,
        heads=heads,
        kv_heads=rng.choice([1, heads]),
        vocab=rng.choice([100, 250_000]),
        gated=rng.random() < 0.5,
        vocab_projection=rng.random() < 0.7,
        **rng.choice([{}, {"experts": 8, "experts_used": 2}]),
    )
    machine = load_machine(
        "cs2",
        link_bytes_per_second=10 ** rng.uniform(9, 12),
        updates_per_second=10 ** rng.uniform(8, 12),
        layer_seconds=10 ** rng.uniform(-5, -2),
        gradient_bytes=rng.choice([1, 4]),
        head_multiple=[1, 48, 64, 128][seed % 4],
        swarmx_hop_seconds=10 ** rng.uniform(-7, -3),
    )
    sizes = {"batch": rng.randint(count, 20 * count), "seq": rng.choice([128, 2048, 8192])}
    sparsity = rng.choice([0, 0.3, 0.75, 0.97])
    return train(model, machine=machine, count=count, sparsity=sparsity, **sizes)


def test_the_formula_and_the_timeline_agree_at_every_bottleneck():
    results = [random_training(seed) for seed in range(300)]
    for result in results:
        assert result.timeline.seconds == pytest.approx(result.step_seconds, rel=1e-9)
        assert result.step_seconds >= max(result.parts.values())
    assert {r.bottleneck for r in results} == set(results[0].parts)


def test_the_printed_formula_gives_the_step(cli):
    found = cli("train gpt3-6.7b --count 16 --batch 64 --sparsity 0.6 --formula --format json").json
    values = found["formula"]["values"]
    expression = sympy.parse_expr(
        found["formula"]["expression"], {name: sympy.Float(value) for name, value in values.items()}
    )
    assert float(expression) == pytest.approx(found["step_seconds"], rel=1e-9)


@pytest.mark.parametrize(
    ("changes", "sparsity", "seconds", "bottleneck"),
    [
        # 10 tokens on the busier system, each 6 * (2 * 1200 + 1000) + 12 * 2 * 5 * 10 FLOP.
        ({}, 0, 216, "compute"),
        ({}, 0.5, 144, "compute"),
        ({}, 0.99, 86.4, "compute"),  # the multiplies gain no more than 10 times
        ({"head_multiple": 5}, 0, 216, "compute"),
        ({"head_multiple": 8}, 0, 216 + 7.2, "compute"),  # attention pays for a head of 16
        ({"token_seconds": 1, "logit_seconds": 0.1}, 0, 216 + 10 + 100, "compute"),
        ({"input_tokens_per_second": 0.1}, 0, 216, "compute"),  # the feed runs beside the step
        ({"input_tokens_per_second": 0.01}, 0, 1000, "feed"),
        ({"layer_seconds": 500}, 0, 1216, "layer overhead"),
        # 2 bytes a weight forward; backward, 4 out hide the 2 in.
        ({"link_bytes_per_second": 1}, 0, 6 * 3400, "streaming"),
        ({"memoryx_bytes_per_second": 1}, 0.75, 8 * 600 + 6 * 1000, "streaming"),
        # The first gradient comes after 72 s forward and 40 s back through the head.
        ({"updates_per_second": 1}, 0, 112 + 3400, "update"),
    ],
)
def test_worked_examples(changes, sparsity, seconds, bottleneck):
    machine = round_machine(**changes)
    result = train(TINY, machine=machine, count=2, batch=3, seq=5, sparsity=sparsity)
    assert (result.step_seconds, result.bottleneck) == (pytest.approx(seconds), bottleneck)


def test_the_figures_that_follow_from_the_step():
    result = train(TINY, machine=round_machine(), count=2, batch=3, seq=5, tokens=6000)
    assert result.samples_per_second == pytest.approx(3 / 216)
    assert result.scaling_efficiency == pytest.approx(3 / 4)
    assert result.share_of_peak == pytest.approx(0.5 * 3 / 4)
    assert result.days == pytest.approx(1)
    assert result.memoryx_bytes == 20 * 3400


@pytest.mark.parametrize(("systems", "hops"), [(1, 1), (4, 2), (5, 3), (192, 5)])
def test_swarmx_adds_a_level_for_each_factor_of_four(systems, hops):
    machine = round_machine(swarmx_hop_seconds=1, swarmx_node_seconds=10)
    assert swarmx_seconds(machine, systems, 0, reduces=True) == 11 * hops
    assert swarmx_seconds(machine, systems, 0, reduces=False) == hops + 10


@pytest.mark.parametrize(
    ("model", "count", "seq"),
    [
        ("gpt3-111m", 1, 2048),
        ("gpt3-6.7b", 16, 2048),
        ("gpt3-175b", 3, 512),
        ("gpt3-13b", 4, 10**5),
    ],
)
def test_the_smallest_compute_bound_batch_is_the_smallest(model, count, seq):
    results = (train(model, count=count, batch=batch, seq=seq) for batch in range(count, 1000))
    first = next(result for result in results if result.bottleneck == "compute")
    assert train(model, count=count, batch=999, seq=seq).smallest_compute_bound_batch == (
        first.job.batch
    )


def test_the_optimal_tree_reduces_sooner_than_the_chain():
    chain, optimal = train("gpt3-1.3b", batch=64).collectives
    # Rows plus columns: 8 * hidden in attention, and 10 in the feed-forward layer. A row of PEs
    # holds 131,072 / 994 tokens.
    assert (chain.reduces, chain.reduce_words) == (18 * 2048, 132)
    assert chain.pipelined_seconds == pytest.approx(18 * 2048 * 132 / 850e6)
    assert chain.pipelined_seconds < optimal.reduce_seconds < chain.reduce_seconds


def test_the_built_in_constants_are_the_fit():
    machines = streaming_study.fit_machines(streaming_study.measurements())
    assert list(machines) == ["cs2", "cs3"]
    for name, fitted in machines.items():
        for key in streaming_study.CS2_CONSTANTS:
            assert getattr(load_machine(name), key) / getattr(fitted, key) == pytest.approx(1, 0.01)


def test_the_measured_runs_are_within_their_bounds():
    study = streaming_study.cerebras_training()
    gpt3, everything, gpt3_left_out, _, left_out = study.errors
    assert (gpt3.rows, everything.rows) == (19, 42)
    assert gpt3.mean <= 0.05
    assert everything.median <= 0.07
    assert everything.worst <= 0.60
    assert gpt3_left_out.worst <= 0.10
    assert left_out.mean > everything.mean


def test_each_of_the_vendors_claims_both_holds_and_fails():
    rows = waferfold.validate("cerebras-claims").studies["cerebras-claims"].rows
    for words in ("120 trillion", "192 systems", "10 times"):
        assert {True, False} <= {row["holds"] for row in rows if words in row["claim"]}
    assert rows[0]["modelled"] == pytest.approx(2.4e15, rel=0.002)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gpt3-13b", ["--batch"]),
        ("gpt3-13b --batch 8 --count 16", ["at least 16"]),
        ("gpt3-13b --batch 999 --count 193", ["at most 192"]),
        ("gpt3-13b --batch 9999 --count 2049 --machine cs3", ["at most 2,048"]),
        ("gpt3-175b --batch 8 --layers 2000 --hidden 96000", ["4.42 PB", "2.4 PB"]),
        ("gpt3-175b --batch 8 --hidden 192000", ["192,000", "100,000"]),
        ("gpt3-13b --batch 8 --sparsity 75", ["0.75"]),
        ("gpt3-13b --batch 8 --tp 2", ["no split"]),
        ("gpt3-13b --batch 8 --machine wse2", ["cs2"]),
        ("gpt3-13b --batch 8 --count 1,2 --timeline", ["one count"]),
        ("gpt3-13b --batch 8 --out plot.txt", [".png"]),
    ],
)
def test_a_refusal_says_what_is_needed(cli, line, words):
    cli(f"train {line}").refused(*words)


def test_plan_takes_a_clusters_wafer(cli):
    line = "plan reduce --grid 16 --length 8 --machine"
    on_cluster, on_wafer = cli(line, "cs2"), cli(line, "wse2")
    assert (on_cluster.status, on_cluster.out) == (
        0,
        on_wafer.out.replace("8 --out", "8 --machine cs2 --out"),
    )


def test_json(cli):
    found = cli("train gpt3-111m --batch 64 --tokens 2B --timeline --format json").json
    assert set(found) >= {
        *("step_seconds", "samples_per_second", "tokens_per_second", "share_of_peak", "days"),
        *("scaling_efficiency", "bottleneck", "smallest_compute_bound_batch", "memoryx_bytes"),
        *("parameters", "projection", "parts", "collectives"),
    }
    assert found["timeline"]["seconds"] == pytest.approx(found["step_seconds"])


def test_a_list_of_counts_gives_a_row_each(cli):
    rows = cli("train gpt3-1.3b --batch 64 --count 1,2,16 --format json").json["rows"]
    assert [row["count"] for row in rows] == [1, 2, 16]
    assert [bool(row["projection"]) for row in rows] == [False, False, True]
    assert rows[2]["step_seconds"] == train("gpt3-1.3b", batch=64, count=16).step_seconds


@pytest.mark.parametrize(("count", "words"), [("1,4", "tokens/s"), ("4", "gradients out")])
def test_out_writes_the_plot(cli, tmp_path, count, words):
    assert cli(f"train gpt3-111m --batch 64 --count {count} --out plot.svg").status == 0
    assert words in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_the_scaling_plot_sorts_counts_and_sets_projections_apart():
    figure = train(replace(GPT, name=r"$\oops$"), count=[8, 1, 2], batch=64).plot()
    figure.draw_without_rendering()  # fails if the name is read as mathematics
    counts = {line.get_label(): list(line.get_xdata()) for line in figure.axes[0].lines}
    assert (counts["modelled"], counts["modelled; a projection"]) == ([1, 2], [8])


def test_a_range_of_counts_doubles():
    rows = waferfold.train("gpt3-1.3b", count="3..20", batch=64).rows
    assert [row.job.count for row in rows] == [3, 6, 12, 20]


@pytest.mark.parametrize("machine", ["cs2", "dgx-h100"])
def test_a_recurrence_s_multiplies_take_time(machine):
    """Nearly all the FLOPs go into the recurrences, so were they free, it would beat the peak."""
    model = waferfold.load_model(next(FIXTURES.rglob("*qwen3_next.json")))
    heavy = replace(model, mixing=replace(model.mixing, state_products=10**15))
    found = train(heavy, machine=machine, batch=1, seq=8)
    assert found.bottleneck == "compute" and found.share_of_peak < 1
    if machine == "cs2":
        assert found.timeline.seconds == pytest.approx(found.step_seconds)
