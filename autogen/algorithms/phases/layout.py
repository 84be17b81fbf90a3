"""From a `PhaseShape` to its phases: which lines do what, on which words.

`shape.py` explains the outer and inner lines, their chunks and their sections.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from waferfold.autogen.algorithms.phases import runs
from waferfold.autogen.algorithms.phases.chains import chains_reduce_scatter
from waferfold.autogen.algorithms.phases.cross import cross_flood, halves
from waferfold.autogen.algorithms.phases.diagonal import diagonal_gather
from waferfold.autogen.algorithms.phases.line_trees import flood_task, send_task, tree_task
from waferfold.autogen.algorithms.phases.rings import Chunks, ring_all_gather, ring_reduce_scatter
from waferfold.autogen.algorithms.phases.shape import LineStyle, PhaseShape
from waferfold.autogen.ir.schedule import Copies, Phase
from waferfold.autogen.ir.steps import SEND
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.collectives import Collective, share
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.support.arrays import Ints, spread

Key = TypeVar("Key")


def all_gather_task(chunks: Chunks, style: LineStyle) -> Task:
    if style.batch_words:
        return runs.all_gather(chunks, style.hub, style.batch_words)
    return ring_all_gather(chunks)


def reduce_scatter_of(style: LineStyle) -> Callable[[Chunks], Task]:
    return chains_reduce_scatter if style.chains else ring_reduce_scatter


def section_of(at: int, outer: int, chunks: int) -> int:
    """Return the section of the PE at place `at` on an outer line of `outer` PEs."""
    return int(np.searchsorted(np.cumsum(share(outer, outer // chunks)), at, "right"))


@dataclass(frozen=True, eq=False)
class Layout:
    """Lays out the phases of one collective.

    Coordinates here are along an outer line first, and along an inner line second.
    """

    grid: Grid
    root: Point
    kind: Collective
    shape: PhaseShape
    words: int

    def phases(self) -> list[Phase]:
        """Return the phases in order, leaving out any in which nothing moves."""
        found = [*self._sums(), *self._deliveries()] if self.kind.reduces else self._deliveries()
        return [phase for phase in found if phase.copies]

    def _sums(self) -> Iterator[Phase]:
        shape, (outers, inners) = self.shape, self._names
        yield self._outer(f"{self._ring(shape.outer)} {outers}", reduce_scatter_of(shape.outer))
        if not shape.trees:
            yield self._inner(f"{self._ring(shape.inner)} {inners}", reduce_scatter_of(shape.inner))
        else:
            line = np.arange(self._cells.shape[1])
            yield self._each_inner(
                f"a tree {inners}", lambda tree, words: tree_task(shape.trees[tree], line, words)
            )
        if shape.across:
            # Fusing any other shape would change the steps of plans that users have saved.
            is_leaf = shape.across.tree.child_counts == 0
            fused = np.flatnonzero(is_leaf & bool(shape.diagonal or shape.senders))
            yield self._across("a tree", partial(tree_task, shape.across), fused)

    def _deliveries(self) -> Iterator[Phase]:
        """Return the phases that bring the words to the PEs that must end with them."""
        if self.shape.senders:
            return self._by_cross_flood()
        if self.shape.diagonal:
            return self._by_diagonal()
        way = {"all": self._to_all, "root": self._to_root, "pieces": self._to_owners}
        return way[self.kind.after]()

    def _to_all(self) -> Iterator[Phase]:
        shape, (outers, inners) = self.shape, self._names
        if shape.across:
            yield self._across("a flood", partial(flood_task, shape.across.root), np.arange(0))
        if shape.trees:
            line = np.arange(self._cells.shape[1])
            yield self._each_inner(
                f"a flood {inners}",
                lambda tree, words: flood_task(shape.trees[tree].root, line, words),
            )
        else:
            label = f"{self._all_gather(shape.inner)} {inners}"
            yield self._inner(label, partial(all_gather_task, style=shape.inner))
        label = f"{self._all_gather(shape.outer)} {outers}"
        yield self._outer(label, partial(all_gather_task, style=shape.outer))

    def _by_cross_flood(self) -> Iterator[Phase]:
        """Yield the phases that make two copies of the sum on each inner line, and flood those."""
        shape, cells, (outer, inner) = self.shape, self._cells, self._axes
        slices, turns = spread(share(shape.chunks, shape.senders))
        senders = np.column_stack([half[slices] for half in halves(cells.shape[1])])
        to_senders, floods = [], [list[Copies]() for _ in range(turns.max() + 1)]
        for chunk, size in self._owned:
            at, root, own = self._last_holder(chunk), self._tree_root(chunk), senders[chunk]
            task = send_task(cells.shape[1], root, own[own != root], size)
            # A root that needs no copy of a sum across the sections sends it as it forms.
            fused = np.setdiff1d([root] * bool(shape.across), own).astype(np.int64)
            to_senders.append(replace(self._lines(task, cells[[at]], [chunk]), fused=fused))
            task = flood_task(at, np.arange(len(cells)), size)
            floods[turns[chunk]].append(self._lines(task, cells.T[own], [chunk] * 2))
        yield _phase(f"each chunk to two {outer}s beside the middle", to_senders)
        yield from (_phase(f"a flood along each of those {outer}s", each) for each in floods)
        edges = self._edges[np.append(np.flatnonzero(turns == 0), shape.chunks)]
        task = cross_flood(cells.shape[1], edges, shape.skips_own)
        yield _phase(f"a cross flood along each {inner}", [self._lines(task, cells, [0])])

    def _by_diagonal(self) -> Iterator[Phase]:
        (at, hub), cells = self._root, self._cells
        sizes, holders = np.zeros(cells.shape[1], np.int64), cells[at].copy()
        for chunk, size in self._owned:
            line = self._tree_root(chunk)
            sizes[line], holders[line] = size, cells[self._last_holder(chunk), line]
        steps = diagonal_gather(Chunks(sizes), holders, cells[at], hub, self.shape.last_alone)
        copies = Copies.moved(self.grid, self.words, steps, np.zeros(1, np.int64))
        # A holder sends its sum as it forms, unless it waits its turn on the row or runs backwards.
        own = copies.task.steps
        is_feed = (
            (steps["action"] == SEND) & (steps["stride"] > 0) & ~np.isin(steps["pe"], cells[at])
        )
        copies = replace(copies, fused=own["pe"][is_feed].astype(np.int64))
        yield Phase([copies], f"each chunk to the root's {self._axes[1]}, and on as one stream")

    def _to_root(self) -> Iterator[Phase]:
        (at, line), (outer, inner) = self._root, self._axes
        section = section_of(at, len(self._cells), self.shape.chunks)
        start, stop = self._section_edges[section : section + 2]
        gather = partial(runs.gather, last_alone=self.shape.last_alone)
        if not self.shape.trees:
            yield self._inner(f"a gather along each {inner}", partial(gather, hub=line))
        else:
            moves = []
            for chunk, size in self._owned:
                sizes = size * (np.arange(self._cells.shape[1]) == self._tree_root(chunk))
                holder = self._cells[self._holders(chunk)[[section]]]
                moves.append(self._lines(runs.gather(Chunks(sizes), line), holder, [chunk]))
            yield _phase(f"each chunk to the root's {outer}", moves)
        task = gather(self._section_chunks(stop - start), at - start)
        pes = self._cells[None, start:stop, line]
        yield _phase(f"a gather along the root's {outer}", [self._lines(task, pes, [0])])

    def _to_owners(self) -> Iterator[Phase]:
        """Yield the phases that scatter the pieces to their owners.

        Here the outer lines are the columns, and row y must end with `rows.sizes[y]` words.
        """
        shape, cells = self.shape, self._cells
        if self.kind.reduces and not shape.trees:
            return
        rows = Chunks(share(self.words, len(cells)))
        chunk_of = np.searchsorted(self._edges, rows.edges[:-1], "right") - 1
        # For each row, the column from which its words are scattered.
        hubs = np.full(len(cells), self.root[0])
        if self.kind.reduces:
            hubs[rows.sizes > 0] = [self._tree_root(chunk) for chunk in chunk_of[rows.sizes > 0]]
        else:
            task = runs.scatter(rows, self.root[1], shape.outer.one_send)
            pes = cells[None, :, self.root[0]]
            yield _phase("a scatter along the root's column", [self._lines(task, pes, [0])])
        if shape.across:
            columns = []
            for chunk, _ in self._owned:
                own, hub = Chunks(rows.sizes * (chunk_of == chunk)), self._holders(chunk)
                task = runs.scatter(own, int(hub[shape.across.root]), shape.outer.one_send)
                columns.append(self._lines(task, cells[None, :, self._tree_root(chunk)], [chunk]))
            yield _phase("a scatter along each chunk's column", columns)
        lines = []
        for (hub, size), which in _indices_by_key(
            zip(hubs.tolist(), rows.sizes.tolist(), strict=True)
        ):
            task = runs.scatter(Chunks(share(size, cells.shape[1])), hub, shape.inner.one_send)
            lines.append(Copies.on_lines(task, self.grid, cells[which], rows.edges[which]))
        yield _phase("a scatter along each row", lines)

    def _outer(self, label: str, task: Callable[[Chunks], Task]) -> Phase:
        """Return a phase that runs the task on every section of every outer line."""
        starts, lines = self._section_edges[:-1], []
        for pes, which in _indices_by_key(np.diff(self._section_edges).tolist()):
            own = self._cells.T[:, starts[which, None] + np.arange(pes)].reshape(-1, pes)
            if self.shape.chunks > 1:
                lines.append(self._lines(task(self._section_chunks(pes)), own, [0] * len(own)))
        return _phase(label, lines)

    def _inner(self, label: str, task: Callable[[Chunks], Task]) -> Phase:
        """Return a phase that runs the task on every inner line, its chunk shared among its PEs."""
        pes, folded = self._cells.shape[1], self.shape.inner.folded
        return self._each_inner(label, lambda _, words: task(Chunks(share(words, pes), folded)))

    def _each_inner(self, label: str, task: Callable[[int, int], Task]) -> Phase:
        """Return a phase in which each inner line runs `task(number of its tree, its words)`."""
        lines, owned = [], self._owned if self._cells.shape[1] > 1 else []
        for (tree, size), which in _indices_by_key(
            (self._tree(chunk), size) for chunk, size in owned
        ):
            chunks = [owned[each][0] for each in which]
            holders = np.concatenate([self._holders(chunk) for chunk in chunks])
            each = np.repeat(chunks, self._section_edges.size - 1)
            lines.append(self._lines(task(tree, size), self._cells[holders], each))
        return _phase(label, lines)

    def _across(self, what: str, task: Callable[[Ints, int], Task], fused: Ints) -> Phase:
        """Return a phase with a task for each chunk, on the outer line where its tree left it.

        The sections in `fused` send their sums on as they form.
        """
        holders, lines = {chunk: self._holders(chunk) for chunk, _ in self._owned}, []
        for (size, members), which in _indices_by_key(
            (size, tuple(holders[chunk] - holders[chunk][0])) for chunk, size in self._owned
        ):
            chunks, span = [self._owned[each][0] for each in which], np.arange(members[-1] + 1)
            pes = np.stack([self._cells[holders[c][0] + span, self._tree_root(c)] for c in chunks])
            copies = self._lines(task(np.array(members), size), pes, chunks)
            lines.append(replace(copies, fused=np.array(members)[fused]))
        where = f"across the groups, each chunk on its own {self._axes[0]}"
        if self.shape.chunks == 1:
            where = f"along one {self._axes[0]}"
        return _phase(f"{what} {where}", lines)

    def _lines(self, task: Task, pes: Ints, chunks: Ints | list[int]) -> Copies:
        """Return lines that run the task, each from the offset of its chunk."""
        return Copies.on_lines(task, self.grid, pes, self._edges[chunks])

    def _tree(self, chunk: int) -> int:
        return chunk if self.shape.across else 0

    def _tree_root(self, chunk: int) -> int:
        return self.shape.trees[self._tree(chunk)].root

    def _holders(self, chunk: int) -> Ints:
        """The inner line that gets a chunk, in each section."""
        return np.asarray(self._section_edges[:-1] + self._owners[:, chunk])

    def _last_holder(self, chunk: int) -> int:
        """The inner line on which a chunk's sum is complete."""
        return int(self._holders(chunk)[self.shape.across.root if self.shape.across else 0])

    def _section_chunks(self, pes: int) -> Chunks:
        """Return a section's chunks. If it has more PEs than chunks, the last get none."""
        sizes = np.pad(np.diff(self._edges), (0, pes - self.shape.chunks))
        return Chunks(sizes, self.shape.outer.folded)

    @cached_property
    def _owners(self) -> Ints:
        """[section, chunk]: the chunk's place in the section."""
        sizes = np.diff(self._section_edges).tolist()
        by_size = {pes: self._section_chunks(pes).owners[: self.shape.chunks] for pes in set(sizes)}
        return np.stack([by_size[pes] for pes in sizes])

    @cached_property
    def _edges(self) -> Ints:
        """The offsets at which the chunks begin and end.

        Where the PEs end with pieces, a chunk holds the pieces of whole rows.
        """
        even = Chunks(share(self.words, self.shape.chunks)).edges
        rows = Chunks(share(self.words, self.grid.height)).edges
        return rows[np.searchsorted(rows, even)] if self.kind.in_pieces else even

    @cached_property
    def _owned(self) -> list[tuple[int, int]]:
        """The number and the size of each chunk that has words."""
        return [(chunk, size) for chunk, size in enumerate(np.diff(self._edges).tolist()) if size]

    @cached_property
    def _section_edges(self) -> Ints:
        return Chunks(share(len(self._cells), len(self._cells) // self.shape.chunks)).edges

    @cached_property
    def _cells(self) -> Ints:
        cells = np.arange(self.grid.size).reshape(self.grid.height, self.grid.width)
        return cells.T if self.shape.turned else cells

    @property
    def _root(self) -> Point:
        return self.root if self.shape.turned else (self.root[1], self.root[0])

    @property
    def _axes(self) -> tuple[str, str]:
        return ("row", "column") if self.shape.turned else ("column", "row")

    @property
    def _names(self) -> tuple[str, str]:
        """The phrases by which labels say where the outer and the inner tasks run."""
        outer, inner = (f"along each {axis}" for axis in self._axes)
        return (
            f"within groups of {self.shape.chunks} {outer}" if self.shape.across else outer,
            inner,
        )

    @staticmethod
    def _ring(style: LineStyle) -> str:
        ring = "a folded ring" if style.folded else "a ring"
        return f"a reduce-scatter by {'two chains' if style.chains else ring}"

    @staticmethod
    def _all_gather(style: LineStyle) -> str:
        return "an all-gather " + ("through a hub" if style.batch_words else "by a ring")


def _indices_by_key(keys: Iterable[Key]) -> list[tuple[Key, list[int]]]:
    """Return each distinct key with the indices at which it occurs."""
    found: dict[Key, list[int]] = {}
    for index, key in enumerate(keys):
        found.setdefault(key, []).append(index)
    return list(found.items())


def _phase(label: str, lines: Iterable[Copies]) -> Phase:
    return Phase([each for each in lines if each.task.steps.size], label)
