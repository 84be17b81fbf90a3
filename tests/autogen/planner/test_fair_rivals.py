"""In an allreduce with a free root, each rival has its best root."""

import random
from itertools import product

import numpy as np
import pytest
from rivals import asking_for

import waferfold as wf
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.trees.paper_search import autogen_row, autogen_rows
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.costs import Costs

PATTERNS = [name for name, entry in ALGORITHMS.items() if entry.best_root]


def from_every_root(name, plan):
    grid, starts = plan.grid, plan.request.ready
    for root in product(range(grid.width), range(grid.height)):
        request = Request(
            "allreduce", grid, Vector(plan.length), None, plan.request.group_size, root=root
        )
        yield ALGORITHMS[name].recipe(request, plan.costs).cycles(plan.costs, plan.length, starts)


def random_machine(rng):
    constants = {"hop_cycles": rng.randint(1, 3), "ramp_cycles": rng.randint(0, 5)}
    return wf.load_machine("wse2", gap_cycles=rng.choice([0, 7, 39]), **constants)


@pytest.mark.parametrize("seed", range(30))
def test_no_root_is_faster_than_a_rivals_own(seed):
    rng = random.Random(seed)
    grid = rng.choice(
        [(rng.randint(2, 70), 1), (1, rng.randint(2, 30)), (rng.randint(2, 9), rng.randint(2, 8))]
    )
    options = {"machine": random_machine(rng), "group_size": rng.choice([None, None, 3])}
    plan = wf.plan("allreduce", grid, rng.choice([1, 3, 20, 150]), **options)
    rivals = {rival.algorithm: rival for rival in plan.alternatives}
    for name in set(PATTERNS) - ({"snake"} if plan.grid.is_line else set()):
        assert rivals[name].cycles == min(from_every_root(name, plan)), name


@pytest.mark.parametrize("seed", range(10))
def test_on_a_line_that_holds_under_late_starts(seed):
    rng = random.Random(seed)
    starts = np.array([rng.randrange(rng.choice([30, 600])) for _ in range(rng.randint(3, 25))])
    plan = wf.plan("allreduce", starts.size, rng.choice([1, 20]), starts=starts)
    rivals = {rival.algorithm: rival for rival in plan.alternatives}
    for name in set(PATTERNS) - {"snake"}:
        assert rivals[name].cycles == min(from_every_root(name, plan)), name


@pytest.mark.parametrize(("grid", "length"), [("4x3", 32), ("6x4", 700), ("5x5", 1)])
def test_a_snake_ends_where_the_pes_start_last(grid, length):
    plan = wf.plan("allreduce", grid, length, skew="5,9")
    (snake,) = (rival for rival in plan.alternatives if rival.algorithm == "snake")
    assert plan.cycles <= snake.cycles == min(from_every_root("snake", plan))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_fan_in": 2},
        {"routing": "static"},
        {"colors": "0-3", "queues": "2-4"},
        {"skew": "9,4"},
        {"axis": "y"},
        {"cost_model": wf.CostModel(message="B + d**2 + K")},
    ],
    ids=str,
)
def test_a_rivals_root_plans_it_again_and_a_name_alone_is_never_faster(options):
    plan = wf.plan("allreduce", "14x9", 6, **options)
    assert any(rival.algorithm in PATTERNS and rival.root for rival in plan.alternatives)
    for rival in plan.alternatives:
        assert plan.cycles <= rival.cycles
        if rival.algorithm in PATTERNS:
            again = wf.plan("allreduce", "14x9", 6, **asking_for(rival), **options)
            assert again.cycles == rival.cycles, rival
            named = wf.plan("allreduce", "14x9", 6, algorithm=rival.algorithm, **options)
            assert (named.root, named.cycles >= rival.cycles) == ((0, 0), True)


def test_two_phase_on_420_pes_is_close_to_the_best(cli):
    """From the corner it is 1.8 times as slow."""
    rivals = cli("plan allreduce --grid 420 --length 32 --machine wse3 --format json").json
    (fair,) = (row for row in rivals["alternatives"] if row["algorithm"] == "two-phase")
    assert 1.05 < fair["cycles"] / rivals["cycles"] <= 1.11
    line = "plan allreduce --grid 420 --length 32 --machine wse3 --algorithm two-phase"
    named = cli(f"{line} --format json").json
    assert (named["root"], named["from_best_root"]) == ([0, 0], fair)
    assert named["cycles"] > 1.75 * rivals["cycles"]
    assert f"{fair['cycles']:,} with --root {fair['root'][0]}" in cli(line).out


def test_a_given_root_holds_for_every_rival():
    rivals = wf.plan("allreduce", 30, 4, root=3).alternatives
    assert {rival.algorithm for rival in rivals} >= set(PATTERNS) - {"snake"}
    for rival in rivals:
        assert rival.root is None
        assert rival.cycles == wf.plan("allreduce", 30, 4, root=3, algorithm=rival.algorithm).cycles


def test_several_lengths_have_fair_rivals_too():
    plan, named = (wf.plan("allreduce", 90, "1,40", algorithm=name) for name in ("best", "chain"))
    fair, own = (next(r for r in p.alternatives if r.algorithm == "chain") for p in (plan, named))
    assert 1 < fair.worst_ratio < 0.7 * own.worst_ratio


@pytest.mark.parametrize("machine", ["wse2", "wse3-hardware"])
@pytest.mark.parametrize("words", [1, 7, 300])
def test_auto_gen_on_every_row_at_once_is_auto_gen(machine, words):
    costs = Costs(wf.load_machine(machine))
    for pes, parents in enumerate(autogen_rows(costs, 48, words), 1):
        assert parents.tolist() == autogen_row(costs, pes, words).tolist()


def test_a_line_too_long_to_search_is_rooted_in_its_middle():
    rivals = wf.plan("allreduce", 3001, 2, machine="wse2-ideal", algorithm="tree").alternatives
    assert next(rival.root for rival in rivals if rival.algorithm == "chain") == (1500, 0)
