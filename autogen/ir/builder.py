"""The builder, with which users write an algorithm as a sequence of sends."""

import operator
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn, SupportsIndex

import numpy as np

from waferfold.autogen.ir.sequencing import sequence
from waferfold.autogen.ir.source_lines import SourceLine, calling_line
from waferfold.autogen.ir.steps import (
    ADD,
    BUFFER_NAMES,
    INPUT,
    OUTPUT,
    RECEIVE,
    SCRATCH,
    SEND,
    make_steps,
)
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.collectives import Contract, holdings, share
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import MAX_LENGTH
from waferfold.support.errors import CheckError, NotApplicableError, quoted

# A saved plan lists every step, and this many still fit in a file that `load_plan` opens.
MAX_WRITTEN_STEPS = 4_000_000

PE = SupportsIndex | tuple[int, int]
_COLUMNS = ("pe", "action", "buffer", "offset", "stride", "words", "sender", "column_first", "fifo")


def _refuse(problem: str) -> NoReturn:
    raise CheckError(f"{calling_line(__file__)}: {problem.removesuffix('.')}.") from None


@dataclass(frozen=True)
class Region:
    """Some words of a buffer, at the same place on every PE. Slice it to take fewer words."""

    buffer: int
    offsets: range

    def __len__(self) -> int:
        return len(self.offsets)

    def __str__(self) -> str:
        offsets, buffer = self.offsets, "" if self.buffer == INPUT else BUFFER_NAMES[self.buffer]
        if len(offsets) < 2:
            return f"{buffer} word {offsets[0]}".strip() if offsets else "no words"
        apart = f", {abs(offsets.step)} apart" if abs(offsets.step) > 1 else ""
        return f"{buffer} words {offsets[0]} to {offsets[-1]}{apart}".strip()

    def __getitem__(self, words: slice) -> "Region":
        try:
            offsets = self.offsets[words]
            ends = [end for end in (words.start, words.stop) if end is not None]
        except (TypeError, ValueError, AttributeError, IndexError):
            _refuse(f"words are a slice of whole numbers, such as slice(0, 8), not {quoted(words)}")
        # Python would silently cut such a slice short, and hide the mistake.
        if any(abs(end) > len(self) for end in ends):
            _refuse(f"{words} runs past the end of {self}. Slices count 32-bit words")
        return Region(self.buffer, offsets)


Words = slice | Region


