"""Reading a table of timings. A row gives its run's options, or names a saved plan."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from waferfold.api.plan.facts import slowest_part
from waferfold.api.plan.files import load_plan
from waferfold.api.plan.motion import check_moves_fit
from waferfold.api.plan.options import PlanOptions
from waferfold.api.plan.result import Plan
from waferfold.api.plan.starts import starts_keys
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.table import (
    ALGORITHMS,
    BEST,
    candidate_names,
    choices,
    resolve_alias,
)
from waferfold.autogen.planner.race import named_recipe
from waferfold.autogen.spec.budget import COUNTED
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.autogen.spec.groups import partition
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.files import built_in_names, load_wafer
from waferfold.perfmodel.machine.grid import Grid, PointLike, as_grid, signed_parts, x_and_y
from waferfold.perfmodel.machine.wafer import LEAST_WORD_CYCLES, Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.errors import InputError, WaferfoldError, choose, quoted
from waferfold.support.files import PathLike
from waferfold.support.tables import MissingColumnsError, Row, read_table
from waferfold.validation.calibration.timings import Timing, modelled_cycles

MAX_CYCLES = 1e15

_HEADERS = (
    ("algorithm", "grid", "length", "cycles"),
    ("algorithm", "width", "length", "cycles"),
    ("plan", "cycles"),
)
_AS_TEXT = ("axis", "block", "skew", "offset")
_AS_NUMBERS = ("group_size", "max_fan_in", "radius")
_AS_FLAGS = ("packed", "wrap", "folded")
_DESCRIBING = (
    *("collective", "algorithm", "grid", "width", "height", "length"),
    *("root", "root_x", "root_y", *_AS_TEXT, *_AS_NUMBERS, *_AS_FLAGS),
)
_ONLY_FOR = {"offset": "shift", "wrap": "shift", "folded": "shift", "radius": "halo"}
_COLUMNS = (*_DESCRIBING, "plan", "starts", "machine", "machine_hash")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OTHER_NAMES = {"collectives_2d": "vendor"}


def read_timings(
    path: PathLike, machine: Wafer, progress: Callable[[int, int], None] | None = None
) -> list[Timing]:
    """Read a CSV file of timings. The path in a `plan` column is relative to the file's folder."""
    timings, rows, reader = [], _rows(path), _Reader(machine)
    for done, row in enumerate(rows):
        if progress is not None and done % 100 == 0:
            progress(done, len(rows))
        with row.located():
            _check_origin(row, machine)
            timing = reader.planned(row) if row.has("plan") else reader.described(row)
            if not timing.recipe.stages:
                raise InputError(
                    "this run sends nothing, as on one PE, so it fits nothing. Remove the row."
                )
            timings.append(timing)
    return timings


@dataclass(frozen=True)
class _Reader:
    """A reader that turns rows into timings, opening each plan and building each recipe once."""

    machine: Wafer
    plans: dict[Path, Plan] = field(default_factory=dict)
    recipes: dict[tuple[str, Request], Recipe] = field(default_factory=dict)

    def planned(self, row: Row) -> Timing:
        """Return the timing of a row that names a saved plan."""
        if (path := Path(row.path).parent / row.text("plan")) not in self.plans:
            try:
                self.plans[path] = load_plan(path)
            except WaferfoldError as error:
                raise InputError(str(error)) from None
        plan = self.plans[path]
        _check_agrees(row, plan)
        part, cycles = slowest_part(plan), _cycles(row, plan.request)
        return Timing(plan.request, plan.algorithm, part.recipe, cycles, part.request)

    def described(self, row: Row) -> Timing:
        """Return the timing of a row that gives its run's options in columns."""
        request = _request(row, self.machine)
        algorithm = _fixed_algorithm(row, request)
        cycles = _cycles(row, request)
        groups = [each.request for each in partition(request)]
        timings = [
            Timing(request, algorithm, self._recipe(own, algorithm), cycles, own) for own in groups
        ]
        if len(timings) == 1:
            return timings[0]
        return timings[int(modelled_cycles(timings, self.machine).argmax())]

    def _recipe(self, request: Request, algorithm: str) -> Recipe:
        """Return a cached recipe. A pattern on whole vectors has the same one at every length."""
        request = replace(request, starts=None)
        key = algorithm, request.at_length(1) if request.kind.on_whole_vectors else request
        if key not in self.recipes:
            self.recipes[key] = named_recipe(request, Costs(self.machine), algorithm)
        return self.recipes[key]


