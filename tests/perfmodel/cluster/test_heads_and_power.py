from dataclasses import replace
from pathlib import Path

import pytest

from waferfold import load_machine, load_model, train
from waferfold.perfmodel.cluster.power import power_note
from waferfold.validation.studies import cerebras_training as study

STORED = Path(__file__).parents[2] / "fixtures" / "machine-format-1-streaming.toml"


def worst_left_out(left_out):
    """The worst error of each model on the CS-2, from a fit that has none of its runs."""
    worst = {}
    for row, error in zip(study.measurements(), left_out.errors, strict=True):
        if row.machine == "cs2":
            worst[row.job.model.name] = max(abs(error), worst.get(row.job.model.name, 0))
    return worst


def test_each_decoder_of_2024_is_within_a_tenth_when_left_out():
    worst = worst_left_out(study.left_out())
    assert len(worst) == 10
    assert {name for name in worst if worst[name] > 0.10} == {"gpt-j-6b", "bert-base", "bert-large"}


def test_the_built_in_head_multiple_fits_best_and_no_padding_misses(monkeypatch):
    rows, machines = study.measurements(), study.streaming_clusters()

    def use(multiple):
        changed = {name: replace(one, head_multiple=multiple) for name, one in machines.items()}
        monkeypatch.setattr(study, "streaming_clusters", lambda: changed)

    def mean_error(multiple):
        use(multiple)
        return abs(study._errors(rows, study.fit_machines(rows))).mean()

    assert min((1, 32, 64, 128), key=mean_error) == machines["cs2"].head_multiple
    use(None)
    unpadded = worst_left_out(study.left_out.__wrapped__())
    assert unpadded["gpt3-2.7b"] == pytest.approx(0.13, abs=0.005)


def test_padding_is_reported_and_is_no_useful_work():
    model = load_model("gpt3-2.7b")
    narrow, wide = (
        train(replace(model, heads=heads, kv_heads=heads, head_dim=2560 // heads), batch=512)
        for heads in (32, 20)
    )
    assert "80 wide, and costed as 128" in str(narrow)
    assert "costed as" not in str(wide)
    assert narrow.step_seconds > wide.step_seconds
    assert narrow.share_of_peak * narrow.step_seconds == pytest.approx(
        wide.share_of_peak * wide.step_seconds
    )
    assert not narrow.projection


def test_heads_narrower_than_any_measured_make_a_projection():
    model = replace(load_model("gpt3-2.7b"), heads=80, kv_heads=80, head_dim=32)
    (reason,) = train(model, batch=512).projection
    assert "padded" in reason


def test_a_stored_machine_keeps_its_power_and_pads_nothing():
    machine = load_machine(STORED)
    assert (machine.watts, machine.head_padding(80)) == (14e3, 1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("cs2", "23 kW a system (published): the whole system, without MemoryX"),
        ("cs3", "23 kW a system (published): the whole system, without MemoryX"),
        ("dgx-a100", "(published): an eighth of a whole node"),
        ("dgx-h100", "(published): an eighth of a whole node"),
        ("graphcore-mk2", "300 W a device (published): a quarter of a whole 1U"),
        ("tpu-v3-pod", "524 W a device (assumed): a chip with its share of a host"),
        ("tpu-v3-multipod", "524 W a device (assumed): a chip with its share of a host"),
        ("sambanova-sn10", "unknown"),
    ],
)
def test_each_power_says_what_it_covers(name, words):
    assert words in power_note(load_machine(name))


def test_a_users_own_power_is_not_called_published():
    assert power_note(load_machine("cs2", watts=14e3)) == "14 kW a system (given)"
    assert "23 kW a system (published)" in str(train("gpt3-1.3b", batch=64))
