"""A saved plan comes back whole, replays on another machine, and is checked if it was edited."""

import json
from pathlib import Path

import pytest
from conftest import FIXTURES

import waferfold
from waferfold import CostModel, Tree

FIXTURE = FIXTURES / "plan-format-1.json"
SAVED = json.loads(FIXTURE.read_text())
# The root starts on its row after two messages, and on its column a step later.
CYCLES = 20 + 2 * 6 + (8 + 10) + 8

both_commands = pytest.mark.parametrize("command", ["check", "simulate"])


def edited(**changes):
    Path("plan.json").write_text(json.dumps(SAVED | changes))
    return "plan.json"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"collective": "broadcast"},
        {"machine": "wse3", "algorithm": "autogen"},
        {"algorithm": "two-phase", "group_size": 3},
        {"algorithm": "optimal", "max_fan_in": 2},
        {"dtype": "bf16", "packed": True},
        {"cost_model": CostModel(message="B + 5*d/2 + K", step="2*B + g")},
        {"tree": Tree((4, 2), [-1, 3, 0, 0, 2, 0, 1, 6], [0, 0, 2, 0, 0, 1, 0, 0])},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
@pytest.mark.filterwarnings("error")
def test_round_trip(tmp_path, options):
    plan = waferfold.plan(**{"collective": "reduce", "grid": (4, 2), "length": 33} | options)
    plan.save(tmp_path / "plan.json")
    loaded = waferfold.load_plan(tmp_path / "plan.json")
    assert loaded.to_dict() == plan.to_dict()
    assert (loaded.request, loaded.machine, loaded.tree) == (plan.request, plan.machine, plan.tree)
    run = waferfold.simulate(tmp_path / "plan.json")
    assert (run.correct, run.cycles) == (True, waferfold.simulate(plan).cycles)


def test_a_format_1_plan_still_opens(cli):
    run = cli("simulate --format json", FIXTURE)
    assert run.err == ""
    assert (run.json["cycles"], run.json["correct"], run.json["link_hops"]) == (CYCLES, True, 40)
    assert run.json["wall_seconds"] > 0
    assert cli("check --format json", FIXTURE).json["steps"] == 7


def test_plan_simulate_and_simulate_agree(cli):
    planned = cli("plan reduce --grid 6x3 --length 20 --simulate --out p.json --format json").json
    replayed = cli("simulate p.json --format json").json
    assert replayed | {"wall_seconds": 0} == planned["simulation"] | {"wall_seconds": 0}


def test_a_plan_holds_its_machine(cli):
    Path("mine.toml").write_text('base = "wse2"\nlaunch_cycles = 5000\n')
    planned = cli("plan reduce --grid 4 --length 8 --machine mine.toml --out p.json --format json")
    Path("mine.toml").unlink()
    assert cli("simulate p.json --format json").json["cycles"] == planned.json["cycles"] > 5000


def test_a_replay_keeps_the_tree_and_drops_its_claim(cli):
    plan = waferfold.plan("reduce", 32, 1, machine="wse2-ideal", algorithm="optimal")
    plan.save("p.json")
    replay = waferfold.simulate("p.json", machine="wse2", links="earliest")
    assert replay.plan.tree == plan.tree
    assert plan.recipe.optimality
    assert not replay.plan.recipe.optimality
    assert replay.cycles == waferfold.plan("reduce", 32, 1, tree=plan.tree).cycles
    assert replay.cycles > waferfold.plan("reduce", 32, 1).cycles
    assert cli("simulate p.json --machine wse2 --format json").json["machine"] == "wse2"


@both_commands
def test_a_replay_must_fit_its_machine(cli, command):
    Path("tiny.toml").write_text('base = "wse2"\nwidth = 2\nheight = 2\n')
    cli(command, FIXTURE, "--machine", "tiny.toml").refused("3x2", "does not fit")


@pytest.mark.parametrize(
    ("changes", "cycles"),
    [
        ({"cycles": 1}, CYCLES),
        ({"length": 18}, CYCLES + 2 * 10),
        ({"order": [0, 1, 0, 0, 0, 0]}, CYCLES + 6),
        ({"parents": [-1, 0, 1, 4, 5, 2], "order": [0] * 6}, 20 + 5 * 6 + 8),
        ({"machine": SAVED["machine"] | {"gap_cycles": 17}}, CYCLES + 7),
    ],
    ids=["cycles", "length", "order", "parents", "machine"],
)
def test_an_edited_plan_is_costed_again(cli, changes, cycles):
    run = cli("simulate --format json", edited(**{"cycles": 1} | changes))
    assert run.json["correct"]
    assert run.json["cycles"] == run.json["modelled_cycles"] == cycles
    assert f"takes {cycles} " in run.err


def test_an_edited_tree_loses_its_name_and_its_claim(cli):
    star = {"parents": [-1, 0, 0, 0, 0, 0], "order": [0, 0, 1, 2, 3, 4], "cycles": None}
    plan = waferfold.load_plan(edited(algorithm="optimal", optimality="the fastest", **star))
    assert (plan.algorithm, plan.to_dict()["optimality"]) == ("custom", None)


