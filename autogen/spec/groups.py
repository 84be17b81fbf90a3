"""Cutting a grid into *groups*: the blocks or lines that each run the collective by themselves.

No stream leaves its group, so each can be planned as if it were the whole grid. Groups that are
alike share one plan.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from waferfold.autogen.spec.request import Request
from waferfold.autogen.spec.starts import Starts, start_patterns
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints

# Groups of one shape get a search for each distinct pattern of start cycles, within these limits on
# the patterns and on their PEs in all. A list of lengths takes dozens of searches for each pattern.
MOST_PATTERNS, MOST_PATTERN_PES = 64, 16_384
MOST_PATTERNS_WITH_LENGTHS = 8


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of one shape that share a plan. `pes` is [group, member].

    `request` is for one group alone. In it, each member has the latest start that it has in any of
    the groups, so the request takes just as long as the slowest group. The groups `start_alike` if
    their starts differ only by a constant delay for each group.
    """

    request: Request
    pes: Ints
    start_alike: bool

    @property
    def corners(self) -> Ints:
        """The north-west PE of each group."""
        return self.pes[:, 0]


def partition(request: Request) -> list[Groups]:
    """Divide the grid into sets of groups that share a plan. The first has the north-west one."""
    found, starts = [], request.ready
    most = MOST_PATTERNS_WITH_LENGTHS if request.lengths else MOST_PATTERNS
    for corners in corners_by_shape(request).values():
        groups = groups_at(request, corners)
        if starts is not None and not groups.start_alike:
            patterns, which, _ = start_patterns(starts[groups.pes])
            if len(patterns) <= most and patterns.size <= MOST_PATTERN_PES:
                found += [groups_at(request, corners[which == n]) for n in range(len(patterns))]
                continue
        found.append(groups)
    return found


def corners_by_shape(request: Request) -> dict[Grid, Ints]:
    """Return the north-west PEs of the groups of each shape, with the whole groups first."""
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
    is_cut_halo = request.collective == "halo" and not request.motion.tile
    is_cut_halo = is_cut_halo and shape.is_line and not scope.is_line
    motion = replace(request.motion, all_sides=is_cut_halo)
    alone = replace(
        request, grid=shape, axis="both", block=None, root=root, starts=starts, motion=motion
    )
    return Groups(alone, pes, alike)


def latest_group(request: Request, groups: Groups) -> Groups:
    """Narrow `groups` to the one that starts last, unless they all start alike.

    A floor needs a real group's starts, not each member's latest start in any group.
    """
    if request.starts is None or groups.start_alike:
        return groups
    last = request.starts.cycles[groups.pes].max(axis=1).argmax()
    return groups_at(request, groups.corners[[last]])


def _cuts(pes: int, side: int) -> dict[int, Ints]:
    """Cut an axis into groups of `side` PEs, and return where the groups of each length begin."""
    covered = pes - pes % side
    found = {side: np.arange(0, covered, side)}
    if covered < pes:
        found[pes - covered] = np.array([covered])
    return found
