"""`formula`: a pattern's five terms and its time, as expressions and as numbers."""

from dataclasses import asdict, replace

from waferfold.api.formula.result import Formula, Phase
from waferfold.api.formula.subjects import (
    Search,
    actual_tree,
    find,
    is_uneven,
    read_sizes,
    sides,
)
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.run import find_plan
from waferfold.autogen.algorithms.trees.costs import reduce_terms
from waferfold.perfmodel.formulas.move_patterns import MOVE_PATTERNS, halo_pattern, shift_pattern
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.formulas.patterns import (
    TERMS,
    Pattern,
    broadcast_phase,
    total_time,
    value_at,
)
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike
from waferfold.perfmodel.machine.grid import Grid, GridLike, Point, PointLike, as_point
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.cost_model import CostModel
from waferfold.perfmodel.model.costs import Costs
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
) -> Formula:
    """Give the five terms and the time of a named pattern, or of your own.

    Parameters
    ----------
    pattern
        A name such as `"chain"`, `"two-phase"` or `"autogen"`, or a `Pattern`.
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
    """
    found = find(pattern, collective)
    for name, reach, owner, make in (
        ("offset", offset, "shift", shift_pattern),
        ("radius", radius, "halo", halo_pattern),
    ):
        if reach is not None:
            if found != MOVE_PATTERNS[owner]:
                raise InputError(f"only the formula of {owner} takes its {name}. Leave it out.")
            # A shift costs the same in either direction.
            hops = str(reach).removeprefix("-") if name == "offset" else reach
            found = make(whole_number(f"the {name} of a formula", hops))
    words = None if length is None else Vector(whole_number("the length", length)).words
    costs, mesh, size = read_sizes([found], grid, words, machine, group_size, cost_model)
    is_built_in = isinstance(pattern, str)
    if mesh and is_built_in and isinstance(found, Pattern) and found.name in ("shift", "halo"):
        _check_reach(found, mesh)
    origin = None if root is None else _read_root(found, root, mesh)
    if mesh and origin and isinstance(found, Pattern):
        found = replace(found, distance=mesh.reach(origin))
    value: float | None = None
    if isinstance(found, Search):
        expression, phases = None, []
        if mesh and words and found.on_row is None:
            options = PlanOptions(
                machine=costs.machine, algorithm=found.name, cost_model=cost_model
            )
            terms = find_plan(found.collective, mesh, words, options).five_term
            phases, value = [Phase("grid", values=asdict(terms))], terms.cycles
        elif mesh and words and found.on_row:
            phases = [
                Phase(name, values=found.on_row(costs, pes, words))
                for name, pes in sides(mesh).items()
            ]
            if found.broadcasts:
                phases += [
                    _with_values(PATTERNS["broadcast"], Phase(*part), costs, mesh, words, None)
                    for part in broadcast_phase(mesh).items()
                ]
            value = sum(phase.values["cycles"] for phase in phases)
    else:
        parts = found.phases(mesh, size)
        expression = total_time(parts, costs)
        phases = [Phase(name, terms) for name, terms in parts.items()]
        if mesh and words:
            phases = [_with_values(found, phase, costs, mesh, words, size) for phase in phases]
            value = float(value_at("the time", expression, costs, mesh, words))
    return Formula(
        found, costs.machine, mesh, words, size, expression, tuple(phases), value, origin
    )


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
    if pattern != PATTERNS["broadcast"]:
        raise InputError(
            f"only the formula of broadcast takes a root. Leave it out for {pattern.name}, "
            "or use `plan`, which takes any root."
        )
    if grid is None:
        raise InputError("a root needs a grid to lie in. Give a grid too.")
    return as_point("the root", root, grid, along_y=grid.width == 1)


def _with_values(
    pattern: Pattern, phase: Phase, costs: Costs, grid: Grid, words: int, group_size: int | None
) -> Phase:
    parts = {**phase.terms, "cycles": total_time({phase.name: phase.terms}, costs)}
    values = {
        name: float(value_at(f"the {name if name in TERMS else 'time'}", part, costs, grid, words))
        for name, part in parts.items()
    }
    if phase.name in sides(grid) and is_uneven(pattern, grid, group_size):
        tree = actual_tree(pattern, sides(grid)[phase.name], group_size)
        return Phase(phase.name, phase.terms, values, reduce_terms(tree, costs, words))
    for name, value in values.items():
        if value < 0:
            raise InputError(
                f"{parts[name]} gives {number(value)} for the {name} at these sizes. "
                "It must not be negative."
            )
    return Phase(phase.name, phase.terms, values)
