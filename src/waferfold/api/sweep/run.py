"""`sweep`: plan a collective at many points, in parallel, and keep each row as it finishes."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import astuple, replace
from functools import partial
from itertools import chain, product
from numbers import Integral
from typing import Any

from waferfold.api.plan.move_lists import read_moves
from waferfold.api.plan.options import ANY_ROOT, PlanOptions, is_any_root
from waferfold.api.plan.run import find_plan
from waferfold.api.plan.starts import read_starts, starts_on
from waferfold.api.simulate import simulate as simulate_plan
from waferfold.api.sweep.algorithms import named_algorithms
from waferfold.api.sweep.baselines import Baselines
from waferfold.api.sweep.files import Checkpoint
from waferfold.api.sweep.machines import MachinesLike, SetLike, what_ifs
from waferfold.api.sweep.result import Sweep
from waferfold.api.sweep.settings import any_request, sweep_settings
from waferfold.autogen.algorithms.table import BEST, choices
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.spec.budget import COUNTED, ROUTINGS, SWITCHED
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.formats.sweep_rows import RowKey, Settings, SweepRow
from waferfold.perfmodel.machine.files import DEFAULT_WAFER
from waferfold.perfmodel.machine.grid import Grid, GridLike, PointLike, as_grid, as_point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support import parallel, ranges
from waferfold.support.dask_cluster import in_batches_on_dask
from waferfold.support.errors import CheckError, InputError, choose, quoted, whole_number
from waferfold.support.files import PathLike
from waferfold.support.report import plain, printable

MAX_POINTS = 100_000
MAX_JOBS = 256

_MAX_IN_FLIGHT = 1024  # the points submitted at once to an executor whose size is unknown

# A point, with its machine and its algorithm, and whether to simulate it.
_Task = tuple[RowKey, Wafer, str | Written, bool]


def sweep(
    collective: str,
    grid: GridLike | Iterable[GridLike],
    length: int | str | Iterable[int | str] | None = None,
    *,
    algorithm: str | Written | Iterable[str | Written] = BEST,
    machine: MachinesLike = DEFAULT_WAFER,
    set: SetLike | None = None,
    root: PointLike | None = None,
    simulate: bool = False,
    out: PathLike | None = None,
    jobs: int | str = 1,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Sweep:
    """Plan every combination of the machines, grids, lengths and algorithms.

    A list may also be one value, or text such as `"1,4..512"`, in which a range doubles. A point
    that cannot run becomes a row with its reason.

    Parameters
    ----------
    collective
        The collective to plan, such as `"reduce"`.
    grid, length
        Lists of grids and of lengths. As in `plan`, a tuple of two numbers is one grid. A halo
        for a `tile` needs no length.
    algorithm
        A list of names, in which `"all"` is each that serves the collective. It may also hold
        functions of a `Builder`, whose rows are never resumed, and run in this process.
        A `functools.partial` of one is named with its arguments, as `ring(way=1) (custom)`.
    machine
        A list of built-in names, files or `Wafer`s.
    set
        Lists for a machine's constants, such as `{"ramp_cycles": "1..8"}`. Each machine is swept
        with every combination of them, and each row has its `ratio` to that machine as it is.
        With several machines and no `set`, the ratio is to the first.
    root
        As for `plan`, at every point.
    simulate
        Whether to check and simulate each point too.
    out
        A `.csv` file. Rows are saved as they finish, and those already there are not run again.
    jobs, executor, scheduler
        Where the points run: in this many processes, on your own `concurrent.futures.Executor`, or
        on the Dask cluster at this address. Give at most one.
    progress
        Called with the number of points done, and the total.
    **options
        Options of `plan`, which hold at every point: `axis`, `op`, `dtype`, `packed`, `max_fan_in`,
        `group_size`, `routing`, `colors`, `queues`, `cost_model`, `offset`, `wrap`, `folded`,
        `radius`, `tile`, `corners`, `moves`, `block`, `starts` and `skew`.

    Returns
    -------
    Sweep
        A row for each point.

    Examples
    --------
    >>> import waferfold as wf
    >>> [row.cycles for row in wf.sweep("reduce", 16, "8..32", algorithm="chain").rows]
    [143, 151, 167]
    """
    shared = PlanOptions.of("sweep", options, but=("tree",))
    collective, machines = choose("collective", collective, COLLECTIVES), what_ifs(machine, set)
    if COLLECTIVES[collective].moves and root is not None:
        raise InputError(f"{collective} has no root. Leave that out.")
    if shared.tile is not None:  # it has a length of its own
        tiled = PlanOptions(machine=machines[0].wafer, tile=shared.tile, radius=shared.radius)
        length = tiled.request(collective, 1, length)[0].vector.length
    if length is None:
        raise InputError("a sweep needs the vector's lengths, such as --length 1..1024.")
    grids, lengths = _grids(grid), ranges.whole_numbers("length", length, MAX_POINTS)
    shared = replace(shared, moves=None if shared.moves is None else read_moves(shared.moves))
    job = any_request(collective, replace(shared, root=root), machines[0].wafer)[0].job
    algorithms = named_algorithms(algorithm, job, simulate)
    if (count := len(machines) * len(grids) * len(lengths) * len(algorithms)) > MAX_POINTS:
        raise InputError(f"{count:,} points are past the limit of {MAX_POINTS:,}. Sweep in parts.")
    if (jobs := whole_number("jobs", jobs)) > MAX_JOBS:
        raise InputError(f"{jobs:,} jobs are past the limit of {MAX_JOBS}. Use a Dask scheduler.")
    if (jobs > 1) + (executor is not None) + (scheduler is not None) > 1:
        raise InputError("give jobs, an executor or a scheduler, but only one of them.")
    if not isinstance(executor, Executor | None):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {quoted(executor)}.")
    shared, root_text = _for_all_points(shared, root, grids), _root_text(root, grids)
    settings_on = partial(sweep_settings, collective, shared, root=root_text, simulate=simulate)
    each = [settings_on(own) for own in machines]
    wafers = {settings: own.wafer for (settings, _), own in zip(each, machines, strict=True)}
    bases, base_wafers = dict[Settings, Settings](), dict[Settings, Wafer]()
    for settings, own in zip(wafers, machines, strict=True):
        if own.base is not None:
            bases[settings] = settings_on(own.base)[0]
            base_wafers[bases[settings]] = own.base.wafer
    kept = Checkpoint(out, dict(each))
    points = list(product(wafers, product(grids, lengths, algorithms)))
    cost = partial(_row, collective, shared)
    # An earlier release may have timed these otherwise. They are replaced all at once, or none is.
    outdated: list[_Task] = [
        (key, wafers[key[0]], key[1][2], simulate)
        for key in kept.outdated
        if key[1][2] in choices()
    ]
    with closing(_run(cost, outdated, jobs, executor, scheduler)) as batches:
        again = list(chain.from_iterable(batches))
    corrected = {row.key: row for row in again if _corrects(row, kept.rows[row.key])}
    kept.add(list(corrected.values()))
    # A function may have changed since the file was saved, so its rows are never resumed.
    saved = {
        k: kept.rows[k] for k in points if k in kept.rows and not callable(algorithms[k[1][2]])
    }
    baselines = Baselines(bases)
    baselines.recall(saved.values())
    kept.add([row for row in baselines.joined(saved.values()) if row != saved[row.key]])
    tasks: dict[RowKey, _Task] = {}
    for key in points:
        if on_base := baselines.missing(key):
            tasks[on_base] = on_base, base_wafers[on_base[0]], algorithms[key[1][2]], False
        if key not in saved:
            tasks[key] = key, wafers[key[0]], algorithms[key[1][2]], simulate
    # A function also runs in this process, since a worker may not be able to import it.
    own_rows = ([cost(task)] for task in tasks.values() if callable(task[2]))
    left = [task for task in tasks.values() if not callable(task[2])]
    done, resumed = len(saved), len(saved.keys() - corrected.keys())
    try:
        with closing(_run(cost, left, jobs, executor, scheduler)) as batches:
            for batch in chain(batches, own_rows):
                kept.add(baselines.joined(batch))
                done += sum(row.settings in wafers for row in batch)
                if progress is not None:
                    progress(done, count)
    finally:
        kept.save()
    named = (replace(each.wafer, name=each.name) for each in machines)
    notes = tuple(dict.fromkeys(filter(None, (wafer.timing_note for wafer in named))))
    found = Sweep.of(points[0][0], [kept.rows[point] for point in points], resumed)
    return replace(found, notes=notes)


def _corrects(now: SweepRow, then: SweepRow) -> bool:
    """Whether a stored time is further from today's than a printed time may be from a run's."""
    if now.cycles is None or then.cycles is None:
        return now.cycles is not None
    return abs(now.cycles - then.cycles) > max(0.03 * now.cycles, 5)


def _run(
    cost: Callable[[_Task], SweepRow],
    points: list[_Task],
    jobs: int,
    executor: Executor | None,
    scheduler: str | None,
) -> Generator[list[SweepRow], None, None]:
    yield []
    if scheduler is not None and points:
        yield from in_batches_on_dask(cost, points, scheduler, _MAX_IN_FLIGHT)
        return
    with ExitStack() as stack:
        if jobs > 1 and len(points) > 1:
            executor = stack.enter_context(parallel.process_pool(jobs))
        if executor is None:
            yield from ([cost(point)] for point in points)
        else:
            yield from parallel.in_batches(
                cost, points, executor, jobs + 1 if jobs > 1 else _MAX_IN_FLIGHT
            )


def _for_all_points(options: PlanOptions, root: PointLike | None, grids: list[Grid]) -> PlanOptions:
    """Return the options for every point, with the starts read once and checked to suit a grid."""
    starts = None if options.starts is None else read_starts(options.starts)
    for grid in grids:
        try:
            starts_on(grid, starts, options.skew, along_y=options.axis == "y" or grid.width == 1)
            break
        except InputError:
            if grid == grids[-1]:
                raise
    routing = choose("routing", options.routing or SWITCHED, ROUTINGS)
    return replace(options, root=root, routing=routing, starts=starts)


def _row(collective: str, options: PlanOptions, task: _Task) -> SweepRow:
    (settings, point), machine, algorithm, simulate = task
    row, (grid, length, _) = SweepRow(*point, settings=settings), point
    try:
        options = replace(options, machine=machine, algorithm=algorithm)
        plan = find_plan(collective, grid, length, options)
        x, y = plan.root if plan.has_root else (None, None)
        times = plan.cycles, plan.seconds, plan.floor_cycles, plain(plan.five_term.cycles)
        chosen = row.algorithm if callable(algorithm) else plan.algorithm
        row = SweepRow(*point, chosen, x, y, *times, settings=settings)
        if plan.timing_caveat or plan.basis != "modelled":
            row = replace(row, reason=f"its cycles are {plan.timing_caveat or plan.basis}.")
        if plan.routing == COUNTED and options.routing != COUNTED:
            row = replace(row, reason=f"{plan.not_emitted}. {row.reason or ''}".strip())
        if simulate:
            run = simulate_plan(plan)
            reason = row.reason if run.correct else "the simulated result differs from NumPy's."
            row = replace(row, simulated_cycles=run.cycles, correct=run.correct, reason=reason)
    except CheckError as error:
        return replace(row, correct=False, reason=printable(str(error)))
    except InputError as error:
        return replace(row, reason=printable(str(error)))
    return row


def _grids(value: GridLike | Iterable[GridLike]) -> list[Grid]:
    def sides(item: Any) -> tuple[int, ...]:
        return astuple(as_grid(item))

    whole = isinstance(value, tuple) and [isinstance(side, Integral) for side in value]
    listed = [value] if whole == [True, True] else value
    return [Grid(*found) for found in ranges.expand("grids", listed, sides, MAX_POINTS)]


def _root_text(root: PointLike | None, grids: list[Grid]) -> str | None:
    """Return the root as text for the file, after checking that it lies in one of the grids."""
    if root is None or is_any_root(root):
        return None if root is None else ANY_ROOT
    x, y = as_point("the root", root, None)
    is_pair = ranges.is_list(root)
    if not any(grid.holds((x, y)) or (not is_pair and x < grid.height) for grid in grids):
        raise InputError(f"the root must be X or X,Y within one of the grids, not {quoted(root)}.")
    return f"{x},{y}" if is_pair else str(x)
