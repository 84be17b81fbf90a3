"""A plan as the code of its PEs, before it has a name and ids, and the functions that it offers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.csl.limits import calling_of
from waferfold.autogen.csl.operands import Calling
from waferfold.autogen.csl.roles import Cast, cast
from waferfold.autogen.csl.tables import Tables, program_tables
from waferfold.autogen.ir.program import Program
from waferfold.autogen.ir.sharing import Sharing
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.planner.whole_grid import whole_program
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints

Parameters = list[tuple[str, str]]  # each a name and its type


@dataclass(frozen=True, eq=False)
class Tile:
    """What is to be written: PEs that repeat across the grid. They are one group, or the whole.

    roots:    the root of each group in it. Their PEs' roles depend on it only if it `has_root`
    recipes:  those of the plan's parts
    """

    program: Program
    roots: Ints
    has_root: bool
    recipes: Sequence[Recipe]

    @classmethod
    def of(
        cls, grid: Grid, parts: Sequence[Part], programs: Sequence[Program], has_root: bool
    ) -> "Tile":
        """Return one group of a plan if all are alike, or else the whole grid."""
        recipes = [part.recipe for part in parts]
        program, roots = programs[0], np.array([programs[0].grid.index(recipes[0].root)])
        if parts[1:]:
            program = whole_program(grid, parts, programs)
            roots = np.concatenate([part.roots for part in parts])
        return cls(program, roots, has_root, recipes)

    @property
    def root(self) -> Point:
        """The root of the first group."""
        return self.recipes[0].root

    @property
    def is_mixed(self) -> bool:
        return len(self.recipes) > 1

    @property
    def sharings(self) -> list[Sharing]:
        """The rules that its slices may follow."""
        own = () if self.is_mixed else (stage.sharing() for stage in self.recipes[0].stages)
        return [*filter(None, own), Sharing(self.program.grid.height)]


@dataclass(frozen=True)
class Module:
    """The code of a plan's PEs.

    arguments: what the roles need to know of a call
    used:      the names that the roles' code has
    may_block: whether it can be imported as one whose calls return only when they are done
    """

    request: Request
    tile: Tile
    tables: Tables
    calling: Calling
    arguments: Parameters
    cast: Cast
    used: set[str]
    may_block: bool

    @property
    def threads(self) -> int:
        return _threads(self.tables)

    @property
    def has_send_task(self) -> bool:
        return "next_send" in self.used

    @property
    def fifo_words(self) -> int:
        return int(self.tile.program.steps["fifo"].max())

    @property
    def ops(self) -> tuple[str, ...]:
        return _ops(self.request)

    @property
    def output_length(self) -> int:
        return self.request.output_words * (1 + self.request.vector.packed)

    @property
    def is_placed(self) -> bool:
        """Whether some PEs work out their slices when the program loads."""
        return any(role.is_placed for role in self.cast.roles)

    @property
    def may_copy(self) -> bool:
        """Whether it offers `run_into`, which leaves the input alone by working on a copy."""
        return not (self.request.kind.moves or self.request.finds_index)

    @property
    def takes_calls(self) -> bool:
        """Whether it offers `run_with`, which is given the length and the op."""
        return bool(self.request.lengths or self.request.ops)

    @property
    def takes_op(self) -> bool:
        """Whether `run_with` has an op among its parameters."""
        return self.request.kind.reduces and not self.request.finds_index

    @property
    def starters(self) -> list[str]:
        """The functions that start the collective."""
        plain = ["run", "run_with"][: 1 + self.takes_calls]
        return plain + [f"{name}_into" for name in plain if self.may_copy]

    @property
    def queries(self) -> Parameters:
        """The functions that say something of this PE, with the types of their results."""
        pieces = [("piece_offset", "i16"), ("piece_length", "i16")] * self.request.kind.in_pieces
        return pieces + [("pe_index", "i32")] * self.request.finds_index

    def arrays(self) -> list[tuple[str, str, int]]:
        """Return the name, type and length of each array that an example needs for a call."""
        request, vector = self.request, self.request.vector
        found = [
            ("buffer", vector.dtype, vector.length),
            ("output", vector.dtype, self.output_length),
            ("index", "i32", vector.length * request.finds_index),
            ("root", "i16", 2 * request.any_root),
        ]
        return [each for each in found if each[2]]

    def passed(self, function: str, names: Mapping[str, str]) -> str:
        """Return an example's arguments. `names` has any that are not called as in `arrays`."""
        roots = {"root": int(self.request.scope.width == 1), "root_x": 0, "root_y": 1}

        def argument(name: str, kind: str) -> str:
            if name in roots:
                return f"{names.get('root', 'root')}[{roots[name]}]"
            name = name.replace("input", "buffer")
            return names.get(name, name) + "_ptr" * (kind != "i16")

        return ", ".join(starmap(argument, self.parameters(function)))

    def parameters(self, function: str = "run") -> Parameters:
        """Return those of `run`, of `run_with`, or of either with `_into` after it."""
        request, pointer = self.request, f"[*]{self.request.vector.dtype}"
        has_two = request.output_words or function.endswith("_into")
        found = [(name, pointer) for name in (("input", "output") if has_two else ("buffer",))]
        found += [("index", "[*]i32")] * request.finds_index
        numbers = []
        if "_with" in function:
            numbers = ["length", *["op"] * self.takes_op]
        if request.any_root:
            numbers += ["root"] if request.scope.is_line else ["root_x", "root_y"]
        return found + [(name, "i16") for name in numbers]


def module_of(request: Request, tile: Tile, in_kernel: bool = False) -> Module:
    """Write the roles of a tile's PEs."""
    calling, grid = calling_of(request, tile.program, tile.recipes), request.scope
    is_whole = calling.is_resized and not calling.padding
    tables = program_tables(tile.program, tile.roots, [] if is_whole else tile.sharings)
    calling, pointer = replace(calling, shapes=tables.shapes), f"[*]{request.vector.dtype}"
    arguments = [
        ("input", pointer),
        *[("output", pointer)] * bool(request.output_words),
        *[("length", "i16")] * calling.is_resized,
        *[("op", "i16")] * (len(_ops(request)) > 1),
        *[("east", "i16")] * bool(calling.cases and grid.width > 1),
        *[("south", "i16")] * bool(calling.cases and grid.height > 1),
    ]
    # A blocking step cannot prepare the next while its words move, so it must have little to do.
    is_plain = all(each.moves_whole_vectors for each in tile.recipes) and not request.kind.moves
    may_block = is_plain and _threads(tables) == 1 and not (in_kernel or request.finds_index)
    has_work_left = "min" in _ops(request) or request.finds_index or calling.padding
    finish = "finish" if has_work_left else "done" if may_block else "callback"
    roles = cast(tables, calling, tile.has_root, declared(arguments), finish)
    used = {name for role in roles.roles for name in re.findall(r"[A-Za-z_]\w*", role.code)}
    return Module(request, tile, tables, calling, arguments, roles, used, may_block)


def declared(parameters: Parameters) -> str:
    return ", ".join(f"{name}: {kind}" for name, kind in parameters)


def _ops(request: Request) -> tuple[str, ...]:
    return request.all_ops if request.kind.reduces else ("sum",)


def _threads(tables: Tables) -> int:
    return 1 + any(script["thread"].any() for script in tables.scripts)
