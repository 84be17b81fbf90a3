"""Measured times of collectives, each with the recipe that models it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import ALGORITHMS, BEST, choices, meant_by, serving
from waferfold.autogen.choice import choose_algorithm
from waferfold.autogen.collectives import COLLECTIVES
from waferfold.autogen.request import Request
from waferfold.perfmodel.cost_model import Costs
from waferfold.perfmodel.grid import Grid, as_grid
from waferfold.perfmodel.machine_files import built_in_names, load_wafer
from waferfold.perfmodel.vector import Vector
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError, WaferfoldError, choose, quoted, whole_number
from waferfold.support.files import PathLike
from waferfold.support.tables import MissingColumnsError, Row, read_table

MAX_CYCLES = 1e15

# From the path of a saved plan to its request, its algorithm, and its slowest group's recipe and
# starts.
PlanLoader = Callable[[Path], tuple[Request, str, Recipe, Floats | None]]

_DESCRIBING = ("algorithm", "grid", "length")

# Options that change a time. To ignore their columns would fit the wrong recipe.
_DEFAULTS = {
    "root": ("0", "0,0", "first"),
    "root_x": ("0",),
    "root_y": ("0",),
    "axis": ("both",),
    "block": (),
    "starts": (),
    "skew": ("0", "0,0"),
    "packed": ("false", "no", "0"),
    "max_fan_in": (),
}


@dataclass(frozen=True, eq=False)
class Timing:
    """`cycles` is the measurement."""

    request: Request
    algorithm: str
    recipe: Recipe
    cycles: float
    starts: Floats | None = None

    def to_dict(self) -> dict[str, Any]:
        request = self.request
        return {
            "collective": request.collective,
            "algorithm": self.algorithm,
            "grid": [request.grid.width, request.grid.height],
            "length": request.vector.length,
            "group_size": request.group_size,
            "measured_cycles": self.cycles,
        }


def read_timings(
    path: PathLike, machine: Wafer, load_plan: PlanLoader | None = None
) -> list[Timing]:
    """The rows of a table of algorithm, grid, length, cycles, and maybe group_size, collective.

    With `load_plan`, a row needs only cycles and a plan, whose path is relative to the table.
    """
    timings = []
    for row in _rows(path):
        with row.located():
            _check_origin(row, machine)
            if load_plan and row.has("plan"):
                timings.append(_planned_timing(row, load_plan))
            else:
                timings.append(_timing(row, machine))
    return timings


def modelled_cycles(timings: Sequence[Timing], machine: Wafer) -> Floats:
    """Exact timing of each."""
    costs = Costs(machine)
    return np.array([t.recipe.cycles(costs, t.request.words, t.starts) for t in timings], float)


def relative_errors(timings: Sequence[Timing], cycles: Floats) -> Floats:
    """Positive where `cycles` is above the measurement."""
    return cycles / np.array([timing.cycles for timing in timings], np.float64) - 1


def _rows(path: PathLike) -> list[Row]:
    def read(*required: str) -> list[Row]:
        known = (
            *_DESCRIBING,
            "plan",
            "group_size",
            "height",
            "collective",
            "machine",
            "machine_hash",
            *_DEFAULTS,
        )
        optional = [column for column in known if column not in required]
        numeric = ("grid", "length", "group_size", "cycles")
        return read_table(path, required, optional, numeric=numeric)

    try:
        return read(*_DESCRIBING, "cycles")
    except MissingColumnsError as error:
        try:
            return read("plan", "cycles")
        except MissingColumnsError:
            # With neither header, the columns of the usual one are the ones to ask for.
            raise error from None


def _check_origin(row: Row, machine: Wafer) -> None:
    if row.has("machine_hash"):
        raise InputError(
            "this is a sweep, whose cycles are modelled. Copy its algorithm, grid and length to a "
            "new sheet, with the cycles that you measured."
        )
    try:
        named = load_wafer(choose("machine", row.text("machine"), built_in_names()))
    except InputError:  # no such column, or the user's own name for their system
        return
    if machine.architecture and named.architecture not in (None, machine.architecture):
        raise InputError(
            f"machine is {quoted(row.text('machine'))}, and the fit starts from {machine.name}. "
            f"Add --machine {named.name}, or remove the row."
        )


def _planned_timing(row: Row, load_plan: PlanLoader) -> Timing:
    try:
        request, algorithm, recipe, starts = load_plan(Path(row.path).parent / row.text("plan"))
    except WaferfoldError as error:
        raise InputError(str(error)) from None
    x, y = recipe.root
    planned = {
        "collective": request.collective,
        "algorithm": algorithm,
        "grid": request.grid,
        "length": request.vector.length,
        "group_size": request.group_size,
        "root": f"{x},{y}",
        "root_x": x,
        "root_y": y,
        "height": request.grid.height,
        "axis": request.axis,
        "packed": str(request.vector.packed).lower(),
        "max_fan_in": request.max_fan_in,
    }
    for column, value in planned.items():
        if row.has(column) and _stated(row, column, value, request.axis) != value:
            raise InputError(
                f"{column} is {quoted(row.text(column))}, and the plan has "
                f"{'none' if value is None else value}. Correct it, or leave it empty."
            )
    return _checked(Timing(request, algorithm, recipe, _cycles(row, request), starts))


def _stated(row: Row, column: str, planned: object, axis: str) -> object:
    """A cell, in the form in which it is compared with a plan."""
    text = row.text(column).lower().replace(" ", "")
    match column:
        case "collective":
            return choose(column, row.text(column), COLLECTIVES)
        case "algorithm":
            return choose(column, row.text(column), dict.fromkeys([*choices(), str(planned)]))
        case "grid":
            return _grid(row)
        case "length" | "group_size" | "max_fan_in" | "root_x" | "root_y" | "height":
            return row.whole(column)
        case "root" if "," not in text:
            place = "0" if text == "first" else text
            return f"0,{place}" if axis == "y" else f"{place},0"
        case "packed":
            return {"no": "false", "0": "false", "yes": "true", "1": "true"}.get(text, text)
    return text


def _timing(row: Row, machine: Wafer) -> Timing:
    for column, defaults in _DEFAULTS.items():
        if row.has(column) and row.text(column).lower().replace(" ", "") not in defaults:
            raise InputError(
                f"{column} is {quoted(row.text(column))}, and only runs with its default can be "
                "fitted. Remove the row."
            )
    collective = row.text("collective") if row.has("collective") else "reduce"
    collective = choose("collective", collective, COLLECTIVES)
    if COLLECTIVES[collective].moves:
        raise InputError(
            f"a row cannot describe a whole {collective}. Name its saved plan in a plan column."
        )
    request = Request(
        collective,
        _grid(row),
        Vector(row.whole("length")),
        group_size=(
            whole_number("group_size", row.whole("group_size")) if row.has("group_size") else None
        ),
    )
    algorithm = choose("algorithm", row.text("algorithm"), choices())
    if _is_searched(algorithm, request):
        raise InputError(
            f"what {algorithm} runs depends on the machine that planned it, so its time cannot be "
            "fitted. Name its saved plan in a plan column, or time fixed patterns such as chain."
        )
    cycles = _cycles(row, request)
    choice = choose_algorithm(request, Costs(machine), algorithm)
    return _checked(Timing(request, choice.algorithm, choice.recipe, cycles))


def _is_searched(algorithm: str, request: Request) -> bool:
    """Whether its recipe depends on the machine that planned it, which a row does not record."""
    serve = serving(request.collective)
    if algorithm == BEST:
        return len(serve) > 1
    name = meant_by(algorithm, request.collective)
    return name in serve and ALGORITHMS[name].traits.searched


def _grid(row: Row) -> Grid:
    is_rectangle = any(times in row.text("grid") for times in "xX×")
    grid = as_grid(row.text("grid") if is_rectangle else row.whole("grid"))
    if row.has("height") and row.whole("height") != grid.height:
        raise InputError(
            f"height is {quoted(row.text('height'))}, and grid is {grid}. Write the grid as WxH."
        )
    return grid


def _cycles(row: Row, request: Request) -> float:
    cycles = row.number("cycles")
    least, scope = request.words, request.scope
    if not (request.kind.in_pieces or request.kind.moves):
        least += scope.reach(request.root or scope.centre)
    if not least <= cycles <= MAX_CYCLES:
        raise InputError(
            f"cycles is {quoted(row.text('cycles'))}, and must be from {least}, since a word or a "
            f"hop takes a cycle, to {MAX_CYCLES:g}. Give cycles, with no thousands separator."
        )
    return cycles


def _checked(timing: Timing) -> Timing:
    if not timing.recipe.stages:
        raise InputError(
            "this run sends nothing, as on one PE, so it fits nothing. Remove the row."
        )
    return timing
