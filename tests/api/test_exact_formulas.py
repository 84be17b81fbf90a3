"""Each exact formula equals the timer, or the floor, wherever its conditions hold."""

import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import sympy

import waferfold as wf
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.run import find_plan
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.split.search import split_stage
from waferfold.autogen.algorithms.split_shape import SplitShape
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.twins.middle import MiddlePair
from waferfold.autogen.algorithms.twins.spines import TwinSpines
from waferfold.autogen.algorithms.twins.spiral import Spiral
from waferfold.autogen.analysis.floors import floor_cycles
from waferfold.autogen.spec.request import costs_as_called
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.symbols import T_R, B, K, P, g, l, o

CASES = 16
SUMS = ("reduce", "allreduce")
# Each formula, with a collective and the algorithm that `plan` runs for it.
FIXED = [
    *((name, each, name) for name in ("chain", "star", "tree", "two-phase") for each in SUMS),
    *((name, each, name) for name in ("snake", "best-snake") for each in SUMS),
    ("flood", "broadcast", "flood"),
    *((name, "allreduce", "ring") for name in ("ring", "folded-ring")),
    *((each, each, "ring") for each in ("reduce-scatter", "all-gather")),
    *((each, each, "star") for each in ("gather", "scatter")),
    *(("streaming", each, "streaming") for each in ("gather", "scatter")),
    ("shift", "shift", "strides"),
    ("halo", "halo", "neighbours"),
    ("block-ring", "all-to-all", "block-ring"),
]
FLOORS = (
    *("reduce", "broadcast", "allreduce", "reduce-scatter", "all-gather", "gather", "scatter"),
    *("all-to-all", "shift", "halo"),
)


def a_machine(rng):
    return wf.load_machine(
        "wse2-ideal",
        hop_cycles=rng.randint(1, 3),
        ramp_cycles=rng.randint(0, 5),
        gap_cycles=rng.choice([0, 3, 20, 39, 70]),
        launch_cycles=rng.choice([0, 45]),
        descriptor_cycles=rng.choice([0, 28]),
        word_cycles=rng.choice([1, 1, 1, 1, 2, 1.125]),
        full_duplex=rng.random() < 0.5,
        memory_bytes=10**7,
    )


