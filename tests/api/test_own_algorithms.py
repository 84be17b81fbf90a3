"""An algorithm of the user's own is an ordinary plan."""

import json
import pickle
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import networkx as nx
import pytest
from expansion import plain_cycles
from own_algorithms import along, chain, doubling, in_turn, ring

import waferfold as wf


def same_run(own, built_in):
    assert (own.cycles, own.five_term) == (built_in.cycles, built_in.five_term)
    run = wf.simulate(own)
    assert (run.correct, run.cycles) == (True, wf.simulate(built_in).cycles)


@pytest.mark.parametrize("machine", ["wse2", "wse3", "wse2-ideal"])
@pytest.mark.parametrize(("pes", "length"), [(64, 256), (2, 1), (7, 33), (1, 4)])
def test_a_chain_is_the_built_in_chain(machine, pes, length):
    plan = partial(wf.plan, "reduce", pes, length, machine=machine)
    own = plan(algorithm=chain)
    same_run(own, plan(algorithm="chain"))
    assert (own.algorithm, own.timing_caveat, own.busiest_link) == ("chain (custom)", "", None)
    assert {other.algorithm for other in own.alternatives} > {"chain", "chain (custom)", "optimal"}


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(("pes", "length"), [(2, 64), (3, 300), (8, 256), (13, 1000)])
def test_a_ring_is_the_built_in_ring_in_whichever_order_it_is_written(pes, length, way):
    """But for its code: only the built-in ring's sends and receives keep in step, on one task."""
    job = {"grid": pes, "length": length, "machine": wf.load_machine("wse2", descriptor_cycles=0)}
    own = wf.plan("allreduce", algorithm=partial(ring, way=way), **job)
    same_run(own, wf.plan("allreduce", algorithm="ring", **job))
    assert not own.has_root


@pytest.mark.parametrize("seed", range(10))
def test_any_built_in_tree_can_be_written(seed):
    rng = random.Random(seed)
    grid, length = (rng.randint(2, 12), rng.randint(1, 5)), rng.choice([1, 20, 200])
    built_in = wf.plan("reduce", grid, length, algorithm=rng.choice(["optimal", "star", "snake"]))
    same_run(wf.plan("reduce", grid, length, algorithm=along(built_in.tree)), built_in)


@pytest.mark.parametrize(
    "options",
    [
        {"axis": "x", "root": 2},
        {"axis": "y", "op": "max"},
        {"root": (1, 2), "dtype": "f16", "packed": True},
        {"cost_model": wf.CostModel(message="B + 3*d + K"), "max_fan_in": 2},
    ],
)
def test_it_takes_the_options_of_plan(options):
    def inwards(s):
        x, y = s.grid.point(s.root)
        for line, at in [*((s.row(row), x) for row in range(s.grid.height)), (s.column(x), y)]:
            s.chain(line[: at + 1], add=True)
            s.chain(line[at:][::-1], add=True)

    plan = wf.plan("reduce", "4x3", 9, algorithm=inwards, **options)
    assert wf.simulate(plan).correct
    assert plan.five_term == wf.plan("reduce", "4x3", 9, algorithm="chain", **options).five_term


@pytest.mark.parametrize(
    ("times", "problem"),
    [
        (0, r"5 contributions, not 8 in words 0 to 7\. It lacks .* last sent to PE \(6, 0\)"),
        (2, r"11 contributions, not 8 in words 0 to 7\. PE \(7, 0\) adds .* a second time"),
    ],
    ids=["dropped", "doubled"],
)
def test_a_fault_is_named_with_its_pe_its_words_and_its_line(times, problem):
    faulty = partial(ring, times=lambda *where: times if where == (2, 3) else 1)
    with pytest.raises(wf.CheckError, match=problem) as refusal:
        wf.plan("allreduce", 8, 64, algorithm=faulty)
    line = ring.__code__.co_firstlineno + 8
    assert f"line {line} of own_algorithms.py (`s.send(order[place]" in str(refusal.value)


@pytest.mark.parametrize(
    ("collective", "algorithm", "problem"),
    [
        ("reduce", lambda s: None, "Nothing is ever sent there by lambda, at line"),
        ("reduce", lambda s: s.chain([2, 1, 0]), r"PE \(0, 0\) writes over it"),
        ("broadcast", lambda s: s.send(0, [1, 2], add=True), "had no value there"),
        ("broadcast", lambda s: s.send(1, [0, 2]), "no part of the result"),
        ("reduce", lambda s: s.chain(reversed(s.pes)), "Is add=True missing"),
        ("broadcast", lambda s: s.send(0, [1, 2], to=slice(None, None, -1)), "belongs elsewhere"),
    ],
)
def test_other_faults_are_explained(collective, algorithm, problem):
    with pytest.raises(wf.CheckError, match=problem):
        wf.plan(collective, 3, 6, algorithm=algorithm)


