"""A saved plan, of any format: its keys, the corners of its blocks, and its trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.split_shape import SplitShape
from waferfold.autogen.algorithms.trees.tree import Tree, per_pe_array
from waferfold.autogen.planner.parts import Part
from waferfold.autogen.spec.groups import Groups, corners_by_shape
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.base import Record
from waferfold.perfmodel.machine.grid import Grid, Point, as_point
from waferfold.support.arrays import Ints
from waferfold.support.documents import Document, check_format, read_json, validated
from waferfold.support.errors import CheckError, InputError, located
from waferfold.support.files import PathLike

FORMAT = 2
# It rises when a release corrects the timing, so that an older time is not taken for an edit.
TIMER = 3
MAX_PLAN_BYTES = 256 * 2**20
# The format and the recipe's large parts, and the results, which are worked out again.
_READ_APART = (
    *("format", "parents", "order", "stages", "basis", "seconds", "floor_cycles", "five_term"),
    *("alternatives", "left_out", "budget", "simulation", "busiest_link", "timing_caveat"),
    *("resources", "not_emitted", "packed_cycles", "folded_cycles", "phases"),
    *("starts", "other_blocks", "cycles_ignoring_starts", "held_up_by", "from_best_root"),
    "moves",
)


@dataclass(frozen=True, kw_only=True)
class _Expressions(Record):
    five_term: str
    message: str
    step: str
    launch: str
    symbols: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class _Length(Record):
    length: int
    cycles: float | None = None
    best_cycles: float | None = None


@dataclass(frozen=True, kw_only=True)
class SavedChoice(Record):
    """What was chosen for some groups of PEs. Its stages and its tree are read apart."""

    algorithm: str
    root: tuple[int, int]
    split: SplitShape | None = None
    cycles: float | None = None
    optimality: str | None = None


@dataclass(frozen=True, kw_only=True)
class OtherBlocks(SavedChoice):
    corners: list[tuple[int, int]]
    block: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class SavedPlan(SavedChoice):
    """The request, as a plan holds it, and the choice for its first group."""

    collective: str
    grid: tuple[int, int]
    root_is_free: bool = False
    axis: str = "both"
    block: tuple[int, int] | None = None
    timer: int = 1
    op: str = "sum"
    ops: tuple[str, ...] = ()
    length: int
    lengths: tuple[_Length, ...] = ()
    skew: tuple[int, int] | None = None
    dtype: str = "f32"
    packed: bool = False
    max_fan_in: int | None = None
    group_size: int | None = None
    routing: str = "switched"
    colors: tuple[int, ...] | None = None
    queues: tuple[int, ...] | None = None
    offset: tuple[int, int] | None = None
    wrap: bool = False
    folded: bool = False
    radius: int | None = None
    tile: tuple[int, int] | None = None
    corners: bool = False
    any_root: bool = False
    machine: dict[str, Any] | str
    cost_model: _Expressions | None = None


def read_plan(path: PathLike) -> tuple[SavedPlan, Document]:
    """Return the checked keys of a plan's request, and the whole of its file."""
    document = read_json(path, MAX_PLAN_BYTES)
    if "format" not in document or "collective" not in document:
        raise InputError(f"{path} is not a saved plan. Make one with plan --out PLAN.json.")
    with located(path):
        check_format(document["format"], FORMAT)
    keys = {key: value for key, value in document.items() if key not in _READ_APART}
    saved = validated(SavedPlan, keys, path)
    return saved, document


