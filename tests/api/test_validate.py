from dataclasses import replace

import numpy as np
import pytest
from expansion import program_of

import waferfold
from waferfold.autogen.fabric.run import run_program
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.vendor import BETWEEN_CALLS_ON_A_LINE, OVERHEADS
from waferfold.validation.calibration.timings import modelled_cycles, relative_errors
from waferfold.validation.calibration.vendor import fit_overhead
from waferfold.validation.studies import (
    cs3,
    lean_programs,
    vendor_library,
    vendor_pairs,
    wafer_studies,
    wse3_library,
)
from waferfold.validation.studies.wafer_studies import studied_wafer


@pytest.fixture(scope="module")
def validation():
    return waferfold.validate()


def test_wse2_is_within_one_percent_of_every_row(validation):
    rows = validation.studies["wse2-reduce"].rows
    assert len(rows) == 38
    for row in rows:
        assert row["modelled_cycles"] == pytest.approx(row["measured_cycles"], rel=0.01)
        assert row["simulated_cycles"] == pytest.approx(row["modelled_cycles"], rel=0.04)


def test_wse3_is_within_ten_percent_of_the_slopes(validation):
    rows = validation.studies["wse3-library"].rows
    assert len(rows) == 6
    for row in rows:
        slope = {"broadcast": 2, "reduce": 9.5}[row["collective"]]
        assert row["measured_slope"] == pytest.approx(slope, abs=0.05)
        assert row["modelled_slope"] == pytest.approx(slope, rel=0.1)
        assert row["simulated_slope"] == pytest.approx(row["modelled_slope"])


def summaries(validation, study):
    return {one.label: one for one in validation.studies[study].errors}


def test_the_hardware_is_within_five_percent_of_the_small_tiles_and_the_slope(validation):
    small = [row for row in validation.studies["cs3-tree"].rows if row["length"] <= 12]
    assert len(small) == 4
    for row in small:
        assert row["simulated_cycles"] == pytest.approx(row["measured_cycles"], rel=0.05)
        assert row["modelled_cycles"] == pytest.approx(row["measured_cycles"], rel=0.05)
        assert row["wse3_cycles"] < 0.95 * row["measured_cycles"]
    short, long = (
        waferfold.plan("allreduce", (1, pes), 6, machine="cs3", algorithm="vendor").cycles
        for pes in (120, 600)
    )
    assert (long - short) / 480 == pytest.approx(14.72, rel=0.05)
    assert "14.72 measured" in summaries(validation, "cs3-chain")["the slope"].note


def test_either_series_alone_gives_the_hardware_and_predicts_the_other(validation):
    hardware = replace(studied_wafer("wse3-hardware"), word_cycles=1)  # a third series gives that
    assert cs3.fitted_to_chain().figures() == cs3.fitted_to_tree().figures() == hardware.figures()
    assert summaries(validation, "cs3-chain")["the slope, from the tree"].worst < 0.05
    assert summaries(validation, "cs3-tree")["tiles of up to 12, from the chain"].worst < 0.05


def test_the_librarys_overheads_are_those_that_its_timings_give():
    costs = Costs(waferfold.load_machine("wse3"))
    rows = [run for run in vendor_library.line_runs() if run.grid.height == 1]
    for collective, built_in in OVERHEADS.items():
        own = [
            run for run in [*rows, *vendor_library.allreduce_runs()] if run.collective == collective
        ]
        fitted = fit_overhead(own, costs)
        assert (round(fitted.setup), round(fitted.local, 2)) == (built_in.setup, built_in.local)


def test_vendor_is_within_five_percent_of_each_size_that_is_left_out(validation):
    found = summaries(validation, "vendor-rows") | summaries(validation, "vendor-grids")
    for collective in OVERHEADS:
        assert 0 < found[f"{collective}, each size left out"].worst < 0.05


def test_a_lean_chain_starts_about_50_cycles_sooner(validation):
    rows = validation.studies["lean-chain"].rows
    assert {row["machine"] for row in rows} == {"wse2", "wse3"}
    for row in rows:
        assert 45 <= row["modelled_cycles"] - row["measured_cycles"] <= 55
        assert row["lean_cycles"] == pytest.approx(row["measured_cycles"], rel=0.02)


def test_the_emitted_code_s_costs_reach_no_study(validation, monkeypatch):
    def with_other_code(name):
        costs = {"gap_cycles": 7, "launch_cycles": 900, "descriptor_cycles": 300}
        return waferfold.load_machine(name, name=name, **costs)

    monkeypatch.setattr(wafer_studies, "load_wafer", with_other_code)
    names = ["wse2-reduce", "lean-chain", "vendor-rows", "vendor-grids", "cs3-chain", "cs3-tree"]
    studies = waferfold.validate(names).studies
    for name in names:
        assert studies[name].to_dict() == validation.studies[name].to_dict()


def test_the_hardware_stays_within_the_bound_with_the_emitted_code_s_launch():
    small = [each for each in cs3.tree_timings() if each.request.vector.length <= cs3.SMALL_TILE]
    cycles = modelled_cycles(small, waferfold.load_machine("wse3-hardware"))
    assert abs(relative_errors(small, cycles)).max() == pytest.approx(0.0261, abs=5e-5)


def test_each_series_is_left_out_in_turn(validation):
    held = [one for one in validation.studies["wse2-reduce"].errors if one.kind == "held-out"]
    assert [one.rows for one in held] == [14, 10, 14]
    assert len({one.note for one in held}) > 1


def test_the_report_gives_credit_and_caveats(validation):
    text = " ".join(str(validation).split())
    for words in ("bound holds", "Luczynski", "not on a wafer", "chosen from these slopes"):
        assert words in text


def test_a_failed_bound_exits_1_after_the_report(cli, monkeypatch):
    assert cli("validate wse3-library --format json").json["passed"]
    monkeypatch.setattr(wse3_library, "studied_wafer", lambda _: studied_wafer("wse2"))
    run = cli("validate wse3-library")
    assert run.status == 1
    assert "PAST the bound of 10%" in run.out
    assert "wse3-library" in run.err


def test_an_unknown_study(cli):
    cli("validate wse2-reduc").refused("'wse2-reduce'")


def test_the_time_between_two_calls_is_the_fitted_one():
    assert round(vendor_pairs.fitted_time_between()) == BETWEEN_CALLS_ON_A_LINE


@pytest.mark.parametrize(
    ("collective", "calls"),
    [("all-gather", ("gather", "broadcast")), ("reduce-scatter", ("reduce", "scatter"))],
)
def test_the_vendor_makes_a_collective_on_pieces_from_two_calls(collective, calls):
    def cycles(name):
        return waferfold.plan(name, 8, 512, algorithm="vendor", machine="wse3", root=0).cycles

    assert cycles(collective) == sum(map(cycles, calls)) + BETWEEN_CALLS_ON_A_LINE
    assert "vendor" in [each.algorithm for each in waferfold.plan(collective, 8, 512).alternatives]


def test_the_simulator_agrees_with_the_model_on_the_lean_programs():
    for run in lean_programs.lean_runs():
        program = program_of(run.schedule.expanded(), run.machine)
        memory = np.zeros((program.grid.size, program.buffers.words), np.int32)
        simulated = run_program(program, run.machine, memory, Vector(run.schedule.words)).cycles
        assert simulated == pytest.approx(run.modelled_cycles, abs=1), run.program
