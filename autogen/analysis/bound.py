"""A *bound* is one argument for a floor: its cycles, its name, and the place that it rests on."""

from typing import NamedTuple

from waferfold.perfmodel.machine.grid import Point

DISTANCE, PORT, CUT, TURNS = "distance", "port", "cut", "turns"
DEPTH, LOAD, LATE_START, NOTHING = "depth", "load", "late start", "nothing"
# docs/concepts/floors.md proves each.
ARGUMENTS = {
    DISTANCE: "a whole vector must make the longest trip",
    PORT: "one PE's words must pass its port in turn",
    CUT: "the words that cross a cut of the grid must share its links",
    TURNS: "one PE's words in and its words out must take turns",
    DEPTH: "the terms must be added, and each add costs a pass through a PE or a gap",
    LOAD: "the adds must be shared out, and each takes a turn at some PE's port",
    LATE_START: "a PE can move none of its words before it starts",
    NOTHING: "no word need move",
}
ALL_PORTS = "the ports of all the PEs"


class Bound(NamedTuple):
    """`name` is a key of ARGUMENTS. `where` names a port or some links, within a line or block."""

    cycles: float = 0
    name: str = NOTHING
    where: str = ""

    def at(self, cycles: float) -> "Bound":
        return self._replace(cycles=float(cycles))


def tightest(*bounds: Bound) -> Bound:
    """Return the largest bound, or the first of those that tie."""
    return max(bounds, key=lambda bound: bound.cycles)


def port_of(pe: Point, is_in: bool = True) -> str:
    return f"the port {'into' if is_in else 'out of'} PE {pe}"


def links_after(place: int, is_across: bool) -> str:
    """Name the links between a column and the next or, unless `is_across`, a row and the next."""
    return f"the links between {'columns' if is_across else 'rows'} {place} and {place + 1}"
