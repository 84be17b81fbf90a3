"""`simulate`: run a plan word by word, and compare the result with NumPy's."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from waferfold.api.check import Check, check_as, plan_on
from waferfold.api.plan.facts import parts_of, rechosen
from waferfold.api.plan.report import machine_facts, plan_title
from waferfold.api.plan.result import Plan
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.machine_files import MachineLike
from waferfold.support.errors import choose, whole_number
from waferfold.support.files import PathLike
from waferfold.support.outputs import IMAGE_SUFFIXES, check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, counted, number
from waferfold.support.tables import table_text
from waferfold.validation.simulator import data
from waferfold.validation.simulator.link_table import LINK_COLUMNS, link_records
from waferfold.validation.simulator.mesh import mesh_bytes
from waferfold.validation.simulator.run import (
    Progress,
    Run,
    check_cycles,
    check_memory,
    run_program,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINKS = ("round-robin", "earliest")
LINK_LOAD_SUFFIXES = (".csv", *IMAGE_SUFFIXES)


@dataclass(frozen=True)
class Call:
    """One run of a plan, at one of its lengths and with one of its ops."""

    length: int
    op: str
    cycles: int
    modelled_cycles: float
    correct: bool


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Reportable):
    """A plan's run on the simulator, beside NumPy's result and the modelled time.

    `calls` has a run for each of the plan's lengths and ops. All else is of its longest length.
    """

    checked: Check
    run: Run
    comparison: data.Comparison
    links: str
    wall_seconds: float
    calls: tuple[Call, ...] = ()

    @property
    def plan(self) -> Plan:
        return self.checked.plan

    @property
    def cycles(self) -> int:
        return self.run.cycles

    @property
    def correct(self) -> bool:
        return self.comparison.correct and all(call.correct for call in self.calls)

    @property
    def link_hops(self) -> int:
        return self.run.link_hops

    def report(self) -> Report:
        modelled, found = self.plan.cycles, self.comparison
        time = f"{counted(self.cycles, 'cycle')} (simulated), "
        time += "equal to" if self.cycles == modelled else f"{self.cycles / modelled - 1:+.2%} from"
        result = "equal to NumPy's"
        if found.error:
            result = f"up to {found.error:.3g} from NumPy's, and rounding allows {found.bound:.3g}"
        if found.bound >= 1:
            result += "; that could hide a contribution, which the checker and integers cannot"
        work = f"{counted(self.link_hops, 'link hop')} on {self.links} links"
        facts = [
            ("time", f"{time} exact timing's {modelled:,} (modelled)"),
            ("result", f"{'right' if found.correct else 'WRONG'}: {result}"),
            *self.checked.facts(),
            *machine_facts(self.plan),
            ("run", f"{work}, in {self.wall_seconds:.2f} s on this computer"),
        ]
        return Report(self._title, [Facts(facts), self._table_of_calls()])

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.checked.to_dict(),
            "basis": "simulated",
            "machine": self.plan.machine.name,
            "timed_on": self.plan.machine.timed_on,
            "cycles": self.cycles,
            "modelled_cycles": self.plan.cycles,
            "correct": self.correct,
            "calls": [asdict(call) for call in self.calls],
            "error": self.comparison.error,
            "error_bound": self.comparison.bound,
            "links": self.links,
            "link_hops": self.link_hops,
            "wall_seconds": self.wall_seconds,
        }

    def save_trace(self, path: PathLike) -> None:
        """Write every step as a .json trace that ui.perfetto.dev opens."""
        from waferfold.validation.simulator.trace import to_trace

        check_output(path, [".json"])
        write_whole(path, to_trace(self.checked.schedule, self.run, self.plan.machine, self._title))

    def plot_space_time(self, row: int | None = None) -> Figure:
        """Each PE's steps against time, along a row: the root's unless told."""
        from waferfold.validation.simulator.space_time import space_time

        y = self.plan.root[1] if row is None else whole_number("the row", row, least=0)
        return space_time(self.checked.schedule, self.run, y, self._title)

    def plot_link_load(self) -> Figure:
        """A heat map of the words that crossed each link."""
        from waferfold.validation.simulator.link_load import link_load

        return link_load(self.run, self._title)

    def link_load_records(self) -> list[dict[str, Any]]:
        """The words that crossed each link of the grid, as for `pandas.DataFrame`."""
        return link_records(self.run)

    def save_link_load(self, path: PathLike) -> None:
        """Write the words on each link as a table, .csv, or as a picture, .svg, .png or .pdf."""
        if check_output(path, LINK_LOAD_SUFFIXES) == ".csv":
            write_whole(path, table_text(LINK_COLUMNS, self.link_load_records()))
        else:
            from waferfold.support.pictures import save_figure

            save_figure(self.plot_link_load(), path)

    def _table_of_calls(self) -> Table | str:
        reduces, rows = self.plan.request.kind.reduces, []
        for call in self.calls:
            times = map(number, (call.cycles, call.modelled_cycles))
            result = ("right" if call.correct else "WRONG") + f" for {call.op}" * reduces
            rows.append((number(call.length), *times, result))
        return (
            Table(("length", "simulated", "modelled", "result"), rows, "rrrl") if rows[1:] else ""
        )

    @property
    def _call(self) -> Call:
        plan = self.plan
        return Call(plan.length, plan.request.op, self.cycles, plan.cycles, self.correct)

    @property
    def _title(self) -> str:
        return f"simulation: {plan_title(self.plan)}, by {self.plan.algorithm}"


def simulate(
    plan: Plan | PathLike,
    *,
    machine: MachineLike | None = None,
    links: str = "round-robin",
    seed: int | str = 0,
    progress: Progress | None = None,
) -> Simulation:
    """Check a plan, run it word by word on seeded random data, and compare with NumPy.

    `machine` replays the same recipe on another machine. With `links="earliest"` a link favours
    the stream that is consumed earlier. `progress` is called with link hops made, and to make.
    """
    links, seed = choose("links", links, LINKS), whole_number("the seed", seed, least=0)
    began, plan = time.perf_counter(), plan_on(plan, machine)
    first = _run(plan, links, seed, progress)
    calls = [first._call]
    for request in _other_calls(plan.request):
        calls.append(
            _run(Plan.of(request, plan.costs, rechosen(plan)), links, seed, progress)._call
        )
    calls.sort(key=lambda call: call.length)
    return replace(first, wall_seconds=time.perf_counter() - began, calls=tuple(calls))


def _other_calls(request: Request) -> list[Request]:
    """Every length and every op at least once. An op changes no time, so not every pair is run."""
    lengths, ops = request.lengths[::-1] or (request.vector.length,), request.all_ops
    return [
        replace(request.at_length(lengths[n % len(lengths)]), op=ops[n % len(ops)], ops=())
        for n in range(1, max(len(lengths), len(ops)))
    ]


def _run(plan: Plan, links: str, seed: int, progress: Progress | None) -> Simulation:
    """At the plan's longest length, with its first op."""
    vector, op, starts = plan.request.vector, plan.request.op, plan.request.starts
    parts = parts_of(plan)
    contracts, earliest = [part.contract() for part in parts], links == "earliest"
    check_memory(sum(data.data_bytes(c, vector.words + c.output_words) for c in contracts))
    usual = Costs(plan.machine)
    check_cycles(max(p.recipe.cycles(usual, vector.words, p.request.ready) for p in parts))
    checked = check_as(plan, plan.grid, parts)
    program, words = checked.program, checked.program.buffers.words
    of_data = sum(data.data_bytes(contract, words) for contract in contracts)
    check_memory(of_data + mesh_bytes(program, plan.machine, earliest))
    memory = data.random_memory(plan.grid.size, vector, op, seed, words)
    expected = [data.expected_values(memory, contract, vector, op) for contract in contracts]
    run = run_program(
        program,
        plan.machine,
        memory,
        vector,
        op,
        favour_earlier=earliest,
        starts=None if starts is None else starts.cycles,
        progress=progress,
    )
    rounded = data.rounded_on_the_way(checked.schedule, run.rounded)
    found = [
        data.compare(memory, contract, vector, values, rounded)
        for contract, values in zip(contracts, expected, strict=True)
    ]
    worst = max(found, key=lambda each: (not each.correct, each.error))
    return Simulation(checked, run, worst, links, 0.0)