def _rows(path: PathLike) -> list[Row]:
    errors, numeric = [], ("grid", "width", "length", "group_size", "cycles")
    for required in _HEADERS:
        try:
            optional = [column for column in _COLUMNS if column not in required]
            return read_table(path, required, optional, numeric=numeric)
        except MissingColumnsError as error:
            errors.append(error)
    raise errors[0]  # the columns of the usual header are the ones to ask for


def _check_origin(row: Row, machine: Wafer) -> None:
    if row.has("machine_hash"):
        raise InputError(
            "this is a sweep, whose cycles are modelled. Copy its algorithm, grid and length to a "
            "new sheet, with the cycles that you measured."
        )
    if not row.has("machine"):
        return
    try:
        named = load_wafer(choose("machine", row.text("machine"), built_in_names()))
    except InputError:  # the user's own name for their system
        return
    if machine.architecture and named.architecture not in (None, machine.architecture):
        raise InputError(
            f"machine is {quoted(row.text('machine'))}, and the fit starts from {machine.name}. "
            f"Add --machine {named.name}, or remove the row."
        )


def _request(row: Row, machine: Wafer) -> Request:
    if row.has("starts"):
        raise InputError("a row cannot hold starts. Name its saved plan in a plan column.")
    collective = row.text("collective") if row.has("collective") else "reduce"
    collective, grid = choose("collective", collective, COLLECTIVES), _grid(row)
    if collective == "exchange":
        raise InputError("a row cannot hold moves. Name its saved plan in a plan column.")
    has = partial(_has_option, row, collective)
    given: dict[str, Any] = {column: _text(row, column) for column in filter(has, _AS_TEXT)}
    given |= {column: row.whole(column) for column in filter(has, _AS_NUMBERS)}
    given |= {column: _flag(row, column) for column in filter(has, _AS_FLAGS)}
    # A time depends only on the number of words, so any type of the right size will do.
    options = PlanOptions(dtype="f16" if given.get("packed") else "f32", **given)
    moves = COLLECTIVES[collective].moves is not None
    # The run took place, so it is not refused for being larger than the base machine.
    roomy = replace(machine, width=None, height=None, memory_bytes=10**15)
    root = _root(row, options.block_within(grid))
    options = replace(options, machine=roomy, root=root, routing=None if moves else COUNTED)
    request, _ = options.request(collective, grid, row.whole("length"), as_given=True)
    check_moves_fit(request, machine)
    for column, place in zip(("root_x", "root_y"), request.root or (0, 0), strict=True):
        if row.has("root") and row.has(column) and row.whole(column) != place:
            raise InputError(f"{column} and root disagree. Keep one of them.")
    return request


def _has_option(row: Row, collective: str, column: str) -> bool:
    """Return whether a row sets an option. A column for another collective is ignored."""
    return row.has(column) and _ONLY_FOR.get(column, collective) == collective


def _fixed_algorithm(row: Row, request: Request) -> str:
    """Return the row's algorithm, and refuse a search.

    A search's answer depends on the machine that planned it, which a row does not record. But a
    collective that has only one algorithm is planned for the base machine, as `emit` would.
    """
    name = choose("algorithm", row.text("algorithm"), choices(), _OTHER_NAMES)
    first, *others = candidate_names(request.collective, request.scope)
    if not others:
        return first if name == BEST else resolve_alias(name, request.collective)
    name = resolve_alias(name, request.collective)
    if name == BEST or (name in (first, *others) and ALGORITHMS[name].traits.searched):
        fixed = next(each for each in (first, *others) if not ALGORITHMS[each].traits.searched)
        raise InputError(
            f"what {name} runs depends on the machine that planned it, so its time cannot be "
            f"fitted. Name its saved plan in a plan column, or time fixed patterns such as {fixed}."
        )
    return name


