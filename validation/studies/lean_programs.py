"""Short programs in minimal code, each written as steps. Nothing is fitted to them here.

A program's gap and launch are added up from the published prices of what its code does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.algorithms.moving.halo import Halo
from waferfold.autogen.analysis.timer import phase_ends
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.steps import ADD, FORWARD, OUTPUT, RECEIVE, RELAY, SEND, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.report import Table, number, plain
from waferfold.validation.studies.study import Coverage, ErrorSummary, Study, published
from waferfold.validation.studies.wafer_studies import studied_wafer

BOUND, BOUND_CYCLES = 0.10, 10

# Published, in cycles, by the source of the timings.
_ONE_OPERATION = {"wse2": 19, "wse3": 18}  # from the stamp before it to the stamp in its task
_A_SECOND_OPERATION = {"wse2": 5, "wse3": 6}  # its start
_STORE_TO_SEND = {"wse2": 5, "wse3": 9}  # the idle time between the two
_OPERATION_AND_TASK = 14.6
# The source calls its round trips of 32 words on fewer WSE-2 PEs than this irregular.
_FEWEST_REGULAR_PES = 12


@dataclass(frozen=True, eq=False)
class LeanRun:
    """A program's steps, its chip with the program's own gap and launch, and its measured time."""

    program: str
    schedule: Schedule
    machine: Wafer
    cycles: float
    is_doubted: bool = False

    @property
    def modelled_cycles(self) -> int:
        return self.machine.launch_cycles + round(
            max(phase_ends(self.schedule, Costs(self.machine)))
        )


def lean_programs() -> Study:
    runs, table, rows = list(lean_runs()), [], []
    measured, modelled = np.array([(run.cycles, run.modelled_cycles) for run in runs]).T
    errors, judged = modelled / measured - 1, np.array([not run.is_doubted for run in runs])
    is_close = (np.abs(errors) <= BOUND) | (np.abs(modelled - measured) <= BOUND_CYCLES)
    for run, cycles, error in zip(runs, modelled.tolist(), errors.tolist(), strict=True):
        names = run.machine.name, run.program + " (doubted)" * run.is_doubted
        sizes = run.schedule.grid.size, run.schedule.words, run.cycles, cycles
        table.append((*names, *map(number, sizes), f"{error:+.2%}"))
        keys = "machine", "program", "pes", "length", "measured_cycles", "modelled_cycles", "error"
        rows.append(dict(zip(keys, (*names, *map(plain, sizes), error), strict=True)))
    return Study(
        "wse2 and wse3 against short, lean programs on rows of 2 to 64 PEs, in cycles",
        "GitHub users ozzyozbourne (github.com/ozzyozbourne/cerebrus, commits 610235d, 8e9947f and "
        "0fbd138) and luozoupi (github.com/luozoupi/FABRICA-CUDA2CSL-Optmization-Benchmark-and-"
        "Agentic-Framework, commit 53ee6dd).",
        (
            "'Measured' here means on Cerebras's fabric simulator, not on a wafer. The figures "
            "were transcribed. A chain was timed on its last PE, so a hop a PE is added to it.",
            "No constant is fitted to these rows. But the prices are the same author's, some from "
            "these same programs, and wse2's lack of full duplex is read off the round trips.",
            "The source calls three of its rows on WSE-2 noise. They are shown, and not judged.",
            "Of the source's stencil, only the step with no arithmetic is a collective.",
        ),
        Table(
            ("machine", "program", "PEs", "length", "measured", "modelled", "error"),
            table,
            "llrrrrr",
        ),
        rows,
        (
            ErrorSummary.of("lean programs", "unfitted", errors[judged]),
            ErrorSummary.of("the rows that the source doubts", "unfitted", errors[~judged]),
        ),
        [Coverage.of(f"within {BOUND:.0%} or {BOUND_CYCLES} cycles", is_close[judged].tolist(), 1)],
    )


def lean_runs() -> Iterator[LeanRun]:
    for row in published("lean-round-trips.csv"):
        chip, program, pes = row.text("chip"), row.text("program"), row.whole("pes")
        trip = _round_trip(pes, row.whole("words"), adds=program == "adding chain out")
        machine = _chip(chip, 0, _ONE_OPERATION[chip] + _A_SECOND_OPERATION[chip])
        doubted = chip == "wse2" and trip.words == 32 and pes < _FEWEST_REGULAR_PES
        yield LeanRun(f"round trip: {program}", trip, machine, row.number("cycles"), doubted)
    for row in published("lean-store-and-forward.csv"):
        yield _stored_chain(
            row.text("chip"), row.whole("pes"), row.whole("words"), row.number("cycles")
        )
    for row in published("lean-relay-wse3.csv"):
        yield _stored_chain(
            "wse3", row.whole("stages") + 1, row.whole("length"), row.number("cycles")
        )
    for row in published("lean-halo.csv"):
        chip, grid = row.text("chip"), Grid(row.whole("pes"))
        # The tasks of a round's send and of its receive share the PE's one processor.
        machine = _chip(chip, round(2 * _OPERATION_AND_TASK), _ONE_OPERATION[chip])
        halo = Schedule(grid, 1, Halo(grid, radius=1).phases(1))
        yield LeanRun("halo", halo, machine, row.number("cycles_per_step"))


def _chip(name: str, gap: int, launch: int) -> Wafer:
    return replace(studied_wafer(name), gap_cycles=gap, launch_cycles=launch)


def _round_trip(pes: int, words: int, adds: bool) -> Schedule:
    """PE 0 sends to the last PE, directly or by a chain of sums, and takes the words back."""
    on_the_way = list(range(1, pes)) if adds else [pes - 1]
    actions = [SEND, *[FORWARD if adds else RELAY] * len(on_the_way), RECEIVE]
    senders = np.arange(len(actions)) - 1
    steps = make_steps([0, *on_the_way, 0], action=actions, sender=senders, words=words)
    steps["buffer"][-1] = OUTPUT
    return Schedule.of(Task(Grid(pes), words, steps))


def _stored_chain(chip: str, pes: int, words: int, on_last_clock: float) -> LeanRun:
    """Each PE stores the whole vector, and only then sends it to the next."""
    index = np.arange(2 * pes - 2)
    receives = index % 2 == 1
    steps = make_steps(
        (index + 1) // 2,
        action=np.where(receives, ADD, SEND),
        sender=np.where(receives, index - 1, -1),
        after=np.where(receives, -1, index - 1),
        words=words,
    )
    machine = _chip(chip, _STORE_TO_SEND[chip], _ONE_OPERATION[chip])
    cycles = on_last_clock + machine.hop_cycles * (pes - 1)
    return LeanRun("store and forward", Schedule.of(Task(Grid(pes), words, steps)), machine, cycles)
