import inspect

import pytest
import typer

import waferfold
from waferfold import InputError, compare, load_machine
from waferfold.cli.main import app
from waferfold.paper_figures import machines_training
from waferfold.perfmodel.cluster.evidence import allreduce_evidence, training_evidence
from waferfold.support.units import byte_size

JOB = "compare train gpt3-1.3b --batch 512 --seq 2048"
TIMED_WSE2 = load_machine("wse2", launch_cycles=72, sources={"launch_cycles": {"basis": "fitted"}})


@pytest.mark.parametrize(
    ("text", "size"),
    [("1mib", 2**20), ("1.5 KiB", 1536), ("1.1KB", 1100), ("1E6", 10**6), ("8B", 8), (1e3, 1000)],
)
def test_sizes(text, size):
    assert byte_size(text) == size


@pytest.mark.parametrize("text", ["", "0", "-1", "1iB", "1e999", "2PiB", "nan", True, None])
def test_bad_sizes(text):
    with pytest.raises(InputError, match="such as 1MiB"):
        byte_size(text)


def test_a_range_keeps_both_ends():
    rows = waferfold.compare("allreduce", bytes="1KiB..20KiB,1024", machines="anton3").rows
    assert [row.bytes for row in rows] == [1024, 4096, 16384, 20480]


def test_every_built_in_machine_says_what_it_rests_on(cli):
    rows = cli("compare allreduce --bytes 1MiB --count 16 --format json").json["rows"]
    assert {row["machine"]: row["evidence"] for row in rows} == {
        **dict.fromkeys(["dgx-a100", "dgx-h100"], "validated"),
        **dict.fromkeys(["anton3", "tpu-v3-pod"], "published"),
        **dict.fromkeys(["wse1", "wse2", "wse3", "cs2", "cs3", "tpu-v3-multipod"], "assumed"),
        **dict.fromkeys(["wse3-hardware", "graphcore-mk2", "sambanova-sn10"], "assumed"),
    }
    notes = {row["machine"]: row["note"] for row in rows}
    assert "2 to 16" in notes["dgx-a100"]
    assert "launch" in notes["anton3"]
    assert "26 rounds" in notes["wse2"]
    assert notes["wse2"].endswith("; assumed: launch_cycles")  # it is priced, and not measured
    refused = [row["note"] for row in rows if row["seconds"] is None]
    assert refused == ["sambanova-sn10 has 8 devices, not 16."]


def test_machines_run_at_full_size():
    rows = compare("allreduce", bytes=4, machines=["wse2", "cs2", "dgx-a100"]).rows
    assert [row.participants for row in rows] == [745_500, 192, 3072]


def test_a_wafer_agrees_with_the_planner_round_by_round():
    def planned(words):
        return waferfold.plan("allreduce", "4x4", words).seconds

    small, large = compare("allreduce", bytes=[62, "97KiB"], machines=[("wse2", 16)]).rows
    assert (small.rounds, small.seconds) == (1, pytest.approx(planned(16)))
    assert (large.rounds, large.seconds) == (3, pytest.approx(2 * planned(12288) + planned(256)))


def test_swarmx_carries_the_bytes_up_and_down():
    (row,) = compare("allreduce", bytes="150GB", machines="cs2:16").rows
    assert row.seconds == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize(
    ("weigh", "name", "change"),
    [
        (allreduce_evidence, TIMED_WSE2, {"hop_cycles": 2}),
        (allreduce_evidence, "dgx-a100", {"launch_seconds": 0.0}),
        (allreduce_evidence, "anton3", {"measured_allreduce_devices": 512}),
        (training_evidence, "dgx-a100", {"activation_passes": 0.0}),
        (training_evidence, "cs2", {"updates_per_second": 1e9}),
    ],
)
def test_a_changed_figure_is_never_validated(weigh, name, change):
    found = weigh(load_machine(name, **change))
    assert weigh(load_machine(name)).grade != "assumed"
    assert found.grade == "assumed"
    assert next(iter(change)) in found.note


def test_training_side_by_side(cli):
    rows = cli(f"{JOB} --machine cs2:16 --machine dgx-a100:512 --format json").json["rows"]
    for row, name, count, watts in zip(
        rows, ("cs2", "dgx-a100"), (16, 512), (368e3, 416e3), strict=True
    ):
        job = {"count": count, "batch": 512, "seq": 2048, "software": row["software"]}
        step = waferfold.train("gpt3-1.3b", machine=name, **job)
        assert (row["seconds"], row["watts"]) == (step.step_seconds, watts)
        assert row["joules"] == pytest.approx(watts * step.step_seconds)


def test_bounds_unknown_power_and_machines_that_cannot_train(cli):
    text = cli(f"{JOB} --tokens 300B").out
    line = next(line for line in text.splitlines() if "sambanova" in line)
    assert line.split()[1:3] == ["8", ">="]
    assert "unknown" in line
    assert "anton3 does not train" in text


@pytest.mark.parametrize(
    "line",
    [
        "compare allreduce --bytes 1KiB..1MiB --machine anton3 --machine cs2",
        "compare allreduce --bytes 1KiB --machine anton3",
        f"{JOB} --machine cs2 --machine anton3",
    ],
)
def test_plots(cli, tmp_path, line):
    assert cli(f"{line} --out plot.svg").status == 0
    assert "time (modelled)" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("compare allreduce --bytes 1GiB..1KiB", "backwards"),
        ("compare allreduce --bytes 1 --machine cs2:many", "whole number"),
        ("compare allreduce --bytes 1 --machine wse2-ideal", "count"),
        ("compare allreduce --bytes 1 --machine dgx-a10:8", "dgx-a100"),
        ("compare allreduce --bytes 1 --machine cs2:999 --out x.png", "no machine"),
        (f"{JOB} --machine wse2", "cs2"),
    ],
)
def test_bad_input(cli, line, word):
    cli(line).refused(word)


def test_train_and_compare_train_take_the_same_options():
    commands = typer.main.get_command(app).commands
    one, other = commands["train"], commands["compare"].commands["train"]
    assert [option.opts for option in one.params] == [option.opts for option in other.params]
    arguments = set(inspect.signature(waferfold.train).parameters) - {"machine"}
    assert arguments < set(inspect.signature(compare).parameters)


def test_each_option_goes_to_the_machines_that_can_use_it(cli):
    shape = "--layers 4 --hidden 512 --heads 8 --head-dim 32 --gated --batch 64 --seq 512"
    given = {"cs2": "--sparsity 0.5", "dgx-h100": "--tp 2 --recompute full --software megatron"}
    machines = "--machine cs2 --machine dgx-h100 --count 2,8"
    line = f"compare train {shape} {machines} {' '.join(given.values())} --timeline"
    found = cli(line, "--format", "json").json
    assert len(found["rows"]) == 4
    for row in found["rows"]:
        alone = f"train {shape} {given[row['machine']]} --machine {row['machine']} --format json"
        assert row["seconds"] == cli(alone, "--count", row["devices"]).json["step_seconds"]
    ends = [row["seconds"] for row in found["timeline"]["rows"]]
    assert ends == pytest.approx([row["seconds"] for row in found["rows"][:2]])
    assert "50% sparse on wafers" in cli(line).out
    cli(f"{JOB} --machine dgx-h100 --formula").refused("weight-streaming")


def test_the_figure_gives_each_machine_what_its_power_allows():
    rows = {row["machine"]: row for row in machines_training.data()}
    assert (rows["cs2"]["devices"], rows["cs3"]["devices"]) == (10, 10)
    assert max(row["watts"] for row in rows.values()) <= 250e3