def _check_agrees(row: Row, plan: Plan) -> None:
    request, (x, y), motion = plan.request, plan.root, plan.request.motion
    skew = starts_keys(plan.grid, request.starts)["skew"] or (0, 0)
    planned = {
        "collective": request.collective,
        "algorithm": plan.algorithm,
        "grid": request.grid,
        "height": request.grid.height,
        "length": request.vector.length,
        "root": (x, y),
        "root_x": x,
        "root_y": y,
        "axis": request.axis,
        "block": request.scope,
        "skew": tuple(skew),
        "offset": motion.offset,
        "group_size": request.group_size,
        "max_fan_in": request.max_fan_in,
        "radius": motion.radius,
        "packed": request.vector.packed,
        "wrap": motion.wrap,
        "folded": motion.folded,
    }
    for column, value in planned.items():
        if (
            _has_option(row, request.collective, column)
            and _comparable_cell(row, column, plan) != value
        ):
            shown = ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()
            raise InputError(
                f"{column} is {quoted(row.text(column))}, and the plan has {shown}. "
                "Correct it, or leave it empty."
            )


def _comparable_cell(row: Row, column: str, plan: Plan) -> object:
    """A cell, in the form in which it is compared with a plan."""
    text, scope = _text(row, column), plan.request.scope
    match column:
        case "collective":
            return choose(column, row.text(column), COLLECTIVES)
        case "algorithm":
            names = dict.fromkeys([*choices(), plan.algorithm])
            return choose(column, row.text(column), names, _OTHER_NAMES)
        case "grid":
            return _grid(row)
        case "block":
            return PlanOptions(block=text).block_within(plan.grid)
        case "axis":
            return text
        case "root" if text in ("first", "last"):
            return _root(row, scope)
        case "root" | "skew" | "offset":
            numbers = signed_parts(text)
            return numbers and x_and_y(numbers, along_y=scope.width == 1 < scope.height)
    return _flag(row, column) if column in _AS_FLAGS else row.whole(column)


def _grid(row: Row) -> Grid:
    if not row.has("grid") and row.has("width"):
        return Grid(row.whole("width"), row.whole("height") if row.has("height") else 1)
    is_rectangle = any(times in row.text("grid") for times in "xX×")
    grid = as_grid(row.text("grid") if is_rectangle else row.whole("grid"))
    if row.has("height") and row.whole("height") != grid.height:
        raise InputError(
            f"height is {quoted(row.text('height'))}, and grid is {grid}. Write the grid as WxH."
        )
    return grid


def _root(row: Row, scope: Grid) -> PointLike | None:
    """Read the root from `root` (as for `--root`, or first or last), or `root_x` and `root_y`."""
    apart = [row.whole(column) if row.has(column) else None for column in ("root_x", "root_y")]
    if not row.has("root"):
        return None if apart == [None, None] else (apart[0] or 0, apart[1] or 0)
    ends = {"first": (0, 0), "last": scope.point(scope.size - 1)}
    return ends.get(_text(row, "root"), _text(row, "root"))


def _text(row: Row, column: str) -> str:
    """Return a cell in lower case, without spaces or a final ".0".

    pandas writes 3.0 for 3 in a column that has empty cells.
    """
    return row.text(column).lower().replace(" ", "").removesuffix(".0")


def _flag(row: Row, column: str) -> bool:
    if (text := _text(row, column)) not in _FLAGS:
        raise InputError(f"{column} must be true or false, not {quoted(row.text(column))}.")
    return _FLAGS[text]


def _cycles(row: Row, request: Request) -> float:
    cycles, scope = row.number("cycles"), request.scope
    least = math.ceil(request.words * LEAST_WORD_CYCLES)
    if request.kind.in_pieces or request.collective == "all-to-all":
        least = max(least // 2, 1)  # a PE's own part of the vector stays where it is
    elif not request.kind.moves:
        least += scope.reach(request.root or scope.centre)
    if not least <= cycles <= MAX_CYCLES:
        raise InputError(
            f"cycles is {quoted(row.text('cycles'))}, and must be from {least}, since a word or a "
            f"hop takes time, to {MAX_CYCLES:g}. Give cycles, with no thousands separator."
        )
    return cycles
