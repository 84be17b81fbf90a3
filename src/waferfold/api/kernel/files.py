"""Reading a kernel file, or the dict that stands for one."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from waferfold.api.plan.budget import listed_ids
from waferfold.api.plan.move_lists import read_moves
from waferfold.api.plan.options import LengthsLike, PlanOptions
from waferfold.autogen.algorithms.table import BEST, choices
from waferfold.autogen.csl.placement import DSR_IDS, TASK_IDS
from waferfold.autogen.kernel.calls import Free, Order, Outline
from waferfold.autogen.spec.budget import COUNTED, Budget
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike, load_wafer
from waferfold.perfmodel.machine.grid import Grid, Point, as_grid, as_point
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.documents import Document, check_format, in_lower_case, read_toml
from waferfold.support.errors import (
    InputError,
    WaferfoldError,
    choose,
    located,
    quoted,
    whole_number,
)
from waferfold.support.files import PathLike, expanded

KernelLike = PathLike | Mapping[str, Any]
FORMAT = 1
MAX_CALLS, MAX_RUNS = 64, 2048

_KEYS = ("format", "grid", "machine", "order", "reserve", "calls")
_RESERVED = ("colors", "queues", "task_ids", "dsr_ids", "filters")
_CALL_KEYS = ("collective", "length", "origin", "grid", *(f.name for f in fields(PlanOptions)))
_SHARED_OUT = "the kernel shares those out. List what your own code keeps under [reserve]"
_IN_ORDER = "a call starts on each PE when the one before it ends there"
_NOT_FOR_A_CALL = {
    "machine": "all the calls run on one. Name it at the top",
    "colors": _SHARED_OUT,
    "queues": _SHARED_OUT,
    "starts": _IN_ORDER,
    "skew": _IN_ORDER,
    "cost_model": "a kernel is timed as its code runs",
}


@dataclass(frozen=True)
class Asked:
    """A call as its table gives it. Its `grid` lies at `origin`."""

    collective: str
    grid: Grid
    length: LengthsLike | None
    origin: Point
    options: PlanOptions
    request: Request

    def is_like(self, other: "Asked") -> bool:
        mine, theirs = self.options, other.options
        is_same_way = mine.algorithm == theirs.algorithm and mine.tree is theirs.tree
        return is_same_way and (self.request, self.origin) == (other.request, other.origin)


def read_kernel(kernel: KernelLike, machine: MachineLike | None) -> tuple[Outline, list[Asked]]:
    """Check all that can be checked before any call is planned."""
    machine = None if machine is None else load_wafer(machine)
    if isinstance(kernel, Mapping):
        return _kernel_of(kernel, Path(), machine)
    if not isinstance(kernel, str | os.PathLike):
        raise InputError(f"a kernel is the path of a TOML file, or a dict, not {quoted(kernel)}.")
    document = read_toml(kernel)
    with located(kernel):
        return _kernel_of(document, Path(kernel).parent, machine)


def machine_of(path: PathLike) -> Wafer:
    """Load the machine that a kernel's file names."""
    document = read_toml(path)
    with located(path):
        return load_wafer(_named_machine(_table("the kernel", document, _KEYS), Path(path).parent))


def _named_machine(keys: Mapping[str, Any], folder: Path) -> MachineLike:
    named: str = keys.get("machine", DEFAULT_WAFER)
    is_file = isinstance(named, str) and named.lower().endswith(".toml")
    return folder / expanded(named) if is_file else named


def _kernel_of(
    document: Mapping[str, Any], folder: Path, machine: MachineLike | None
) -> tuple[Outline, list[Asked]]:
    """Files that it names lie in `folder`."""
    check_format(in_lower_case(document, "the kernel").get("format", FORMAT), FORMAT)
    keys = _table("the kernel", document, _KEYS)
    if "grid" not in keys:
        raise InputError("the key 'grid' is missing. Add one at the top, such as grid = \"64x64\".")
    wafer = load_wafer(machine or _named_machine(keys, folder))
    grid, tables = as_grid(keys["grid"]), keys.get("calls")
    wafer.check_fits(grid, Vector(1))
    if not isinstance(tables, Mapping) or not tables:
        raise InputError("a kernel needs a table for each call, such as [calls.norm]. Add one.")
    names, calls = _names(tables), []
    order = _order(keys.get("order", names), names)
    with located("reserve"):
        free = _left_free(_table("it", keys.get("reserve", {}), _RESERVED), wafer)
    for name, table in tables.items():
        with in_call(name):
            calls.append(_call(_table("it", table, _CALL_KEYS), grid, wafer, folder))
    _check_one_half_type(names, calls)
    places = {name: (call.origin, call.grid) for name, call in zip(names, calls, strict=True)}
    return Outline.of(grid, wafer, free, places, order), calls


@contextmanager
def in_call(name: str) -> Iterator[None]:
    """Put a call's table in front of any error, which then names keys in place of flags."""
    try:
        yield
    except WaferfoldError as error:
        message = re.sub(r"--([a-z][a-z-]+)", lambda flag: flag[1].replace("-", "_"), str(error))
        raise error.reworded(f"calls.{name}: {message}") from None


