"""A fabric program as small tables. PEs that do the same share a *role*."""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.program import PORT_NAMES, FabricProgram
from waferfold.autogen.ir.steps import ADDS, RECEIVE, SENDS
from waferfold.support.arrays import Ints

RUN = 16  # PEs of a row that are looked up together
NO_COLOR = 255


@dataclass(frozen=True)
class Route:
    source: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Role:
    """adds:     the colours that it adds, from its last child to its first
    sends:    the colour of its one stream, to its parent or from the root to all, or NO_COLOR
    receives: the colour on which a broadcast reaches it, or NO_COLOR
    routes:   for each of the program's colours, 1 + an index into the routes, or 0 for none
    """

    adds: tuple[int, ...]
    sends: int
    receives: int
    is_root: bool
    routes: tuple[int, ...]


@dataclass(frozen=True)
class RoleTables:
    """PE (x, y) has the role `roles[runs[rows[row_of[y]][x // RUN]][x % RUN]]`."""

    colors: list[int]
    routes: list[Route]
    roles: list[Role]
    runs: list[list[int]]
    rows: list[list[int]]
    row_of: list[int]


def role_tables(program: FabricProgram, roots: Ints) -> RoleTables:
    """From a statically routed reduce, broadcast or allreduce."""
    grid, steps, routes, colors = program.grid, program.steps, program.routes, program.colors
    kinds, kind_of = np.unique(routes["source"] << 8 | routes["targets"], return_inverse=True)
    routing = np.zeros((grid.size, len(colors)), np.int16)
    routing[routes["pe"], np.searchsorted(colors, routes["color"])] = kind_of + 1

    adding = steps[steps["action"] & ADDS > 0][::-1]
    adding = adding[np.argsort(adding["pe"], kind="stable")]
    slot = np.arange(adding.size) - np.searchsorted(adding["pe"], adding["pe"])
    doing = np.full((grid.size, 3 + slot.max(initial=-1) + 1), NO_COLOR, np.int16)
    sending, receiving = steps[steps["action"] & SENDS > 0], steps[steps["action"] == RECEIVE]
    doing[sending["pe"], 0], doing[receiving["pe"], 1] = sending["out_color"], receiving["in_color"]
    doing[:, 2] = np.isin(np.arange(grid.size), roots)
    doing[adding["pe"], 3 + slot] = adding["in_color"]

    distinct, role_of = _shared(np.hstack([routing, doing]))
    roles = []
    for row in distinct:
        sends, receives, is_root, *adds = row[len(colors) :]
        own = tuple(color for color in adds if color != NO_COLOR)
        roles.append(Role(own, sends, receives, bool(is_root), tuple(row[: len(colors)])))
    padded = np.pad(role_of.reshape(grid.height, grid.width), ((0, 0), (0, -grid.width % RUN)))
    runs, run_of = _shared(padded.reshape(-1, RUN))
    rows, row_of = _shared(run_of.reshape(grid.height, -1))
    return RoleTables(
        colors, [_route(kind) for kind in kinds.tolist()], roles, runs, rows, row_of.tolist()
    )


def _route(kind: int) -> Route:
    names = [name.upper() for name in PORT_NAMES]
    return Route(
        names[kind >> 8], tuple(name for port, name in enumerate(names) if kind >> port & 1)
    )


def _shared(rows: Ints) -> tuple[list[list[int]], Ints]:
    """The distinct rows in order of first use, and which of them each row is."""
    rows = np.ascontiguousarray(rows)
    whole = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, which = np.unique(whole, return_index=True, return_inverse=True)
    return rows[np.sort(first)].tolist(), np.argsort(np.argsort(first))[which]
