"""The SDK's library: a rival that is costed, and never chosen, run or emitted."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

import waferfold as wf
from waferfold.autogen.algorithms.vendor import SERVES
from waferfold.perfmodel.model.vendor import OVERHEADS


def vendor(*job, **options):
    return wf.plan(*job, algorithm="vendor", **{"machine": "wse3", **options})


@pytest.mark.parametrize(
    ("collective", "pes", "length", "first", "last"),
    [
        ("broadcast", 32, 8, 294, 420),
        ("reduce", 16, 64, 906, 954),
        ("scatter", 64, 4096, 4568, 4809),
        ("gather", 8, 512, 883, 981),
    ],
)
def test_a_plan_is_near_the_published_time(collective, pes, length, first, last):
    cycles = [vendor(collective, pes, length, root=root).cycles for root in (0, pes - 1)]
    assert np.mean(cycles) == pytest.approx((first + last) / 2, rel=0.05)


@pytest.mark.parametrize("collective", ["reduce", "broadcast"])
def test_but_for_its_overhead_it_streams_as_the_simulator_does(collective):
    plain = wf.plan(
        collective, 23, 40, machine="wse3", algorithm="chain" if collective == "reduce" else "flood"
    )
    streaming = wf.simulate(plain).cycles - plain.machine.launch_cycles
    assert vendor(collective, 23, 40).cycles == streaming + OVERHEADS[collective].cycles(40)


@pytest.mark.parametrize(
    ("collective", "row_length"),
    [("reduce", 60), ("broadcast", 60), ("gather", 12), ("scatter", 12)],
)
def test_a_rectangle_is_a_row_and_a_column(collective, row_length):
    row, column = vendor(collective, 6, row_length, root=4), vendor(collective, (1, 5), 60, root=1)
    assert vendor(collective, "6x5", 60, root=(4, 1)).cycles == row.cycles + column.cycles


def test_pieces_are_padded_and_halves_are_summed_as_f32():
    assert vendor("gather", 8, 57).cycles == vendor("gather", 8, 64).cycles
    halves = {"dtype": "f16", "packed": True}
    assert vendor("reduce", 8, 64, **halves).cycles == vendor("reduce", 8, 64).cycles
    assert vendor("broadcast", 8, 64, **halves).cycles == vendor("broadcast", 8, 32).cycles


@pytest.mark.parametrize("collective", SERVES)
def test_a_late_pe_delays_it_by_no_more_than_its_lateness(collective):
    standing, rng = vendor(collective, "5x4", 40, root=(1, 2)).cycles, random.Random(collective)
    assert (
        vendor(collective, "5x4", 40, root=(1, 2), starts=np.full(20, 500)).cycles == standing + 500
    )
    for _ in range(5):
        starts = 9000 * (np.arange(20) == rng.randrange(20))
        assert (
            9000
            < vendor(collective, "5x4", 40, root=(1, 2), starts=starts).cycles
            <= 9000 + standing
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:this budget")
@pytest.mark.parametrize("collective", SERVES)
@pytest.mark.parametrize(
    "options", [{}, {"axis": "x"}, {"block": "4x4"}, {"routing": "static"}], ids=str
)
def test_it_is_in_every_table_and_saves_like_any_plan(collective, options, tmp_path):
    best, own = (
        wf.plan(collective, "9x5", 90, **options),
        vendor(collective, "9x5", 90, machine="wse2", **options),
    )
    (row,) = (rival for rival in best.alternatives if rival.costed_only)
    assert row.algorithm == "vendor"
    assert best.floor_cycles <= best.cycles < row.cycles <= own.cycles
    assert "set-up assumed" in str(best)
    for suffix in ("dot", "json"):
        own.save(tmp_path / f"plan.{suffix}")
    assert wf.load_plan(tmp_path / "plan.json").to_dict() == own.to_dict()


def test_it_is_not_chosen_even_where_it_is_faster():
    plan = wf.plan("reduce", 16, 8, machine=wf.load_machine("wse3", launch_cycles=5000))
    assert plan.alternatives[0].algorithm == "vendor" != plan.algorithm
    assert (plan.not_emitted, plan.lengths[0].best_cycles) == ("", plan.cycles)
    assert "set-up fitted" in str(plan)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"op": "max"}, "only sum"),
        ({"dtype": "i32"}, "only floats"),
        ({"colors": "0-2"}, "4 colours"),
    ],
)
def test_it_is_left_out_of_what_the_library_cannot_do(options, why):
    assert why in wf.plan("reduce", "4x4", 8, **options).left_out["vendor"]


def test_a_call_costs_its_set_up_even_where_nothing_must_move():
    best, own = wf.plan("gather", 8, 1), vendor("gather", 8, 1)
    assert (best.cycles, own.floor_cycles) == (0, 0)
    assert re.search(r"vendor +[0-9]+ +- ", str(best))
    assert f"{own.cycles} above it\n" in str(own)


def test_on_hardware_its_set_up_is_said_to_be_the_simulators():
    assert "set-up fitted on the simulator" in str(wf.plan("reduce", 8, 4, machine="cs3"))


def test_it_is_neither_run_nor_emitted(cli):
    job = "reduce --grid 8 --length 4 --algorithm vendor"
    assert cli(f"plan {job} --out p.json").status == 0
    for line in (
        f"plan {job} --simulate",
        "check p.json",
        "simulate p.json",
        f"emit {job} --out k",
    ):
        cli(line).refused("costed only")
    assert not Path("k").exists()


def test_a_sweep_of_all_has_it_unless_it_simulates():
    for simulate in (False, True):
        rows = wf.sweep("broadcast", 8, 4, algorithm="all", simulate=simulate).rows
        assert [row.algorithm for row in rows] == ["flood", "vendor"][: 2 - simulate]


def test_a_saved_plan_cannot_pass_for_another(tmp_path):
    saved = vendor("reduce", 8, 4).to_dict()
    for change in ({"collective": "broadcast"}, {"op": "max"}):
        (tmp_path / "p.json").write_text(json.dumps(saved | change))
        with pytest.raises(wf.InputError, match="vendor"):
            wf.load_plan(tmp_path / "p.json")
    (tmp_path / "p.json").write_text(json.dumps(saved | {"algorithm": "chain"}))
    with pytest.raises(wf.InputError, match="vendor"):
        wf.load_plan(tmp_path / "p.json")


def test_the_chain_is_not_called_the_vendors():
    (line,) = (
        line for line in str(wf.plan("reduce", 64, 8)).splitlines() if line.startswith("  chain")
    )
    assert "vendor" not in line
