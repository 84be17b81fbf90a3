"""`sweep`: plan a collective at many points, in parallel, and keep each row as it finishes."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import astuple, replace
from functools import partial
from itertools import chain, product
from numbers import Integral
from typing import Any

from waferfold.api.plan.facts import is_lower_bound
from waferfold.api.plan.motion import offset_numbers
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.own import own_name
from waferfold.api.plan.run import find_plan
from waferfold.api.simulate import simulate as simulate_plan
from waferfold.api.sweep.files import Checkpoint
from waferfold.api.sweep.result import Sweep
from waferfold.api.sweep.rows import SweepPoint, SweepRow
from waferfold.api.sweep.settings import sweep_settings
from waferfold.autogen.algorithms.table import BEST, choices, serving
from waferfold.autogen.algorithms.written import Written
from waferfold.autogen.budget import COUNTED
from waferfold.perfmodel.grid import Grid, GridLike, PointLike, as_grid, as_point
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike
from waferfold.support import parallel, ranges
from waferfold.support.errors import CheckError, InputError, choose, quoted, whole_number
from waferfold.support.files import PathLike
from waferfold.support.report import plain, printable

MAX_POINTS = 100_000
MAX_JOBS = 256

_AHEAD = 1024  # points out at once on an executor whose size is unknown


def sweep(
    collective: str,
    grid: GridLike | Iterable[GridLike],
    length: int | str | Iterable[int | str],
    *,
    algorithm: str | Written | Iterable[str | Written] = BEST,
    machine: MachineLike = DEFAULT_WAFER,
    root: PointLike | None = None,
    simulate: bool = False,
    out: PathLike | None = None,
    jobs: int | str = 1,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Sweep:
    """Plan every combination of the grids, lengths and algorithms. `options` are those of `plan`.

    Each is one value, a list, or text such as "1,4..512", in which a range doubles. As in `plan`,
    a tuple of two numbers is one grid. The algorithm "all" is each that serves the collective.
    Rows are saved to the .csv `out` as they finish, and those already there are not run again.
    An algorithm may be a function of a `Builder`. Its rows are run every time, in this process.
    Points run in `jobs` processes, on your own `executor`, or on the Dask `scheduler`'s workers.

    >>> [row.cycles for row in sweep("reduce", 512, "64..256").rows]
    [780, 907, 1154]
    """
    shared = PlanOptions.of("sweep", {"machine": machine, **options}, but=("tree",))
    # What is wrong at every point is bad input, and not a row.
    template, costs = shared.request(collective, 1, 1)
    if template.kind.moves and root is not None:
        raise InputError(f"{template.collective} has no root. Leave that out.")
    grids, lengths = _grids(grid), ranges.whole_numbers("length", length, MAX_POINTS)
    algorithms = _algorithms(algorithm, template.collective)
    if (count := len(grids) * len(lengths) * len(algorithms)) > MAX_POINTS:
        raise InputError(f"{count:,} points are past the limit of {MAX_POINTS:,}. Sweep in parts.")
    if (jobs := whole_number("jobs", jobs)) > MAX_JOBS:
        raise InputError(f"{jobs:,} jobs are past the limit of {MAX_JOBS}. Use a Dask scheduler.")
    if (jobs > 1) + (executor is not None) + (scheduler is not None) > 1:
        raise InputError("give jobs, an executor or a scheduler, but only one of them.")
    if not isinstance(executor, Executor | None):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {quoted(executor)}.")
    # An offset of one number follows each grid's direction, so it is recorded as it was given.
    offset = None if shared.offset is None else ",".join(map(str, offset_numbers(shared.offset)))
    settings, earlier = sweep_settings(template, costs, _root_text(root, grids), offset, simulate)
    kept = Checkpoint(out, settings, earlier)
    points = list(product(grids, lengths, algorithms))
    # A function may have changed since the file was saved, and may not travel to a worker.
    own = [point for point in points if callable(algorithms[point[2]])]
    left = [
        point for point in points if point not in kept.rows and not callable(algorithms[point[2]])
    ]
    shared = replace(shared, machine=costs.machine, root=root, routing=template.routing)
    cost = partial(_row, collective, shared, simulate)
    own_rows = (
        [_row(collective, replace(shared, algorithm=algorithms[point[2]]), simulate, point)]
        for point in own
    )
    done = resumed = count - len(left) - len(own)
    try:
        with closing(_run(cost, left, jobs, executor, scheduler)) as batches:
            for batch in chain(batches, own_rows):
                kept.add(batch)
                done += len(batch)
                if progress is not None:
                    progress(done, count)
    finally:
        kept.save()
    return Sweep.of(settings, [kept.rows[point] for point in points], resumed)


def _run(
    cost: Callable[[SweepPoint], SweepRow],
    points: list[SweepPoint],
    jobs: int,
    executor: Executor | None,
    scheduler: str | None,
) -> Generator[list[SweepRow], None, None]:
    yield []
    with ExitStack() as stack:
        if scheduler is not None and points:
            executor = stack.enter_context(parallel.dask_cluster(scheduler))
        elif jobs > 1 and len(points) > 1:
            executor = stack.enter_context(parallel.process_pool(jobs))
        if executor is None:
            yield from ([cost(point)] for point in points)
        else:
            yield from parallel.in_batches(cost, points, executor, jobs + 1 if jobs > 1 else _AHEAD)


def _row(collective: str, options: PlanOptions, simulate: bool, point: SweepPoint) -> SweepRow:
    grid, length, algorithm = point
    row = SweepRow(*point)
    try:
        if not callable(options.algorithm):
            options = replace(options, algorithm=algorithm)
        plan = find_plan(collective, grid, length, options)
        x, y = plan.root if plan.has_root else (None, None)
        times = plan.cycles, plan.seconds, plan.floor_cycles, plain(plan.five_term.cycles)
        row = SweepRow(*point, plan.algorithm, x, y, *times)
        if is_lower_bound(plan):
            row = replace(row, reason=f"its cycles are {plan.timing_caveat}.")
        if plan.routing == COUNTED and options.routing != COUNTED:
            row = replace(row, reason=f"{plan.not_emitted}.")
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


def _algorithms(value: object, collective: str) -> dict[str, str | Written]:
    """Each by the name that its rows have."""
    found: dict[str, str | Written] = {}
    for item in ranges.items("algorithms", value):
        if callable(item):
            if found.setdefault(own_name(item), item) is not item:
                raise InputError(f"two functions would both be {own_name(item)}. Rename one.")
        else:
            name = choose("algorithm", item, [*choices(), "all"])
            found |= {each: each for each in (serving(collective) if name == "all" else [name])}
    if not found:
        raise InputError("the list of algorithms is empty. Name one, or all.")
    return found


def _root_text(root: PointLike | None, grids: list[Grid]) -> str | None:
    """The root as it was given, once it is seen to lie in one of the grids."""
    if root is None:
        return None
    x, y = as_point("the root", root, None)
    is_pair = ranges.is_list(root)
    if not any(grid.holds((x, y)) or (not is_pair and x < grid.height) for grid in grids):
        raise InputError(f"the root must be X or X,Y within one of the grids, not {quoted(root)}.")
    return f"{x},{y}" if is_pair else str(x)