@both_commands
@pytest.mark.parametrize(
    "changes",
    [
        {"parents": [-1, 2, 1, 0, 3, 4]},
        {"parents": [-1, 0, 2, 0, 3, 4]},
        {"parents": [-1, 0, 1, -1, 3, 4]},
        {"parents": [-1, 0, 1, 0, 3, 6]},
        {"order": [0] * 6},
    ],
    ids=["loop", "own parent", "two roots", "off the grid", "tied siblings"],
)
def test_a_broken_tree_fails_its_check(cli, command, changes):
    run = cli(command, edited(**changes))
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert "plan.json" in run.err


@both_commands
@pytest.mark.parametrize("root", [[2, 1], [7, 7]])
def test_a_root_that_is_not_the_trees_is_refused(cli, command, root):
    run = cli(command, edited(root=root))
    assert run.status in (1, 2)
    assert (run.out, run.err.count("\n")) == ("", 1)
    assert "root" in run.err


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({"format": 3}, "format is 3"),
        ({"format": 2}, "stages"),
        ({"collective": "reduse"}, "'reduce'"),
        ({"length": 0}, "length"),
        ({"length": 10**6}, "memory"),
        ({"grid": "wide"}, "grid"),
        ({"dtype": "f64"}, "dtype"),
        ({"parents": "chain"}, "parents"),
        ({"machine": SAVED["machine"] | {"gap_cycle": 1}}, "gap_cycles"),
        ({"machine": SAVED["machine"] | {"hop_cycles": 0}}, "hop_cycles"),
    ],
)
def test_a_bad_value_gives_one_message(cli, changes, word):
    cli("simulate", edited(**changes)).refused("plan.json", word)


@both_commands
@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b"\x89PNG\r\n\x1a\n\0", FIXTURE.read_bytes()[:200], None]
)
def test_a_broken_or_missing_file_gives_one_message(cli, command, content):
    if content is not None:
        Path("plan.json").write_bytes(content)
    cli(command, "plan.json").refused("plan.json")


def test_outputs_overwrite_neither_the_plan_nor_each_other(cli):
    before = Path(edited()).read_text()
    cli("simulate plan.json --trace ./plan.json").refused("--trace", "the plan")
    assert Path("plan.json").read_text() == before
    cli("simulate plan.json --space-time a.png --link-load a.png").refused("--space-time")
    assert not Path("a.png").exists()


@pytest.mark.parametrize(
    ("fixture", "changes", "status", "problem"),
    [
        ("ring", {"stages": [{"kind": "rung"}]}, 2, "Did you mean 'ring'"),
        ("ring", {"stages": [{"kind": "ring", "scatters": True}]}, 2, "'gathers' is missing"),
        ("ring", {"stages": [{"kind": "ring", "scatters": 1, "gathers": True}]}, 2, "scatters"),
        (
            "ring",
            {"stages": [{"kind": "ring", "scatters": True, "gathers": False}]},
            1,
            "ends with",
        ),
        ("ring", {"stages": [{"kind": "flood", "root": [9, 9]}]}, 2, "unknown key 'root'"),
        ("ring", {"stages": [{"kind": "tree-reduce"}]}, 2, "'tree' is missing"),
        ("ring", {"stages": []}, 1, "Nothing is ever sent"),
        ("ring", {"stages": "ring"}, 2, "must list the stages"),
        ("ring", {"colors": [0]}, 2, "the budget has 1"),
        ("static", {"collective": "reduce", "stages": [{"kind": "flood"}]}, 1, "ends with"),
        ("one-spine", {"stages": [{"kind": "two-spines"}]}, 2, "two-spines"),
        (
            "two-spines",
            {"collective": "reduce-scatter", "stages": [{"kind": "two-spines"}]},
            1,
            "ends with",
        ),
        ("reduce-scatter", {"max_fan_in": 1}, 2, "above the cap"),
        ("steps", {"length": 7}, 1, "in word 6"),
    ],
)
def test_edited_stages_are_refused_on_opening(cli, fixture, changes, status, problem):
    saved = json.loads((FIXTURES / f"plan-format-2-{fixture}.json").read_text())
    Path("plan.json").write_text(json.dumps(saved | changes))
    with pytest.raises(
        waferfold.CheckError if status == 1 else waferfold.InputError, match=problem
    ):
        waferfold.load_plan("plan.json")


@pytest.mark.parametrize(("algorithm", "name"), [("optimal", "custom"), ("chain", "chain")])
def test_only_a_fixed_pattern_keeps_its_name_at_another_length(cli, algorithm, name):
    saved = waferfold.plan("allreduce", 9, 4, algorithm=algorithm).to_dict()
    Path("plan.json").write_text(json.dumps(saved | {"length": 400}))
    with pytest.warns(UserWarning, match="It was edited"):
        plan = waferfold.load_plan("plan.json")
    assert (plan.algorithm, plan.recipe.optimality) == (name, "")
    assert plan.to_dict()["parents"] == saved["parents"]
