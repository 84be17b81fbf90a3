"""`crossover`: the lengths at which the faster of two algorithms changes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from waferfold.api.crossover.entrants import Entrant, Subject, entrants
from waferfold.api.crossover.exact import exact_crossover
from waferfold.api.crossover.planned import Floor, Planned, lengths_and_effort
from waferfold.api.crossover.result import Crossover
from waferfold.api.crossover.solved import FEWEST_PES, exact_times, solve_exactly, solve_five_terms
from waferfold.api.formula.exact import check_chosen
from waferfold.api.formula.subjects import (
    BROADCAST_NOTE,
    FLOOR,
    MODEL_NOTE,
    Given,
    Search,
    is_uneven,
    read_sizes,
    sides,
)
from waferfold.api.plan.options import PlanOptions
from waferfold.perfmodel.formulas import crossover as solver
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.formulas.patterns import Pattern, value_at
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.machine.grid import Grid, GridLike, PointLike
from waferfold.perfmodel.model.cost_model import CostModel
from waferfold.support.errors import InputError

MAX_SEARCH_PES = 4096

Progress = Callable[[int, int], None]
_Answer = tuple[list[float], list[solver.Stretch]]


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
    values: Mapping[str, float | str] | None = None,
    progress: Progress | None = None,
) -> Crossover:
    """Find the vector lengths at which the faster of two algorithms changes.

    Parameters
    ----------
    first, second
        Each is an algorithm that `plan` takes, or a name or a `Pattern` that `formula` takes.
    grid
        The PEs, such as `512` or `"64x64"`. Without a grid, the answers are formulas.
    collective
        The collective that both do. `"allreduce"` follows a reduce with its broadcast, so that it
        can be set against a ring. By default a side with a formula does that formula's collective,
        and a side without one follows the other.
    machine
        A built-in name, a file or a `Wafer`.
    group_size
        The section size `S`, for `two-phase` or your own pattern.
    cost_model
        Your own cost formulas. Symbols of your own stay in the answer, until they and the grid
        have values.
    root
        As for `plan`. It needs a grid, and a formula keeps its root in a corner.
    values
        Values by name, for symbols of your own, or for the parameters of a layout such as
        `"two-spines"`.
    progress
        Called with the number of lengths planned, and an estimate of the total.

    Returns
    -------
    Crossover
        The five-term model's answer, with the answer under exact timing as `exact`, or as
        `exact_expression` if it is a formula.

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
    given = read_sizes(grouped, grid, None, machine, group_size, cost_model, values)
    mesh, size, names = given.grid, given.group_size, (pair[0].name, pair[1].name)
    if mesh is None and root is not None:
        raise InputError("a root needs a grid. Give one, or leave the root out.")
    options = PlanOptions(machine=given.machine, cost_model=given.model, root=root)
    planned = [_planned(each, given, options) for each in pair]
    subjects = [each.exactly for each in pair if each.exactly is not None]
    if given.chosen:  # a search that is planned chooses its own parameters
        times = [] if all(planned) else exact_times(subjects, given)
        check_chosen(given, times, f"the crossover of {' and '.join(names)}")
    asked = Crossover(names, given.machine, mesh, size, _own={**given.own, **given.chosen})
    asked = _five_term_answer(asked, pair, planned, given, progress)
    notes = [p.note for p in formulas if isinstance(p, Search)]
    if any(p.broadcasts for p in formulas):
        notes.append(BROADCAST_NOTE)
    if mesh and asked.stretches:
        notes += _notes(pair, formulas, mesh, size)
    if root is not None and formulas:
        notes.append("A formula keeps its root in a corner.")
    if asked.lengths and asked.lengths[-1] > (most := given.machine.memory_bytes // 4):
        notes.append(f"A PE of {given.machine.name} holds only {most:,} words.")
    both = [each for each in planned if each is not None]
    if crowded := [each for each in both if each.unit > each.longest]:
        notes.append(f"There is no exact answer: a PE has no room for {crowded[0].unit:,} blocks.")
    elif len(both) == 2:
        asked = replace(asked, _find_exact=partial(exact_crossover, both, progress))
    elif len(subjects) == 2:
        asked = replace(asked, _solve_exactly=partial(solve_exactly, names, subjects, given))
    if mesh is None:
        notes += [f"The five-term answer is for {FEWEST_PES} PEs or more."] * bool(asked.solution)
        notes.append("Give a grid for numbers.")
    elif missing := [name for name, value in given.own.items() if value is None]:
        notes.append(f"For numbers, give a value to {' and '.join(missing)}.")
    return replace(asked, notes=(*filter(None, notes), MODEL_NOTE))


def _planned(entrant: Entrant, given: Given, options: PlanOptions) -> Planned | None:
    if entrant.algorithm is None or given.grid is None or not given.can_plan:
        return None
    size = given.group_size if entrant.algorithm == "two-phase" else None
    kind = Floor if entrant.algorithm == FLOOR else Planned
    return kind(entrant, given.grid, replace(options, group_size=size))


def _five_term_answer(
    asked: Crossover,
    pair: list[Entrant],
    planned: list[Planned | None],
    given: Given,
    progress: Progress | None,
) -> Crossover:
    """Add the answer in numbers if every symbol has a value, and else as a formula."""
    patterns = [each.formula for each in pair if isinstance(each.formula, Pattern)]
    terms = [term for pattern in patterns for term in pattern.terms().values()]
    if (grid := given.grid) is None or given.missing(given.model.five_term, *terms):
        return replace(asked, solution=solve_five_terms(patterns, given) if patterns[1:] else None)
    curves = [each.formula for each in pair if each.formula is not None and each.has_curve]
    counted = [p for each, p in zip(pair, planned, strict=True) if not each.has_curve]
    if not counted:
        one, other = (_curve(pattern, given, grid) for pattern in curves)
        is_searched = any(isinstance(pattern, Search) for pattern in curves)
        found = solver.stretches(one, other, solver.COARSE if is_searched else solver.FINE)
        lengths = solver.crossings(one, other, found)
    elif any(each is None or isinstance(each, Floor) for each in counted):
        return asked
    else:
        lengths, found = _by_plans(pair, planned, given, grid, progress)
    return replace(asked, lengths=tuple(lengths), stretches=tuple(found))


def _by_plans(
    pair: list[Entrant],
    planned: list[Planned | None],
    given: Given,
    grid: Grid,
    progress: Progress | None,
) -> _Answer:
    """Find the five-term answer when a side has no formula, by counting terms on its plans."""

    def five_term(entrant: Entrant, plans: Planned | None) -> Callable[[int], float]:
        if plans is not None and not entrant.has_curve:
            return plans.five_term_cycles
        assert entrant.formula is not None
        curve = _curve(entrant.formula, given, grid)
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


def _curve(pattern: Pattern | Search, given: Given, grid: Grid) -> solver.Curve:
    if isinstance(pattern, Pattern):
        time, known = given.time(pattern.phases(grid, given.group_size)), given.values
        return lambda words: value_at(f"the time of {pattern.name}", time, known, grid, words)
    lines, on_row = list(sides(grid).values()), pattern.on_row
    assert on_row is not None
    if max(lines) > MAX_SEARCH_PES:
        raise InputError(
            f"a crossover with {pattern.name} searches at every length that it tries, and is "
            f"limited to {MAX_SEARCH_PES:,} PEs a side. Choose a smaller grid."
        )
    costs = given.five_term_costs
    reduce = solver.interpolated(
        lambda words: sum(on_row(costs, pes, words)["cycles"] for pes in lines)
    )
    if not pattern.broadcasts:
        return reduce
    broadcast = _curve(PATTERNS["broadcast"], given, grid)
    return lambda words: reduce(words) + broadcast(words)
