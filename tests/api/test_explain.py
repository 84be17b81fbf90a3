"""Where the cycles go, held to the formulas, to the timer's slopes and to planning again."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from kernel_cases import random_kernels, small_example
from timing_cases import CASES, timing_case, timing_request

import waferfold as wf
from waferfold.api.plan import explain
from waferfold.api.plan.facts import slowest_part
from waferfold.autogen.analysis import timer
from waferfold.autogen.analysis.critical_path import CAUSES, critical_path
from waferfold.autogen.planner.causes import passes_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def seeds(count, quick_one_in):
    return [
        n if n % quick_one_in == 0 else pytest.param(n, marks=pytest.mark.slow)
        for n in range(count)
    ]


def assert_whole(why):
    """The path has no hole, and the parts are its own."""
    path = why.path
    assert list(why.parts) == list(CAUSES) and min(why.parts.values()) >= 0
    assert sum(why.parts.values()) == pytest.approx(why.cycles, abs=1e-9)
    assert (path[0]["begins"], path[-1]["ends"]) == (0, why.cycles)
    assert all(a["ends"] == b["begins"] for a, b in pairwise(path))
    for cause, cycles in why.parts.items():
        own = sum(leg["ends"] - leg["begins"] for leg in path if leg["cause"] == cause)
        assert own == pytest.approx(cycles, abs=1.1)


@pytest.mark.parametrize("seed", seeds(len(CASES), 4))
def test_the_path_of_every_algorithm_reaches_the_timer_s_end(seed):
    plan = timing_case(seed)
    assert_whole(plan.explain())
    part, starts = slowest_part(plan), plan.request.ready
    path = critical_path([(own, 0) for own in passes_of(part, plan.costs, starts)], starts)
    assert all(a.target == b.source for a, b in pairwise(path))
    if plan.basis == "modelled" and not plan.busiest_link:  # so nothing is left to be made up
        assert path[-1].ended == pytest.approx(plan.cycles, rel=0.06, abs=1)


@pytest.mark.parametrize("seed", seeds(len(CASES), 16))
def test_each_gain_is_that_of_planning_again(seed):
    plan, job, options = timing_request(seed, side=6)
    why = plan.explain()
    assert {"launch_cycles", "gap_cycles", "hop_cycles", "ramp_cycles"} < set(why.sensitivity)
    for name, gain in why.sensitivity.items():
        machine = replace(plan.machine, **{name: why.changes[name]})
        try:
            again = wf.plan(*job, **options | {"machine": machine})
        except wf.NotApplicableError:
            assert gain is None
        else:
            assert gain == plan.cycles - again.cycles, name


@pytest.mark.parametrize(
    ("collective", "length", "op"), [("reduce", 9, "argmax"), ("allreduce", 300, "min")]
)
def test_a_large_grid_s_gain_from_its_launch_needs_no_search(collective, length, op, monkeypatch):
    job = collective, "101x100", length
    plan = wf.plan(*job, op=op)
    shorter = replace(plan.machine, launch_cycles=22)
    monkeypatch.setattr(explain, "cycles_of", None)
    assert plan.explain()._cycles_on(shorter) == wf.plan(*job, op=op, machine=shorter).cycles


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_s_and_a_star_s_parts_are_their_formulas(seed):
    rng = random.Random(seed)
    pes, words = rng.randint(3, 40), rng.randint(8, 500)
    hop, ramp, gap, launch = (rng.randint(*each) for each in ((1, 4), (0, 5), (40, 90), (0, 80)))
    machine = wf.load_machine(
        "wse3", hop_cycles=hop, ramp_cycles=ramp, gap_cycles=gap, launch_cycles=launch
    )
    chain, star = (
        wf.plan("reduce", pes, words, machine=machine, algorithm=name, routing="counted").explain()
        for name in ("chain", "star")
    )
    through = 2 * ramp + 1
    assert [*chain.parts.values()] == [launch, 0, hop * (pes - 1), through * (pes - 1), words, 0]
    assert [*star.parts.values()] == [launch, gap * (pes - 2), hop, through, words * (pes - 1), 0]


@pytest.mark.parametrize("name", ["optimal", "split", "twins", "phases", "ring", "tree"])
def test_a_part_is_its_constant_times_the_slope_of_the_time(name):
    """The constants are large and unrelated, so that no two paths tie."""
    machine = wf.load_machine("wse3", hop_cycles=7, ramp_cycles=11, gap_cycles=101)
    plan = wf.plan("allreduce", "9x7", 1130, machine=machine, algorithm=name)
    parts, costs = plan.explain().parts, slowest_part(plan).called_costs

    def slope(key):
        more = replace(costs.machine, **{key: getattr(costs.machine, key) + 1e-3})
        after, before = (plan.recipe.cycles(c, 1130) for c in (replace(costs, machine=more), costs))
        return round((after - before) * 1e3)

    assert parts["gaps"] == slope("gap_cycles") * costs.machine.gap_cycles
    assert parts["hops"] == slope("hop_cycles") * 7
    assert parts["ramps"] == slope("ramp_cycles") / 2 * 23


def test_a_late_start_is_waiting_and_the_path_begins_there():
    starts = np.zeros(10)
    starts[6] = 900
    why = wf.plan("reduce", 10, 20, algorithm="chain", starts=starts).explain()
    assert why.path[0] == {
        "cause": "waiting",
        "begins": 0,
        "ends": 900,
        "from": [6, 0],
        "to": [6, 0],
    }
    assert (why.parts["waiting"], why.parts["hops"], why.floor.bound) == (900, 6, "late start")


def test_timing_only_the_last_copy_finds_the_same_time(monkeypatch):
    plan = wf.plan("allreduce", "12x9", 200, algorithm="phases", machine="wse3", skew=(3, 7))
    whole = plan.explain()
    monkeypatch.setattr(timer, "_MANY_COPIES", 1)
    assert plan.explain().parts == whole.parts


@pytest.mark.parametrize(
    ("job", "options", "bound", "where"),
    [
        (("gather", 8, 800), {"root": 3}, "port", "the port into PE (3, 0)"),
        (("scatter", "4x4", 800), {}, "port", "the port out of PE (0, 0)"),
        (("all-to-all", 16, 1600), {}, "cut", "the links between columns 7 and 8"),
        (("reduce", "64x64", 1), {}, "depth", "the port into PE (0, 0)"),
    ],
)
def test_it_names_the_floor_that_binds(job, options, bound, where):
    plan = wf.plan(*job, **options)
    floor = plan.explain().floor
    assert (floor.cycles, floor.bound, floor.where) == (plan.floor_cycles, bound, where)


def test_streams_that_share_a_link_wait_for_each_other():
    """Five streams of 200 words cross each link in the middle of the row."""
    why = wf.plan("shift", 16, 200, offset=5, machine="wse3").explain()
    assert why.parts["waiting"] == pytest.approx(4 * 200, abs=10) and why.parts["words"] == 200

    def fold(s):
        for pe in range(4):
            s.send(pe + 4, pe, add=True)
        s.chain([3, 2, 1, 0], add=True)

    report = " ".join(str(wf.plan("reduce", 8, 200, algorithm=fold).explain()).split())
    assert "The busiest link, from (3, 0) to (2, 0), carries 800 words of 4 senders." in report


def test_the_vendor_s_set_up_is_its_launch_and_it_has_no_picture():
    why = wf.plan("reduce", 64, 900, algorithm="vendor").explain()
    assert (why.parts["hops"], why.parts["words"], why.parts["waiting"]) == (63, 900, 0)
    assert sum(why.parts.values()) == why.cycles and why.path == []
    with pytest.raises(wf.InputError, match="no list of steps"):
        why.plot()


def test_a_constant_is_changed_only_where_it_is_paid():
    plain, least = (wf.plan("reduce", 8, 64, op=op).explain() for op in ("sum", "min"))
    assert "negate_cycles" not in plain.changes and least.sensitivity["negate_cycles"] == 32


def test_own_steps_are_timed_again_and_a_saved_plan_is_explained_alike(tmp_path):
    own = wf.plan("reduce", 9, 30, algorithm=lambda s: s.chain(reversed(s.pes), add=True))
    assert own.explain().sensitivity["ramp_cycles"] == 2 * 8
    (plan := wf.plan("allreduce", "5x4", 90)).save(tmp_path / "plan.json")
    assert wf.load_plan(tmp_path / "plan.json").explain().to_dict() == plan.explain().to_dict()


def test_a_moved_plan_s_gains_leave_out_what_planning_again_gains_by_itself():
    machine = wf.load_machine("wse2", gap_cycles=2)
    moved = wf.simulate(wf.plan("reduce", 16, 8, algorithm="optimal"), machine=machine).plan
    why, fresh = moved.explain(), wf.plan("reduce", 16, 8, machine=machine, algorithm="optimal")
    assert why.fresh_cycles == fresh.cycles < why.cycles
    assert why.sensitivity == fresh.explain().sensitivity
    assert f"nothing changed, it takes {fresh.cycles} cycles" in str(why)


def test_it_says_when_a_part_holds_more_than_its_constant():
    def notes(*job, **options):
        return " ".join(wf.plan(*job, **options).explain()._notes)

    assert not notes("reduce", 4, 8)
    assert "a launch takes 73 cycles, not the machine's 45." in notes("reduce", 8, 8, root="any")
    assert "a gap takes 67 cycles, not the machine's 39" in notes("all-to-all", 4, 16)
    own = wf.CostModel(message="3*B + d*l + K")
    assert "ramps hold all" in notes("reduce", 4, 8, algorithm="chain", cost_model=own)


def test_one_pe_has_nothing_to_explain():
    why = wf.plan("reduce", 1, 8).explain()
    assert not any([*why.parts.values(), *why.sensitivity.values(), why.path])
    assert "No word moves" in str(why)


@pytest.mark.parametrize("seed", seeds(6, 6))
def test_a_kernel_s_path_runs_through_its_calls(seed):
    example = small_example("gemv")
    for keys, kernel in [*random_kernels(seed, 1), (example, wf.kernel(example))]:
        assert_whole(why := kernel.explain())
        assert sum(why.calls.values()) == kernel.cycles
        assert why.calls[why.floor.call] >= max(why.calls.values()) - 1
        for name, gain in why.sensitivity.items():
            machine = replace(kernel.machine, **{name: why.changes[name]})
            assert gain == kernel.cycles - wf.kernel(keys, machine=machine).cycles, name


def test_a_call_waits_for_the_launch_of_one_that_runs_at_once_and_not_for_its_words():
    why = wf.kernel(small_example("summa")).explain()
    assert (why.parts["words"], why.parts["waiting"]) == (32, 0)
    assert why.sensitivity["word_cycles"] == 16
    assert why.path[0]["ends"] == why.parts["launch"] > 2 * 45


@pytest.mark.parametrize(("grid", "length"), [(9, 40), ("1x9", 40), ("6x5", 300), (200, 64)])
def test_the_picture_draws_the_path_from_the_start_to_the_end(grid, length):
    why = wf.plan("allreduce", grid, length).explain()
    strip, axes = why.plot().axes
    (path,) = axes.get_lines()
    assert path.get_xdata()[[0, -1]].tolist() == [0, why.cycles]
    labels = [text.get_text() for text in strip.get_legend().get_texts()]
    assert labels == [f"{cause} {cycles:,}" for cause, cycles in why.parts.items()]


def test_the_commands_explain(cli, tmp_path):
    line, why = "plan reduce --grid 8 --length 16", wf.plan("reduce", 8, 16).explain()
    assert cli(f"{line} --explain --out p.json --format json").json["explanation"] == why.to_dict()
    assert cli("simulate p.json --explain --format json").json["explanation"] == why.to_dict()
    assert str(why) in cli(f"{line} --explain").out
    assert "why it takes" not in cli(f"{line} --space-time path.svg").out
    assert "critical path" in (tmp_path / "path.svg").read_text()
    cli(f"{line} --out a.png --space-time ./a.png").refused("both name")
    (tmp_path / "k.toml").write_text('grid = "4x4"\n[calls.a]\ncollective = "halo"\nlength = 4\n')
    found = cli("kernel k.toml --explain --space-time k.png --format json").json
    assert found["explanation"]["calls"] == {"a": found["cycles"]} and (tmp_path / "k.png").exists()
