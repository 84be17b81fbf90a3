import itertools
from pathlib import Path

import numpy as np
import pytest

import waferfold
from waferfold.support.arrays import rms
from waferfold.support.tables import table_text
from waferfold.validation.calibration import planes
from waferfold.validation.calibration.timings import (
    modelled_cycles,
    printed_cycles,
    relative_errors,
)
from waferfold.validation.calibration.wafers import CONSTANTS
from waferfold.validation.studies.study import DATA
from waferfold.validation.studies.wafer_studies import studied_wafer

REDUCE_TIMINGS = DATA / "reduce-timings.csv"
HEADER = "algorithm,grid,length,group_size,cycles\n"
MIXED = list(itertools.product(["chain", "tree", "two-phase"], [16, 50, "6x5"], [1, 200]))


def constants(machine):
    return tuple(getattr(machine, key) for key in CONSTANTS)


def timed(tmp_path, values, runs, noise=0.0):
    machine = waferfold.load_machine("wse2", **dict(zip(CONSTANTS, values, strict=True)))
    rng, text = np.random.default_rng(1), HEADER
    for name, grid, length in runs:
        cycles = waferfold.plan("reduce", grid, length, machine=machine, algorithm=name).cycles
        text += f"{name},{grid},{length},,{cycles * (1 + noise * rng.normal()):.2f}\n"
    path = tmp_path / "timings.csv"
    path.write_text(text)
    return path


def test_the_published_timings_give_the_constants_that_the_studies_hold():
    found = waferfold.calibrate(REDUCE_TIMINGS, machine="wse2-ideal")
    assert found.fitted == {"gap_cycles": 39, "launch_cycles": 72}
    assert constants(found.machine) == constants(studied_wafer("wse2"))


@pytest.mark.parametrize("base", ["wse2", "wse2-ideal"])
@pytest.mark.parametrize("values", [(2, 3, 12, 30), (1, 2, 0, 0), (5, 0, 300, 7), (1, 7, 3, 900)])
def test_a_known_machine_comes_back(tmp_path, base, values):
    found = waferfold.calibrate(timed(tmp_path, values, MIXED), machine=base)
    assert constants(found.machine) == values
    assert list(found.undetermined) == ["buffer_words"]


def test_noise_leaves_hop_and_ramp_and_gets_the_best_whole_values(tmp_path):
    found = waferfold.calibrate(timed(tmp_path, (1, 2, 20, 50), MIXED, noise=0.02))
    assert list(found.fitted) == ["gap_cycles", "launch_cycles"]

    def error(pair):
        machine = waferfold.load_machine("wse2", gap_cycles=pair[0], launch_cycles=pair[1])
        return rms(relative_errors(found.timings, modelled_cycles(found.timings, machine)))

    best = min(itertools.product(range(16, 25), range(45, 56)), key=error)
    assert constants(found.machine)[2:] == best


def test_a_gap_with_no_slope_at_the_base_is_found(tmp_path):
    path = timed(tmp_path, (1, 2, 150, 10), [("chain", 64, 1), ("two-phase", 64, 1)])
    assert constants(waferfold.calibrate(path, machine="wse2-ideal").machine) == (1, 2, 150, 10)


def test_chains_on_one_grid_give_only_a_launch_that_is_tied(tmp_path):
    found = waferfold.calibrate(timed(tmp_path, (1, 2, 5, 30), [("chain", 32, n) for n in (1, 9)]))
    assert constants(found.machine) == (1, 2, 39, 30)
    assert "no time here" in found.undetermined["gap_cycles"]
    assert "hop_cycles and ramp_cycles" in found.undetermined["launch_cycles"]


@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_chains_cannot_tell_hop_from_ramp_unless_one_is_held(tmp_path):
    path = timed(tmp_path, (1, 5, 5, 30), [("chain", pes, 4) for pes in (8, 16, 64)])
    found = waferfold.calibrate(path)
    assert constants(found.machine)[:3] == (1, 2, 39)
    assert found.undetermined["hop_cycles"].endswith("from ramp_cycles")
    assert "--fit" in found.advice
    assert constants(waferfold.calibrate(path, fit="ramp,launch").machine) == (1, 5, 39, 30)


@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_a_tie_that_the_base_does_not_show_is_reported(tmp_path):
    runs = itertools.product(["chain", "tree"], [8, 16, 64], [1, 256])
    found = waferfold.calibrate(timed(tmp_path, (1, 6, 64, 273), runs))
    assert found.undetermined["ramp_cycles"].endswith("from hop_cycles")
    assert "--fit" in found.advice


