"""A call's *footprint*: what it takes of each PE and router, colour by colour."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.threads import thread_count
from waferfold.autogen.kernel.calls import Variant
from waferfold.autogen.lowering.kinds import Marks, hashed
from waferfold.autogen.lowering.queues import Ends, QueueDemand
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import (
    Bools,
    Ints,
    distinct_rows,
    numbered_by_first_use,
    places_among_equals,
)


@dataclass(frozen=True, eq=False)
class Footprint:
    """PEs of which the call takes the same are of one *sort*. Sort 0 is outside its rectangle.

    The arrays below are [sort, colour], for each of the call's own `colors`.

    routes:  a hash of the colour's routes and filter, or 0 where it has none
    takes, gives: the words that the PE receives on it, and sends
    beside:  the colours, as bits, that the PE may be sending on while it receives this one
    rows, columns, sorts: PE (x, y) is of the sort `sorts[rows[y], columns[x]]`
    """

    colors: list[int]
    routes: Marks
    is_filtered: Bools
    takes: Ints
    gives: Ints
    beside: Ints
    switches: Bools  # for each colour
    rows: Ints
    columns: Ints
    sorts: Ints
    threads: int
    has_fifo: bool

    @classmethod
    def of(cls, variant: Variant, grid: Grid) -> Self:
        program = variant.program
        colors, routes, steps, filters = (
            program.colors,
            program.routes,
            program.steps,
            program.filters,
        )
        shape = program.examples.size, len(colors)

        def at(pes: Ints, own: Ints) -> tuple[Ints, Ints]:
            return pes, np.searchsorted(colors, own)

        marks, switches = np.zeros(shape, np.uint64), np.zeros(len(colors), bool)
        position = places_among_equals(np.cumsum(program.first_routes))
        # A route that PEs rewrite is like no fixed one.
        is_rewritten = np.isin(routes["color"], list(program.rewritten_colors))
        own = position, routes["source"], routes["targets"], routes["ring"], is_rewritten
        np.add.at(marks, at(routes["pe"], routes["color"]), hashed(*own))
        switches[np.searchsorted(colors, routes["color"][position > 0])] = True
        counts = (filters[name] for name in ("start", "period", "kept"))
        is_filtered = np.zeros(shape, bool)
        np.add.at(marks, at(filters["pe"], filters["color"]), hashed(*counts))
        is_filtered[at(filters["pe"], filters["color"])] = True

        takes, gives, beside = np.zeros((3, *shape), np.int64)
        for words, name in ((takes, "in_color"), (gives, "out_color")):
            using = steps[steps[name] >= 0]
            np.add.at(words, at(using["pe"], using[name]), using["words"])
        demand = QueueDemand.of(steps)
        inputs = at(demand.inputs.pe, _colors_of(demand.inputs, steps["in_color"]))
        outputs = np.zeros((shape[0], demand.outputs.most), np.int64)
        sent = np.searchsorted(colors, _colors_of(demand.outputs, steps["out_color"]))
        outputs[demand.outputs.pe, demand.outputs.place] = sent
        for place, color in enumerate(outputs[demand.inputs.pe].T):
            beside[inputs] |= (demand.beside >> place & 1) << color

        alike = hashed(marks, takes > 0, gives > 0, beside, np.arange(len(colors))).sum(axis=1)
        sort_of, examples = numbered_by_first_use(alike)
        sorts = np.zeros((grid.height, grid.width), np.int64)
        sorts.flat[variant.pes(grid)] = 1 + sort_of[program.kind_of]
        (some_rows, rows), (some_columns, columns) = distinct_rows(sorts), distinct_rows(sorts.T)

        def by_sort(table: NDArray[Any]) -> NDArray[Any]:
            return np.pad(table[examples], ((1, 0), (0, 0)))

        return cls(
            colors=colors,
            routes=by_sort(marks),
            is_filtered=by_sort(is_filtered),
            takes=by_sort(takes),
            gives=by_sort(gives),
            beside=by_sort(beside),
            switches=switches,
            rows=rows,
            columns=columns,
            sorts=sorts[np.ix_(some_rows, some_columns)],
            threads=thread_count(steps),
            has_fifo=bool(steps["fifo"].any()),
        )

    @property
    def size(self) -> tuple[bool, int, int]:
        """A sort key: the smaller takes less of the chip."""
        queues = (np.count_nonzero(each, axis=1).max() for each in (self.takes, self.gives))
        return self.has_fifo, int(sum(queues)), len(self.colors)


def _colors_of(ends: Ends, colors: Ints) -> Ints:
    found, using = np.zeros(ends.pe.size, np.int64), ends.of_step >= 0
    found[ends.of_step[using]] = colors[using]
    return found