class Builder:
    """The argument of your own algorithm's function, which says who sends what to whom.

    Pass the function to `plan` as its `algorithm`, and `plan` calls it with a builder. Calls mean
    what they would if each ended before the next began. The builder works out which may overlap,
    and fuses a receive with the send of the same words that follows it.

    A *word* is 32 bits: one element, or two if they are packed. A PE is given as its index,
    `y * width + x`, or as a tuple `(x, y)`. A *region* is some words of memory at the same place on
    every PE, and can be sliced, as in `s.input[::2]`.

    Attributes
    ----------
    grid
        The PEs that work together. With an `axis` or a `block` it is one line or block, and every
        other does the same.
    words
        The vector's length in words.
    root
        The root's index, which is 0 unless the plan has another root.
    input
        The vector, as a region.
    output
        The region that must hold the result: the vector, or the separate output of an all-to-all,
        a shift or a halo.

    Examples
    --------
    >>> import waferfold as wf
    >>> def chain(s):
    ...     for pe in reversed(range(1, s.grid.size)):
    ...         s.send(pe, pe - 1, add=True)
    >>> wf.plan("reduce", 64, 256, algorithm=chain).cycles
    679
    """

    def __init__(self, grid: Grid, words: int, root: int, contract: Contract) -> None:
        self.grid, self.words, self.root = grid, words, root
        self.input = Region(INPUT, range(words))
        self.output = self.input
        if contract.output_words:
            self.output = Region(OUTPUT, range(contract.output_words))
        self._contract, self._scratch_words = contract, 0
        self._pieces = holdings("pieces", grid, (0, 0), words)
        self._steps = array("i")  # flat: the values of `_COLUMNS` for each step in turn
        self._origins: list[SourceLine] = []

    @property
    def pes(self) -> range:
        """The range of all the PEs' indices."""
        return range(self.grid.size)

    def row(self, y: int) -> range:
        """Return the range of the indices of a row's PEs, from west to east.

        Parameters
        ----------
        y
            The row, counting from 0 in the north.
        """
        first = self._index((0, y), f"row {y}")
        return range(first, first + self.grid.width)

    def column(self, x: int) -> range:
        """Return the range of the indices of a column's PEs, from north to south.

        Parameters
        ----------
        x
            The column, counting from 0 in the west.
        """
        return range(self._index((x, 0), f"column {x}"), self.grid.size, self.grid.width)

    def piece(self, pe: PE) -> slice:
        """Return the slice that a PE owns in a gather, scatter, all-gather or reduce-scatter.

        Parameters
        ----------
        pe
            The PE, as its index or as `(x, y)`.
        """
        return slice(*self._pieces[self._index(pe)].tolist())

    def chunks(self, count: int) -> list[slice]:
        """Return the vector cut into even slices. Longer ones come first, and some may be empty.

        Parameters
        ----------
        count
            The number of slices.
        """
        edges = np.cumsum(share(self.words, _checked_count("the number of chunks", count, least=1)))
        return [slice(*ends) for ends in pairwise([0, *edges.tolist()])]

    def scratch(self, words: int | None = None) -> Region:
        """Return a new region of spare memory on every PE, which can be sliced.

        Regions lie one after another, and count against a PE's memory up to the last word used.

        Parameters
        ----------
        words
            The region's length in words. The default is the vector's length.
        """
        first = self._scratch_words
        self._scratch_words += (
            self.words if words is None else _checked_count("scratch", words, least=0)
        )
        if self._scratch_words > MAX_LENGTH:
            _refuse(f"scratch is past the limit of {MAX_LENGTH:,} words")
        return Region(SCRATCH, range(first, self._scratch_words))

    def send(
        self,
        source: PE,
        targets: PE | Iterable[PE],
        words: Words | None = None,
        to: int | Words | None = None,
        add: bool = False,
        *,
        column_first: bool = False,
        fifo: int = 0,
    ) -> None:
        """Send words from one PE to another, or by multicast to several.

        Parameters
        ----------
        source
            The sending PE, as its index or as `(x, y)`.
        targets
            A PE, or a list or range of them for a multicast. It may include the source, which
            keeps its words: a copy onto the very words sent is left out.
        words
            A slice of the vector, which may have a stride, or a region such as scratch. The
            default is the whole vector. An empty slice sends nothing, and one that runs past the
            end is refused.
        to
            Where the words land: an offset in the vector, which keeps the stride of `words`; a
            slice of the vector; or a region. The default is the same place that they left.
        add
            Combine the words with those already there, by the plan's `op`, instead of replacing
            them.
        column_first
            Travel along the column and then the row, instead of the row and then the column.
        fifo
            If the source sends these words on as they arrive, how many it may hold in a FIFO while
            its own receiver is busy. That frees the PE before it, and takes memory.
        """
        if add not in (True, False):
            _refuse(f"add is True or False, not {quoted(add)}. The plan's op says how to combine")
        origin, ends = self._index(source), self._target_indices(targets)
        sent, held = self._region(words), _checked_count("a FIFO's words", fifo, least=0)
        lands = self._landing(origin, sent, to)
        if origin in ends and _overlap(sent, lands):
            if add or sent != lands:
                _refuse(f"{self._name(origin)} sends {sent} onto its own {lands}, and they overlap")
            ends.remove(origin)
        if not ends or not sent:
            return
        sender, action = len(self._origins), ADD if add else RECEIVE
        if sender + 1 + len(ends) > MAX_WRITTEN_STEPS:
            raise NotApplicableError(
                f"an algorithm of your own may take up to {MAX_WRITTEN_STEPS:,} steps: one for "
                "each send, and one for each of its targets. Try a smaller grid."
            )
        self._steps.extend((origin, SEND, *_slice_columns(sent), -1, bool(column_first), held))
        rest = action, *_slice_columns(lands), sender, 0, 0
        for target in ends:
            self._steps.extend((target, *rest))
        self._origins += [calling_line(__file__)] * (1 + len(ends))

    def chain(
        self,
        pes: Iterable[PE],
        words: Words | None = None,
        add: bool = False,
        *,
        column_first: bool = False,
        fifo: int = 0,
    ) -> None:
        """Send words from each PE of a list to the next, as one pipeline.

        Parameters
        ----------
        pes
            The PEs, in the order in which the words pass through them.
        words, add, column_first, fifo
            As in `send`, for every send of the chain.
        """
        for source, target in pairwise(self._pe_indices(pes)):
            self.send(source, target, words, add=add, column_first=column_first, fifo=fifo)

    def send_each(
        self,
        sources: Iterable[PE],
        targets: Iterable[PE],
        words: Words | None = None,
        to: int | Words | None = None,
        add: bool = False,
        *,
        column_first: bool = False,
    ) -> None:
        """Send from each source to its own target, in turn.

        Parameters
        ----------
        sources, targets
            Two lists or ranges of PEs, of the same length. `sources[i]` sends to `targets[i]`.
        words, to, add, column_first
            As in `send`, for every pair.
        """
        starts, ends = self._pe_indices(sources), self._pe_indices(targets)
        if len(starts) != len(ends):
            _refuse(f"there are {len(starts):,} sources and {len(ends):,} targets")
        for source, target in zip(starts, ends, strict=True):
            self.send(source, target, words, to, add, column_first=column_first)

    def copy(self, pe: PE, words: Words, to: int | Words, add: bool = False) -> None:
        """Copy or add words within one PE. It costs a message to the PE's own router and back.

        Parameters
        ----------
        pe
            The PE, as its index or as `(x, y)`.
        words, to, add
            As in `send`. The words and the place where they land must not overlap.
        """
        self.send(pe, pe, words, to, add)

    def _index(self, pe: object, name: str = "") -> int:
        grid = self.grid
        try:
            if not isinstance(pe, tuple):
                index = operator.index(pe)  # type: ignore[arg-type]
                if 0 <= index < grid.size:
                    return index
            else:
                x, y = map(operator.index, pe)
                if grid.holds((x, y)):
                    return grid.index((x, y))
        except (TypeError, ValueError):
            _refuse(f"a PE is an index or an (x, y) pair of whole numbers, not {quoted(pe)}")
        if name:
            _refuse(f"{name} is off s.grid, which is {grid}")
        hint = " A tuple is one PE, so give several as a list." if isinstance(pe, tuple) else ""
        _refuse(
            f"PE {pe} is off the {grid} grid of s.grid, whose indices run from 0 to "
            f"{grid.size - 1}.{hint}"
        )

    def _pe_indices(self, pes: Iterable[PE]) -> list[int]:
        if not isinstance(pes, tuple) and not _is_several(pes):
            _refuse(f"PEs are given as a list or a range, not as {quoted(pes)}")
        return [self._index(pe) for pe in pes]

    def _target_indices(self, targets: PE | Iterable[PE]) -> list[int]:
        if not _is_several(targets):
            return [self._index(targets)]
        ends = self._pe_indices(targets)  # type: ignore[arg-type]
        if len(set(ends)) < len(ends):
            twice = next(pe for pe, same in pairwise(sorted(ends)) if pe == same)
            _refuse(f"{self._name(twice)} is among the targets twice")
        return ends

    def _region(self, words: Words | None) -> Region:
        if words is None:
            return self.input
        return words if isinstance(words, Region) else self.input[words]

    def _landing(self, origin: int, sent: Region, to: int | Words | None) -> Region:
        if to is None:
            return sent
        if isinstance(to, slice | Region):
            lands = self._region(to)
            if len(lands) != len(sent):
                _refuse(
                    f"{self._name(origin)} sends {sent} to {lands}: {len(sent):,} words to "
                    f"{len(lands):,}"
                )
            return lands
        first, stride = _checked_count("an offset", to, least=0), sent.offsets.step
        lands = Region(INPUT, range(first, first + len(sent) * stride, stride))
        if lands and not (first < self.words and 0 <= lands.offsets[-1] < self.words):
            _refuse(
                f"{self._name(origin)} sends {sent} to {lands}, and the vector ends at word "
                f"{self.words - 1}"
            )
        return lands

    def _name(self, pe: int) -> str:
        return f"PE {self.grid.point(pe)}"


