"""Deadlines, held to trying every count; and what a whole run takes."""

import csv
import io
import random
from contextlib import suppress
from dataclasses import replace

import pytest

import waferfold as wf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def small(name):
    """A machine of at most 48 systems or devices, so that every count can be tried."""
    machine = wf.load_machine(name)
    if name.startswith("cs"):
        return replace(machine, max_systems=48)
    if name.startswith("dgx"):
        return replace(machine, network=(machine.network[0], replace(machine.network[1], size=6)))
    return machine


def days_by_count(model, most, **job):
    found = {}
    for count in range(1, most + 1):
        with suppress(wf.InputError):
            found[count] = wf.train(model, count=count, **job).days
    return found


MIXTURE = replace(
    wf.load_model("gpt3-1.3b"), experts=16, experts_used=2, expert_layers=24, expert_ffn=4096
)
JOBS = [
    ("gpt3-13b", "cs2", {}),
    ("gpt3-1.3b", "cs3", {"sparsity": 0.5}),
    ("gpt3-13b", "dgx-a100", {}),
    ("llama3-8b", "dgx-h100", {"software": "fsdp"}),
    ("llama3-70b", "dgx-h100", {"tp": 4}),
    (MIXTURE, "dgx-h100", {}),
    ("gpt3-1.3b", "sambanova-sn10", {}),
]


@pytest.mark.parametrize(("model", "machine", "options"), JOBS)
def test_the_count_is_the_least_that_meets_the_deadline(model, machine, options):
    rng = random.Random(machine + str(options))
    job = {"machine": small(machine), "batch": rng.randint(20, 90), "tokens": "100B", **options}
    days = days_by_count(model, 48, **job)
    for deadline in (*rng.sample(sorted(days.values()), 3), rng.uniform(1, 3) * min(days.values())):
        step = wf.train(model, days=deadline, **job)
        assert step.job.count == min(count for count, own in days.items() if own <= deadline)
        assert step.meets_deadline and step.days == days[step.job.count]
    with pytest.warns(UserWarning, match="no count meets"):
        fastest = wf.train(model, days=0.999 * min(days.values()), **job)
    assert (fastest.job.count, fastest.meets_deadline) == (min(days, key=days.get), False)


def test_a_list_of_counts_is_what_a_deadline_chooses_from():
    job = {"machine": "dgx-h100", "batch": 120, "tokens": "100B"}
    table = wf.train("gpt3-6.7b", count="8..64:8", **job)
    assert [row.job.count for row in table.rows] == [8, 16, 24, 32, 40, 48, 56, 64]
    deadline = 1.3 * table.rows[2].days
    assert wf.train("gpt3-6.7b", days=deadline, count="8..6144:8", **job).job.count == 24
    assert wf.train("gpt3-6.7b", days=deadline, **job).job.count < 24


def test_compare_sizes_each_machine_with_its_best_software(cli):
    job = "gpt3-6.7b --batch 96 --tokens 50B --days 9 --format json"
    machines = "--machine cs2 --machine dgx-a100 --machine dgx-h100:8..64:8"
    rows = cli(f"compare train {job} {machines} --price cs2=40 --price dgx-a100=1.5").json["rows"]
    alone = [
        cli(f"train {job} --machine dgx-a100 --software {name}").json["count"]
        for name in ("megatron", "fsdp")
    ]
    assert [row["count"] for row in rows[:2]] == [cli(f"train {job}").json["count"], min(alone)]
    assert rows[2]["count"] % 8 == 0 and all(row["meets_deadline"] for row in rows)
    assert [row["cost"] and row["cost"] / row["device_hours"] for row in rows] == [
        pytest.approx(40),
        pytest.approx(1.5),
        None,
    ]


def test_a_machine_on_which_no_count_runs_keeps_its_row():
    result = wf.compare("train", "llama3-405b", machines="tpu-v3-pod", batch=8, tokens="1T", days=9)
    assert result.rows[0].devices is None and "cannot run" in str(result)
    rows = wf.compare("train", "gpt3-1.3b", batch=64, tokens="1B", days=9).rows
    assert {row.machine.name for row in rows if row.step is None} >= {"anton3"}


