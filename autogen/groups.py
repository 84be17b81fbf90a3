"""Cutting a grid into *groups*: the blocks or lines that each run the collective by themselves.

No stream leaves its group, so each can be planned as if it were the whole grid. Groups that are
alike share one plan.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from waferfold.autogen.request import Request
from waferfold.autogen.starts import Starts, alike_but_for_delay
from waferfold.perfmodel.grid import Grid
from waferfold.support.arrays import Ints

# Groups of one shape that start in different ways each get a search of their own, up to so many
# ways, and so many PEs in all. A list of lengths takes dozens of searches for each way.
MOST_PATTERNS, MOST_PATTERN_PES = 64, 16_384
MOST_PATTERNS_WITH_LENGTHS = 8


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of one shape that share a plan. `pes` is [group, member].

    `request` is for one of them alone. There each member has the latest start that it has in any
    of the groups, which takes just as long as the slowest group does. They `start_alike` if their
    starts differ by no more than a delay.
    """

    request: Request
    pes: Ints
    start_alike: bool

    @property
    def corners(self) -> Ints:
        """The north-west PE of each."""
        return self.pes[:, 0]


def partition(request: Request) -> list[Groups]:
    """The whole grid's groups. The first of them is in the north-west corner."""
    found, starts = [], request.ready
    most = MOST_PATTERNS_WITH_LENGTHS if request.lengths else MOST_PATTERNS
    for corners in corners_by_shape(request).values():
        groups = groups_at(request, corners)
        if starts is not None and not groups.start_alike:
            patterns, which, _ = alike_but_for_delay(starts[groups.pes])
            if len(patterns) <= most and patterns.size <= MOST_PATTERN_PES:
                found += [groups_at(request, corners[which == n]) for n in range(len(patterns))]
                continue
        found.append(groups)
    return found


def corners_by_shape(request: Request) -> dict[Grid, Ints]:
    """The north-west PE of every group: of the whole ones, and then of those that an edge cuts."""
    grid, scope = request.grid, request.scope
    rows, columns = _cuts(grid.height, scope.height), _cuts(grid.width, scope.width)
    return {
        Grid(width, height): np.add.outer(rows[height] * grid.width, columns[width]).ravel()
        for height, width in product(rows, columns)
    }


def groups_at(request: Request, corners: Ints) -> Groups:
    """The groups with these north-west PEs, which all have one shape."""
    grid, scope, (x, y) = request.grid, request.scope, request.grid.point(corners[0])
    shape = Grid(min(scope.width, grid.width - x), min(scope.height, grid.height - y))
    members = np.add.outer(np.arange(shape.height) * grid.width, np.arange(shape.width)).ravel()
    pes, root, starts, alike = np.add.outer(corners, members), request.root, request.starts, True
    if root is not None:  # a group that an edge cuts may lack the root, and takes the nearest PE
        root = min(root[0], shape.width - 1), min(root[1], shape.height - 1)
    if starts is not None:
        own = starts.cycles[pes]
        alike, latest = bool(np.all(np.diff(own) == np.diff(own[0]))), own.max(axis=0)
        starts = Starts(latest) if latest.any() else None
    is_cut_halo = request.collective == "halo" and shape.is_line and not scope.is_line
    motion = replace(request.motion, all_sides=is_cut_halo)
    alone = replace(
        request, grid=shape, axis="both", block=None, root=root, starts=starts, motion=motion
    )
    return Groups(alone, pes, alike)


def latest_group(request: Request, groups: Groups) -> Groups:
    """One that starts last. A floor needs a real group's starts, not each member's latest."""
    if request.starts is None or groups.start_alike:
        return groups
    last = request.starts.cycles[groups.pes].max(axis=1).argmax()
    return groups_at(request, groups.corners[[last]])


def _cuts(pes: int, side: int) -> dict[int, Ints]:
    """Along one axis: where the groups of each length begin."""
    covered = pes - pes % side
    found = {side: np.arange(0, covered, side)}
    if covered < pes:
        found[pes - covered] = np.array([covered])
    return found
