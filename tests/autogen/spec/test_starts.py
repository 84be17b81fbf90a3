"""PEs that start late: the search against brute force, and every time against the simulator."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import reference
from expansion import FULL_DUPLEX, assert_near_the_simulator, modelled, plain_cycles
from late_cases import MACHINES, late_case
from move_cases import MOVES
from rivals import asking_for, runnable

import waferfold as wf
from waferfold.autogen.algorithms.trees import late
from waferfold.autogen.spec.request import costs_as_called

pytestmark = pytest.mark.filterwarnings("ignore:this budget")


def rule(plan):
    """The latency and the step, from the machine's constants."""
    m = plan.machine
    return lambda hops: hops * m.hop_cycles + 2 * m.ramp_cycles + 1, plan.length + m.gap_cycles


def brute_force(plan, starts, trees, latency=None, root=0):
    usual, step = rule(plan)
    begins = (reference.start(t, len(starts), latency or usual, step, root, starts) for t in trees)
    return plan.machine.launch_cycles + min(begins) + plan.length


@pytest.mark.parametrize("seed", range(90))
def test_the_search_equals_brute_force_and_the_simulator_agrees(seed):
    rng = np.random.default_rng(seed)
    pes, length, east = int(rng.integers(2, 9)), int(rng.choice([1, 5, 40, 300])), seed % 2
    starts = rng.integers(1, rng.choice([20, 100, 600]), pes)
    options = {"machine": MACHINES[seed % 3], "root": (pes - 1) * east, "starts": starts}
    plan = wf.plan("reduce", pes, length, algorithm="optimal", **options)
    assert plan.cycles == brute_force(plan, starts[:: -1 if east else 1], reference.cut_trees(pes))
    assert plan.recipe.optimality == "the fastest of all pre-order trees, for these starts"
    run = wf.simulate(plan)
    # With no gap, a control wavelet takes a cycle of its own.
    slack = 0 if plan.machine.gap_cycles else pes
    assert run.correct
    assert plan.floor_cycles <= plan.cycles <= run.cycles <= plan.cycles + slack


@pytest.mark.parametrize("seed", range(24))
def test_under_a_cap_or_a_cost_that_is_not_affine_it_still_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    starts, trees, cap = rng.integers(1, 60, 8), reference.cut_trees(8), 1 + seed % 3
    job = {"starts": starts, "algorithm": "optimal", "machine": "wse2-ideal"}
    plan = wf.plan("reduce", 8, 2, max_fan_in=cap, **job)
    within = [tree for tree in trees if reference.nested_fan_in(tree) <= cap]
    assert plan.cycles == brute_force(plan, starts, within)
    plan = wf.plan("reduce", 8, 2, cost_model=wf.CostModel(message="B + 9 + d**2"), **job)
    assert plan.cycles == brute_force(plan, starts, trees, lambda hops: 9 + hops**2)


def trees_around(root, pes):
    """Pre-order trees on each side of the root, whose children it takes in any interleaving."""
    for west in reference.cut_trees(root + 1):
        for east in reference.cut_trees(pes - root):
            tree = {root - pe: [root - c for c in own] for pe, own in west.items()}
            tree |= {root + pe: [root + c for c in own] for pe, own in east.items()}
            count = len(west[0]) + len(east[0])
            for places in combinations(range(count), len(west[0])):
                sides = iter(root - c for c in west[0]), iter(root + c for c in east[0])
                yield tree | {root: [next(sides[at not in places]) for at in range(count)]}


@pytest.mark.parametrize("seed", range(18))
def test_a_root_inside_the_row_or_a_free_one_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    starts, root = rng.integers(1, 120, 7), int(rng.integers(1, 6))
    job = {"starts": starts, "algorithm": "optimal", "machine": MACHINES[seed % 3]}
    plan = wf.plan("reduce", 7, 3, root=root, **job)
    assert plan.cycles == brute_force(plan, starts, trees_around(root, 7), root=root)
    latency, step = rule(plan)
    assert wf.plan("allreduce", 7, 3, **job).cycles == min(
        brute_force(plan, starts, trees_around(at, 7), root=at) + step + latency(max(at, 6 - at))
        for at in range(7)
    )