def test_the_doubled_send_is_the_one_named():
    def twice(s):
        chain(s)
        s.send(3, 0, slice(2, 4), add=True)

    line = twice.__code__.co_firstlineno + 2
    with pytest.raises(wf.CheckError, match=f"in words 2 to 3.*second time, by line {line} of"):
        wf.plan("reduce", 4, 8, algorithm=twice)


def test_a_shared_link_is_counted():
    def crossing(s):
        s.send_each(range(8, 16), range(8), add=True)
        s.chain(reversed(range(8)), slice(0, 1), add=True)
        s.chain(reversed(range(8)), slice(1, None), add=True)

    plan = wf.plan("reduce", 16, 500, algorithm=crossing)
    run = wf.simulate(plan)
    assert plan.busiest_link.words == run.run.link_load.max() == 8 * 500
    assert plain_cycles(plan.schedule(), plan.costs) < 8 * 500 < plan.cycles == run.cycles
    assert "(simulated: " in str(plan)
    assert plan.to_dict()["busiest_link"]["source"] == [7, 0]


def test_a_sender_that_a_busy_receiver_holds_up_is_timed_so():
    def unused_work(s):
        s.chain(s.pes)
        spare = s.scratch()
        s.send_each([0, 2, 2], [1, 1, 3], to=spare)

    plan = wf.plan("broadcast", 4, 500, algorithm=unused_work, routing="counted")
    assert plan.busiest_link is None
    assert wf.simulate(plan).cycles == plan.cycles > 3 * 500


@pytest.mark.filterwarnings("ignore:real routers cannot run")
@pytest.mark.parametrize("dtype", ["f32", "bf16", "i16"])
def test_sums_that_pass_through_scratch(dtype):
    def in_scratch(s):
        total = s.scratch()
        s.send(1, 0, to=total)
        for pe in s.pes[2:]:
            s.send(pe, 0, to=total, add=True)
        s.copy(0, total, to=0, add=True)

    for collective, algorithm in (("reduce", in_scratch), ("allreduce", doubling)):
        run = wf.simulate(wf.plan(collective, 16, 300, algorithm=algorithm, dtype=dtype))
        assert run.correct
        assert dtype != "f32" or 0 < run.comparison.error <= run.comparison.bound < 1e-4


def test_its_file_simulates_where_the_function_is_unknown(tmp_path):
    plan = wf.plan("reduce", 64, 256, algorithm=chain)
    plan.save(path := tmp_path / "plan.json")
    command = [sys.executable, "-m", "waferfold", "simulate", path, "--format", "json"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    found = json.loads(run.stdout)
    assert (found["correct"], found["cycles"], run.stderr) == (True, plan.cycles, "")
    assert "own_algorithms" not in path.read_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("collective", "own", "routing"),
    [("allreduce", doubling, "switched"), ("all-gather", in_turn, "counted")],
)
def test_it_is_saved_drawn_traced_and_replayed(cli, collective, own, routing):
    plan = wf.plan(collective, "4x2", 20, algorithm=own, routing=routing)
    for name in ("p.json", "p.graphml", "p.dot", "p.svg"):
        plan.save(name)
    for copy in (wf.load_plan("p.json"), pickle.loads(pickle.dumps(plan))):
        assert (copy.to_dict(), copy.recipe) == (plan.to_dict(), plan.recipe)
    assert nx.read_graphml("p.graphml").number_of_edges() == (24 if own is doubling else 20)
    views = "--trace t.json --space-time s.png --link-load l.png"
    assert cli(f"simulate p.json --machine wse3 {views} --format json").json["correct"]
    assert ('"buffer":"scratch"' in Path("t.json").read_text()) == (own is doubling)


