"""A shallow tree on a line, in which no PE has over two children and no link carries two streams.

Each side of the root is an *arm*, cut into *groups*. A group is a chain that runs away from the
root, on links that are otherwise idle, to its *leader*. The leaders make a chain back to the root.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from waferfold.autogen.algorithms.split_shape import Groups
from waferfold.autogen.algorithms.trees.tree import Tree, ranks
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints

# The roles that a PE can have for its parent, which takes its children in this order.
IN_GROUP, SHORT_ARM, LEADER = range(3)


@dataclass(frozen=True, eq=False)
class GroupedLine:
    """A line's tree, with each PE's role and depth.

    The short arm has the lower indices, and its last leader has the role SHORT_ARM.
    """

    tree: Tree
    roles: Ints
    depths: Ints


def group_sizes(costs: Costs, pes: int, words: int) -> Groups:
    """Return the sizes of an arm's groups, from the far end.

    Each group is the longest that can finish while the leaders' chain comes to it.
    """
    latency = costs.latency(words, np.arange(1, pes + 2)).tolist()
    hop, elapsed, sizes = max(latency[0], 1), 0.0, list[int]()
    while pes:
        sizes.append(min(max(2, int(hop - 1 + elapsed / hop)), pes))
        elapsed, pes = elapsed + latency[sizes[-1] - 1], pes - sizes[-1]
    return tuple(sizes)


@lru_cache(maxsize=8)
def grouped_line(groups: Groups, short_groups: Groups, hub: bool = False) -> GroupedLine:
    """Build the line whose long and short arms have these groups.

    With a `hub`, the long arm's first PE joins the arms, and is the root's only child.
    """
    root, long, short = sum(short_groups), _arm(groups), _arm(short_groups)[::-1]
    head = root + hub
    parents = np.concatenate(
        [np.where(short == 0, head, root - short), [-1, root] if hub else [-1], head + long]
    )
    pe = np.arange(parents.size)
    roles = np.where((parents < pe) == (pe > root), LEADER, IN_GROUP)
    roles[(pe < root) & (parents == head)] = SHORT_ARM
    tree = Tree(parents.size, parents, ranks(parents, roles))
    return GroupedLine(tree, roles, tree.depths)


def _arm(groups: Groups) -> Ints:
    """The parents of PEs 1, 2 and so on, where PE 0 heads the arm."""
    ends = np.cumsum([0, *groups[::-1]])
    parents = np.arange(2, ends[-1] + 2)
    parents[ends[1:] - 1] = ends[:-1]
    return parents