def test_each_row_has_its_own_best_tree():
    starts = np.random.default_rng(3).integers(1, 200, (5, 8))
    plan = wf.plan("reduce", "8x5", 4, axis="x", starts=starts, algorithm="optimal")
    trees, parents = reference.cut_trees(8), np.reshape(plan.to_dict()["parents"], (5, 8))
    assert plan.cycles == wf.simulate(plan).cycles
    assert plan.cycles == max(brute_force(plan, row, trees) for row in starts)
    assert len({tuple(row[1:] % 8) for row in parents}) > 1


def test_rows_past_the_limit_share_a_tree_and_say_so():
    starts = np.random.default_rng(3).integers(1, 200, (70, 6))
    plan = wf.plan("reduce", "6x70", 4, axis="x", starts=starts, algorithm="optimal")
    assert plan.cycles == brute_force(plan, starts.max(axis=0), reference.cut_trees(6))
    assert plan.cycles == wf.simulate(plan).cycles
    assert "if every row runs the same" in " ".join(str(plan).split())


# The simulated time over the modelled. docs/guides/solver.md says why these differ.
@pytest.mark.parametrize("seed", range(60))
def test_every_algorithm_is_timed_and_simulated_under_the_starts(seed):
    job, options, starts = late_case(seed)
    best, standing = wf.plan(*job, starts=starts, **options), wf.plan(*job, **options)
    assert best.cycles <= best.cycles_ignoring_starts
    assert best.floor_cycles >= standing.floor_cycles
    for rival in runnable(best) if best.cycles else ():
        plan = wf.plan(*job, starts=starts, **options | asking_for(rival))
        run = wf.simulate(plan)
        assert run.correct
        assert best.floor_cycles <= min(run.cycles, plan.cycles)
        assert best.cycles <= plan.cycles == rival.cycles
        assert_near_the_simulator(plan, run)
        began = run.run.began - plan.machine.launch_cycles
        assert np.all(began >= starts.ravel()[run.checked.schedule.steps["pe"]])


@pytest.mark.parametrize(
    "seed", [seed for seed in range(100, 160) if seed % 10 not in (1, 7, 8, 9)]
)
def test_each_closed_form_equals_the_time_of_its_steps(seed):
    """A multicast's stalls, and those of words that move, are held to the simulator instead."""
    job, options, starts = late_case(seed)
    if options["machine"] == "wse2":
        options["machine"] = FULL_DUPLEX
    if not wf.plan(*job, **options).cycles:  # the root has the whole of a short vector
        job = *job[:2], 64
    rivals, compared = runnable(wf.plan(*job, **options)), 0
    for rival in rivals:
        plan = wf.plan(*job, starts=starts, algorithm=rival.algorithm, **options)
        if plan.cycles and not (job[0] == "all-gather" and plan.tree):
            costs = plan.recipe.charged(plan.costs, plan.request.words)
            assert modelled(plan) == plain_cycles(plan.schedule(), costs, starts), rival
            compared += 1
    assert compared


@pytest.mark.parametrize("spines", [1, 2])
def test_a_split_is_timed_under_the_starts(spines):
    plan = wf.plan("reduce", "9x8", {1: 40, 2: 2000}[spines], algorithm="split", root=(8, 0))
    plan = plan if spines == 2 else wf.plan("reduce", "9x8", 40, algorithm="split", root=(3, 2))
    assert plan.recipe.split.spines == spines
    for pe in range(72):
        starts = 3000.0 * (np.arange(72) == pe)
        cycles = plain_cycles(plan.schedule(), plan.costs, starts)
        assert plan.recipe.cycles(plan.costs, plan.length, starts) == cycles


@pytest.mark.parametrize("seed", range(200, 240))
def test_the_pe_that_holds_the_result_up_delays_it(seed):
    job, options, starts = late_case(seed)
    plan = wf.plan(*job, starts=starts, **options)
    later = 1.0 * starts
    later[plan.held_up_by[::-1]] += 7
    costs = costs_as_called(plan.request, plan.costs)
    delay = plan.recipe.cycles(costs, plan.request.words, later.ravel())
    delay -= plan.recipe.cycles(costs, plan.request.words, plan.request.ready)
    assert delay == 7 or (job[0] in MOVES and delay > 0)