def objects_at(document: Document, key: str, required: bool = False) -> list[Document]:
    items = document.get(key, None if required else [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        what = "the stages, each with its kind" if key == "stages" else "objects"
        raise InputError(f"the key {key!r} must list {what}.")
    return items


def read_other_blocks(document: Document, number: int) -> tuple[OtherBlocks, Document]:
    keys = {key: value for key, value in document.items() if key != "stages"}
    return validated(OtherBlocks, keys, f"entry {number} of other_blocks"), document


def read_corners(request: Request, others: list[OtherBlocks]) -> list[Ints]:
    """For each part, the north-west PEs of its groups. The first has those that are left over."""
    grid, found = request.grid, []
    left = {
        grid.point(corner): shape
        for shape, corners in corners_by_shape(request).items()
        for corner in corners.tolist()
    }
    for blocks in others:
        shapes = {left.pop(corner, None) for corner in blocks.corners}
        if shapes != {Grid(*blocks.block)}:
            raise InputError(
                "each entry of other_blocks must list the corners of blocks of its size, and each "
                "only once."
            )
        found.append(np.array([grid.index(corner) for corner in blocks.corners]))
    if (0, 0) not in left or set(left.values()) != {request.scope}:
        raise InputError("other_blocks must list every block that an edge cuts, and not the first.")
    return [np.array([grid.index(corner) for corner in left]), *found]


def root_within(root: Point, request: Request) -> Point | None:
    """The root that was saved for some other blocks, if their request leaves it free."""
    if request.root not in (None, root) and request.kind.rooted and not request.any_root:
        raise CheckError(f"the root of its {request.grid} blocks is {request.root}, not {root}.")
    return as_point("the root of other_blocks", root, request.grid)


def read_forest(document: Document, grid: Grid) -> tuple[Ints, Ints | None] | None:
    """The parents and order of the whole grid, if the plan has any tree."""
    if "parents" not in document:
        return None
    parents = per_pe_array("parents", document["parents"], grid)
    order = per_pe_array("order", document["order"], grid) if document.get("order") else None
    return parents, order


def bare_recipe(
    saved: SavedChoice,
    forest: tuple[Ints, Ints | None] | None,
    grid: Grid,
    groups: Groups,
    root: Point | None,
    mixed: bool,
) -> Recipe:
    """The recipe without its stages. If parts are `mixed`, some may have no tree."""
    tree, request = None, groups.request
    if forest is not None:
        parents, order = forest
        if not mixed or np.any(parents[groups.pes] != -1):
            tree = _tree_of_forest(grid, request.grid, groups.pes, parents, order)
            if (top := tree.grid.point(tree.root)) != root:
                raise CheckError(f"its root is {root}, but its parents lead to {top}.")
    if request.root is None and saved.split and (top := saved.split.free_root) != root:
        raise CheckError(f"its root is {root}, but its split leads to {top}.")
    return Recipe(request.grid, root or (0, 0), (), tree, split=saved.split)


def forest(grid: Grid, parts: Sequence[Part]) -> tuple[Ints, Ints]:
    """Return the parents and order of all the groups' trees, over the whole grid.

    The parent is -1 at each root, and throughout a group that has no tree.
    """
    parents, order = np.full(grid.size, -1), np.zeros(grid.size, np.int64)
    for part in parts:
        if (tree := part.recipe.tree) is not None:
            parents[part.pes], order[part.pes] = _parents_in_grid(tree, part.pes), tree.order
    return parents, order


def _tree_of_forest(grid: Grid, shape: Grid, pes: Ints, parents: Ints, order: Ints | None) -> Tree:
    """The inverse of `forest`, for the groups `pes` of one part."""
    if shape == grid:
        return Tree(grid, parents, order)
    first = pes[0]
    own = np.searchsorted(first, parents[first]).clip(max=first.size - 1)
    own = np.where(parents[first] < 0, parents[first], own)
    differs = (own >= 0) & (first[own.clip(0)] != parents[first]) & (pes == first)
    if not differs.any():
        tree = Tree(shape, own, None if order is None else order[first])
        differs = _parents_in_grid(tree, pes) != parents[pes]
        differs |= order is not None and order[pes] != tree.order
    if differs.any():
        raise CheckError(
            "every line or block must run the same tree within itself as those planned with it, "
            f"and PE {grid.point(pes[differs].min())} does not."
        )
    return tree


def _parents_in_grid(tree: Tree, pes: Ints) -> Ints:
    return np.where(tree.parents < 0, -1, pes[:, tree.parents])
