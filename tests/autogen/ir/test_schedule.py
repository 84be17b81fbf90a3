"""Schedules as the author of a new algorithm might write them."""

from dataclasses import replace

import pytest
from plan_cases import schedule_of

import waferfold as wf
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.stage import Stage
from waferfold.autogen.analysis.timer import phase_ends
from waferfold.autogen.ir.schedule import Copies, Phase, Schedule
from waferfold.autogen.ir.steps import RECEIVE, SEND, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.autogen.lowering.routing import route
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.validation.check.routes import check_routes
from waferfold.validation.check.schedule import check_schedule

GRID, MACHINE = Grid(4, 3), wf.load_machine("wse2")


def across(pes=4, rows=None):
    steps = make_steps([0, pes - 1], action=[SEND, RECEIVE], words=8, sender=[-1, 0])
    return Phase([Copies.on_rows(Task(Grid(pes), 8, steps), GRID, rows)])


@pytest.mark.parametrize(
    "phases",
    [[across()] * 3, [across(), Phase([]), across(), across(rows=[]), across()]],
    ids=["one phase three times", "empty phases"],
)
def test_repeated_and_empty_phases_are_timed_and_routed_as_written(phases):
    schedule = Schedule(GRID, 8, phases)
    expanded = Schedule.of(Schedule(GRID, 8, [across() for _ in range(3)]).expanded())
    assert phase_ends(schedule, Costs(MACHINE))[-1] == phase_ends(expanded, Costs(MACHINE))[-1]
    routed = route(schedule, MACHINE)
    check_routes(routed, MACHINE)
    assert routed.program.with_kinds(None).steps.size == 18


def test_a_program_that_lost_a_step_when_it_was_put_together_is_refused():
    routed = route(Schedule(GRID, 8, [across(), across()]), MACHINE)
    short = replace(routed.program, steps=routed.program.steps[:-1])
    with pytest.raises(wf.CheckError, match="just the steps of its tasks"):
        check_routes(replace(routed, program=short), MACHINE)


def test_a_task_that_is_too_long_is_named_before_it_is_timed():
    class TooLong(Stage):
        def phases(self, words):
            return [across(pes=5)]

    with pytest.raises(wf.CheckError, match="off the grid"):
        Recipe(GRID, (0, 0), (TooLong(),)).cycles(Costs(MACHINE), 8)


def test_copies_that_share_a_port_are_named_as_the_cause():
    plan = wf.plan("reduce", "4x3", 8, algorithm="chain")
    schedule = schedule_of(plan)
    first, *rest = schedule.phases
    twice = replace(schedule, phases=[Phase([*first.copies] * 2), *rest])
    with pytest.raises(wf.CheckError, match="in two copies at once"):
        check_schedule(twice, plan.contract())


def test_a_diagonal_shift_keeps_its_time_when_links_favour_earlier_streams():
    plan = wf.plan("shift", "7x5", 160, offset=(-2, 4))
    assert wf.simulate(plan, links="earliest").cycles == plan.cycles