def test_the_report_gives_the_gain_over_the_plan_that_ignores_the_starts():
    starts = np.zeros((6, 30), int)
    starts[4, 17] = 500
    plan, standing = (wf.plan("allreduce", "30x6", 16, starts=each) for each in (starts, None))
    replayed = wf.plan("allreduce", "30x6", 16, starts=starts, tree=standing.tree)
    assert plan.cycles_ignoring_starts == wf.simulate(replayed).cycles > plan.cycles
    assert plan.held_up_by == (17, 4)
    text = " ".join(str(plan).split())
    assert f"gains {replayed.cycles - plan.cycles} cycles" in text
    assert "held up by PE (17, 4), which starts at cycle 500" in text
    streams = plan.drawing().layers[0]
    assert streams.cycles[streams.sources == 4 * 30 + 17].tolist() == [45 + 500]


def test_a_router_works_while_its_pe_has_not_started():
    starts = [0] * 6 + [1000] + [0] * 4
    plan = wf.plan("gather", 11, 1, root=8, starts=starts)
    assert wf.simulate(plan).cycles == plan.cycles == wf.plan("gather", 11, 1, root=8).cycles


def test_one_delay_for_all_only_adds_to_the_time():
    for collective in ("allreduce", "scatter", "halo", "all-to-all"):
        standing, plan = (wf.plan(collective, "4x3", 24, starts=[at] * 12) for at in (0, 90))
        assert (plan.cycles, plan.floor_cycles) == (
            standing.cycles + 90,
            standing.floor_cycles + 90,
        )
        assert wf.simulate(plan).cycles == wf.simulate(standing).cycles + 90


@pytest.mark.parametrize("options", [{"routing": "static"}, {"queues": "2,3"}, {"max_fan_in": 3}])
@pytest.mark.parametrize("collective", ["reduce", "allreduce"])
def test_a_budget_holds_under_starts(collective, options):
    starts = np.random.default_rng(5).integers(400, size=(7, 13))
    plan = wf.plan(collective, "13x7", 6, starts=starts, **options)
    assert wf.simulate(plan).correct
    assert not plan.not_emitted
    assert plan.cycles < plan.cycles_ignoring_starts


def test_the_earliest_rows_of_a_rectangle_may_share_a_table(monkeypatch):
    starts = np.random.default_rng(1).integers(200, size=(12, 12))
    starts[5, 7] = 600
    job = {"starts": starts, "algorithm": "optimal"}
    own = wf.plan("reduce", "12x12", 4, **job)
    monkeypatch.setattr(late, "_ROW_CELLS", 450)
    shared = wf.plan("reduce", "12x12", 4, **job)
    assert shared.tree != own.tree
    assert own.cycles <= shared.cycles == wf.simulate(shared).cycles < own.cycles_ignoring_starts


def test_a_skew_an_array_and_a_table_say_the_same(cli):
    array = np.add.outer([0, 5], [0, 3, 6])
    rows = [f"{cycle};{y};{x}" for (y, x), cycle in np.ndenumerate(array) if cycle]
    Path("s.csv").write_text("\r\n".join(["Our solver", "", "Cycle;Y;X", *rows, ";;"]), "utf-16")
    by_skew = cli("plan reduce --grid 3x2 --length 4 --skew 3,5 --format json").json
    by_file = cli("plan reduce --grid 3x2 --length 4 --starts s.csv --format json").json
    assert (by_skew["skew"], by_file["starts"]) == ([3, 5], array.tolist())
    assert by_skew | {"skew": None, "starts": array.tolist()} == by_file
    for starts in (array, array.ravel().tolist(), 1.0 * array, Path("s.csv")):
        assert wf.plan("reduce", "3x2", 4, starts=starts).to_dict() == by_file
    assert wf.plan("reduce", "1x3", 4, skew=2).to_dict()["skew"] == [0, 2]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("3,0,5", ["line 2", "PE (3, 0) is outside the 3x2 grid"]),
        ("0,-1,5", ["line 2", "outside"]),
        ("1,1,-5", ["line 2", "PE (1, 1) has a negative start"]),
        ("1,1,5\n0,1,2\n1,1,5", ["line 4", "already, on line 2"]),
        ("1,1,2.5", ["line 2", "whole number"]),
        ("1,1,", ["line 2", "no value"]),
        ("1,1,200000000", ["line 2", "past the limit"]),
    ],
)
@pytest.mark.parametrize("command", ["plan", "emit --out out", "sweep"])
def test_a_bad_start_gets_one_message(cli, command, rows, words):
    Path("s.csv").write_text(f"x,y,cycle\n{rows}\n")
    cli(f"{command} reduce --grid 3x2 --length 4 --starts s.csv").refused("s.csv", *words)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"starts": np.zeros((3, 2))}, r"needs \(2, 3\), which is indexed \[y, x\]"),
        ({"starts": [0, 0, 0, -1, 0, 0]}, r"starts\[3\] has a negative start"),
        ({"starts": [0.5] * 6}, "whole cycles"),
        ({"starts": [np.nan] * 6}, "whole cycles"),
        ({"starts": [np.inf] * 6}, "past the limit"),
        ({"starts": [[0], [0, 1]]}, "whole cycles"),
        ({"starts": [0] * 6, "skew": 1}, "not both"),
        ({"skew": "-1"}, "negative"),
        ({"skew": "1,2,3"}, "DX or DX,DY"),
        ({"skew": 10**20}, "past the limit"),
    ],
)
def test_bad_starts_from_python(options, words):
    with pytest.raises(wf.InputError, match=words):
        wf.plan("reduce", "3x2", 4, **options)