def test_the_written_machine_loads_and_plans(cli, tmp_path):
    path = timed(tmp_path, (2, 3, 12, 30), MIXED)
    assert cli("calibrate --out mine.toml --format json", path).json["worst_error"] == 0
    machine = waferfold.load_machine("mine.toml")
    assert {machine.basis(key) for key in CONSTANTS} == {"fitted"}
    assert machine.basis("buffer_words") == "assumed"
    plan = cli("plan broadcast --grid 11 --length 4 --machine mine.toml --format json").json
    assert plan["cycles"] == 30 + 4 + 10 * 2 + 7


@pytest.mark.parametrize(
    ("row", "more", "words"),
    [
        ("optimal,8,4,,100", "", ["line 2", "machine that planned"]),
        ("chian,8,4,,100", "", ["line 2", "'chain'"]),
        ("chain,8,4,,0", "", ["line 2", "cycles"]),
        ("chain,1,4,,100", "", ["line 2", "one PE"]),
        ("chain,8,4,,100", "--fit gaps", ["'gap'"]),
        ("chain,8,4,,100", "--out t.csv", [".toml"]),
    ],
)
def test_bad_input(cli, tmp_path, row, more, words):
    (tmp_path / "t.csv").write_text(HEADER + row)
    cli(f"calibrate t.csv --out m.toml {more}").refused(*words)
    assert not (tmp_path / "m.toml").exists()


def test_saved_plans_of_any_root_and_axis_give_the_machine_back(tmp_path):
    true = waferfold.load_machine("wse2", gap_cycles=20, launch_cycles=50)
    (tmp_path / "plans").mkdir()
    text = "plan,cycles\n"
    runs = [
        ("reduce", "9x5", 1, {"root": (4, 2)}),
        ("reduce", "40x3", 30, {"root": (7, 0), "axis": "x"}),
        ("allreduce", "12x6", 4, {"routing": "static"}),
    ]
    for index, (*what, options) in enumerate(runs):
        plan = waferfold.plan(*what, machine=true, algorithm="optimal", **options)
        plan.save(tmp_path / "plans" / f"{index}.json")
        text += f"plans/{index}.json,{plan.cycles}\n"
    (tmp_path / "timings.csv").write_text(text)
    assert constants(waferfold.calibrate(tmp_path / "timings.csv").machine) == constants(true)


EVERY_COLLECTIVE = [
    ("reduce", "tree", {"root": "4,2"}),
    ("reduce", "two-phase", {"axis": "y", "root": 3}),
    ("reduce", "chain", {"block": "4x4", "skew": "3,1"}),
    ("broadcast", "flood", {"root": "8,0"}),
    ("allreduce", "two-phase", {"axis": "x", "root": 5, "group_size": 2}),
    ("allreduce", "ring", {}),
    ("allreduce", "vendor", {"axis": "x"}),
    ("reduce-scatter", "ring", {"axis": "y"}),
    ("all-gather", "tree", {"root": "1,1"}),
    ("gather", "star", {"axis": "x", "root": 2}),
    ("scatter", "chain", {}),
    ("all-to-all", "in-turn", {"axis": "x"}),
    ("shift", "best", {"offset": "1,0", "wrap": True}),
    ("halo", "neighbours", {"radius": 2}),
]


def every_collective(tmp_path, machine, lengths, noise=0.0):
    rng, rows = np.random.default_rng(2), []
    for (collective, algorithm, options), length in itertools.product(EVERY_COLLECTIVE, lengths):
        row = {"collective": collective, "grid": "9x5", "length": length, "algorithm": algorithm}
        cycles = waferfold.plan(**row, **options, machine=machine).cycles
        rows.append(row | options | {"cycles": cycles * (1 + noise * rng.normal())})
    columns = list(dict.fromkeys(key for row in rows for key in row))
    (path := tmp_path / "t.csv").write_text(
        table_text(columns, (dict.fromkeys(columns) | row for row in rows))
    )
    return path


def test_rows_of_every_collective_root_and_axis_give_the_machine_back(tmp_path):
    true = waferfold.load_machine("wse2", ramp_cycles=4, gap_cycles=20, launch_cycles=50)
    found = waferfold.calibrate(every_collective(tmp_path, true, (9, 90)))
    assert (constants(found.machine), found.fit.rms) == (constants(true), 0)


