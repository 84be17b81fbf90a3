"""`formula`: a pattern's five terms and its time, as expressions and as numbers."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial

from waferfold.api.formula.exact import check_chosen, exact_time
from waferfold.api.formula.result import Formula, Phase
from waferfold.api.formula.subjects import (
    EXACT_ONLY,
    FLOOR,
    Given,
    Search,
    actual_tree,
    find,
    is_uneven,
    read_sizes,
    sides,
)
from waferfold.api.plan.facts import PlanFacts
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.run import find_plan
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.perfmodel.formulas.move_patterns import MOVE_PATTERNS, halo_pattern, shift_pattern
from waferfold.perfmodel.formulas.patterns import (
    BROADCAST,
    TERMS,
    Pattern,
    broadcast_phase,
    value_at,
)
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.machine.grid import Grid, GridLike, Point, PointLike, as_point
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.cost_model import CostModel
from waferfold.support.errors import InputError, whole_number
from waferfold.support.report import number


def formula(
    pattern: str | Pattern,
    grid: GridLike | None = None,
    length: int | str | None = None,
    *,
    collective: str | None = None,
    root: PointLike | None = None,
    machine: MachineLike = DEFAULT_WAFER,
    group_size: int | str | None = None,
    cost_model: CostModel | None = None,
    offset: int | str | None = None,
    radius: int | str | None = None,
    values: Mapping[str, float | str] | None = None,
) -> Formula:
    """Give the exact time and the five terms of a named pattern, or of your own.

    Parameters
    ----------
    pattern
        A name such as `"chain"`, `"twins"`, `"autogen"` or `"floor"`, or a `Pattern`.
    grid, length
        The PEs, such as `512` or `"64x64"`, and the vector's length `B` in words. With both, the
        result has numbers as well as expressions.
    collective
        `"allreduce"` follows a reduce with its broadcast. The pattern `"streaming"` needs a
        collective, and the others have their own as a default.
    root
        For `"broadcast"` on a grid, the PE that sends.
    machine
        A built-in name, a file or a `Wafer`.
    group_size
        The section size `S`, for `"two-phase"` or your own pattern. The default is `sqrt(P)`.
    cost_model
        Your own cost formulas.
    offset, radius
        A shift's hops along a row, and a halo's reach. Both are 1 by default.
    values
        Values by name, for symbols of your own, or for the parameters of a layout such as
        `"two-spines"`. They go into the numbers, and the expressions keep their symbols.

    Returns
    -------
    Formula
        The terms and the modelled time.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.formula("chain").expression
    B + P + (P - 1)*(2*T_R + 1) - 1
    >>> wf.formula("chain", 512, 256).value
    3322.0
    >>> wf.formula("chain", 512, 256).exact_value
    3367.0
    """
    found, reach = _with_reach(find(pattern, collective), offset, radius)
    words = None if length is None else Vector(whole_number("the length", length)).words
    given = read_sizes([found], grid, words, machine, group_size, cost_model, values)
    mesh, size = given.grid, given.group_size
    is_built_in = isinstance(pattern, str)
    if mesh and is_built_in and isinstance(found, Pattern) and found.name in ("shift", "halo"):
        _check_reach(found, mesh)
    origin = None if root is None else _read_root(found, root, mesh)
    reach = mesh.reach(origin) if mesh and origin else reach
    plan = _plan(found, given, words) if isinstance(found, Search) else None
    find_exact = partial(exact_time, found, given, words, reach, plan)
    if given.chosen or found.name in EXACT_ONLY:  # refuse now what it would refuse later
        check_chosen(given, [find_exact()], f"the formula of {found.name}")
    if mesh and origin and isinstance(found, Pattern):
        found = replace(found, distance=mesh.reach(origin))
    if isinstance(found, Pattern):
        parts = found.phases(mesh, size)
        expression, phases = given.time(parts), [Phase(*part) for part in parts.items()]
        value = None
        if mesh and words and not given.missing(expression, *found.terms(size).values()):
            phases = [_with_values(found, phase, given, mesh, words) for phase in phases]
            value = float(value_at("the time", expression, given.values, mesh, words))
    else:
        expression, phases = None, _searched(found, given, words, plan)
        value = sum(phase.values["cycles"] for phase in phases) if phases else None
    sizes = given.machine, mesh, words, size
    return Formula(found, *sizes, expression, tuple(phases), value, origin, given.own, find_exact)


def _with_reach(
    found: Pattern | Search, offset: int | str | None, radius: int | str | None
) -> tuple[Pattern | Search, int | None]:
    """Return the pattern for a shift's offset or a halo's radius, and that number."""
    hops = None
    for name, reach, owner, make in (
        ("offset", offset, "shift", shift_pattern),
        ("radius", radius, "halo", halo_pattern),
    ):
        if reach is not None:
            if found not in (MOVE_PATTERNS[owner], find(FLOOR, owner)):
                raise InputError(f"only the formula of {owner} takes its {name}. Leave it out.")
            # A shift costs the same in either direction.
            text = str(reach).removeprefix("-") if name == "offset" else reach
            hops = whole_number(f"the {name} of a formula", text)
            found = make(hops) if isinstance(found, Pattern) else found
    return found, hops


def _plan(search: Search, given: Given, words: int | None) -> PlanFacts | None:
    """Return the plan of an algorithm that has no five expressions, if it can be planned."""
    if not (given.grid and words) or search.on_row or search.name not in ALGORITHMS:
        return None
    in_chunks = search.name in EXACT_ONLY
    if in_chunks and not given.can_plan:
        return None
    # Their exact formulas are for a root in a corner, where the layout has a root at all.
    root = (0, 0) if in_chunks and not given.grid.is_line else None
    options = PlanOptions(
        machine=given.machine, algorithm=search.name, cost_model=given.model, root=root
    )
    return find_plan(search.collective, given.grid, words, options)


def _searched(
    search: Search, given: Given, words: int | None, plan: PlanFacts | None
) -> list[Phase]:
    if plan is not None:
        return [Phase("grid", values=asdict(plan.five_term))]
    if not (given.grid and words and search.on_row):
        return []
    grid, costs = given.grid, given.five_term_costs
    phases = [
        Phase(name, values=search.on_row(costs, pes, words)) for name, pes in sides(grid).items()
    ]
    floods = broadcast_phase(grid).items() if search.broadcasts else ()
    return phases + [_with_values(BROADCAST, Phase(*part), given, grid, words) for part in floods]


def _check_reach(pattern: Pattern, grid: Grid) -> None:
    """Refuse lines too short for a shift's offset or a halo's radius, which is its `distance`."""
    lines, least = list(sides(grid).values()), 2 * int(str(pattern.distance))
    if pattern.collective == "halo":
        least += 1
    else:
        lines = lines[:1]
    if min(lines) < least:
        raise InputError(
            f"this formula for a {pattern.collective} holds for lines of {least} PEs or more. "
            f"For a {grid} grid, use `plan`."
        )


def _read_root(pattern: Pattern | Search, root: PointLike, grid: Grid | None) -> Point:
    if pattern not in (BROADCAST, find(FLOOR, "broadcast")):
        raise InputError(
            f"only the formula of broadcast takes a root. Leave it out for {pattern.name}, "
            "or use `plan`, which takes any root."
        )
    if grid is None:
        raise InputError("a root needs a grid to lie in. Give a grid too.")
    return as_point("the root", root, grid, along_y=grid.width == 1)


def _with_values(pattern: Pattern, phase: Phase, given: Given, grid: Grid, words: int) -> Phase:
    parts = {**phase.terms, "cycles": given.time({phase.name: phase.terms})}
    known, group_size = given.values, given.group_size
    values = {
        name: float(value_at(f"the {name if name in TERMS else 'time'}", part, known, grid, words))
        for name, part in parts.items()
    }
    if phase.name in sides(grid) and is_uneven(pattern, grid, group_size):
        tree = actual_tree(pattern, sides(grid)[phase.name], group_size)
        return Phase(
            phase.name, phase.terms, values, reduce_terms(tree, given.five_term_costs, words)
        )
    for name, value in values.items():
        if value < 0:
            raise InputError(
                f"{parts[name]} gives {number(value)} for the {name} at these sizes. "
                "It must not be negative."
            )
    return Phase(phase.name, phase.terms, values)