@pytest.mark.parametrize("given", [{"skew": (4, 9)}, {"starts": np.arange(30) ** 2 % 97}])
def test_a_saved_plan_keeps_its_starts(given, tmp_path, run_example):
    plan = wf.plan("allreduce", "6x5", 8, **given)
    plan.save(tmp_path / "p.json")
    assert wf.load_plan(tmp_path / "p.json").to_dict() == plan.to_dict()
    assert wf.simulate(tmp_path / "p.json").cycles == plan.cycles
    run_example(wf.emit(plan=tmp_path / "p.json"), force=True)
    assert wf.load_plan(tmp_path / "plan.json").to_dict() == plan.to_dict()
    (tmp_path / "t.csv").write_text(f"plan,cycles\np.json,{plan.cycles + 11}\n")
    assert wf.calibrate(tmp_path / "t.csv", fit="launch").machine.launch_cycles == 45 + 11


def test_a_table_with_no_rows_means_that_no_pe_is_late(tmp_path):
    (path := tmp_path / "s.csv").write_text("x,y,cycle\n")
    assert wf.plan("reduce", 5, 4, starts=path).to_dict() == wf.plan("reduce", 5, 4).to_dict()


@pytest.mark.parametrize("error", ["#VALUE!", "#N/A", "#DIV/0!", "#NAME?"])
def test_a_spreadsheets_error_is_no_comment(cli, error):
    Path("s.csv").write_text(f"cycle,x,y\n# a note\n{error},1,0\n7,2,0\n")
    cli("plan reduce --grid 3 --length 4 --starts s.csv").refused("line 3", "cycle")


def test_a_skew_follows_the_grid_and_not_the_block():
    assert wf.plan("reduce", "4x6", 4, block="1x3", skew=2).to_dict()["skew"] == [2, 0]
    assert wf.plan("reduce", "4x6", 4, skew=np.array([2, 3])).to_dict()["skew"] == [2, 3]
    with pytest.warns(UserWarning, match="no PE starts late"):
        wf.plan("reduce", 4, 4, skew="0,5")
    halves = np.array([0, 9], np.float16)
    assert wf.plan("reduce", 2, 4, starts=halves).to_dict()["starts"] == [[0, 9]]


def test_each_row_is_drawn_at_its_own_cycles():
    drawing = wf.plan("reduce", "16x2", 4, axis="x", skew="0,500").drawing()
    standing = wf.plan("reduce", 16, 4, algorithm="optimal").drawing().layers[0].cycles
    first, second = drawing.layers[0].cycles.reshape(2, -1)
    assert first.min() == standing.min()
    assert np.array_equal(drawing.first.layers[0].cycles, first)
    assert np.array_equal(second, first + 500)


def test_an_allreduces_floor_counts_the_work_that_is_left_after_the_starts():
    plan = wf.plan("allreduce", 4, 1000, starts=[0, 400, 400, 400], machine="wse2-ideal")
    assert plan.floor_cycles == 300 + 2 * 1000 * 3 // 4 <= wf.simulate(plan).cycles


def test_the_floor_of_rows_that_share_a_tree_is_one_rows_own():
    starts = np.random.default_rng(0).integers(400, size=(70, 40))
    plan = wf.plan("reduce", "40x70", 4, axis="x", starts=starts, algorithm="chain")
    rows = (wf.plan("reduce", 40, 4, starts=row, algorithm="chain") for row in starts)
    assert plan.floor_cycles in {row.floor_cycles for row in rows}
