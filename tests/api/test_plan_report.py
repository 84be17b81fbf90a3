"""A plan's report: the answer first, the details on request, and a command that emits that plan."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from own_algorithms import chain

import waferfold as wf
from waferfold.perfmodel.model import cost_model
from waferfold.perfmodel.model.costs import Costs

DETAILS = ("shape", "five terms", "constants")


def labels(text):
    return re.findall(r"^  (\w[\w ]*?)  ", text, re.M)


def command_in(text):
    return shlex.split(re.search(r"^  waferfold (emit .*)", text, re.M)[1])


def test_the_answer_comes_first_and_the_details_on_request(cli):
    line = "plan allreduce --grid 40 --length 16 --machine wse3"
    brief, verbose = cli(line).out, cli(line, "--verbose").out
    assert labels(brief)[:5] == ["algorithm", "time", "floor", "root", "takes"]
    assert not set(DETAILS) & set(labels(brief)) and set(DETAILS) <= set(labels(verbose))
    *answer, basis = brief.splitlines()
    assert basis.startswith("Modelled from fitted and assumed constants (see --verbose); wse3")
    assert set(answer) < set(verbose.splitlines())
    assert cli(line, "--format", "json").json == cli(line, "-v", "--format", "json").json
    plan = wf.plan("allreduce", 40, 16, machine="wse3")
    assert (brief, verbose) == (f"{plan}\n", f"{plan.report(verbose=True)}\n")


@pytest.mark.parametrize(
    ("asked", "options"),
    [
        (("allreduce", 24, 8), {}),
        (("allreduce", 9, 8), {"dtype": np.float16}),
        (("allreduce", 24, 8), {"algorithm": "two-phase", "group_size": 3}),
        (("reduce", (6, 4), [4, 9]), {"root": (1, 1), "block": (3, 2), "op": iter(["max", "sum"])}),
        (("reduce", "1x9", 8), {"root": 4, "skew": 7, "max_fan_in": 2, "routing": "static"}),
        (("shift", "5x4", 6), {"offset": (-1, 2), "wrap": True, "dtype": "f16", "packed": True}),
        (("halo", "5x4", 6), {"radius": 2, "axis": "x", "colors": range(2, 9), "queues": [2, 3]}),
        (("gather", 6, 12), {"machine": wf.load_machine("wse3")}),
        (("reduce", 4, 4), {"machine": wf.load_machine("wse2", gap_cycles=3)}),
        (("reduce", 8, 4), {"machine": Path("it's mine.toml"), "starts": "late pes.csv"}),
    ],
)
def test_the_command_that_it_shows_emits_that_very_plan(asked, options, cli):
    Path("it's mine.toml").write_text('base = "wse2"\ngap_cycles = 5')
    Path("late pes.csv").write_text("x,y,cycle\n3,0,90")
    plan = wf.plan(*asked, **options)
    assert cli("", *command_in(str(plan))).status == 0
    assert wf.load_plan("kernel/plan.json").to_dict() == plan.to_dict()


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": chain},
        {"starts": np.arange(4)},
        {"machine": replace(wf.load_machine("wse2"), gap_cycles=3)},
    ],
)
def test_what_no_flag_can_give_is_emitted_from_a_file(options, cli):
    plan = wf.plan("reduce", 4, 4, **options)
    assert "save it as plan.json" in str(plan)
    plan.save("plan.json")
    assert cli("", *command_in(str(plan))).status == 0
    plan.save("other.json")
    assert command_in(str(wf.load_plan("other.json")))[:3] == ["emit", "--plan", "other.json"]


def test_a_plan_that_cannot_be_emitted_shows_why_and_no_command():
    text = str(wf.plan("reduce", 4, 4, routing="counted"))
    assert "cannot be emitted" in text and "waferfold emit" not in text


def test_static_routes_are_costed_in_cycles_and_queues():
    plan = wf.plan("reduce", 200, 1, routing="static", queues="2-4", algorithm="optimal")
    fewer = wf.plan("reduce", 200, 1, routing="static", queues="2-3", algorithm="optimal")
    text = " ".join(str(plan).split())
    assert f"costs {plan.cycles - wf.plan('reduce', 200, 1).cycles} cycles more than" in text
    assert f"with 2 queues, this search would take {fewer.cycles:,} cycles" in text


def test_jupyter_does_not_wrap_a_sketch():
    html = wf.plan("reduce", 32, 8)._repr_html_()
    assert re.search(r'<pre style="white-space:pre;overflow-x:auto[^>]*>00←01', html)


@pytest.mark.parametrize("name", ["wse2", "wse3", "wse2-ideal"])
def test_the_default_costs_are_those_of_the_default_formulas(name):
    costs, rng = Costs(wf.load_machine(name)), np.random.default_rng(0)
    values = dict(zip("BdDLECN", rng.integers(1, 10**5, (7, 50)), strict=True))

    def formula(which):
        return cost_model.model_cycles(wf.CostModel(), which, costs.machine, values, least=0)

    assert costs.launch == formula("launch")
    assert np.array_equal(costs.step(values["B"]), formula("step"))
    assert np.array_equal(costs.latency(values["B"], values["d"]) + values["B"], formula("message"))
    assert np.allclose(
        costs.five_term(*map(values.get, "BDLECN")), formula("five_term"), rtol=1e-14
    )
