"""Who waits for whom, in a mesh where nothing can move."""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.fabric import engine as e
from waferfold.autogen.fabric.mesh import IN_FIFO, TO_PE, Mesh
from waferfold.autogen.ir.program import PORT_NAMES, RAMP, Program
from waferfold.autogen.ir.steps import RECEIVES, SENDS, TAKES

_SHOWN = 6
_Wait = tuple[str, int]  # what a step waits for, and the step that could end the wait, or 0


def explain_deadlock(mesh: Mesh, program: Program) -> str:
    """Follow the waits from the first unfinished step, until they loop or end."""
    stuck, lines = _Stuck(mesh, program), dict[int, str]()
    ended = mesh.cells[mesh.steps + e.ENDED]
    if ended.all():
        return "a control wavelet cannot leave its PE, since the words before it are stuck."
    step = int(mesh.steps[np.argmin(ended)])
    while step and step not in lines and len(lines) < _SHOWN:
        tile = int(mesh.ops["pe"][np.argmax(mesh.steps == step)])
        what, blocker = stuck.wait_of(tile, step)
        lines[step], step = f"{stuck.name(tile)} waits {what}", blocker
    ending = "; that closes the loop." if step in lines else "; and so on." if step else "."
    return "; ".join(lines.values()) + ending


@dataclass(frozen=True)
class _Stuck:
    """A view of a deadlocked mesh. Indexing it reads the engine's `cells` at that offset."""

    mesh: Mesh
    program: Program

    def __getitem__(self, offset: int) -> int:
        return int(self.mesh.cells[offset])

    def of_tile(self, tile: int, field: int) -> int:
        return self[e.TILES + tile * e.TILE_SIZE + field]

    def name(self, tile: int) -> str:
        return f"PE {self.program.grid.point(tile)}"

    def place(self, lane: int) -> list[int]:
        """The index of a lane's colour, and its end."""
        return list(np.argwhere(self.mesh.lanes[:, self[lane + e.CONSUMER]] == lane)[0])

    def end(self, lane: int) -> int:
        return self.place(lane)[1]

    def color(self, lane: int) -> int:
        return self.program.colors[self.place(lane)[0]]

    def is_empty(self, lane: int, at: int = e.HEAD) -> bool:
        return self[self[lane + at] + e.STAMP] >= e.EMPTY

    def wait_of(self, tile: int, step: int) -> _Wait:
        ports = ((RECEIVES, e.IN_STEP), (SENDS, e.OUT_STEP))
        ahead = [self.of_tile(tile, at) for port, at in ports if self[step + e.ACTION] & port]
        for earlier in (*(other for other in ahead if other != step), self[step + e.AFTER]):
            if earlier and not self[earlier + e.ENDED]:
                return "for a step of its own", earlier
        starved = bool(self[step + e.ACTION] & TAKES) and self.is_empty(self[step + e.IN])
        lane = self[step + (e.IN if starved else e.OUT)]
        if self.end(lane) == IN_FIFO:
            return "for its FIFO", self.of_tile(tile, e.IN_STEP if starved else e.OUT_STEP)
        cause, blocker = self.cause(lane, starved)
        return (
            f"to {'receive' if starved else 'send'} on colour {self.color(lane)}, {cause}",
            blocker,
        )

    def cause(self, lane: int, empty: bool) -> _Wait:
        """Go upstream from an empty lane, or downstream from a full one, to a PE or a dead end."""
        seen = set()
        while (lane, empty) not in seen:
            seen.add((lane, empty))
            tile = self[lane + (e.PRODUCER if empty else e.CONSUMER)]
            if self.end(lane) == (RAMP if empty else TO_PE):
                step = self.of_tile(tile, e.OUT_STEP if empty else e.IN_STEP)
                done = "" if step else f", which has no more to {'send' if empty else 'receive'}"
                return f"for {self.name(tile)}{done}", step
            source, outputs = self.route(tile, self.color(lane))
            if not source:
                return f"which has no route at {self.name(tile)}", 0
            if not self.is_empty(source):
                lane, empty = next(to for to in outputs if not self.is_empty(to, e.TAIL)), False
            elif empty and lane in outputs:
                lane = source
            else:
                port = PORT_NAMES[self.end(source)]
                return f"whose route at {self.name(tile)} still expects words from the {port}", 0
        return "whose routes run in a circle", 0

    def route(self, tile: int, color: int) -> tuple[int, list[int]]:
        """The lanes that a colour's current route joins; 0 and none if it has no route left."""
        first, end = self.of_tile(tile, e.FIRST_SWITCH), self.of_tile(tile, e.END_SWITCH)
        for switch in range(first, end, e.SWITCH_SIZE):
            if (source := self[switch + e.FROM]) and self.color(source) == color:
                outputs = [self[switch + to] for to in range(e.TO, e.SWITCH_SIZE)]
                return source, [lane for lane in outputs if lane]
        return 0, []
