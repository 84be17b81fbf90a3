"""A shallow tree on a line, in which no PE has over two children and no link carries two streams.

Each side of the root is an *arm*, cut into *sections*. A section is a chain that runs away from the
root, on links that are otherwise idle, to its *leader*. The leaders make a chain back to the root.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from waferfold.autogen.algorithms.split_shape import Sections
from waferfold.autogen.algorithms.trees.tree import Tree, ranks
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Ints

# The roles that a PE can have for its parent, which takes its children in this order.
IN_SECTION, SHORT_ARM, LEADER = range(3)


@dataclass(frozen=True, eq=False)
class SectionedLine:
    """A line's tree, with each PE's role and depth.

    The short arm has the lower indices, and its last leader has the role SHORT_ARM.
    """

    tree: Tree
    roles: Ints
    depths: Ints


def section_sizes(costs: Costs, pes: int, words: int) -> Sections:
    """Return the sizes of an arm's sections, from the far end.

    Each section is the longest that can finish while the leaders' chain comes to it.
    """
    latency = costs.latency(words, np.arange(1, pes + 2)).tolist()
    hop, elapsed, sizes = max(latency[0], 1), 0.0, list[int]()
    while pes:
        sizes.append(min(max(2, int(hop - 1 + elapsed / hop)), pes))
        elapsed, pes = elapsed + latency[sizes[-1] - 1], pes - sizes[-1]
    return tuple(sizes)


@lru_cache(maxsize=8)
def sectioned_line(long_arm: Sections, short_arm: Sections, hub: bool = False) -> SectionedLine:
    """Build the line whose long and short arms have these sections.

    With a `hub`, the long arm's first PE joins the arms, and is the root's only child.
    """
    root, long, short = sum(short_arm), _arm(long_arm), _arm(short_arm)[::-1]
    head = root + hub
    parents = np.concatenate(
        [np.where(short == 0, head, root - short), [-1, root] if hub else [-1], head + long]
    )
    pe = np.arange(parents.size)
    roles = np.where((parents < pe) == (pe > root), LEADER, IN_SECTION)
    roles[(pe < root) & (parents == head)] = SHORT_ARM
    tree = Tree(parents.size, parents, ranks(parents, roles))
    return SectionedLine(tree, roles, tree.depths)


def _arm(sections: Sections) -> Ints:
    """The parents of PEs 1, 2 and so on, where PE 0 heads the arm."""
    ends = np.cumsum([0, *sections[::-1]])
    parents = np.arange(2, ends[-1] + 2)
    parents[ends[1:] - 1] = ends[:-1]
    return parents