def finish(builder: Builder, may_keep: bool = True) -> tuple[Task, list[SourceLine]]:
    """Return the task of the builder's sends, and the line of code that made each step."""
    columns = np.array(builder._steps).reshape(-1, len(_COLUMNS)).T
    steps, contract = make_steps(**dict(zip(_COLUMNS, columns, strict=True))), builder._contract
    listed = Task(builder.grid, builder.words, steps, contract.output_words)
    results = contract.after + contract.result_address(builder.words)
    task, indices = sequence(listed, results, may_keep)
    return task, [builder._origins[index] for index in indices.tolist()]


def _is_several(pes: object) -> bool:
    """Whether `pes` is a collection of PEs. A tuple of two numbers is one PE, (x, y)."""
    if isinstance(pes, tuple) and len(pes) == 2:
        return isinstance(pes[0], tuple) or isinstance(pes[1], tuple)
    return isinstance(pes, Iterable) and not isinstance(pes, str) and getattr(pes, "ndim", 1) > 0


def _slice_columns(region: Region) -> tuple[int, int, int, int]:
    offsets = region.offsets
    return region.buffer, offsets.start, offsets.step if len(offsets) > 1 else 1, len(offsets)


def _overlap(one: Region, other: Region) -> bool:
    return one.buffer == other.buffer and not set(one.offsets).isdisjoint(other.offsets)


def _checked_count(what: str, value: int, least: int) -> int:
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_whole or not least <= value <= MAX_LENGTH:
        _refuse(f"{what} must be a whole number from {least} to 2^30, not {quoted(value)}")
    return operator.index(value)