def test_a_run_s_hours_energy_and_cost_follow_from_its_step():
    step = wf.train("gpt3-1.3b", machine="dgx-h100", count=16, batch=64, tokens="1T", price="2.5")
    hours = 1e12 / (64 * 2048) * step.step_seconds / 3600
    assert step.device_hours == pytest.approx(16 * hours)
    assert step.kilowatt_hours == pytest.approx(2 * 10.2 * hours)  # two nodes of 10.2 kW
    assert step.cost == pytest.approx(2.5 * 16 * hours)
    assert wf.train("gpt3-1.3b", batch=64, tokens="1T").cost is None


@pytest.mark.parametrize(
    "line",
    ["train gpt3-1.3b --count 2..6:2", "compare train gpt3-1.3b --machine dgx-a100 --count 2..6:2"],
)
def test_csv_has_the_figures_of_the_json(cli, line):
    line += " --batch 24 --tokens 1B --price 3 --format"
    table, rows = csv.DictReader(io.StringIO(cli(line, "csv").out)), cli(line, "json").json["rows"]
    for cells, row in zip(table, rows, strict=True):
        assert all(float(cells[key]) == row[key] for key in ("count", "days", "cost"))
        assert float(cells["tokens_per_second_low"]) == row["tokens_per_second_range"][0]
    assert len(rows) == 3


def test_a_model_s_name_stays_text_in_csv():
    model = replace(wf.load_model("gpt3-1.3b"), name="=1+1")
    assert wf.train(model, batch=8).to_csv().splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--days 3", "--tokens"),
        ("--price 3", "--tokens"),
        ("--tokens 1B --days 0", "more than 0"),
        ("--tokens 1B --days soon", "days must be a number"),
        ("--tokens 1B --price -1", "price must be a number"),
        ("--tokens 1B --days 3 --count 1..4096", "at most 192"),
        ("--count 1..8:0", "the step of"),
        ("--count 1..8:-2", "the step of"),
        ("--count 1..8:2:2", "the step of"),
        ("--count 1..1000000000:1", "from 1 to 256"),
        ("--formula --format csv", "CSV"),
    ],
)
def test_bad_input_gets_one_message(cli, more, words):
    cli(f"train gpt3-1.3b --batch 8192 {more}").refused(words)


def test_a_price_must_name_a_machine_that_is_compared(cli):
    line = "compare train gpt3-1.3b --batch 64 --tokens 1B --machine cs2"
    cli(f"{line} --price cs4=2").refused("cs4")
    cli(f"{line} --price 2 --price cs2=3").refused("one --price")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--tp 3", "32 heads"),
        ("--pp 33", "32 layers"),
        ("--pp 5 --interleave 3", "interleave must divide"),
        ("--pp 3 --seq 262144", "does not fit in memory"),
        ("--seq 262144", "Or: --software fsdp"),
    ],
)
def test_a_job_that_no_count_runs_is_refused_for_its_true_cause(cli, more, words):
    cli(f"train llama3-8b --machine dgx-a100 --batch 8 --tokens 1B --days 9 {more}").refused(words)


@pytest.mark.parametrize("count", ["1,2", "64,128"])
def test_a_verdict_on_some_counts_does_not_speak_for_all(count):
    job = {"batch": 128, "tokens": "100B", "days": 5}
    assert 2 < wf.train("gpt3-6.7b", **job).job.count < 64
    assert "given" not in str(wf.train("gpt3-6.7b", **job))
    assert "of the counts given" in str(wf.train("gpt3-6.7b", count=count, **job))
    assert "count given" in str(wf.compare("train", "gpt3-6.7b", machines=f"cs2:{count}", **job))


def test_the_picture_gives_the_deadline_and_who_misses_it():
    machines = ["cs2", "sambanova-sn10"]
    figure = wf.compare(
        "train", "gpt3-6.7b", machines=machines, batch=128, tokens="100B", days=5
    ).plot()
    assert "meet 5 days" in " ".join(figure.get_suptitle().split())
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert ["too slow" in label for label in labels] == [False, True]


def test_a_fixed_microbatch_is_sized_as_by_trying_every_count():
    job = {"machine": small("dgx-h100"), "batch": 70, "tokens": "100B", "microbatch": 16}
    days = days_by_count("gpt3-6.7b", 48, **job)
    for deadline in (0.99 * min(days.values()), *sorted(days.values())[::5]):
        met = [count for count, own in days.items() if own <= deadline]
        expected = min(met, default=min(days, key=days.get))
        assert wf.train("gpt3-6.7b", days=deadline, **job).job.count == expected
