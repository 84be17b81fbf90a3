import pytest

import waferfold
from waferfold.validation.studies import wse3_library


@pytest.fixture(scope="module")
def validation():
    return waferfold.validate()


def test_wse2_is_within_one_percent_of_every_row(validation):
    rows = validation.studies["wse2-reduce"].rows
    assert len(rows) == 38
    for row in rows:
        assert row["modelled_cycles"] == pytest.approx(row["measured_cycles"], rel=0.01)
        assert row["simulated_cycles"] == pytest.approx(row["modelled_cycles"], rel=0.04)


def test_wse3_is_within_ten_percent_of_the_slopes(validation):
    rows = validation.studies["wse3-library"].rows
    assert len(rows) == 6
    for row in rows:
        slope = {"broadcast": 2, "reduce": 9.5}[row["collective"]]
        assert row["measured_slope"] == pytest.approx(slope, abs=0.05)
        assert row["modelled_slope"] == pytest.approx(slope, rel=0.1)
        assert row["simulated_slope"] == pytest.approx(row["modelled_slope"])


def test_each_series_is_left_out_in_turn(validation):
    held = [one for one in validation.studies["wse2-reduce"].errors if one.kind == "held-out"]
    assert [one.rows for one in held] == [14, 10, 14]
    assert len({one.note for one in held}) > 1


def test_the_report_gives_credit_and_caveats(validation):
    text = " ".join(str(validation).split())
    for words in ("bound holds", "Luczynski", "not on a wafer", "chosen from these slopes"):
        assert words in text


def test_a_failed_bound_exits_1_after_the_report(cli, monkeypatch):
    assert cli("validate wse3-library --format json").json["passed"]
    monkeypatch.setattr(wse3_library, "load_wafer", lambda _: waferfold.load_machine("wse2"))
    run = cli("validate wse3-library")
    assert run.status == 1
    assert "PAST the bound of 10%" in run.out
    assert "wse3-library" in run.err


def test_an_unknown_study(cli):
    cli("validate wse2-reduc").refused("'wse2-reduce'")
