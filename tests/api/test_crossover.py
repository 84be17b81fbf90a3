"""The exact-timing answer of `crossover` is the one that `plan` gives at every length."""

import math
import random

import pytest
from own_algorithms import chain

import waferfold as wf
from waferfold.perfmodel.formulas.crossover import Effort, scanned_stretches

SMALL = wf.load_machine("wse2", memory_bytes=1200, reserved_bytes=0)  # 300 words


def winners(exact, step=1):
    return {
        n: exact.winner(s.lead) for s in exact.stretches for n in range(s.first, s.last + 1, step)
    }


def test_the_chain_wins_from_16_on_16_pes(cli):
    found = cli("crossover chain two-phase --grid 16 --format json").json
    assert found["exact"]["length"] == 16
    assert found["exact"]["winners"][-1] == {"first": 16, "last": 12288, "winner": "chain"}
    assert (found["length"], found["winners"][0]["last"]) == (60, 59)
    text = cli("crossover chain two-phase --grid 16").out
    assert text.index("chain wins from 16") < text.index("B = 60")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "grid", "options"),
    [
        ("chain", "tree", 23, {}),
        ("two-phase", "snake", "5x4", {"group_size": 2}),
        ("optimal", "chain", 20, {}),
        ("autogen", "two-phase", 30, {}),
        ("ring", "chain", 3, {"collective": "allreduce"}),
        ("tree", "chain", 40, {"collective": "allreduce", "root": 19}),
        ("vendor", "star", 9, {}),
        ("star", "tree", 6, {"collective": "gather"}),
    ],
)
def test_it_agrees_with_plan_at_every_length(first, second, grid, options):
    found = winners(wf.crossover(first, second, grid, machine=SMALL, **options).exact)
    collective = options.pop("collective", "reduce")
    rows = wf.sweep(
        collective, grid, range(1, 301), algorithm=[first, second], machine=SMALL, **options
    ).rows
    cycles = {(row.length, row.algorithm): row.cycles for row in rows}
    for length in range(1, 301):
        one, other = cycles[length, first], cycles[length, second]
        assert found[length] == (None if one == other else first if one < other else second), length


@pytest.mark.parametrize("seed", range(20))
def test_the_scan_finds_every_lead_of_rising_times(seed):
    rng, a, b = random.Random(seed), [0], [3]
    for _ in range(400):
        a.append(a[-1] + 2 * rng.choice([0, 0, 0, 9]))
        b.append(b[-1] + 2 * rng.choice([1, 2, 4]))
    found, _ = scanned_stretches(a.__getitem__, b.__getitem__, range(1, 401), Effort(4, 1, 400))
    leads = [stretch.lead for stretch in found for _ in range(stretch.first, stretch.last + 1)]
    assert leads == [1 if one > other else -1 for one, other in zip(a[1:], b[1:], strict=True)]


def test_an_algorithm_with_no_formula_has_its_terms_counted():
    found = wf.crossover("optimal", "tree", 12, machine=SMALL)
    assert "counted" in " ".join(found.notes)
    for stretch in found.stretches:
        own = wf.plan("reduce", 12, stretch.first, algorithm="optimal").five_term.cycles
        other = wf.formula("tree", 12, stretch.first).value
        assert (own > other) - (own < other) == stretch.lead


def test_an_all_to_all_is_tried_at_whole_blocks_and_one_that_has_no_room_loses():
    exact = wf.crossover("swaps", "block-ring", 6, machine=SMALL).exact
    found = winners(exact, 6)
    rows = wf.sweep("all-to-all", 6, list(found), machine=SMALL, algorithm=exact.names).rows
    cycles = {(row.length, row.algorithm): row.cycles or math.inf for row in rows}
    assert math.inf in cycles.values()
    assert "loses where it cannot be planned" in " ".join(exact.notes)
    for length, winner in found.items():
        one, other = (cycles[length, name] for name in exact.names)
        assert winner == (None if one == other else exact.names[one > other])


def test_a_function_of_your_own_takes_part():
    exact = wf.crossover(chain, "chain", 5, machine=SMALL).exact
    assert exact.verdict == "they tie at every length up to 300."


@pytest.mark.slow
def test_a_lead_that_alternates_is_said_to():
    exact = wf.crossover("vendor", "star", 16, collective="gather").exact
    assert f"the lead changes {len(exact.stretches) - 3} times" in exact.verdict


def test_a_request_that_cannot_be_planned_keeps_its_five_term_answer():
    found = wf.crossover("all-to-all", "in-turn", "128x128").to_dict()
    assert (found["exact"], found["winners"][0]["winner"]) == (None, "all-to-all")


def test_a_bare_formula_or_no_grid_has_no_exact_answer():
    assert wf.crossover("lower-bound", "chain", 8).exact is None
    assert wf.crossover("optimal", "chain").to_dict()["exact"] is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("optimal vendor --grid 8 --collective gather", "optimal does not apply to gather"),
        ("split optimal --grid 8", "rectangle"),
        ("optimal chain --grid 8 --root 9", "root"),
        ("optimal chain --root 1", "needs a grid"),
        ("optimol chain --grid 8", "'optimal'"),
    ],
)
def test_bad_input(cli, line, words):
    cli(f"crossover {line}").refused(words)
