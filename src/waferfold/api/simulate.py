"""`simulate`: run a plan word by word, and compare the result with NumPy's."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from waferfold.api.check import Check, check, plan_on
from waferfold.api.plan.chip_report import machine_facts
from waferfold.api.plan.facts import parts_of, rechosen
from waferfold.api.plan.report import plan_title
from waferfold.api.plan.result import Plan
from waferfold.autogen.fabric.mesh import mesh_bytes
from waferfold.autogen.fabric.run import (
    Progress,
    Run,
    check_cycles,
    check_memory,
    run_program,
)
from waferfold.autogen.planner.whole_grid import step_ranks
from waferfold.autogen.spec.request import (
    Request,
    calls_of,
    costs_as_called,
    index_cycles,
    slowest_op,
    with_op,
)
from waferfold.autogen.spec.starts import Starts
from waferfold.perfmodel.machine.files import MachineLike
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import choose, whole_number
from waferfold.support.files import PathLike
from waferfold.support.outputs import IMAGE_SUFFIXES, check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, number, quantity
from waferfold.support.tables import table_text
from waferfold.validation.simulator import data
from waferfold.validation.simulator.link_table import LINK_COLUMNS, link_records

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

    Attributes
    ----------
    calls
        A run for each of the plan's lengths and ops. All else is for its longest length.
    wall_seconds
        How long the simulation took on this computer.

    Examples
    --------
    >>> import waferfold as wf
    >>> run = wf.simulate(wf.plan("broadcast", grid=4, length=10))
    >>> run.link_hops
    30
    >>> run.save_link_load("load.csv")
    """

    checked: Check
    run: Run
    comparison: data.Comparison
    links: str
    wall_seconds: float
    calls: tuple[Call, ...] = ()

    @property
    def plan(self) -> Plan:
        """The plan that was run."""
        return self.checked.plan

    @property
    def cycles(self) -> int:
        """The simulated time."""
        return self.run.cycles

    @property
    def correct(self) -> bool:
        """Whether every result agrees with NumPy's, within rounding."""
        return self.comparison.correct and all(call.correct for call in self.calls)

    @property
    def link_hops(self) -> int:
        """The links crossed, summed over all words."""
        return self.run.link_hops

    def report(self) -> Report:
        modelled, found = self.plan.cycles, self.comparison
        time = f"{quantity(self.cycles, 'cycle')} (simulated), "
        time += "equal to" if self.cycles == modelled else f"{self.cycles / modelled - 1:+.2%} from"
        result = "equal to NumPy's"
        if found.error:
            result = f"up to {found.error:.3g} from NumPy's, and rounding allows {found.bound:.3g}"
        if found.bound >= 1:
            result += "; that could hide a contribution, which the checker and integers cannot"
        work = f"{quantity(self.link_hops, 'link hop')} on {self.links} links"
        facts = [
            ("time", f"{time} the plan's {modelled:,} ({self.plan.basis})"),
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
        """Write every step as a trace that ui.perfetto.dev opens.

        Parameters
        ----------
        path
            A .json file.
        """
        from waferfold.validation.simulator.trace import to_trace

        check_output(path, [".json"])
        write_whole(path, to_trace(self.checked.schedule, self.run, self.plan.machine, self._title))

    def plot_space_time(self, row: int | None = None) -> Figure:
        """Return a figure of each PE's steps against time, along one row.

        Parameters
        ----------
        row
            The row's y. By default it is the root's.
        """
        from waferfold.validation.simulator.space_time import space_time

        y = self.plan.root[1] if row is None else whole_number("the row", row, least=0)
        return space_time(self.checked.schedule, self.run, y, self._title)

    def plot_link_load(self) -> Figure:
        """Return a heat map of the words that crossed each link."""
        from waferfold.validation.simulator.link_load import link_load

        return link_load(self.run, self._title)

    def link_load_records(self) -> list[dict[str, Any]]:
        """Return the words that crossed each link, as rows for `pandas.DataFrame`."""
        return link_records(self.run)

    def save_link_load(self, path: PathLike) -> None:
        """Write the words that crossed each link.

        Parameters
        ----------
        path
            A table, as .csv, or a picture, as .svg, .png or .pdf.
        """
        if check_output(path, LINK_LOAD_SUFFIXES) == ".csv":
            write_whole(path, table_text(LINK_COLUMNS, self.link_load_records()))
        else:
            from waferfold.support.pictures import save_figure

            save_figure(self.plot_link_load(), path)

    def _table_of_calls(self) -> Table | str:
        reduces, rows = self.plan.request.kind.reduces, []
        for call in self.calls:
            times = map(number, (call.cycles, call.modelled_cycles))
            result = "right" if call.correct else "WRONG"
            rows.append(
                (number(call.length), *times, f"{result} for {call.op}" if reduces else result)
            )
        return (
            Table(("length", "simulated", "modelled", "result"), rows, "rrrl") if rows[1:] else ""
        )

    @property
    def _call(self) -> Call:
        plan = self.plan
        return Call(
            plan.length,
            slowest_op(plan.request, plan.machine),
            self.cycles,
            plan.cycles,
            self.correct,
        )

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
    """Check a plan, run it word by word on random data, and compare the result with NumPy's.

    Parameters
    ----------
    plan
        A plan, or the path of a saved one.
    machine
        Replay the same plan on this machine, with no new search.
    links
        How colours share a link: "round-robin", or "earliest" to favour the stream that is
        consumed earlier.
    seed
        The seed of the data.
    progress
        Called now and then with the link hops made, and their total.

    Returns
    -------
    Simulation
        The simulated time, and whether the result is right.

    Examples
    --------
    >>> import waferfold as wf
    >>> run = wf.simulate(wf.plan("reduce", grid=8, length=16, algorithm="chain"))
    >>> run.cycles, run.correct
    (103, True)
    """
    links, seed = choose("links", links, LINKS), whole_number("the seed", seed, least=0)
    began, plan = time.perf_counter(), plan_on(plan, machine)
    run = _run_with_index if plan.request.finds_index else _run
    first = run(plan, links, seed, progress)
    calls = [first._call]
    for request in _other_calls(plan.request, plan.machine):
        # Every call pays for the list of lengths, but only for its own op.
        shared = replace(plan.request, op="sum", ops=())
        costs = costs_as_called(shared, plan.costs, request.words)
        called = Plan.of(request, with_op(request, costs), rechosen(plan))
        calls.append(run(called, links, seed, progress)._call)
    calls.sort(key=lambda call: call.length)
    return replace(first, wall_seconds=time.perf_counter() - began, calls=tuple(calls))


def _other_calls(request: Request, machine: Wafer) -> list[Request]:
    """Runs for the other lengths and ops. Each is run, but not every pair of them."""
    lengths = request.lengths[::-1] or (request.vector.length,)
    ops = list(dict.fromkeys([slowest_op(request, machine), *request.all_ops]))
    return [
        replace(request.at_length(lengths[n % len(lengths)]), op=ops[n % len(ops)], ops=())
        for n in range(1, max(len(lengths), len(ops)))
    ]


def _run_with_index(plan: Plan, links: str, seed: int, progress: Progress | None) -> Simulation:
    """Simulate an argmax's two calls. Between them each PE offers its index where it has won."""
    whole, pes = replace(plan.request, collective="allreduce", any_root=False), plan.grid.size
    for_value, for_index = calls_of(whole)
    own = np.random.default_rng(seed).integers(-pes, pes, (pes, whole.words)).astype(np.float32)
    best = own.copy()
    first = _run(Plan.of(for_value, plan.costs, rechosen(plan)), links, seed, progress, best)
    if not first.cycles:
        return replace(first, checked=check(plan))

    keys = np.where(own == best, -np.arange(pes, dtype=np.float32)[:, None], np.float32(-pes))
    ended = np.zeros(pes, np.int64)
    np.maximum.at(ended, first.checked.program.steps["pe"], first.run.ended)
    later = replace(for_index, starts=Starts(ended + index_cycles(plan.machine, whole.words)))
    second = _run(Plan.of(later, plan.costs, rechosen(plan)), links, seed, progress, keys)
    winners = getattr(np, whole.op)
    is_right = first.correct and all(
        np.all(-keys[group] == group[winners(own[group], axis=0)])
        for part in parts_of(plan)
        for group in part.pes
    )
    both = replace(first.run, cycles=second.cycles, link_load=2 * first.run.link_load)
    return Simulation(check(plan), both, replace(first.comparison, correct=is_right), links, 0.0)


def _run(
    plan: Plan,
    links: str,
    seed: int,
    progress: Progress | None,
    vectors: NDArray[np.float32] | None = None,
) -> Simulation:
    """Simulate the plan at its longest length, with its slowest op.

    The PEs start with any `vectors`, and leave their results there.
    """
    vector, op, starts = (
        plan.request.vector,
        slowest_op(plan.request, plan.machine),
        plan.request.starts,
    )
    parts = parts_of(plan)
    contracts, earliest = [part.contract() for part in parts], links == "earliest"
    check_memory(sum(data.data_bytes(c, vector.words + c.output_words) for c in contracts))
    usual = costs_as_called(plan.request, replace(plan.costs, own_model=None))
    check_cycles(max(p.recipe.cycles(usual, vector.words, p.request.ready) for p in parts))
    charged = [part.recipe.charged(usual, vector.words).machine for part in parts]
    checked = check(plan)
    program, words = checked.program, checked.program.buffers.words
    of_data = sum(data.data_bytes(contract, words) for contract in contracts)
    check_memory(of_data + mesh_bytes(program, plan.machine, earliest))
    if earliest:  # a program ranks only the steps within each phase
        program.steps["rank"] = step_ranks(checked.schedule, parts)
    memory = data.random_memory(plan.grid.size, vector, op, seed, words)
    if vectors is not None:
        memory[:, : vector.words] = vectors.view(np.int32)
    expected = [data.expected_values(memory, contract, vector, op) for contract in contracts]
    cycles = None if starts is None else starts.cycles
    run_on = partial(
        run_program, program, vector=vector, op=op, favour_earlier=earliest, starts=cycles
    )
    run = run_on(machine=charged[0], memory=memory, progress=progress)
    for other in set(charged) - {charged[0]}:
        # These blocks' code has another gap. They share no link with the rest, so they run again.
        pes = [part.pes.ravel() for part, own in zip(parts, charged, strict=True) if own == other]
        again = run_on(machine=other, memory=np.zeros_like(memory))
        run = run.with_steps_of(again, np.isin(program.steps["pe"], np.concatenate(pes)))
    if vectors is not None:
        vectors[:] = memory[:, : vector.words].view(np.float32)
    rounded = run.rounded
    if any(task.moves_words for part in parts for task in part.schedule().tasks):
        rounded = data.rounded_on_the_way(checked.schedule, rounded)
    found = [
        data.compare(memory, contract, vector, values, rounded)
        for contract, values in zip(contracts, expected, strict=True)
    ]
    worst = max(found, key=lambda each: (not each.correct, each.error))
    return Simulation(checked, run, worst, links, 0.0)