@pytest.mark.slow
@pytest.mark.parametrize("values", [(1, 2, 5, 30), (2, 5, 90, 10)])
def test_a_long_table_gives_what_timing_every_row_at_every_point_does(
    tmp_path, monkeypatch, values
):
    true = waferfold.load_machine("wse2", **dict(zip(CONSTANTS, values, strict=True)))
    path = every_collective(tmp_path, true, (9, 36, 180), noise=0.02)
    slow, calls = waferfold.calibrate(path), []
    monkeypatch.setattr(planes, "MOST_TIMED_DIRECTLY", 0)
    quick = waferfold.calibrate(path, progress=lambda *call: calls.append(call))
    assert quick.to_dict() == slow.to_dict()
    assert quick.fit.errors == pytest.approx(
        relative_errors(quick.timings, printed_cycles(quick.timings, quick.machine))
    )
    assert 0 == calls[0][0] < calls[-1][0] <= calls[-1][1]


def test_a_long_report_lists_only_the_worst_rows(tmp_path):
    found = waferfold.calibrate(timed(tmp_path, (1, 2, 20, 50), MIXED * 4, noise=0.01))
    assert (str(found).count("  reduce "), len(found.to_dict()["rows"])) == (50, 72)


def test_the_cs3s_own_table_gives_its_ramp():
    """It has a width and a height, an axis and a root."""
    found = waferfold.calibrate(
        DATA / "cs3-vendor-allreduce.csv", machine="wse3", fit="ramp,launch"
    )
    assert (found.fitted["ramp_cycles"], found.machine.timed_on) == (5, None)


@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_the_librarys_timings_say_nothing_of_the_launch():
    found = waferfold.calibrate(DATA / "vendor-library-wse3-pieces.csv", machine="wse3")
    assert (found.machine.launch_cycles, "launch_cycles" in found.fitted) == (45, False)
    assert "set-up of its own" in found.undetermined["launch_cycles"]


def with_plan(tmp_path, text):
    plan = waferfold.plan("reduce", "6x5", 8, algorithm="optimal", root=(2, 1))
    plan.save(tmp_path / "plan.json")
    (tmp_path / "timings.csv").write_text(text)
    return waferfold.calibrate(tmp_path / "timings.csv")


def test_rows_with_and_without_a_plan_mix(tmp_path):
    rows = 'plan.json,Optimal,6X5,8,"2, 1",200\n,chain,16,4,,170\nplan.json,,,,,201\n'
    found = with_plan(tmp_path, "plan,algorithm,grid,length,root,cycles\n" + rows)
    assert [timing.algorithm for timing in found.timings] == ["optimal", "chain", "optimal"]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("collective", "allreduce"),
        ("algorithm", "chain"),
        ("grid", "5x6"),
        ("length", "9"),
        ("group_size", "3"),
        ("root", "2"),
        ("axis", "x"),
        ("packed", "yes"),
        ("max_fan_in", "2"),
    ],
)
def test_a_column_that_contradicts_the_plan_is_refused(tmp_path, column, value):
    with pytest.raises(waferfold.InputError, match=f"line 2: {column} is .*the plan has"):
        with_plan(tmp_path, f"plan,cycles,{column}\nplan.json,200,{value}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plan,cycles\nmissing.json,200\n", "line 2: .*missing.json"),
        ("plan,cycles\nplan.json,3\n", "line 2: cycles is"),
        ("plan,cycles\n,200\n", "line 2: grid has no value"),
        ("plan,cycles\n", "no rows"),
        ("grid,length,cycles\n4,4,200\n", "no column named algorithm"),
    ],
)
def test_a_bad_table_of_plans_is_refused(tmp_path, text, message):
    with pytest.raises(waferfold.InputError, match=message):
        with_plan(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("algorithm,grid,length,cycles,note\nchain,512,1,3,128", "thousands separator"),
        ("algorithm,grid,length,cycles,Machine\nchain,8,1,300,WSE-3", "--machine wse3"),
        (waferfold.sweep("reduce", 8, 1, algorithm="chain").to_csv(), "are modelled"),
    ],
    ids=["unquoted", "another chip", "a sweep"],
)
def test_timings_that_are_not_what_they_seem(cli, text, words):
    Path("t.csv").write_text(text)
    cli("calibrate t.csv --out lab.toml").refused("line 2", words)


def test_a_poor_fit_warns_and_validates_nothing(cli):
    rows = (
        "#,algorithm,grid,length,cycles",
        "#1,chain,8,1,9000",
        "#2,star,8,1,90",
        "#3,tree,9,1,900",
    )
    Path("t.csv").write_text("\n".join(rows))
    run = cli("calibrate t.csv --out lab.toml --format json")
    assert ("poor" in run.err, len(run.json["rows"])) == (True, 3)
    (row,) = waferfold.compare("allreduce", bytes=4, machines=[("lab.toml", 4)]).rows
    assert (row.machine, row.evidence.grade) == ("lab", "assumed")


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("height", 8, "WxH"),
        ("root_x", 16, "root"),
        ("starts", "s.csv", "plan column"),
        ("packed", 2, "true or false"),
    ],
)
def test_a_sweeps_column_that_changes_the_run_is_not_ignored(tmp_path, column, value, words):
    (path := tmp_path / "t.csv").write_text(
        f"algorithm,grid,length,cycles,{column}\nchain,16,1,170,{value}\n"
    )
    with pytest.raises(waferfold.InputError, match=words):
        waferfold.calibrate(path)