@pytest.mark.parametrize(
    ("column", "values", "status", "problem"),
    [
        ("action", [1, 3, 6], 1, "2 contributions, not 3"),
        ("pe", [2, 1, 9], 1, "off the grid"),
        ("sender", [-1, 0, 7], 1, "does not exist"),
        ("offset", [0, 0, 2**31 - 1], 1, "outside the vector"),
        ("buffer", [0, 0, 1], 1, "outside the vector"),
        ("stride", [1, 0, 1], 1, "outside the vector"),
        ("words", [4, 4], 2, "one number for each step"),
        ("words", [4, 4, 2**40], 2, "words"),
        ("colour", [0, 0, 0], 2, "unknown column"),
    ],
)
def test_edited_steps_are_checked_on_opening(cli, column, values, status, problem):
    saved = wf.plan("reduce", 3, 4, algorithm=chain).to_dict()
    saved["stages"][0]["columns"][column] = values
    Path("p.json").write_text(json.dumps(saved))
    run = cli("simulate p.json")
    assert (run.status, run.out, run.err.count("\n")) == (status, "", 1)
    assert problem in run.err


def test_what_it_cannot_have_is_refused():
    plan = partial(wf.plan, "allreduce", 4, algorithm=doubling)
    with pytest.raises(wf.NotApplicableError, match="56,000 bytes with their scratch"):
        plan(7000)
    with pytest.raises(wf.NotApplicableError, match="above the cap of 1"):
        plan(8, max_fan_in=1)
    with pytest.raises(wf.NotApplicableError, match=r"needs \d+ colours .* the budget has 1 "):
        plan(8, colors=[0])
    with pytest.raises(wf.NotApplicableError, match="12 queues, which wse2 lacks"):
        wf.emit("all-gather", 12, 24, algorithm=in_turn)
    with pytest.raises(wf.InputError, match="not both"):
        plan(8, tree=wf.Tree(4, [-1, 0, 1, 2]))
    with pytest.raises(wf.InputError, match="must take one argument"):
        plan(8, algorithm=lambda: None)
    for wrong in (plan(8).schedule(), doubling, None):
        with pytest.raises(wf.InputError, match="give its function to plan"):
            wf.simulate(wrong)


def test_a_sweep_takes_functions_and_runs_them_afresh(tmp_path):
    def broken(s):
        s.send(1, 0, add=True)

    sweep = partial(wf.sweep, "reduce", "2,8", 16, out=tmp_path / "rows.csv", simulate=True)
    first = sweep(algorithm=["chain", chain, broken])
    rows = {(row.grid.size, row.algorithm): row for row in first.rows}
    assert rows[8, "chain (custom)"].simulated_cycles == rows[8, "chain"].simulated_cycles
    assert [rows[pes, "broken (custom)"].correct for pes in (2, 8)] == [True, False]
    assert wf.load_sweep(tmp_path / "rows.csv").rows == first.rows
    assert len({line.get_color() for line in first.plot().axes[0].get_lines()}) == 3
    assert sweep(algorithm=["chain", chain, broken]).resumed == 2
    assert "simulated" in wf.sweep("allreduce", 8, 16, algorithm=doubling).rows[0].reason
    with pytest.raises(wf.InputError, match="Rename one"):
        sweep(algorithm=[lambda s: None, lambda s: None])


def opened(document, tmp_path):
    (path := tmp_path / "edited.json").write_text(json.dumps(document))
    return wf.load_plan(path)


@pytest.mark.parametrize(
    ("saved", "edited", "fault"),
    [
        ("broadcast", "reduce", "ends with 1 contribution, not 8"),
        ("gather", "scatter", "ends with 0 contributions, not 1 in words 8 to 15"),
        ("reduce-scatter", "all-gather", "ends with wrong contributions in words 0 to"),
    ],
)
def test_stages_that_do_another_collective_are_refused_on_opening(saved, edited, fault, tmp_path):
    with pytest.raises(wf.CheckError, match=fault):
        opened(wf.plan(saved, 8, 64).to_dict() | {"collective": edited}, tmp_path)


@pytest.mark.parametrize("algorithm", ["star", "ring", ring])
def test_a_renamed_plan_does_not_pass_for_the_optimal_one(algorithm, tmp_path):
    saved = wf.plan("allreduce", 8, 64, algorithm=algorithm).to_dict()
    plan = opened(saved | {"algorithm": "optimal", "optimality": "proved"}, tmp_path)
    assert (plan.algorithm, plan.recipe.optimality) == ("custom", "")


def test_format_1_has_no_room_for_steps(tmp_path):
    with pytest.raises(wf.InputError, match="format 1 cannot hold"):
        opened(wf.plan("reduce", 8, 4, algorithm=chain).to_dict() | {"format": 1}, tmp_path)
