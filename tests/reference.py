"""The definitions, written out plainly and slowly. Nothing here comes from waferfold.

A tree is a dict from each PE's index to its children, in the order in which it takes them.
"""

from functools import cache
from math import inf


def cut_trees(width, height=1):
    """Every tree of straight cuts; on a row, every pre-order tree. Each comes once a cut order."""

    def trees(root, w, h):
        if w == h == 1:
            yield {root: []}
        cuts = [((i, h), root + i, (w - i, h)) for i in range(1, w)]
        cuts += [((w, j), root + j * width, (w, h - j)) for j in range(1, h)]
        for near_size, child, far_size in cuts:
            for near in trees(root, *near_size):
                for far in trees(child, *far_size):
                    yield {**near, **far, root: [*near[root], child]}

    return list(trees(0, width, height))


def children_of(parents, order):
    children = {pe: [] for pe in range(len(parents))}
    for pe in sorted(children, key=lambda pe: order[pe]):
        if parents[pe] >= 0:
            children[int(parents[pe])].append(pe)
    return children


def route(source, target, width):
    """The directed links from one PE to another, along the row first."""
    links = []
    while source != target:
        east = target % width - source % width
        step = (1 if east > 0 else -1) if east else (width if target > source else -width)
        links.append((source, source + step))
        source += step
    return links


def start(tree, width, latency, step, pe=0, starts=None):
    """When a PE begins its last step. `latency` is a function of the hops."""
    begin = free = 0 if starts is None else starts[pe]
    for child in tree[pe]:
        hops = len(route(child, pe, width))
        begin = max(free, start(tree, width, latency, step, child, starts) + latency(hops))
        free = begin + step
    return begin


def five_terms(tree, width, words, root=0):
    """Depth, distance, energy, contention and links."""
    routes = {child: route(child, pe, width) for pe in tree for child in tree[pe]}

    def longest(pe, weight):
        return max((weight(child) + longest(child, weight) for child in tree[pe]), default=0)

    return (
        longest(root, lambda child: 1),
        longest(root, lambda child: len(routes[child])),
        words * sum(map(len, routes.values())),
        words * max(map(len, tree.values())),
        len({link for links in routes.values() for link in links}),
    )


def nested_fan_in(tree, pe=0):
    """The least cap: the last child inherits it, and each earlier one has one less."""
    needs = [max(1, nested_fan_in(tree, child)) for child in reversed(tree[pe])]
    return max((later + need for later, need in enumerate(needs)), default=0)


def full_scan(width, height, latency, step, cap=inf):
    """S(width, height), by trying every cut."""

    @cache
    def s(w, h, c):
        if w == h == 1:
            return 0
        if c == 0:
            return inf
        across = [max(r(i, h, c - 1), s(w - i, h, c) + latency(i)) for i in range(1, w)]
        down = [max(r(w, j, c - 1), s(w, h - j, c) + latency(j)) for j in range(1, h)]
        return min(across + down)

    def r(w, h, c):
        return 0 if w == h == 1 else s(w, h, c) + step

    return s(width, height, cap)


@cache
def least_energy(pes, depth, index):
    """Auto-Gen's table e(n, D, c)."""
    if pes == 1:
        return 0
    if depth == 0 or index == 0:
        return inf
    return min(
        least_energy(i, depth, index - 1) + least_energy(pes - i, depth - 1, index) + i
        for i in range(1, pes)
    )


def autogen(pes, words, cost):
    """The least `cost(D, L, E, C, N)` over the whole table."""
    return min(
        cost(depth, pes - 1, words * least_energy(pes, depth, index), words * index, pes - 1)
        for depth in range(1, pes)
        for index in range(1, pes)
        if least_energy(pes, depth, index) < inf
    )