@pytest.mark.parametrize("name", ["group", "groupsiz", "Group-sizes"])
def test_a_column_with_nearly_a_known_name_gets_a_warning(tmp_path, name):
    path = timed(tmp_path, (1, 2, 39, 72), MIXED)
    path.write_text(path.read_text().replace("group_size", name))
    with pytest.warns(UserWarning, match="If it is group_size"):
        waferfold.calibrate(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["cs2", "dgx-a100"])
def test_no_other_base_is_advised_unless_it_is_another_wafer(tmp_path, name):
    result = waferfold.calibrate(REDUCE_TIMINGS, machine="cs2", out=tmp_path / f"{name}.toml")
    assert result.machine.name == "wse2-calibrated"


def test_a_calibrated_machine_does_not_pass_for_a_built_in_one(tmp_path):
    with pytest.warns(UserWarning, match="add --machine wse3"):
        waferfold.calibrate(REDUCE_TIMINGS, out=tmp_path / "wse3.toml")
    assert waferfold.load_machine(tmp_path / "wse3.toml").name == "wse2-calibrated"


def test_a_root_and_an_offset_may_have_a_decimal_point(tmp_path):
    rows = "reduce,chain,9,4,3.0,0,160\nshift,best,9,4,,1.0,90\n"
    (path := tmp_path / "t.csv").write_text(
        "collective,algorithm,grid,length,root,offset,cycles\n" + rows
    )
    reduce, shift = (timing.request for timing in waferfold.calibrate(path).timings)
    assert (reduce.root, shift.motion.offset) == ((3, 0), (1, 0))


@pytest.mark.parametrize("word", [1.125, 1.5, 0.75])
def test_the_time_of_a_word_is_fitted_exactly(word, tmp_path):
    true = waferfold.load_machine("wse2", hop_cycles=2, launch_cycles=25, word_cycles=word)
    jobs = [(pes, length) for pes in (2, 33, 129) for length in (32, 256, 2048)]
    rows = [
        f"broadcast,flood,{p},{n},{waferfold.plan('broadcast', p, n, machine=true).cycles}"
        for p, n in jobs
    ]
    (path := tmp_path / "t.csv").write_text(
        "\n".join(["collective,algorithm,grid,length,cycles", *rows])
    )
    found = waferfold.calibrate(path)
    assert found.fitted == {"hop_cycles": 2, "launch_cycles": 25, "word_cycles": word}
    assert found.fit.rms == 0


def test_one_length_does_not_settle_the_time_of_a_word(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "algorithm,grid,length,cycles\nchain,4,64,200\nchain,9,64,230"
    )
    found = waferfold.calibrate(path, fit="launch,word")
    assert (found.machine.word_cycles, "word_cycles" in found.undetermined) == (1, True)


def test_rows_that_are_simulated_are_fitted_as_they_are_printed(tmp_path):
    true = waferfold.load_machine("wse2", gap_cycles=20, launch_cycles=90)
    jobs = [(pes, pes * message) for pes in (3, 5, 8) for message in (4, 30)]
    plans = (
        waferfold.plan("all-to-all", *job, algorithm="block-ring", machine=true) for job in jobs
    )
    rows = [f"all-to-all,block-ring,{p.grid},{p.length},{p.cycles}" for p in plans]
    (path := tmp_path / "t.csv").write_text(
        "\n".join(["collective,algorithm,grid,length,cycles", *rows])
    )
    assert waferfold.calibrate(path, fit="gap,launch").fit.rms < 0.005


def test_a_row_of_totals_is_passed_over_or_named(tmp_path):
    rows, path = (
        "algorithm,grid,length,cycles\nchain,16,8,198\nchain,32,8,294\n",
        tmp_path / "t.csv",
    )
    path.write_text(rows + "Total,,16,492\n")
    assert len(waferfold.calibrate(path).timings) == 2
    path.write_text(rows + ",,16,492\n")
    with pytest.raises(waferfold.InputError, match=r"line 4 .* a row of totals"):
        waferfold.calibrate(path)


@pytest.mark.parametrize("raw", [b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xff\xfe\r\0\n\0"])
def test_an_empty_table_gets_one_line(raw, cli, caplog, tmp_path):
    (tmp_path / "t.csv").write_bytes(raw)
    cli("calibrate t.csv").refused("is empty")
    assert not caplog.records