def a_job(rng, name, collective):
    """Sizes that mostly, but not always, meet the conditions."""
    usual = {"tree": [2, 4, 8, 16, 32, 128], "best-snake": [3, 5, 7, 9]}.get(name, range(2, 15))
    sides = [rng.choice(usual) if rng.random() < 0.85 else rng.randint(2, 12) for _ in "WH"]
    grid = wf.Grid(*(min(side, 16) for side in sides)) if rng.random() < 0.4 else wf.Grid(sides[0])
    length = rng.choice([1, 2, 5, 11, 30, 200])
    if collective not in ("reduce", "broadcast", "shift", "halo") and rng.random() < 0.85:
        length *= 1 if collective == "allreduce" and "ring" not in name else grid.size
    options = {"machine": a_machine(rng)}
    if name == "block-ring" and rng.random() < 0.7:  # anything else has only an estimate
        grid = wf.Grid(rng.randint(5, 14))
        options["machine"] = replace(options["machine"], full_duplex=True)
    if name == "two-phase" and rng.random() < 0.5:
        options["group_size"] = rng.randint(2, 4)
    if collective == "shift":
        options["offset"] = rng.randint(1, min(grid.width // 2, 3))
    if collective == "halo":
        grid = wf.Grid(grid.width + 3, grid.height + 3 * (not grid.is_line))
        options["radius"] = rng.randint(
            1, min(max(grid.width // 2 - 1, 1), 4) if grid.is_line else 2
        )
    if collective == "broadcast" and rng.random() < 0.5:
        options["root"] = rng.randrange(grid.width), rng.randrange(grid.height)
    if collective == "all-to-all":
        length = -(-length // grid.size) * grid.size
    return grid, length, options


def timed(recipe, costs, words):
    """The timer only nears the time of ports that take turns, so `plan` rounds it like this."""
    return math.ceil(recipe.cycles(costs, words) - 0.1)


def tally(cases):
    """Hold each formula to its time, and count those whose conditions held."""
    counts = Counter()
    for found, cycles in cases:
        if found.exact_holds:
            assert found.exact_value == pytest.approx(cycles, abs=1e-6), (found.machine, str(found))
            counts["held"] += 1
    return counts


def fixed_cases(name, collective, algorithm, **model):
    for seed in range(CASES):
        grid, length, options = a_job(
            random.Random(f"{name} {collective} {seed}"), name, collective
        )
        found = wf.formula(name, grid, length, collective=collective, **options, **model)
        options |= {"root": grid.centre} if name == "best-snake" else {}
        request, costs = PlanOptions(**options, **model).request(collective, grid, length)
        costs = costs_as_called(request, costs)
        yield found, timed(ALGORITHMS[algorithm].recipe(request, costs), costs, length)


@pytest.mark.parametrize(("name", "collective", "algorithm"), FIXED)
def test_a_fixed_algorithm_takes_what_its_formula_says(name, collective, algorithm):
    assert tally(fixed_cases(name, collective, algorithm))["held"] >= CASES / 4


@pytest.mark.parametrize("collective", FLOORS)
def test_a_floor_is_what_its_formula_says(collective):
    def cases():
        for seed in range(CASES):
            grid, length, options = a_job(random.Random(seed), "floor", collective)
            found = wf.formula("floor", grid, length, collective=collective, **options)
            yield found, floor_cycles(*PlanOptions(**options).request(collective, grid, length))

    assert tally(cases())["held"] >= CASES / 4


def a_layout(rng, name, collective):
    """Return a grid, a length, a layout's parameters, and its stage."""
    k = 2 * rng.randint(1, 3) - (name in ("one-spine", "sliding-joints", "spiral")) * rng.randint(
        -1, 0
    )
    length, values = k * rng.choice([4, 20, 60, 300]), {"k": k}
    if name == "one-spine":
        size, across, down = rng.randint(2, 4), rng.randint(4, 6), rng.randint(3, 6)
        grid = wf.Grid(size * across + 1, size * down + 1)
        cuts = {"spine_groups": (size,) * across, "column_groups": (size,) * down}
        shape = SplitShape(spines=1, pieces=k, **cuts)
        return grid, length, {"k": k, "S": size}, split_stage(grid, (0, 0), shape)
    if name == "twin-spines":  # its search makes a step about as long as a column's round trip
        grid, k = wf.Grid(rng.randint(4, 20), rng.randint(5, 20)), rng.randint(3, 14)
        stage = TwinSpines(grid, k, (0, 0), False, ((), ()), ((), ()), True)
        return grid, k * grid.height * rng.randint(3, 13), {"k": k}, stage
    if name in ("two-spines", "spiral"):
        grid = wf.Grid(k + rng.randint(1, 9), k + rng.randint(1, 9))
        if name == "spiral":
            return grid, length, values, Spiral(grid, k, (0, 0), False, (), ())
        return grid, length, values, split_stage(grid, (0, 0), SplitShape(spines=2, pieces=k))
    values |= {"n": rng.randint(1, 3), "S": k + rng.randint(1, 9), "u": rng.randint(1, 30)}
    sections, arm = (values["S"],) * values["n"], values["S"] * values["n"] + values["u"] + 1
    if name == "sliding-joints":
        grid = wf.Grid(arm + 1)
        return (
            grid,
            length,
            values,
            TwinSpines(grid, k, (0, 0), False, ((), ()), ((), sections), False),
        )
    grid, scatters = wf.Grid(2 * arm + 2), collective == "reduce-scatter"
    length = math.lcm(k, grid.size) if scatters else k * rng.choice([10, 30, 100])
    return grid, length, values, MiddlePair(grid, k, arm, (sections, sections), scatters, False)


@pytest.mark.parametrize(
    ("name", "collective"),
    [
        *((name, "reduce") for name in ("one-spine", "two-spines", "sliding-joints", "spiral")),
        ("twin-spines", "reduce"),
        *(("middle-pair", each) for each in ("allreduce", "reduce-scatter")),
    ],
)
def test_a_layout_takes_what_its_formula_says_for_any_parameters(name, collective):
    def cases():
        for seed in range(CASES):
            rng = random.Random(seed)
            machine, (grid, length, values, stage) = a_machine(rng), a_layout(rng, name, collective)
            if name == "twin-spines" and rng.random() < 0.8:
                delays = {key: getattr(machine, key) for key in ("hop_cycles", "ramp_cycles")}
                machine = wf.load_machine("wse3", gap_cycles=machine.gap_cycles, **delays)
            found = wf.formula(
                name, grid, length, collective=collective, machine=machine, values=values
            )
            yield found, timed(Recipe(grid, (0, 0), (stage,)), Costs(machine), length)

    assert tally(cases())["held"] >= CASES / 4


@pytest.mark.parametrize(
    ("name", "collective", "grid", "length", "machine"),
    [
        ("split", "reduce", "40x23", 48, "wse3"),
        ("split", "allreduce", "12x30", 48, "wse2"),
        ("split", "reduce", "20x9", 1440, "wse2"),
        ("twins", "reduce", 200, 840, "wse2"),
        ("twins", "allreduce", 100, 600, "wse2"),
        ("twins", "allreduce", "16x16", 960, "wse2"),
        ("twins", "reduce", "16x16", 960, "wse3"),
    ],
)
def test_split_and_twins_take_their_parameters_from_the_plan(
    name, collective, grid, length, machine
):
    found = wf.formula(name, grid, length, collective=collective, machine=machine)
    root = "0,0" if isinstance(grid, str) else None
    plan = wf.plan(collective, grid, length, algorithm=name, machine=machine, root=root)
    assert (found.exact_holds, found.exact_value) == (True, plan.cycles)
    assert found.exact_parameters["k"] >= 2
    assert "k" in map(str, found.exact_expression.free_symbols)


@pytest.mark.parametrize("name", ["split", "twins"])
def test_the_layout_that_a_search_chooses_takes_what_its_formula_says(name):
    def cases():
        for seed in range(CASES):
            rng = random.Random(f"{name} {seed}")
            machine, collective = a_machine(rng), rng.choice(SUMS)
            grid, root = wf.Grid(rng.randint(4, 24), rng.randint(4, 24)), (0, 0)
            if name == "twins" and seed % 2:
                grid, root = wf.Grid(2 * rng.randint(10, 90)), None
            length = 48 * rng.choice([1, 5, 35])
            found = wf.formula(name, grid, length, collective=collective, machine=machine)
            options = PlanOptions(machine=machine, algorithm=name, root=root)
            recipe = find_plan(collective, grid, length, options).recipe
            yield found, timed(recipe, Costs(machine), length)

    assert tally(cases())["held"] >= CASES / 4


def test_a_formula_says_where_a_plan_is_simulated_instead():
    found = wf.formula("split", "4x20", 48, machine="wse3")
    plan = wf.plan("reduce", "4x20", 48, machine="wse3", algorithm="split")
    assert plan.basis == "simulated"
    assert f"gives {plan.cycles} cycles" in " ".join(found.notes())


@pytest.mark.parametrize(
    ("name", "grid", "length", "failed", "planned"),
    [
        ("tree", 12, 8, "P is a power of two", {}),
        ("folded-ring", 8, 801, "P divides B", {"algorithm": "ring"}),
        ("folded-ring", 8, 8, "a chunk has 28 words", {"algorithm": "ring"}),
        ("gather", 8, 12, "P divides B", {"algorithm": "star"}),
    ],
)
def test_a_condition_that_fails_is_named_and_matters(name, grid, length, failed, planned):
    found = wf.formula(name, grid, length)
    (text,) = (text for text, holds in found.exact_conditions.items() if not holds)
    assert text.startswith(failed)
    assert found.exact_holds is False
    assert "(not so here)" in str(found)
    plan = wf.plan(found.collective, grid, length, **{"algorithm": name} | planned)
    assert found.exact_value != plan.cycles


def test_an_add_that_is_slower_than_a_word_fails_a_sum_alone():
    slow = wf.load_machine("wse2", add_cycles=3)
    assert wf.formula("chain", 8, 8, machine=slow).exact_holds is False
    assert wf.formula("broadcast", 8, 8, machine=slow).exact_holds is True


def test_an_estimate_never_claims_to_hold():
    found = wf.formula("in-turn", 8, 800)
    assert found.exact_holds is False
    assert "estimate" in str(found)


def test_without_sizes_a_formula_is_in_symbols_and_its_conditions_are_open():
    assert sympy.expand(wf.formula("chain").exact_expression - (o + B + (P - 1) * (l + K))) == 0
    tree = wf.formula("tree")
    assert (tree.exact_conditions["P is a power of two"], tree.exact_holds) == (None, None)


@pytest.mark.parametrize("line", ["tree --grid 64", "floor --grid 9x5", "twins --grid 200"])
def test_the_json_expression_gives_the_plans_cycles(cli, line):
    found = cli(f"formula {line} --length 840 --format json").json
    (width, height), names = found["grid"], {n: sympy.Symbol(n) for n in "CS"}
    at = {"P": width, "W": width, "H": height, "B": 840, "l": 1, "T_R": 2, "g": 39, "o": 45}
    at = {sympy.Symbol(name): value for name, value in (at | found["exact_parameters"]).items()}
    value = float(sympy.sympify(found["exact_expression"], names).subs(at))
    is_floor = found["name"] == "floor"
    plan = wf.plan("reduce", (width, height), 840, algorithm="chain" if is_floor else found["name"])
    assert value == found["exact_value"] == (plan.floor_cycles if is_floor else plan.cycles)
    assert found["exact_holds"]
    assert all(found["exact_conditions"].values())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("floor --collective exchange", "depends on its moves"),
        ("twins --grid 32x32 --length 480 --machine wse3", "no exact formula"),
        ("spiral --grid 9x9 --length 60", "--symbol k=4"),
    ],
)
def test_where_there_is_no_value_the_report_says_why(cli, line, words):
    assert words in " ".join(cli(f"formula {line}").out.split())
    assert cli(f"formula {line} --format json").json["exact_value"] is None
    assert cli(f"formula {line} --latex").status == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("spiral --grid 9", "rectangle"),
        ("middle-pair --grid 9x9", "one row"),
        ("split --collective gather", "not for gather"),
        ("spiral --symbol q=4", "It has k"),
        ("spiral --symbol k=2.5", "whole"),
        ("spiral --symbol k", "NAME=VALUE"),
        ("chain --symbol k=4", "no symbol"),
        ("floor --offset 2", "offset"),
    ],
)
def test_bad_input(cli, line, words):
    cli(f"formula {line}").refused(words)


@pytest.mark.parametrize(
    ("first", "second", "collective", "sizes"),
    [
        ("chain", "two-phase", "reduce", (16, 64, 400)),
        ("chain", "star", "reduce", (5, 40)),
        ("chain", "tree", "reduce", (8, 64, 256)),
        ("star", "tree", "reduce", (8, 64)),
        ("tree", "two-phase", "allreduce", (16, 256)),
    ],
)
def test_the_solved_length_is_where_the_plans_change_places(first, second, collective, sizes):
    found, changes = wf.crossover(first, second, collective=collective).to_dict(), 0
    names = "P", "l", "T_R", "g", "J"
    cases = [
        sympy.lambdify(names, [sympy.sympify(case[key]) for key in ("length", "condition")])
        for case in found["exact_cases"]
    ]
    for seed, pes in enumerate(sizes * 2):
        rng = random.Random(seed)
        at = {
            "P": pes,
            "l": rng.randint(1, 3),
            "T_R": rng.randint(1, 6),
            "g": rng.choice([0, 2, 39]),
        }
        keys = {"hop_cycles": at["l"], "ramp_cycles": at["T_R"], "gap_cycles": at["g"]}
        machine = wf.load_machine("wse2-ideal", memory_bytes=10**6, **keys)
        request, costs = PlanOptions(machine=machine).request(collective, pes, 1)
        one, other = (ALGORITHMS[name].recipe(request, costs) for name in (first, second))

        def lead(length, one=one, other=other, costs=costs):
            return sympy.sign(round(one.cycles(costs, length) - other.cycles(costs, length)))

        with np.errstate(all="ignore"):  # two lines may be parallel for some J
            met = [case(*np.float64([*at.values(), J])) for case in cases for J in range(1, 9)]
        solved = {round(length, 6) for length, holds in met if holds and 1 < length < math.inf}
        for length in solved:
            assert lead(math.ceil(length) - 1) != lead(math.floor(length) + 1)
        if lead(1) * lead(100_000):
            assert len(solved) % 2 == (lead(1) != lead(100_000))
        changes += len(solved)
    assert changes


def test_the_solved_length_agrees_with_the_scan_of_plans():
    length = wf.crossover("chain", "two-phase").exact_expression
    assert length.subs({P: 16, l: 1, T_R: 2, g: 39}) == 15  # a tie, so the chain wins from 16
    assert wf.crossover("chain", "two-phase", 16).exact.length == 16


def test_a_crossover_with_a_layout_is_in_its_parameters():
    found = wf.crossover("chain", "split", machine="wse3")
    at = {"W": 12, "H": 30, "k": 4, "l": 2, "T_R": 3, "g": 39}
    length = found.exact_expression
    length = float(length.subs({s: at[s.name] for s in length.free_symbols}))
    gaps = [
        wf.formula("chain", "12x30", words, machine="wse3").exact_value
        - wf.formula("two-spines", "12x30", words, machine="wse3", values={"k": 4}).exact_value
        for words in (math.ceil(length) - 1, math.floor(length) + 1)
    ]
    assert gaps[0] < 0 < gaps[1]
    assert "k divides B" in found.exact_conditions


def test_a_crossover_takes_the_value_of_a_parameter(cli):
    line = "crossover chain spiral --grid 12x30 --symbol k=4 --format json"
    length = int(cli(line).json["exact_expression"])
    chain = wf.plan("reduce", "12x30", length, algorithm="chain")
    spiral = Recipe(chain.grid, (0, 0), (Spiral(chain.grid, 4, (0, 0), False, (), ()),))
    assert timed(spiral, Costs(chain.machine), length) == chain.cycles
    cli("crossover chain twins --grid 64 --symbol k=4").refused("no symbol")


def test_a_ring_overtakes_a_chain_only_with_full_duplex():
    assert "chain wins at every length" in str(
        wf.crossover("chain", "ring", collective="allreduce")
    )
    found = wf.crossover("chain", "ring", collective="allreduce", machine="wse3").exact_expression
    length = int(found.subs({P: 8, l: 2, T_R: 3, g: 39}))
    for machine, ties in (("wse3", True), ("wse2", False)):
        chain, ring = (
            wf.plan("allreduce", 8, length, algorithm=name, machine=machine).cycles
            for name in ("chain", "ring")
        )
        assert chain == ring if ties else chain < ring


def test_a_crossover_with_the_floor_shows_where_a_plan_meets_it():
    small = wf.load_machine("wse2", memory_bytes=400, reserved_bytes=0)
    assert wf.crossover("flood", "floor", 8, machine=small).exact.verdict.startswith("they tie")
    assert wf.crossover("floor", "star", 8, machine=small).exact.verdict.startswith("floor wins")
    assert wf.crossover("chain", "floor").exact_expression is None