def _check_one_half_type(names: Sequence[str], calls: Sequence[Asked]) -> None:
    users = {call.request.vector.dtype: name for name, call in zip(names, calls, strict=True)}
    if {"f16", "bf16"} <= users.keys():
        raise InputError(
            f"{users['f16']} is of f16 and {users['bf16']} of bf16, and a program is built for "
            "only one of those. Give both one dtype."
        )


def _table(what: str, table: object, known: Iterable[str]) -> Document:
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table of keys and values, not {quoted(table)}.")
    found = {choose("key", key, known, {"colours": "colors"}): each for key, each in table.items()}
    if len(found) < len(table):
        raise InputError(f"{what} gives a key twice, in two spellings. Keep one.")
    return found


def _names(tables: Mapping[Any, Any]) -> tuple[str, ...]:
    if len(tables) > MAX_CALLS:
        raise InputError(f"its {len(tables):,} calls are past the limit of {MAX_CALLS}.")
    seen = dict[str, str]()
    for name in tables:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name)):
            raise InputError(
                "a call's name is that of its function, so it must be a letter and then up to 39 "
                f"letters, digits and _, not {quoted(name)}."
            )
        if (other := seen.setdefault(re.sub("[-_]", "", name.lower()), name)) != name:
            raise InputError(f"the calls {other} and {name} are too much alike. Rename one.")
    return tuple(tables)


def _order(order: object, names: Sequence[str]) -> Order:
    if not isinstance(order, list | tuple):
        raise InputError(f'order must be a list, such as ["a", ["b", "c"]], not {quoted(order)}.')
    stages = [stage if isinstance(stage, list | tuple) else [stage] for stage in order]
    if (runs := sum(map(len, stages))) > MAX_RUNS:
        raise InputError(f"the order makes {runs:,} calls, past the limit of {MAX_RUNS:,}.")
    found = []
    for stage in stages:
        if not stage or not all(isinstance(name, str) for name in stage):
            raise InputError(
                f"order: each item is a call's name, or a list of some that run at once, not "
                f"{quoted(stage)}."
            )
        with located("order"):
            own = [choose("call", name, names) for name in stage]
        if twice := [name for name in own if own.count(name) > 1]:
            raise InputError(
                f"order: {twice[0]} cannot run at once with itself. Give the second a table and a "
                "name of its own."
            )
        found.append(tuple(map(names.index, own)))
    if unused := [name for n, name in enumerate(names) if all(n not in each for each in found)]:
        raise InputError(f"order leaves out {unused[0]}. Add it there, or remove its table.")
    return tuple(found)


def _left_free(reserve: Document, machine: Wafer) -> Free:
    """An id that the machine does not offer anyway, such as one of memcpy's, may be listed too."""

    def left(key: str, ids: Iterable[int]) -> tuple[int, ...]:
        kept = reserve.get(key, ())
        is_empty = isinstance(kept, str | list | tuple | range) and not kept
        reserved = () if is_empty else listed_ids(key, kept)
        return tuple(each for each in ids if each not in reserved)

    whole = Budget.whole(machine)
    budget = replace(
        whole, colors=left("colors", whole.colors), queues=left("queues", whole.queues)
    )
    # The highest go first, since most kernels count their own from the lowest.
    tasks = left("task_ids", reversed(TASK_IDS))
    if machine.architecture != "wse3":  # there, a colour's data task has the colour's number
        tasks = left("colors", tasks)
        budget = replace(budget, colors=left("task_ids", budget.colors))
    filters = whole_number("filters, a count at each router,", reserve.get("filters", 0), least=0)
    return Free(budget, tasks, left("dsr_ids", DSR_IDS), max(machine.filters - filters, 0))


def _call(keys: Document, grid: Grid, machine: Wafer, folder: Path) -> Asked:
    if misplaced := [key for key in keys if key in _NOT_FOR_A_CALL]:
        raise InputError(f"a call takes no {misplaced[0]}: {_NOT_FOR_A_CALL[misplaced[0]]}.")
    if "collective" not in keys:
        raise InputError("the key 'collective' is missing. Add it.")
    x, y = origin = as_point("the origin", keys.pop("origin", (0, 0)), grid)
    own = as_grid(keys.pop("grid", (grid.width - x, grid.height - y)))
    if x + own.width > grid.width or y + own.height > grid.height:
        raise InputError(
            f"at {origin}, its {own} grid runs off the kernel's {grid}. Move it, or shrink it."
        )
    if (moves := keys.get("moves")) is not None:
        keys["moves"] = read_moves(folder / expanded(moves) if isinstance(moves, str) else moves)
    collective, length = keys.pop("collective"), keys.pop("length", None)
    if isinstance(keys.get("tree"), str | list | Mapping):
        raise InputError("a file cannot give a tree. Name an algorithm, or give a dict in Python.")
    if not callable(keys.setdefault("algorithm", BEST)):
        keys["algorithm"] = choose("algorithm", keys["algorithm"], choices())
    options = PlanOptions(machine=machine, **keys)
    request, _ = options.request(collective, own, length)
    if request.routing == COUNTED:
        raise InputError("counted routes are for an idealised router. Choose switched or static.")
    return Asked(collective, own, length, origin, options, request)
