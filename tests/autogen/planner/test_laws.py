"""What `best` must obey, whichever algorithm wins."""

import math
import random

import pytest

import waferfold as wf
from waferfold.autogen.algorithms.table import serving
from waferfold.autogen.spec.collectives import COLLECTIVES

pytestmark = pytest.mark.filterwarnings("ignore:this budget", "ignore:real routers cannot")
seeds = pytest.mark.parametrize("seed", range(24))


def cycles(*job, **options):
    try:
        return wf.plan(*job, **options).cycles
    except wf.InputError:  # no plan fits
        return math.inf


def case(seed):
    """A generator, a grid, a length, a machine and a root."""
    rng = random.Random(seed)
    sides = rng.choice([(24, 1), (1, 24), (6, 6), (18, 4), (18, 18), (18, 18)])
    grid = tuple(rng.randint(min(2, side), side) for side in sides)
    machine = rng.choice(["wse2", "wse3", "wse2", "wse3", "wse2-ideal"])
    return rng, grid, int(2 ** rng.uniform(0, 11)), machine, tuple(map(rng.randrange, grid))


@seeds
def test_reduce_scatter_is_never_slower_than_allreduce(seed):
    rng, grid, length, machine, root = case(seed)
    options = {"machine": machine, "root": rng.choice([None, root])}
    assert cycles("reduce-scatter", grid, length, **options) <= cycles(
        "allreduce", grid, length, **options
    )


@seeds
def test_transposing_changes_no_reduce_broadcast_or_allreduce(seed):
    _, grid, length, machine, root = case(100 + seed)
    for collective, at in (
        ("reduce", root),
        ("broadcast", root),
        ("allreduce", root),
        ("allreduce", None),
    ):
        one = cycles(collective, grid, length, machine=machine, root=at)
        assert one == cycles(collective, grid[::-1], length, machine=machine, root=at and at[::-1])


@seeds
def test_a_tighter_budget_is_never_faster(seed):
    rng, grid, length, machine, root = case(200 + seed)
    job, options = (list(COLLECTIVES)[seed % 7], grid, length), {"machine": machine}
    options["root"] = rng.choice([None, root])
    cuts = [("routing", "static"), ("queues", range(2, rng.randint(4, 7)))]
    cuts += [("colors", range(rng.randint(3, 9)))]
    times = [cycles(*job, **options, routing="counted"), cycles(*job, **options)]
    for key, value in rng.sample(cuts, 3):
        options[key] = value
        times.append(cycles(*job, **options))
    assert times == sorted(times)


@seeds
def test_a_free_root_is_never_slower_than_a_given_one(seed):
    rng, grid, length, machine, _ = case(300 + seed)
    job = ("allreduce", "reduce-scatter", "all-gather")[seed % 3], grid, length
    roots = [tuple(map(rng.randrange, grid)) for _ in range(4)]
    assert cycles(*job, machine=machine) <= min(
        cycles(*job, machine=machine, root=r) for r in roots
    )


@seeds
def test_no_named_algorithm_beats_best(seed):
    rng, grid, length, machine, root = case(400 + seed)
    job = list(COLLECTIVES)[seed % 7], grid, length
    options = {"machine": machine, "root": rng.choice([None, root])}
    named = [cycles(*job, algorithm=name, **options) for name in serving(job[0])]
    assert cycles(*job, **options) == min(named)


@pytest.mark.parametrize(
    ("job", "faster", "slower"),
    [
        (("reduce", "4x4", 64), {"root": "3,2"}, {"root": "2,3"}),
        (("reduce", "4x5", 16), {"root": "2,0"}, {"root": "2,0", "routing": "static"}),
        (("allreduce", "12x2", 64), {"machine": "wse2"}, {"machine": "wse2", "root": "2,1"}),
        (("all-gather", "4x4", 2), {}, {"root": "0,1"}),
        (("reduce-scatter", "19", 2), {}, {"root": "1"}),
        (
            ("reduce-scatter", "1x17", 7),
            {"machine": "wse2"},
            {"machine": "wse2", "algorithm": "snake"},
        ),
    ],
)
def test_cases_that_need_an_algorithm_or_a_root_that_seldom_wins(job, faster, slower):
    first, second = (cycles(*job, **{"machine": "wse3"} | options) for options in (faster, slower))
    assert first <= second < math.inf


@pytest.mark.parametrize("root", [(0, 3), (1, 2), (4, 1)])
def test_a_pinwheel_turns_either_way(root):
    options = {"machine": "wse3", "algorithm": "pinwheel"}
    one = cycles("reduce", "5x6", 3, root=root, **options)
    assert one == cycles("reduce", "6x5", 3, root=root[::-1], **options) < math.inf


def test_an_allreduce_stands_in_under_a_narrow_budget_too():
    options = {"root": 2, "colors": "0-3", "queues": "2"}
    assert cycles("reduce-scatter", 3, 9, **options) <= cycles("allreduce", 3, 9, **options) < 999


def test_one_that_seldom_wins_is_listed_only_where_it_does():
    def rivals(*job, **options):
        return [other.algorithm for other in wf.plan(*job, **options).alternatives]

    assert (
        rivals("reduce", "4x4", 64, machine="wse3", root="3,2", algorithm="chain")[0]
        == "best-snake"
    )
    assert not {"best-snake", "pinwheel"} & set(rivals("reduce", "40x40", 64))
