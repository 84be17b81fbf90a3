"""Sweeps over several machines, and over a machine's constants."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import FIXTURES

import waferfold as wf

JOB = "reduce", "9,3x4", 16


@pytest.mark.slow
def test_each_row_is_the_plan_on_its_own_machine():
    lists = {"gap": [39, 0], "ramp_cycles": "1..4"}
    rows = wf.sweep(*JOB, machine="wse3, wse2", set=lists, jobs=2).rows
    assert [(row.machine, *row.constants.values()) for row in rows[::2]] == [
        (name, ramp, gap) for name in ("wse2", "wse3") for ramp in (1, 2, 4) for gap in (0, 39)
    ]
    for row in rows:
        machine = wf.load_machine(row.machine, **row.constants)
        assert row.cycles == wf.plan("reduce", row.grid, 16, machine=machine).cycles


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("gap_cycles=0..5", [0, 1, 2, 4, 5]),
        ("Gap-Cycles=0..40:15,7", [0, 7, 15, 30]),
        ("clock_mhz=850,1100.5", [850, 1100.5]),
    ],
)
def test_lists_of_values(text, values, tmp_path):
    result = wf.sweep("reduce", 4, 2, set=text, out=tmp_path / "rows.csv")
    assert [value for row in result.rows for value in row.constants.values()] == values
    assert wf.load_sweep(tmp_path / "rows.csv").rows == result.rows


def test_a_stored_sweep_of_one_machine_grows_into_a_what_if(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        (FIXTURES / "wse2-sweep-format-1-switched.csv").read_text()
    )
    stored, job = [row.cycles for row in wf.load_sweep(path).rows], ("reduce", "4,9", 8)
    wse2 = wf.load_machine("wse2", name="wse2", launch_cycles=72, descriptor_cycles=0)  # as stored
    assert wf.sweep(*job, machine=[wse2, "wse3"], out=path).resumed == 2
    assert wf.sweep(*job, set="ramp=3,5", machine=wse2, out=path).resumed == 0
    assert wf.sweep(*job, set="ramp=5,7", machine=[wse2, "wse3"], out=path).resumed == 2
    assert wf.sweep(*job, machine="wse3", out=path).resumed == 2
    whole = wf.load_sweep(path)
    assert (len(whole.rows), whole.to_csv()) == (14, path.read_text())
    assert [row.cycles for row in whole.rows[:2]] == stored
    assert [(r["ramp_cycles"], r["format"]) for r in whole.records()[1:3]] == [(None, 3), (3, 3)]


def test_a_file_of_other_machines_or_figures_is_left_alone(cli):
    line = "sweep reduce --grid 4 --length 2 --out rows.csv --set ramp=1,2"
    Path("a,b.toml").write_text('base = "wse2"\nname = "mine"')
    assert cli(line, "--machine", "a,b.toml").status == 0
    before = Path("rows.csv").read_text()
    cli(line, "--machine", "wse2,wse3").refused("a sweep of reduce on mine", "not of")
    cli(line, "--machine", "a,b.toml", "--skew", 1).refused("not of")
    Path("a,b.toml").write_text('base = "wse3"\nname = "mine"')
    cli(line, "--machine", "a,b.toml").refused("other figures")
    assert Path("rows.csv").read_text() == before


def test_a_column_of_your_own_is_not_taken_for_a_constant(tmp_path):
    wf.sweep("reduce", 4, 2, out=(path := tmp_path / "rows.csv"))
    header, row = path.read_text().splitlines()
    path.write_text(f"{header},gap_cycles\n{row},see notes\n")
    assert wf.load_sweep(path).rows[0].constants == {}
    with pytest.raises(wf.InputError, match="would be lost"):
        wf.sweep("reduce", 4, 2, out=path)


def test_only_one_of_two_machines_may_pack(tmp_path):
    job = {"machine": "wse2,wse3", "dtype": "f16", "out": tmp_path / "rows.csv"}
    options = [record["options"] for record in wf.sweep("reduce", 4, 8, **job).records()]
    assert options == ["dtype=f16 packed", "dtype=f16"]
    assert wf.sweep("reduce", 4, 8, **job).resumed == 2


def test_blocks_starts_and_ops_are_options_of_a_sweep(tmp_path):
    (starts := tmp_path / "late.csv").write_text("x,y,cycle\n5,0,90\n")
    options = {"block": 4, "starts": starts, "op": "sum,max"}
    small, large = wf.sweep("reduce", "4,10", 8, out=tmp_path / "rows.csv", **options).rows
    assert "outside the 4x1 grid" in small.reason
    assert large.cycles == wf.plan("reduce", 10, 8, **options).cycles
    starts.write_text("x,y,cycle\n5,0,91\n")
    with pytest.raises(wf.InputError, match="Choose another file"):
        wf.sweep("reduce", "4,10", 8, out=tmp_path / "rows.csv", **options)
    skewed = wf.sweep("reduce", 10, 8, skew=3)
    assert skewed.rows[0].cycles == wf.plan("reduce", 10, 8, starts=3 * np.arange(10)).cycles
    assert skewed.title == "reduce on wse2 (skew=3)"


@pytest.mark.parametrize(
    ("options", "x_label", "labels", "panels"),
    [
        ({"set": "ramp=1..8", "machine": "wse2,wse3"}, "ramp_cycles", ["wse2", "wse3"], 1),
        (
            {"set": "gap=0,9", "length": "1..4"},
            "length",
            ["wse2 gap_cycles=0", "wse2 gap_cycles=9"],
            1,
        ),
        ({"machine": "wse2,wse3", "algorithm": "chain,star"}, "length", ["chain", "star"], 2),
    ],
)
def test_a_plot_tells_the_machines_apart(options, x_label, labels, panels):
    result = wf.sweep("reduce", 6, **{"length": 4} | options)
    figure = result.plot()
    assert [x_label in axes.get_xlabel() for axes in figure.axes] == [True] * panels
    assert [line.get_label() for line in figure.axes[0].lines] == labels
    drawn = [y for axes in figure.axes for line in axes.lines for y in line.get_ydata()]
    assert sorted(drawn) == sorted(row.cycles for row in result.rows)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--set ramp_cycle=1", ["Did you mean 'ramp_cycles'"]),
        ("--set ramp_cycles", ["NAME=LIST"]),
        ("--set ramp=1,gap=2", ["NAME=LIST"]),
        ("--set ramp=", ["ramp_cycles must be a whole number"]),
        ("--set ramp=1.5", ["ramp_cycles"]),
        ("--set ramp=8..1", ["backwards"]),
        ("--set ramp=1..8:0", ["step"]),
        ("--set hop=0..2", ["hop_cycles"]),
        ("--set ramp=1 --set ramp_cycles=2", ["set twice"]),
        ("--set gap=0..100000:1", ["1,024 values"]),
        ("--set gap=0..99:1 --set launch=0..99:1", ["10,000 machines"]),
        ("--machine wse2,dgx-a100", ["dgx-a100 is of kind"]),
    ],
)
def test_bad_lists_get_one_message(cli, more, words):
    cli(f"sweep reduce --grid 4 --length 2 {more}").refused(*words)


def test_two_machines_of_one_name_are_refused():
    machines = [wf.load_machine("wse2", name="mine", gap_cycles=gap) for gap in (1, 2)]
    with pytest.raises(wf.InputError, match="a name of its own"):
        wf.sweep(*JOB, machine=machines)


def test_a_clock_shows_as_real_time():
    sweep = wf.sweep("reduce", 8, 4, set={"clock_mhz": [500, 1000]})
    cycles = sweep.rows[0].cycles
    assert f"{cycles} {2 * cycles} 1.700 by" in " ".join(str(sweep).split())
    assert list(sweep.plot().axes[0].lines[0].get_ydata()) == pytest.approx([2 * cycles, cycles])


def test_a_collective_in_another_letter_case_opens_and_resumes(tmp_path):
    first = wf.sweep("reduce", 4, "1..4", out=(path := tmp_path / "rows.csv"))
    path.write_text(path.read_text().replace("\nreduce,", "\nREDUCE,", 1))
    assert wf.load_sweep(path).rows == first.rows
    assert wf.sweep("reduce", 4, "1..4", out=path).resumed == 3


@pytest.mark.parametrize(
    ("machines", "lists"),
    [("wse2,wse3", {"ramp": "0,2", "clock_mhz": 850}), ("wse3,wse2,wse1", None)],
)
def test_a_ratio_is_to_the_plan_on_the_base_machine(machines, lists, tmp_path):
    result = wf.sweep(*JOB, machine=machines, set=lists, out=(path := tmp_path / "rows.csv"))
    assert wf.load_sweep(path).rows == result.rows
    for row, record in zip(result.rows, result.to_dict()["rows"], strict=True):
        name = row.machine if lists else "wse3"
        base = wf.plan("reduce", row.grid, 16, machine=name)
        assert (record["base_machine"], record["base_cycles"]) == (name, base.cycles)
        assert record["ratio"] == row.ratio == pytest.approx(row.seconds / base.seconds)
        assert f"{row.ratio:.3f}" in str(result)
    assert "ratio" not in wf.sweep(*JOB).records()[0]


def test_a_base_is_planned_once_and_again_only_if_it_changes(tmp_path, monkeypatch):
    from waferfold.api.sweep import run

    planned, find_plan = [], run.find_plan

    def ramps_planned(own, values):
        planned.clear()
        machine = wf.load_machine("wse2", name="mine", ramp_cycles=own)
        job = {"machine": machine, "set": {"ramp": values}, "out": tmp_path / "rows.csv"}
        rows = wf.sweep("reduce", 6, 4, **job).rows
        base = wf.plan("reduce", 6, 4, machine=machine).cycles
        assert [row.ratio for row in rows] == pytest.approx([row.cycles / base for row in rows])
        return planned

    monkeypatch.setattr(
        run, "find_plan", lambda *a: planned.append(a[-1].machine.ramp_cycles) or find_plan(*a)
    )
    assert ramps_planned(2, [0, 1]) == [2, 0, 1]
    assert ramps_planned(2, [0, 1, 3]) == [3]
    assert ramps_planned(5, [0, 1]) == [5]
    assert ramps_planned(7, [6, 7]) == [6, 7]


def test_a_point_that_cannot_run_on_one_of_the_machines_has_no_ratio():
    rows = wf.sweep("reduce", 4, "8,20000", algorithm="chain", set="memory_bytes=16,1e6").rows
    assert [(row.cycles is not None, row.ratio) for row in rows] == [
        (False, None),
        (False, None),
        (True, 1),
        (True, None),
    ]


def hops(s, reach=1, **_):
    for pe in range(s.grid.size - 1, 0, -1):
        s.send(pe, max(pe - reach, 0), add=True)


def test_partials_are_told_apart_beside_workers_and_in_a_resumed_file(tmp_path):
    own = [partial(hops, reach=reach) for reach in (1, 3)]
    job = {"set": "ramp=0,4", "out": tmp_path / "rows.csv"}
    first = wf.sweep("reduce", 7, 4, algorithm=["chain", *own], jobs=2, **job)
    names = ["chain", "hops(reach=1) (custom)", "hops(reach=3) (custom)"]
    assert [(row.algorithm, row.chosen) for row in first.rows] == [(n, n) for n in names] * 2
    for row, algorithm in zip(first.rows, ["chain", *own] * 2, strict=True):
        plan = partial(wf.plan, "reduce", 7, 4, algorithm=algorithm)
        assert row.cycles == plan(machine=wf.load_machine("wse2", **row.constants)).cycles
        assert row.baseline.cycles == plan().cycles
    again = wf.sweep("reduce", 7, 4, algorithm=["chain", partial(hops, reach=3)], **job)
    assert again.resumed == 2
    assert wf.load_sweep(job["out"]).rows == first.rows


def test_a_partial_s_name_is_short_and_the_same_in_every_run():
    named = partial(hops, reach=2)
    named.__name__ = "leap"
    odd = [partial(hops, by=by) for by in (object(), hops, np.arange(2000), np.arange(2001))]
    names = [row.algorithm for row in wf.sweep("reduce", 3, 1, algorithm=[named, *odd]).rows]
    assert {"leap (custom)", "hops(by=object) (custom)", "hops(by=hops) (custom)"} < set(names)
    assert (len(set(names)), max(map(len, names)) < 40) == (5, True)


@pytest.mark.parametrize(
    "options",
    [
        {"set": ["descriptor=0,1", "launch=0,1", "reserved_bytes=0,1"], "length": "1..4"},
        {"algorithm": [partial(hops, reach=r, a_rather_long_argument="x" * 30) for r in (1, 2, 3)]},
        {"machine": ["wse2", wf.load_machine("wse2", name="w" * 150)]},
    ],
)
def test_a_plot_s_legend_is_whole_and_covers_nothing(options):
    figure = wf.sweep("reduce", 4, **{"length": "1,2", "algorithm": "chain"} | options).plot()
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert 0 <= box.y0 < box.y1 <= figure.axes[0].get_tightbbox().y0
    assert figure.axes[0].bbox.height > 2.5 * figure.dpi


def test_a_panel_s_long_title_keeps_its_sizes_on_one_line(cli, tmp_path):
    sets = "--set ramp=0,2 --set full_duplex=0,1"
    cli(f"sweep reduce --grid 4,8 --length 4 --algorithm chain,star {sets} --plot rows.svg")
    assert "lines, length 4" in (tmp_path / "rows.svg").read_text()
