"""`crossover`: the lengths at which the faster of two algorithms changes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from waferfold.api.crossover.entrants import Entrant, Subject, entrants
from waferfold.api.crossover.exact import exact_crossover
from waferfold.api.crossover.planned import Planned, lengths_and_effort
from waferfold.api.crossover.result import Crossover
from waferfold.api.formula.subjects import (
    BROADCAST_NOTE,
    MODEL_NOTE,
    Search,
    is_uneven,
    read_sizes,
    sides,
)
from waferfold.api.plan.options import PlanOptions
from waferfold.perfmodel.formulas import crossover as solver
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.formulas.patterns import Pattern, total_time, value_at
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.machine.grid import Grid, GridLike, PointLike
from waferfold.perfmodel.model.cost_model import CostModel
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import InputError

MAX_SEARCH_PES = 4096

Progress = Callable[[int, int], None]
_Answer = tuple[list[float], list[solver.Stretch]]
_BESIDE_EXACT = "The five-term model leaves out the gap g and the launch o."


def crossover(
    first: Subject,
    second: Subject,
    grid: GridLike | None = None,
    *,
    collective: str | None = None,
    machine: MachineLike = DEFAULT_WAFER,
    group_size: int | str | None = None,
    cost_model: CostModel | None = None,
    root: PointLike | None = None,
    progress: Progress | None = None,
) -> Crossover:
    """Find the vector lengths at which the faster of two algorithms changes.

    Parameters
    ----------
    first, second
        Each is an algorithm that `plan` takes, or a name or a `Pattern` that `formula` takes.
    grid
        The PEs, such as `512` or `"64x64"`. Without a grid, the answer is a five-term formula.
    collective
        The collective that both do. `"allreduce"` follows a reduce with its broadcast, so that it
        can be set against a ring. By default a side with a formula does that formula's collective,
        and a side without one follows the other.
    machine
        A built-in name, a file or a `Wafer`.
    group_size
        The section size `S`, for `two-phase` or your own pattern.
    cost_model
        Your own cost formulas.
    root
        As for `plan`. It needs a grid, and a formula keeps its root in a corner.
    progress
        Called with the number of lengths planned, and an estimate of the total.

    Returns
    -------
    Crossover
        The five-term model's answer, with the answer under exact timing as `exact`.

    Examples
    --------
    >>> import waferfold as wf
    >>> found = wf.crossover("chain", "two-phase", 16)
    >>> found.exact.length, found.length
    (16, 60.0)
    """
    pair = entrants(first, second, collective)
    formulas = [each.formula for each in pair if each.formula is not None and each.has_curve]
    is_grouped = any(each.algorithm == "two-phase" for each in pair)
    grouped = [*formulas, PATTERNS["two-phase"]] if is_grouped else formulas
    costs, mesh, size = read_sizes(grouped, grid, None, machine, group_size, cost_model)
    asked = Crossover((pair[0].name, pair[1].name), costs.machine, mesh, size)
    notes = [p.note for p in formulas if isinstance(p, Search)]
    if any(p.broadcasts for p in formulas):
        notes.append(BROADCAST_NOTE)
    if mesh is None:
        if root is not None:
            raise InputError("a root needs a grid. Give one, or leave the root out.")
        return replace(asked, solution=_solve(formulas, costs, size), notes=(*notes, MODEL_NOTE))

    options = PlanOptions(machine=costs.machine, cost_model=cost_model, root=root)
    planned = [_planned(each, mesh, options, size) for each in pair]
    if len(formulas) == 2:
        lengths, found = _by_formulas(formulas, costs, mesh, size)
    else:
        lengths, found = _by_plans(pair, planned, costs, mesh, size, progress)
    notes += _notes(pair, formulas, mesh, size)
    if root is not None and formulas:
        notes.append("A formula keeps its root in a corner.")
    if lengths and lengths[-1] > (most := costs.machine.memory_bytes // 4):
        notes.append(f"A PE of {costs.machine.name} holds only {most:,} words.")
    both = [each for each in planned if each is not None]
    if crowded := [each for each in both if each.unit > each.longest]:
        notes.append(f"There is no exact answer: a PE has no room for {crowded[0].unit:,} blocks.")
        both = []
    if len(both) == 2:
        asked = replace(asked, _find_exact=partial(exact_crossover, both, progress))
    notes.append(_BESIDE_EXACT if len(both) == 2 else MODEL_NOTE)
    return replace(asked, lengths=tuple(lengths), stretches=tuple(found), notes=tuple(notes))


def _planned(
    entrant: Entrant, grid: Grid, options: PlanOptions, size: int | None
) -> Planned | None:
    if entrant.algorithm is None:
        return None
    own_size = size if entrant.algorithm == "two-phase" else None
    return Planned(entrant, grid, replace(options, group_size=own_size))


def _by_formulas(
    pair: list[Pattern | Search], costs: Costs, grid: Grid, size: int | None
) -> _Answer:
    one, other = (_curve(pattern, costs, grid, size) for pattern in pair)
    is_searched = any(isinstance(pattern, Search) for pattern in pair)
    found = solver.stretches(one, other, solver.COARSE if is_searched else solver.FINE)
    return solver.crossings(one, other, found), found


def _by_plans(
    pair: list[Entrant],
    planned: list[Planned | None],
    costs: Costs,
    grid: Grid,
    size: int | None,
    progress: Progress | None,
) -> _Answer:
    """Find the five-term answer when a side has no formula, by counting terms on its plans."""

    def five_term(entrant: Entrant, plans: Planned | None) -> Callable[[int], float]:
        if plans is not None and not entrant.has_curve:
            return plans.five_term_cycles
        assert entrant.formula is not None
        curve = _curve(entrant.formula, costs, grid, size)
        return lambda length: float(curve(np.array([float(length)]))[0])

    counted = [each for each in planned if each is not None and not each.entrant.has_curve]
    one, other = map(five_term, pair, planned)
    lengths, effort = lengths_and_effort(counted)
    found, _ = solver.scanned_stretches(one, other, lengths, replace(effort, spare=0), progress)
    for side in counted:
        if side.refusal is not None and not side.ever_applies:
            raise side.refusal
    return list(map(float, solver.whole_changes(found))), found


def _notes(
    pair: list[Entrant], formulas: list[Pattern | Search], grid: Grid, size: int | None
) -> list[str]:
    """Return notes on where the five-term answer is rough, or does not come from a formula."""
    searches = [p for p in formulas if isinstance(p, Search) and not grid.is_line]
    uneven = [p.name for p in formulas if is_uneven(p, grid, size)]
    counted = [each.name for each in pair if not each.has_curve]
    estimate = "are an estimate here, as the sizes do not divide evenly"
    notes = [
        *dict.fromkeys(search.rectangle_note for search in searches),
        *(f"The formulas of {name} {estimate}." for name in uneven),
    ]
    if counted:
        notes.append(f"The terms of {' and '.join(counted)} are counted on each plan.")
    return notes


def _solve(pair: list[Pattern | Search], costs: Costs, size: int | None) -> solver.Solution | None:
    times = [total_time(p.phases(None, size), costs) for p in pair if isinstance(p, Pattern)]
    named = [replace(p, broadcasts=False) for p in PATTERNS.values()]
    built_in = costs.own_model is None and all(replace(p, broadcasts=False) in named for p in pair)
    return solver.solve(times[0], times[1], factor=built_in) if len(times) == 2 else None


def _curve(pattern: Pattern | Search, costs: Costs, grid: Grid, size: int | None) -> solver.Curve:
    if isinstance(pattern, Pattern):
        time = total_time(pattern.phases(grid, size), costs)
        return lambda words: value_at(f"the time of {pattern.name}", time, costs, grid, words)
    lines, on_row = list(sides(grid).values()), pattern.on_row
    assert on_row is not None
    if max(lines) > MAX_SEARCH_PES:
        raise InputError(
            f"a crossover with {pattern.name} searches at every length that it tries, and is "
            f"limited to {MAX_SEARCH_PES:,} PEs a side. Choose a smaller grid."
        )
    reduce = solver.interpolated(
        lambda words: sum(on_row(costs, pes, words)["cycles"] for pes in lines)
    )
    if not pattern.broadcasts:
        return reduce
    broadcast = _curve(PATTERNS["broadcast"], costs, grid, None)
    return lambda words: reduce(words) + broadcast(words)
