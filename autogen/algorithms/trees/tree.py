"""The one type that every tree pattern and search returns.

A PE adds its children's vectors one after another, and while it takes the last it streams the sum
to its parent. A stream goes along the row first, then along the column.
"""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from waferfold.autogen.ir.links import streams_on_links
from waferfold.perfmodel.machine.grid import Grid, GridLike, as_grid
from waferfold.support.arrays import Ints, places_among_equals
from waferfold.support.errors import CheckError, InputError, quoted
from waferfold.support.jit import kernel

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Tree:
    """A reduction tree that spans a grid, checked when it is made.

    PE (x, y) has the index `y * width + x`. Each PE adds its children's vectors in their order, and
    streams the sum to its parent. Pass a tree to `plan` as `tree`, or read one from `Plan.tree`.

    Parameters
    ----------
    grid
        The PEs, such as `8` for a row or `"8x4"` for a rectangle.
    parents
        The index of each PE's parent, and -1 for the root.
    order
        Each PE's rank among its siblings, from 0. By default the nearest child goes first.

    Attributes
    ----------
    grid
        The grid that the tree spans.
    parents, order
        The parameters of those names, as read-only arrays.
    top_down
        Every PE's index, breadth first from the root, with siblings in their order.

    Examples
    --------
    >>> import waferfold as wf
    >>> tree = wf.Tree(4, [-1, 0, 0, 2])
    >>> tree.order.tolist(), tree.depths.tolist()
    ([0, 0, 1, 0], [0, 1, 1, 2])
    >>> wf.plan("reduce", grid=4, length=10, tree=tree).cycles
    110
    """

    grid: Grid
    parents: Ints
    order: Ints
    top_down: Ints

    def __init__(self, grid: GridLike, parents: ArrayLike, order: ArrayLike | None = None) -> None:
        object.__setattr__(self, "grid", as_grid(grid))
        object.__setattr__(self, "parents", per_pe_array("parents", parents, self.grid))
        self._check_parents()
        if order is None:
            order = ranks(self.parents, self.hops)
        object.__setattr__(self, "order", per_pe_array("order", order, self.grid))
        object.__setattr__(self, "top_down", self._walk())

    def __repr__(self) -> str:
        return f"<Tree on {self.grid}, rooted at {self.grid.point(self.root)}>"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Tree)
            and self.grid == other.grid
            and np.array_equal(self.parents, other.parents)
            and np.array_equal(self.order, other.order)
        )

    def __hash__(self) -> int:
        return hash((self.grid, self.parents.tobytes()))

    @property
    def root(self) -> int:
        """The index of the root PE."""
        return int(np.argmin(self.parents))

    @property
    def senders(self) -> Ints:
        """The index of every PE but the root."""
        return np.flatnonzero(self.parents >= 0)

    @cached_property
    def hops(self) -> Ints:
        """The hops from each PE to its parent; 0 at the root."""
        hops = self.grid.hops(np.arange(self.grid.size), self.parents)
        hops[self.root] = 0
        return hops

    @property
    def child_counts(self) -> Ints:
        """The number of children of each PE."""
        return np.bincount(self.parents + 1, minlength=self.grid.size + 1)[1:]

    def path_sums(self, weights: Ints) -> Ints:
        """Return for each PE the sum of the weights on its path to the root.

        Parameters
        ----------
        weights
            A whole number for each PE. A PE's own weight counts in its sum, but the root's never.
        """
        return _path_sums.sized(self.grid.size // 2)(self.top_down, self.parents, weights)

    @property
    def depths(self) -> Ints:
        """The number of edges between each PE and the root."""
        return self.path_sums(np.ones(self.grid.size, np.int64))

    @cached_property
    def nested_fan_in(self) -> int:
        """The least `max_fan_in` that admits this tree.

        The cap is nested: a child's cap is its parent's, less one for each later sibling, because
        those siblings' streams pass over it.
        """
        return int(self.path_sums(self._later_siblings).max()) + 1 if self.grid.size > 1 else 0

    @property
    def _later_siblings(self) -> Ints:
        """For each PE, how many children its parent takes after it."""
        return np.asarray(self.child_counts[self.parents] - 1 - self.order)

    @cached_property
    def router_fan_in(self) -> int:
        """The most streams that come into one router. It is never above the nested fan-in."""
        return int(
            (
                self.link_streams().sum(axis=0).ravel() - (self.parents >= 0) + self.child_counts
            ).max()
        )

    def link_streams(self) -> Ints:
        """Return how many streams leave each PE by each link, as an array `[direction, y, x]`.

        The directions are east, west, south and north, in that order.
        """
        return streams_on_links(self.grid, self.senders, self.parents[self.senders])

    def to_networkx(self) -> nx.DiGraph[int]:
        """Return the tree as a directed networkx graph.

        Nodes are PE indices, with the attributes `x` and `y`. Each edge leads from a child to its
        parent, and has the child's `order`.
        """
        import networkx as nx

        graph: nx.DiGraph[int] = nx.DiGraph(width=self.grid.width, height=self.grid.height)
        for pe in range(self.grid.size):
            x, y = self.grid.point(pe)
            graph.add_node(pe, x=x, y=y)
        for pe in self.senders.tolist():
            graph.add_edge(pe, int(self.parents[pe]), order=int(self.order[pe]))
        return graph

    @classmethod
    def from_networkx(
        cls, graph: nx.Graph[Any], grid: GridLike | None = None, root: object = None
    ) -> Tree:
        """Return the tree that a networkx graph describes.

        Parameters
        ----------
        graph
            A tree whose nodes are PE indices or (x, y) pairs. Directed edges must all lead to the
            root, or all away from it. Siblings go by their edges' `order`, or the nearest first.
        grid
            The PEs. By default the grid comes from the graph's `width` and `height`, or else from
            its nodes: indices make a row.
        root
            The root, as an index or an (x, y) pair. By default an undirected graph is rooted at
            (0, 0), and a directed path leads to its root.
        """
        import networkx as nx

        if not isinstance(graph, nx.Graph) or not len(graph) or graph.is_multigraph():
            raise InputError("a tree must be a Tree, or a networkx Graph or DiGraph with nodes.")
        if not nx.is_tree(graph):
            raise InputError("the graph is not a tree: it has a cycle, or is not connected.")
        grid = _grid_of(graph) if grid is None else as_grid(grid)
        index = {node: _index_of(node, grid) for node in graph}
        if len(set(index.values())) != grid.size or len(index) != grid.size:
            raise InputError(f"the graph needs one node for each of the {grid.size:,} PEs.")
        top = _top_of(graph, index, None if root is None else _index_of(root, grid))
        parents, keys = np.full(grid.size, -1), np.full(grid.size, np.nan)
        links = graph.to_undirected(as_view=True)
        for parent, child in nx.bfs_edges(links, top):
            parents[index[child]] = index[parent]
            rank = links.edges[parent, child].get("order", np.nan)
            if not isinstance(rank, numbers.Real):
                raise InputError(f"an edge's `order` must be a number, not {quoted(rank)}.")
            keys[index[child]] = float(rank)
        ordered = np.count_nonzero(~np.isnan(keys))
        if 0 < ordered < grid.size - 1:
            raise InputError("give every edge an `order`, or none.")
        return cls(grid, parents, ranks(parents, keys) if ordered else None)

    def _check_parents(self) -> None:
        outside = np.flatnonzero((self.parents < -1) | (self.parents >= self.grid.size))
        if outside.size:
            pe = self.grid.point(outside[0])
            raise CheckError(f"the parent of PE {pe}, {self.parents[outside[0]]}, is off the grid.")
        roots = [self.grid.point(pe) for pe in np.flatnonzero(self.parents == -1)[:2]]
        if not roots:
            raise CheckError("every PE has a parent, so the parents form a cycle and no root.")
        if len(roots) > 1:
            raise CheckError(
                f"PEs {roots[0]} and {roots[1]} both have no parent, so a contribution never "
                "arrives. Only the root has the parent -1."
            )

    def _walk(self) -> Ints:
        walk, misranked = _breadth_first.sized(self.grid.size)(self.parents, self.order, self.root)
        if misranked >= 0:
            raise CheckError(
                f"the children of PE {self.grid.point(misranked)} must have the orders "
                f"0 to {self.child_counts[misranked] - 1}, each once."
            )
        if walk.size < self.grid.size:
            lost = np.setdiff1d(np.arange(self.grid.size), walk)[0]
            raise CheckError(
                f"PE {self.grid.point(lost)} never reaches the root: its parents form a cycle."
            )
        return walk


def ranks(parents: Ints, keys: ArrayLike) -> Ints:
    """Each PE's rank among its siblings, by rising key."""
    by_family = np.lexsort((np.asarray(keys), parents))
    families = parents[by_family]
    order = np.empty_like(parents)
    order[by_family] = places_among_equals(families)
    return order


def per_pe_array(name: str, values: ArrayLike, grid: Grid) -> Ints:
    """A read-only array of a whole number for each PE."""
    try:
        array = np.array(values)
    except (ValueError, OverflowError):
        array = np.array([])
    if array.shape != (grid.size,) or array.dtype.kind not in "iu":
        raise InputError(f"{name} must be a list of {grid.size:,} whole numbers, one for each PE.")
    frozen = array.astype(np.int64, copy=False)
    frozen.flags.writeable = False
    return frozen


def _grid_of(graph: nx.Graph[Any]) -> Grid:
    if "width" in graph.graph:
        return Grid(graph.graph["width"], graph.graph.get("height", 1))
    if all(isinstance(node, tuple) and len(node) == 2 for node in graph):
        return Grid(*(len({node[axis] for node in graph}) for axis in (0, 1)))
    return Grid(len(graph))


def _index_of(node: object, grid: Grid) -> int:
    match node:
        case (numbers.Integral() as x, numbers.Integral() as y) if grid.holds((int(x), int(y))):
            return grid.index((int(x), int(y)))
        case numbers.Integral() | str() if str(node).isdecimal() and int(node) < grid.size:
            return int(node)
    raise InputError(f"{quoted(node)} is no PE of a {grid} grid. Use an index or an (x, y) pair.")


def _top_of(graph: nx.Graph[Any], index: dict[Any, int], root: int | None) -> Any:
    """Return the graph's node that is the root."""
    tops = list(graph)
    if graph.is_directed():
        directed: Any = graph
        ends = [
            [node for node, degree in degrees if degree == 0]
            for degrees in (directed.out_degree, directed.in_degree)
        ]
        tops = [nodes[0] for nodes in ends if len(nodes) == 1]
    if root is not None:
        tops = [node for node in tops if index[node] == root]
    if not tops:
        raise InputError("the graph's edges must all lead to the root, or all away from it.")
    # A directed path can be read either way: unless told, it leads to the root.
    return tops[0] if graph.is_directed() else min(tops, key=index.__getitem__)


@kernel
def _breadth_first(parents: Ints, order: Ints, root: int) -> tuple[Ints, int]:
    """Return the PEs that the root reaches, breadth first, and a PE whose children are misranked.

    That PE is -1 if there is none.
    """
    first = np.zeros(parents.size + 1, np.int64)
    for parent in parents:
        if parent >= 0:
            first[parent + 1] += 1
    first = np.cumsum(first)
    children = np.full(parents.size, -1)
    for pe in range(parents.size):
        parent = parents[pe]
        if parent >= 0:
            slot = first[parent] + order[pe]
            if order[pe] < 0 or slot < 0 or slot >= first[parent + 1] or children[slot] >= 0:
                return children, parent
            children[slot] = pe
    walk = np.full(parents.size, root)
    done, found = 0, 1
    while done < found:
        for slot in range(first[walk[done]], first[walk[done] + 1]):
            walk[found] = children[slot]
            found += 1
        done += 1
    return walk[:found], -1


@kernel
def _path_sums(top_down: Ints, parents: Ints, weights: Ints) -> Ints:
    sums = np.zeros(parents.size, np.int64)
    for pe in top_down[1:]:
        sums[pe] = sums[parents[pe]] + weights[pe]
    return sums
