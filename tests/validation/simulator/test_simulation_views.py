"""The trace and the pictures of a run say what the run says."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgba

import waferfold
from waferfold.autogen.fabric.run import Run
from waferfold.autogen.ir.steps import ACTION_NAMES, ADD, RECEIVE, RECEIVES, SEND, SENDS, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.files import load_wafer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.errors import InputError
from waferfold.support.pictures import save_figure
from waferfold.validation.simulator import trace
from waferfold.validation.simulator.link_load import link_load
from waferfold.validation.simulator.space_time import space_time


def simulated(grid, algorithm="tree"):
    return waferfold.simulate(waferfold.plan("reduce", grid, 6, algorithm=algorithm))


def run_of(began=(), ended=(), load=None):
    load = np.zeros((4, 1, 1), np.int64) if load is None else load
    return Run(max(ended, default=0), np.array(began), np.array(ended), load, np.zeros((1, 2)))


def exchange(pes=3):
    """PE 0 multicasts to PEs 1 and 2, while it receives from PE 1."""
    steps = make_steps(
        [0, 1, 2, 1, 0],
        action=[SEND, RECEIVE, RECEIVE, SEND, ADD],
        sender=[-1, 0, 0, -1, 3],
        words=20,
    )
    return Task(Grid(pes, 1), 20, steps), run_of([0, 5, 6, 0, 5], [20, 25, 26, 20, 25])


def events_of(schedule, run):
    events = json.loads(trace.to_trace(schedule, run, load_wafer("wse2"), 'a "title"'))
    by_phase = defaultdict(list)
    for event in events["traceEvents"]:
        by_phase[event["ph"]].append(event)
    return by_phase


@pytest.fixture(params=["two-phase", "chain", "exchange"])
def ran(request):
    if request.param == "exchange":
        return exchange()
    result = simulated("5x3", request.param)
    return result.checked.schedule, result.run


def test_slices_are_the_steps_and_never_overlap(ran):
    schedule, run = ran
    events = events_of(*ran)
    names = {e["tid"]: e["args"]["name"] for e in events["M"] if e["name"] == "thread_name"}
    found = [(names[e["tid"]], e["ts"], e["ts"] + e["dur"], e["name"]) for e in events["X"]]
    assert sorted(found) == sorted(
        (
            f"PE {schedule.grid.point(int(step['pe']))} {side}",
            began,
            ended,
            ACTION_NAMES[step["action"]],
        )
        for step, began, ended in zip(schedule.steps, run.began, run.ended, strict=True)
        for port, side in ((RECEIVES, "in"), (SENDS, "out"))
        if step["action"] & port
    )
    assert all(a[2] <= b[1] for a, b in pairwise(sorted(found)) if a[0] == b[0])


def test_each_arrow_joins_a_sender_to_its_receiver(ran):
    events = events_of(*ran)

    def enclosing(end):
        (step,) = (
            e["args"]["step"]
            for e in events["X"]
            if (e["pid"], e["tid"]) == (end["pid"], end["tid"])
            and 0 < end["ts"] - e["ts"] < e["dur"]
        )
        return step

    starts = {e["id"]: enclosing(e) for e in events["s"]}
    arrows = {enclosing(e): starts[e["id"]] for e in events["f"] if e["bp"] == "e"}
    assert arrows == {step: by for step, by in enumerate(ran[0].steps["sender"]) if by >= 0}


def test_slices_name_their_peers():
    args = [e["args"] for e in events_of(*exchange())["X"]]
    assert (args[0]["to"], args[0]["words"]) == ("2 PEs, by multicast", 20)
    assert (args[3]["to"], args[4]["from"]) == ("PE (0, 0)", "PE (1, 0)")


def test_a_trace_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(trace, "MAX_TRACE_STEPS", 4)
    with pytest.raises(InputError, match="5 steps, past the limit of 4"):
        events_of(*exchange())


@pytest.mark.parametrize(("grid", "row", "pes"), [("6x3", 1, range(6, 12)), ("1x7", 3, range(7))])
def test_bars_and_lines_are_the_steps_of_the_row(grid, row, pes):
    result = simulated(grid)
    steps, run = result.checked.schedule.steps, result.run
    drawn = {c.get_label(): c for c in result.plot_space_time(row).axes[0].collections}
    lines = drawn.pop("streams").get_segments()
    boxes = [(name, path.get_extents()) for name, c in drawn.items() for path in c.get_paths()]
    here = [at for at, pe in enumerate(steps["pe"]) if pe in pes]
    starts = {at: (run.began[at], steps["pe"][at] - pes[0]) for at in here}
    assert sorted((name, box.x0, round(box.y0), box.x1) for name, box in boxes) == sorted(
        (ACTION_NAMES[steps["action"][at]], *starts[at], run.ended[at]) for at in here
    )
    assert sorted(tuple(line.round().ravel()) for line in lines) == sorted(
        (*starts[steps["sender"][at]], *starts[at]) for at in here if steps["sender"][at] in here
    )


def test_an_overview_colours_each_pe_as_its_legend_says():
    picture = space_time(*exchange(100), 0, "")
    legend = picture.legends[0]
    colours = {key.get_label(): key.get_facecolor() for key in legend.get_patches()}
    cells = picture.axes[0].images[0].get_array()
    assert tuple(cells[0, 10]) == colours["send beside an add"]
    assert tuple(cells[0, 22]) == colours["add"]
    assert tuple(cells[2, 6]) == colours["receive"]
    assert tuple(cells[2, 5]) == tuple(cells[3, 10]) == to_rgba("white")


def test_a_row_off_the_grid_is_refused():
    with pytest.raises(InputError, match=r"row 3 is off the grid.*0 to 2"):
        simulated("4x3").plot_space_time(3)


@pytest.mark.parametrize(("grid", "ways"), [("5x3", range(4)), ("6", [0, 1]), ("1x6", [2, 3])])
def test_the_heat_map_holds_the_load(grid, ways):
    result = simulated(grid)
    cells = [i.get_array().filled(0) for axes in result.plot_link_load().axes for i in axes.images]
    assert np.array_equal(np.ravel(cells), result.run.link_load[list(ways)].ravel())
    assert np.sum(cells) == result.link_hops > 0


def test_one_busy_link_shows_on_a_whole_wafer():
    load = np.ones((4, 994, 750), np.int64)
    load[3, 499, 1] = 99
    north = link_load(run_of(load=load), "").axes[3].images[0].get_array()
    assert north.max() == north[north.shape[0] // 2, 0] == 99


def test_one_pe_and_a_title_that_is_not_mathematics(tmp_path):
    result, title = simulated("1"), r"$\nonsense{$"
    for picture in (
        space_time(result.checked.schedule, result.run, 0, title),
        link_load(result.run, title),
    ):
        save_figure(picture, tmp_path / "one.svg")
        assert title in (tmp_path / "one.svg").read_text()


@pytest.mark.parametrize("suffix", [".svg", ".png", ".pdf"])
def test_the_bytes_do_not_depend_on_the_run_or_the_style(tmp_path, suffix):
    first, second = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    save_figure(space_time(*exchange(), 0, "same"), first)
    with matplotlib.rc_context({"font.size": 30, "savefig.facecolor": "red"}):
        save_figure(space_time(*exchange(), 0, "same"), second)
    assert first.read_bytes() == second.read_bytes()


def test_the_command_writes_all_three(cli):
    assert cli("plan reduce --grid 4x3 --length 8 --out plan.json").status == 0
    views = "--trace t.json --space-time s.png --link-load l.PDF"
    cycles = cli(f"simulate plan.json {views} --format json").json["cycles"]
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert max(e["ts"] + e["dur"] for e in events if e["ph"] == "X") == cycles
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert Path("l.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("views", "words"),
    [
        ("--trace t.txt", ["t.txt", ".json"]),
        ("--trace t.json --space-time s.jpg", ["s.jpg", ".png"]),
        ("--trace t.json --link-load missing/l.svg", ["no folder missing"]),
    ],
)
def test_a_bad_output_is_refused_before_any_is_written(cli, views, words):
    assert cli("plan reduce --grid 4 --length 8 --out plan.json").status == 0
    cli(f"simulate plan.json {views}").refused(*words)
    assert [path.name for path in Path().iterdir()] == ["plan.json"]
